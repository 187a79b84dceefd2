// Package kind finds the group, version and kind of an object. Clients leave the TypeMeta of a typed
// object empty, so that takes a scheme.
package kind

import (
	"errors"
	"fmt"

	apiextensionsscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/scheme"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Of returns the kind in obj's TypeMeta. If that is empty it asks typer, which may be nil, and then
// the schemes of the built-in clientsets.
func Of(obj runtime.Object, typer runtime.ObjectTyper) (schema.GroupVersionKind, error) {
	if object.IsNil(obj) {
		return schema.GroupVersionKind{}, errors.New("the object is nil")
	}
	if gvk := obj.GetObjectKind().GroupVersionKind(); gvk.Kind != "" && gvk.Version != "" {
		return gvk, nil
	}
	if _, ok := obj.(runtime.Unstructured); ok {
		return schema.GroupVersionKind{}, errors.New("an unstructured object needs an apiVersion and a kind")
	}
	switch kinds := registered(obj, typer); len(kinds) {
	case 0:
		return schema.GroupVersionKind{}, fmt.Errorf("the kind of %T is unknown: set its TypeMeta, or register it in the Cluster's scheme or, without a Cluster, in Options.Scheme: %w", obj, errors.ErrUnsupported)
	case 1:
		return kinds[0], nil
	default:
		return schema.GroupVersionKind{}, fmt.Errorf("%T is registered as %q: set its TypeMeta to choose one", obj, kinds)
	}
}

// OfType returns the kind of an unstructured object, or of a typed one that the built-in clientsets'
// schemes know. It ignores a typed object's TypeMeta, which depends on the client that read it.
// obj must not be nil.
func OfType(obj runtime.Object) (gvk schema.GroupVersionKind, ok bool) {
	if kinds := registered(obj, nil); len(kinds) > 0 {
		return kinds[0], true
	}
	return gvk, false
}

// registered returns the answer of the first scheme that knows obj.
func registered(obj runtime.Object, first runtime.ObjectTyper) []schema.GroupVersionKind {
	for _, typer := range []runtime.ObjectTyper{first, scheme.Scheme, apiextensionsscheme.Scheme, aggregatorscheme.Scheme} {
		if object.IsNil(typer) {
			continue
		}
		if kinds, _, _ := typer.ObjectKinds(obj); len(kinds) > 0 {
			return kinds
		}
	}
	return nil
}
