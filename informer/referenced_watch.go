package informer

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
)

const (
	// openingTimeout is how long a read waits for a watch that is still opening.
	openingTimeout = 10 * time.Second
	// maxOpening is how many watch requests of one Referenced may await their answer. client-go's rate limit
	// does not apply to watches, and thousands at once, as at startup, would each dial a connection.
	maxOpening = 32
)

var errWatchStopped = errors.New("the watch has stopped")

// An objectWatch follows one object of a Referenced.
type objectWatch[T Object] struct {
	owner       *Referenced[T]
	name        string
	description string
	listWatch   *listwatch.ListWatch
	listed      chan struct{}
	referrers   map[types.NamespacedName]struct{} // guarded by owner.mu

	reportedRefusals atomic.Uint64
	firstWake        sync.WaitGroup

	mu     sync.RWMutex
	object T // nil if it does not exist
}

func newObjectWatch[T Object](owner *Referenced[T], name string, s scope) *objectWatch[T] {
	source := owner.of.source(s)
	open := source.Watch
	source.Watch = func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		select {
		case owner.opening <- struct{}{}:
			defer func() { <-owner.opening }()
			return open(ctx, opts)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return &objectWatch[T]{
		owner: owner, name: name, description: source.Name,
		listWatch: listwatch.New(source, listwatch.Options{Transform: owner.opts.Transform, MaxRetryDelay: owner.opts.MaxRetryDelay}),
		listed:    make(chan struct{}), referrers: map[types.NamespacedName]struct{}{},
	}
}

// Run implements watchset.Watch.
func (w *objectWatch[T]) Run(ctx context.Context) {
	w.listWatch.RunForObject(ctx, w.name, w.set)
	w.firstWake.Wait()
}

func (w *objectWatch[T]) cached() (_ T, exists bool) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	var none T
	return w.object, w.object != none
}

// get waits for the watch to open, if it has not yet.
func (w *objectWatch[T]) get(ctx context.Context) (none T, _ error) {
	var timeout <-chan time.Time
	for listed := w.listed; ; {
		switch s := w.listWatch.Status(); {
		case s.Stopped || w.owner.watches.Context().Err() != nil:
			return none, errWatchStopped
		case s.Watched && isClosed(w.listed):
			if obj, exists := w.cached(); exists {
				return obj, nil
			}
			return none, apierrors.NewNotFound(w.owner.of.resource, w.name)
		case s.Refusals > 0:
			return none, notSynced(s.Err)
		default:
			if timeout == nil {
				timeout = time.After(openingTimeout)
			}
			select {
			case <-listed:
				listed = nil
			case <-s.Changed:
			case <-timeout:
				return none, notSynced(whyNotSynced(w.description, w.listWatch.Status()))
			case <-ctx.Done():
				return none, notSynced(join([]error{contextError(ctx), whyNotSynced(w.description, w.listWatch.Status())}))
			}
		}
	}
}

func (w *objectWatch[T]) err() error {
	s := w.listWatch.Status()
	if s.Err != nil || !s.Watched || !isClosed(w.listed) {
		return whyNotSynced(w.description, s)
	}
	return s.TransformErr
}

func (w *objectWatch[T]) waitForSync(ctx context.Context) (final bool, err error) {
	return waitForListWatch(ctx, w.description, w.listWatch, w.listed, &w.reportedRefusals)
}

// set stores the result of a list or an event, which is nil if the object does not exist.
func (w *objectWatch[T]) set(obj runtime.Object) {
	updated, _ := obj.(T)
	w.mu.Lock()
	old := w.object
	w.object = updated
	w.mu.Unlock()

	if !isClosed(w.listed) {
		close(w.listed)
		w.firstWake.Go(w.wakeWhenWatching)
	} else if w.matters(old, updated) {
		w.owner.wakeReferrers(w)
	}
}

// wakeWhenWatching wakes the referrers once reads can succeed, even if the object is absent. Until then they
// may have read it from the server, or failed to. The list is not enough, since the watch may still be refused.
func (w *objectWatch[T]) wakeWhenWatching() {
	for s := w.listWatch.Status(); !s.Stopped; s = w.listWatch.Status() {
		if s.Watched {
			w.owner.wakeReferrers(w)
			return
		}
		<-s.Changed
	}
}

// matters follows the rules of enqueue.Reference.Changed.
func (w *objectWatch[T]) matters(old, updated T) bool {
	var none T
	switch {
	case old == none || updated == none:
		return old != updated
	case old.GetUID() != updated.GetUID() || !maps.Equal(old.GetLabels(), updated.GetLabels()):
		return true
	case old.GetResourceVersion() == updated.GetResourceVersion() && reflect.DeepEqual(old, updated): // fakes have no versions
		return false
	}
	return w.owner.changed == nil || w.owner.changed(old, updated)
}
