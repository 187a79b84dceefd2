package packed

import (
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
)

// Matching yields the objects of a store that are in the namespace, or in any if that is empty, and match the
// selector. The store may be a plain one. Of a packed one, only what is yielded is decoded.
func Matching(store cache.Indexer, namespace string, selector labels.Selector) iter.Seq[any] {
	var packer *Packer
	if packed, ok := store.(*indexer); ok {
		store, packer = packed.Indexer, packed.packer
	}
	return func(yield func(any) bool) {
		m := labelMatcher{selector: selector, verdicts: map[uint64]bool{}, labels: labels.Set{}}
		for _, item := range candidates(store, namespace) {
			switch item := item.(type) {
			case *entry:
				if (namespace == "" || item.namespace() == namespace) && m.matches(item) && !yield(packer.decode(item)) {
					return
				}
			case metav1.Object:
				if (namespace == "" || item.GetNamespace() == namespace) && selector.Matches(labels.Set(item.GetLabels())) && !yield(item) {
					return
				}
			}
		}
	}
}

// candidates uses the namespace index, if there is one.
func candidates(store cache.Indexer, namespace string) []any {
	if namespace != "" {
		if items, err := store.ByIndex(cache.NamespaceIndex, namespace); err == nil {
			return items
		}
	}
	return store.List()
}

// A labelMatcher reads each distinct set of labels once, and so only once for all replicas of a pod.
type labelMatcher struct {
	selector labels.Selector
	verdicts map[uint64]bool // by the hash of the labels
	labels   labels.Set
	buffer   []byte
}

func (m *labelMatcher) matches(e *entry) bool {
	if m.selector.Empty() {
		return true
	}
	verdict, known := m.verdicts[e.labelsHash]
	if !known {
		var message []byte
		message, m.buffer = e.message.Expand(m.buffer)
		clear(m.labels)
		metadata, err := wire.ReadMetadata(message)
		verdict = err == nil && wire.DecodeLabels(metadata.Labels, m.labels) == nil && m.selector.Matches(m.labels)
		m.verdicts[e.labelsHash] = verdict
	}
	return verdict
}
