package main

import (
	"fmt"
	"math/rand/v2"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	namespace    = "soak"
	fieldManager = "soak"
	owners       = 200
	configs      = 40 // ConfigMaps that the owners share
)

func appResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "soak.example.com", Version: "v1", Resource: "apps"}
}

// app is an owner. It gets a Deployment whose environment holds the value in
// its ConfigMap, a ClusterRole, and a Service while it is exposed.
type app struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              appSpec   `json:"spec"`
	Status            appStatus `json:"status"`
}

type appStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

func (a *app) DeepCopyObject() runtime.Object {
	c := *a
	a.DeepCopyInto(&c.ObjectMeta)
	c.Status.Conditions = slices.Clone(a.Status.Conditions)
	return &c
}

func appKind() schema.GroupVersionKind { return appResource().GroupVersion().WithKind("App") }

type appSpec struct {
	Image   string `json:"image"`
	Config  string `json:"config"`
	Exposed bool   `json:"exposed"`
}

func appName(i int) string    { return fmt.Sprint("app-", i) }
func configName(i int) string { return fmt.Sprint("config-", i) }

func randomApp(name string, random *rand.Rand) *app {
	return &app{
		TypeMeta:   metav1.TypeMeta{APIVersion: appResource().GroupVersion().String(), Kind: "App"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{"soak.example.com/children"}},
		Spec:       appSpec{Image: fmt.Sprint("app:", random.IntN(1000)), Config: configName(random.IntN(configs)), Exposed: random.IntN(4) > 0},
	}
}

func decode(obj *unstructured.Unstructured) (*app, error) {
	var a app
	return &a, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &a)
}

func (a *app) encode() *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(a)
	if err != nil {
		panic(err)
	}
	return &unstructured.Unstructured{Object: content}
}

func (a *app) childLabels() labels.Set { return labels.Set{"manager": fieldManager, "app": a.Name} }

func (a *app) childMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: a.Name, Labels: a.childLabels()}
}

// clusterRole is out of the garbage collector's reach.
func (a *app) clusterRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: a.Name, Labels: a.childLabels()}}
}

func (a *app) deployment(value string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: a.childMeta(), Spec: appsv1.DeploymentSpec{
		Replicas:             new(int32(1)),
		RevisionHistoryLimit: new(int32(1)),
		Selector:             &metav1.LabelSelector{MatchLabels: a.childLabels()},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: a.childLabels()},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: a.Spec.Image, Env: []corev1.EnvVar{
				{Name: "VALUE", Value: value},
				// The server adds a default inside this atomic value, so only the memo can skip the write.
				{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
			}}}},
		},
	}}
}

func (a *app) service() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: a.childMeta(),
		Spec:       corev1.ServiceSpec{Selector: a.childLabels(), Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
	}
}
