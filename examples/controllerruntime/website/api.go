// Package website is a small controller: it turns each Website into a Deployment and a Service.
// Start here, and see package database for all that a larger one needs.
package website

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of a Website.
var Kind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Website"}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(Kind.GroupVersion(), &Website{}, &WebsiteList{})
	metav1.AddToGroupVersion(scheme, Kind.GroupVersion())
	return nil
}

// Website is the custom resource of ../../operator/crd.yaml. It has no generated clientset.
type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Image     string `json:"image"`
		ConfigMap string `json:"configMap"`
		Replicas  *int32 `json:"replicas,omitempty"`
	} `json:"spec"`
	Status Status `json:"status"`
}

// Status holds the Ready condition.
type Status struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// WebsiteList is a list of Websites.
type WebsiteList struct { //nolint:revive // the scheme takes the kind from this name
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Website `json:"items"`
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

// DeepCopyObject implements runtime.Object.
func (l *WebsiteList) DeepCopyObject() runtime.Object {
	c := &WebsiteList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		c.Items = append(c.Items, *l.Items[i].DeepCopyObject().(*Website))
	}
	return c
}
