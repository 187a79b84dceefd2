package informer

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Matching iterates over the cached objects that are in the namespace and match the selector, in no
// particular order. An empty namespace means all, and so does a nil selector. The loop sees the cache as it
// was when the loop began, and holds no lock.
//
// A packed cache decodes each match as the loop reaches it, and nothing else. The objects of any other
// cache must not be changed.
func (i *Informer[T]) Matching(namespace string, selector labels.Selector) iter.Seq[T] {
	if object.IsNil(selector) {
		selector = labels.Everything()
	}
	return func(yield func(T) bool) {
		for obj := range packed.Matching(i.GetIndexer(), namespace, selector) {
			if !yield(obj.(T)) {
				return
			}
		}
	}
}

// ListMatching returns what [Informer.Matching] yields.
func (i *Informer[T]) ListMatching(namespace string, selector labels.Selector) []T {
	return slices.Collect(i.Matching(namespace, selector))
}
