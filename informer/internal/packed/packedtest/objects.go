// Package packedtest makes random objects of every built-in kind.
package packedtest

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/randfill"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Scheme knows every built-in kind.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
})

// Kinds returns every built-in kind that has metadata, in every version, sorted.
func Kinds() (kinds []schema.GroupVersionKind) {
	for kind, t := range Scheme().AllKnownTypes() {
		if reflect.PointerTo(t).Implements(reflect.TypeFor[object.Object]()) {
			kinds = append(kinds, kind)
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return cmp.Compare(a.String(), b.String()) })
	return kinds
}

// New returns an empty object of one of the [Kinds].
func New(kind schema.GroupVersionKind) object.Object {
	return reflect.New(Scheme().AllKnownTypes()[kind]).Interface().(object.Object)
}

// Random returns an object in which about half of the optional fields are set. It has a name.
func Random(kind schema.GroupVersionKind, seed int64) object.Object {
	return fill(kind, randfill.NewWithSeed(seed).NilChance(0.4).NumElements(1, 2))
}

// Full returns an object in which every field is set.
func Full(kind schema.GroupVersionKind) object.Object {
	return fill(kind, randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1))
}

func fill(kind schema.GroupVersionKind, filler *randfill.Filler) object.Object {
	nesting := 0
	obj := New(kind)
	filler.Funcs(
		func(*metav1.TypeMeta, randfill.Continue) {},
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(1e9), resource.DecimalSI)
		},
		func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"a":1}`) },
		func(f *metav1.FieldsV1, _ randfill.Continue) { *f = *metav1.NewFieldsV1(`{"f:spec":{}}`) },
		func(props *apiextensionsv1.JSONSchemaProps, c randfill.Continue) {
			if nesting++; nesting < 3 {
				c.FillNoCustom(props)
			}
			nesting--
		},
	).Fill(obj)
	obj.SetName(cmp.Or(obj.GetName(), "unnamed"))
	return obj
}
