package rollout

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// Object is one Kubernetes object, typed or unstructured.
type Object interface {
	metav1.Object
	runtime.Object
}

// Ref names an object.
type Ref struct {
	schema.GroupKind
	Namespace, Name string
}

// String gives "Deployment demo/web", or "Namespace demo", safe to print.
func (r Ref) String() string {
	s := r.Kind
	if s == "" {
		s = "object"
	}
	switch {
	case r.Name == "":
	case r.Namespace == "":
		s += " " + r.Name
	default:
		s += " " + r.Namespace + "/" + r.Name
	}
	return text.Line(s)
}

// refOf names a runtime.Object or a metav1.Object as far as it can.
func refOf(obj any) Ref {
	var r Ref
	if isNil(obj) {
		return r
	}
	if o, ok := obj.(runtime.Object); ok {
		r.GroupKind = kindOf(o).GroupKind()
	}
	if m, ok := obj.(metav1.Object); ok {
		r.Namespace, r.Name = m.GetNamespace(), m.GetName()
	}
	return r
}

// isNil also sees a nil pointer inside an interface.
func isNil(v any) bool {
	rv := reflect.ValueOf(v)
	return !rv.IsValid() || rv.Kind() == reflect.Pointer && rv.IsNil()
}
