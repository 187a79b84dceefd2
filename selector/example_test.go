package selector_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/selector"
)

func ExampleParse() {
	s, err := selector.Parse("tier in (web, api)", "status.phase==Running")
	fmt.Println(s, err)
	_, err = selector.Parse("", "status.phase")
	fmt.Println(err)
	// Output:
	// labels "tier in (api,web)" and fields "status.phase=Running" <nil>
	// invalid field selector "status.phase": each term must be field=value, field==value or field!=value
}

func ExampleSelector_ApplyTo() {
	opts := metav1.ListOptions{FieldSelector: "status.phase=Running"}
	if err := selector.ForNode("node-1").And(selector.ForName("a,b=c")).ApplyTo(&opts); err != nil {
		log.Fatal(err)
	}
	fmt.Println(opts.FieldSelector)
	// Output: metadata.name=a\,b\=c,spec.nodeName=node-1,status.phase=Running
}

func ExampleSelector_Matches() {
	onNode := selector.ForNode("node-1")
	fmt.Println(onNode.Matches(&corev1.Pod{Spec: corev1.PodSpec{NodeName: "node-1"}}))
	fmt.Println(onNode.Matches(&corev1.Secret{}))
	// Output:
	// true <nil>
	// false field "spec.nodeName" is not supported for Secret; supported fields: metadata.name, metadata.namespace, type
}

func ExampleFieldsOf() {
	fmt.Println(selector.FieldsOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}}))
	// Output: metadata.name=node-1,spec.unschedulable=false <nil>
}

func ExampleCustomResource() {
	widgets := selector.CustomResource{Namespaced: true, SelectableFields: []string{".spec.color"}}
	red, err := selector.Parse("", "spec.color=red")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(widgets.Matches(red, &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"color": "red"}}}))
	// Output: true <nil>
}

func ExampleSelector_Filter() {
	all := watch.NewRaceFreeFake()
	for _, phase := range []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded} {
		all.Modify(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Status: corev1.PodStatus{Phase: phase}})
	}
	all.Stop()

	running, err := selector.Parse("", "status.phase=Running")
	if err != nil {
		log.Fatal(err)
	}
	w, err := running.Filter(context.Background(), all, selector.FilterOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		fmt.Println(event.Type, event.Object.(*corev1.Pod).Status.Phase)
	}
	// Output:
	// ADDED Running
	// DELETED Running
}
