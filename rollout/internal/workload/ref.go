package workload

import (
	"cmp"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// Object is rollout.Object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Ref is rollout.Ref.
type Ref struct {
	schema.GroupKind
	Namespace, Name string
}

func (r Ref) String() string {
	if r.Name == "" {
		r.Namespace = ""
	}
	return text.Line(object.Describe(cmp.Or(r.Kind, "object"), r.Namespace, r.Name))
}

// RefOf names a runtime.Object or a metav1.Object as far as it can.
func RefOf(obj any) Ref {
	var r Ref
	if object.IsNil(obj) {
		return r
	}
	if o, ok := obj.(runtime.Object); ok {
		r.GroupKind = KindOf(o).GroupKind()
	}
	if m, ok := obj.(metav1.Object); ok {
		r.Namespace, r.Name = m.GetNamespace(), m.GetName()
	}
	return r
}

// KindOf finds the kind of an object that is not nil, although clients leave
// TypeMeta empty. For an unknown Go type it gives only the type's name.
func KindOf(obj runtime.Object) schema.GroupVersionKind {
	if _, ok := obj.(runtime.Unstructured); ok {
		return obj.GetObjectKind().GroupVersionKind()
	}
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	// A program may be adding its own types to client-go's scheme at this moment,
	// so only built-in types are looked up in it.
	if object.IsBuiltInType(t) {
		if gvk, ok := kind.OfType(obj); ok {
			return gvk
		}
	}
	if stated := obj.GetObjectKind(); stated != nil && stated.GroupVersionKind().Kind != "" {
		return stated.GroupVersionKind()
	}
	return schema.GroupVersionKind{Kind: t.Name()}
}
