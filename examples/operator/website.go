package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "example.com", Version: "v1"}

// Website is the custom resource of crd.yaml. It has no generated clientset.
type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Image     string `json:"image"`
		ConfigMap string `json:"configMap"`
		Replicas  *int32 `json:"replicas,omitempty"`
	} `json:"spec"`
	Status WebsiteStatus `json:"status"`
}

// WebsiteStatus holds the Ready condition.
type WebsiteStatus struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DeepCopyObject implements runtime.Object. In a real project controller-gen writes it.
func (w *Website) DeepCopyObject() runtime.Object {
	c := *w
	w.DeepCopyInto(&c.ObjectMeta)
	if w.Spec.Replicas != nil {
		c.Spec.Replicas = new(*w.Spec.Replicas)
	}
	c.Status.Conditions = slices.Clone(w.Status.Conditions)
	return &c
}
