// Package database is a controller of the size that people ship. Each Database gets a StatefulSet,
// Services that come and go, a generated password, a ClusterRoleBinding that a finalizer removes, a
// Job that gates each new image, and a ServiceMonitor while that CRD is installed. A change to its TLS
// Secret rolls the pods, the primary last, and the volumes can grow. Events say what was written, and
// one Ready condition sums it all up.
package database

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is the kind of a Database.
var Kind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Database"}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(Kind.GroupVersion(), &Database{}, &DatabaseList{})
	metav1.AddToGroupVersion(scheme, Kind.GroupVersion())
	return nil
}

// Database is the custom resource of crd.yaml.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

// Spec is what the user asks for.
type Spec struct {
	Image     string `json:"image"`
	Replicas  int32  `json:"replicas"`
	TLSSecret string `json:"tlsSecret"`
	External  bool   `json:"external,omitempty"`

	Storage resource.Quantity `json:"storage,omitzero"`
}

// Status holds the Ready condition.
type Status struct {
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DatabaseList is a list of Databases.
type DatabaseList struct { //nolint:revive // the scheme takes the kind from this name
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Database `json:"items"`
}

// DeepCopyObject implements runtime.Object. In a real project controller-gen writes it.
func (d *Database) DeepCopyObject() runtime.Object {
	c := *d
	d.DeepCopyInto(&c.ObjectMeta)
	c.Spec.Storage = d.Spec.Storage.DeepCopy()
	c.Status.Conditions = slices.Clone(d.Status.Conditions)
	return &c
}

// DeepCopyObject implements runtime.Object.
func (l *DatabaseList) DeepCopyObject() runtime.Object {
	c := &DatabaseList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		c.Items = append(c.Items, *l.Items[i].DeepCopyObject().(*Database))
	}
	return c
}

// Primary is a label that the database's failover agent sets to "true" on the primary's pod.
const Primary = "example.com/primary"
