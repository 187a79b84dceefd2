package informer

import (
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Getter returns [Informer.Get] for one namespace, in the form that apply.Cached takes.
func (i *Informer[T]) Getter(namespace string) func(name string) (T, error) {
	return func(name string) (T, error) { return i.Get(namespace, name) }
}

// Getter returns [MultiNamespace.Get] for one namespace, in the form that apply.Cached takes.
func (m *MultiNamespace[T]) Getter(namespace string) func(name string) (T, error) {
	return func(name string) (T, error) { return m.Get(namespace, name) }
}

// AsSyncer lets [WaitForSync] wait for a DoneChecker, such as the result of enqueue.Referrers.
func AsSyncer(checker cache.DoneChecker) Syncer {
	if object.IsNil(checker) {
		return nil
	}
	return checkerSyncer{checker}
}

type checkerSyncer struct{ checker cache.DoneChecker }

func (s checkerSyncer) HasSyncedChecker() cache.DoneChecker { return s.checker }
