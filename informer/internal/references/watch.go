package references

import (
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/readiness"
)

const (
	// openingTimeout is how long a read waits for a watch that is still opening.
	openingTimeout = 10 * time.Second
	// maxOpening is how many watch requests of one Cache may await their answer. client-go's rate limit
	// does not apply to watches, and thousands at once, as at startup, would each dial a connection.
	maxOpening = 32
)

var errWatchStopped = errors.New("the watch has stopped")

type objectWatch struct {
	*listwatch.ListWatch

	owner     *Cache
	name      string
	listed    chan struct{}
	referrers map[types.NamespacedName]struct{} // guarded by owner.mu
	firstWake sync.WaitGroup

	mu     sync.RWMutex
	object metav1.Object // nil if it does not exist
}

func (w *objectWatch) Run(ctx context.Context) {
	w.RunForObject(ctx, w.name, w.set)
	w.firstWake.Wait()
}

func (w *objectWatch) stored(name cache.ObjectName) any {
	if name.Name != w.name { // a fake ignores field selectors
		return nil
	}
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.object
}

// get waits for the watch to open, if it has not yet.
func (w *objectWatch) get(ctx context.Context, key types.NamespacedName) (runtime.Object, error) {
	running, s := w.owner.Watches.Context(), w.Status()
	synced := s.Watched && readiness.IsClosed(w.listed)
	if !synced && running.Err() == nil {
		opening, cancel := context.WithTimeout(ctx, openingTimeout)
		defer cancel()
		s, synced = w.Await(opening, 0)
	}
	switch {
	case s.Stopped || running.Err() != nil:
		return nil, errWatchStopped
	case synced:
		return w.Get(cache.NamespacedNameAsObjectName(key))
	case ctx.Err() != nil:
		return nil, errors.Join(w.NotSynced(), readiness.ContextError(ctx))
	}
	return nil, w.NotSynced()
}

// set stores the result of a list or an event, which is nil if the object does not exist.
func (w *objectWatch) set(obj runtime.Object) {
	updated, _ := obj.(metav1.Object)
	w.mu.Lock()
	old := w.object
	w.object = updated
	w.mu.Unlock()

	if !readiness.IsClosed(w.listed) {
		close(w.listed)
		// Wake the referrers once reads can succeed, even if the object is absent. Until then they may have read it
		// from the server, or failed to. The list is not enough, since the watch may still be refused.
		w.firstWake.Go(func() {
			if s, synced := w.Await(context.Background(), math.MaxUint64); synced && !s.Stopped {
				w.wakeReferrers()
			}
		})
	} else if w.matters(old, updated) {
		w.wakeReferrers()
	}
}

// matters follows the rules of enqueue.Reference.Changed.
func (w *objectWatch) matters(old, updated metav1.Object) bool {
	switch {
	case old == nil || updated == nil:
		return old != updated
	case old.GetUID() != updated.GetUID() || !maps.Equal(old.GetLabels(), updated.GetLabels()):
		return true
	case old.GetResourceVersion() == updated.GetResourceVersion() && reflect.DeepEqual(old, updated): // fakes have no versions
		return false
	}
	return w.owner.Changed(old, updated)
}

func (w *objectWatch) wakeReferrers() {
	w.owner.mu.Lock()
	referrers := slices.Collect(maps.Keys(w.referrers))
	w.owner.mu.Unlock()
	for _, referrer := range referrers {
		w.owner.wake(referrer)
	}
}
