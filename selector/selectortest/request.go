package selectortest

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/selector/internal/kinds"
)

// selection is a request's selector, with the rules of the resource that it is for.
type selection struct {
	selector selector.Selector
	custom   *selector.CustomResource
}

// selectionFor refuses a field that the resource lacks, by matching an empty object.
// A watch does not say its kind, and passes "".
func (e *enforcer) selectionFor(gvr schema.GroupVersionResource, kind string, s selector.Selector) (selection, error) {
	sel := selection{selector: s}
	if custom, ok := e.custom[gvr.GroupResource()]; ok {
		sel.custom = &custom
	}
	var empty runtime.Object = &unstructured.Unstructured{}
	if e.metadataOnly {
		empty = &metav1.PartialObjectMetadata{}
	}
	builtin, _ := kinds.ForResource(gvr.GroupResource())
	empty.GetObjectKind().SetGroupVersionKind(gvr.GroupVersion().WithKind(cmp.Or(builtin, kind, gvr.Resource)))
	_, err := sel.matches(empty)
	return sel, err
}

func (s selection) matches(obj runtime.Object) (bool, error) {
	if s.custom != nil {
		return s.custom.Matches(s.selector, obj)
	}
	return s.selector.Matches(obj)
}
