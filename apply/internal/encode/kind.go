package encode

import (
	"errors"
	"fmt"

	apiextensionsscheme "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/scheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/scheme"
)

// Kind finds the kind of obj in its TypeMeta, else in typer, which may be nil,
// else among the built-in types.
func Kind(obj runtime.Object, typer runtime.ObjectTyper) (schema.GroupVersionKind, error) {
	if IsNil(obj) {
		return schema.GroupVersionKind{}, errors.New("the object is nil")
	}
	if gvk := obj.GetObjectKind().GroupVersionKind(); gvk.Kind != "" && gvk.Version != "" {
		return gvk, nil
	}
	if _, ok := obj.(runtime.Unstructured); ok {
		return schema.GroupVersionKind{}, errors.New("an unstructured object needs an apiVersion and a kind")
	}
	for _, typer := range []runtime.ObjectTyper{typer, scheme.Scheme, apiextensionsscheme.Scheme, aggregatorscheme.Scheme} {
		if IsNil(typer) {
			continue
		}
		switch gvks, _, _ := typer.ObjectKinds(obj); {
		case len(gvks) == 1:
			return gvks[0], nil
		case len(gvks) > 1:
			return schema.GroupVersionKind{}, fmt.Errorf("%T is registered as %q: set its TypeMeta to choose one", obj, gvks)
		}
	}
	return schema.GroupVersionKind{}, fmt.Errorf("the kind of %T is unknown: set Options.Scheme or the object's TypeMeta: %w", obj, errors.ErrUnsupported)
}

// KindOfType returns the kind of an unstructured or built-in object. It ignores
// a typed object's TypeMeta, which comes and goes with the client that read it.
func KindOfType(obj runtime.Object) (schema.GroupKind, bool) {
	for _, typer := range []runtime.ObjectTyper{scheme.Scheme, apiextensionsscheme.Scheme, aggregatorscheme.Scheme} {
		if gvks, _, err := typer.ObjectKinds(obj); err == nil {
			return gvks[0].GroupKind(), true
		}
	}
	return schema.GroupKind{}, false
}
