package selectortest_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/selector/selectortest"
)

func ExampleEnforce() {
	client := fake.NewClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "here"}, Spec: corev1.PodSpec{NodeName: "node-1"}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "there"}, Spec: corev1.PodSpec{NodeName: "node-2"}},
	)
	selectortest.Enforce(client)

	pods, err := client.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=node-1"})
	if err != nil {
		log.Fatal(err)
	}
	for _, pod := range pods.Items {
		fmt.Println(pod.Name)
	}
	// Output: here
}

func ExampleEnforceCustom() {
	widget := func(color string) runtime.Object {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Widget",
			"metadata": map[string]any{"name": color + "-widget"},
			"spec":     map[string]any{"color": color},
		}}
	}
	widgets := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), widget("red"), widget("blue"))
	selectortest.EnforceCustom(client, map[schema.GroupResource]selector.CustomResource{
		widgets.GroupResource(): {SelectableFields: []string{".spec.color"}},
	})

	list, err := client.Resource(widgets).List(context.Background(), metav1.ListOptions{FieldSelector: "spec.color=red"})
	if err != nil {
		log.Fatal(err)
	}
	for _, item := range list.Items {
		fmt.Println(item.GetName())
	}
	// Output: red-widget
}
