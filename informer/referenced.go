package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/informer/internal/watchset"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// ReferencedOptions configures a [Referenced]. The zero value is usually right.
type ReferencedOptions struct {
	// Transform is [WatchOptions.Transform] for the targets.
	Transform cache.TransformFunc
	// MaxRetryDelay is [WatchOptions.MaxRetryDelay] for the watch of each target.
	MaxRetryDelay time.Duration
}

var errZeroReferenced = errors.New("the informer was not made by NewReferenced")

// A Referenced keeps a cache of only those objects, usually Secrets or ConfigMaps, that some referrer names.
// Each has a watch of its own, which opens with its first referrer and closes with its last, so the server
// sends nothing about any other object. It is safe for concurrent use.
type Referenced[T Object] struct {
	of        target
	opts      ReferencedOptions
	name      string
	referrers enqueue.Source
	targetsOf func(referrer any) ([]enqueue.Target, error)
	changed   func(old, updated T) bool
	add       func(types.NamespacedName)

	watches  watchset.Set[types.NamespacedName, *objectWatch[T]]
	setKnown latch // the referrers that existed at the start have their watches
	stopped  chan struct{}
	opening  chan struct{} // a semaphore; see maxOpening

	// mu guards the fields below, and is held for every change of the watches and of their referrers.
	mu       sync.Mutex
	targets  map[types.NamespacedName][]types.NamespacedName // by referrer
	mistakes map[types.NamespacedName]error                  // by referrer
	startErr error
}

// NewReferenced returns a cache, not yet running, of the objects that ref names for the objects of referrers.
// To is any namespaced kind that [NewInformer] knows. It needs list and watch on them, and no get.
//
// It takes the place of [enqueue.Referrers] for ref. It calls add with the name of a referrer when that gains a
// reference, when the watch of a target has first synced, and when a target appears, changes or goes. add
// must be safe for concurrent use and should not block.
//
// Targets must be given by name alone. ref.Scope is an error, and [Referenced.Err] reports a Target that has
// Labels or a Scope. The caller runs both the referrers' informer and the result.
func NewReferenced[From metav1.Object, To Object](c kubernetes.Interface, referrers enqueue.Source, ref enqueue.Reference[From, To],
	add func(types.NamespacedName), opts ReferencedOptions,
) (*Referenced[To], error) {
	var example To
	of, err := builtInTarget(c, example)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("the %s that %v refers to", of.resource, reflect.TypeFor[From]())
	inNamespace, scopeErr := WatchOptions{Namespace: metav1.NamespaceDefault}.scope(of.resource)
	switch {
	case object.IsNil(referrers):
		err = errors.New("the referrers' informer is nil")
	case ref.Targets == nil:
		err = errors.New("the Reference has no Targets function")
	case ref.Scope != nil:
		err = fmt.Errorf("%w: the Reference has a Scope, but targets must be given by name alone", errors.ErrUnsupported)
	case add == nil:
		err = errors.New("the add function is nil")
	case scopeErr != nil || inNamespace.namespace == "":
		err = fmt.Errorf("%w: the kind is cluster-scoped", errors.ErrUnsupported)
	default:
		err = retry.CheckMaxDelay(opts.MaxRetryDelay)
	}
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	return &Referenced[To]{
		of: of, opts: opts, name: name, referrers: referrers, changed: ref.Changed, add: add,
		targetsOf: func(obj any) ([]enqueue.Target, error) {
			if referrer, ok := obj.(From); ok {
				return ref.Targets(referrer), nil
			}
			return nil, fmt.Errorf("the informer delivered a %T, but the Reference declares %v", obj, reflect.TypeFor[From]())
		},
		setKnown: newLatch(name), stopped: make(chan struct{}), opening: make(chan struct{}, maxOpening),
		targets: map[types.NamespacedName][]types.NamespacedName{}, mistakes: map[types.NamespacedName]error{},
	}, nil
}

// RunWithContext follows the referrers until ctx ends, and returns when all its watches have closed. Call it once.
func (r *Referenced[T]) RunWithContext(ctx context.Context) {
	logger := klog.FromContext(ctx)
	if r.referrers == nil {
		logger.Error(errZeroReferenced, "Informer cannot run")
		return
	}
	if !r.watches.Start(ctx) {
		logger.V(2).Info("Informer has already been started", "informer", r.name)
		return
	}
	defer close(r.stopped)
	handle, err := r.referrers.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { r.referrerChanged(logger, obj) },
		UpdateFunc: func(_, obj any) { r.referrerChanged(logger, obj) },
		DeleteFunc: r.referrerDeleted,
	}, cache.HandlerOptions{Logger: &logger})
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.startErr = fmt.Errorf("watch %s: referrers: %w", r.name, err)
		logger.Error(r.startErr, "Referrers will not be woken")
		return
	}

	select {
	case <-handle.HasSyncedChecker().Done():
		close(r.setKnown.done)
	case <-ctx.Done():
	}
	r.watches.Wait()
	if err := r.referrers.RemoveEventHandler(handle); err != nil {
		logger.Error(err, "Failed to remove event handler", "for", r.name)
	}
}

// Get returns an object, which the caller must not change. The error is a NotFound only if the server has
// said that the object does not exist.
//
// If the object's watch is still opening, Get waits for it, for ten seconds at most. If the watch is refused or
// takes longer, the error wraps [ErrNotSynced] and the cause, and the referrers wake once it has synced. If
// there is no watch, as for a reference that was added a moment ago, Get asks the server and keeps nothing.
func (r *Referenced[T]) Get(ctx context.Context, namespace, name string) (obj T, err error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if r.referrers == nil {
		return obj, fmt.Errorf("read %q: %w", key, errZeroReferenced)
	}
	for read := false; ; read = true {
		// A watch that opens during the read from the server may be a little behind it. Its answer is then
		// the one to return, or the next Get would go back in time.
		if w, ok := r.watches.Get(key); ok {
			if obj, err := w.get(ctx); !errors.Is(err, errWatchStopped) {
				return obj, err
			}
		}
		if read {
			return obj, err
		}
		obj, err = r.readFromServer(ctx, key)
	}
}

// List returns the cached objects, in no particular order. They must not be changed.
func (r *Referenced[T]) List() []T {
	var objects []T
	for _, w := range r.watches.All() {
		if obj, exists := w.cached(); exists {
			objects = append(objects, obj)
		}
	}
	return objects
}

// Err is [Informer.Err] for all the watches, and also reports references that cannot be watched. It names
// the first ten, and the number of the rest. A single referrer that names a forbidden Secret causes an
// error, so Err makes a poor readiness probe.
func (r *Referenced[T]) Err() error {
	if err := whyNotRunning(r.watches.Context(), r.name); err != nil {
		return err
	}
	errs := append(r.allMistakes(), r.whyNotFollowing())
	for _, w := range r.watches.All() {
		errs = append(errs, w.err())
	}
	return summarize(errs)
}

// HasSyncedChecker is done when the referrers that existed at the start have their watches. [WaitForSync]
// also waits for those watches to sync.
func (r *Referenced[T]) HasSyncedChecker() cache.DoneChecker { return r.setKnown }

func (r *Referenced[T]) waitForSync(ctx context.Context) (final bool, err error) {
	if r.referrers == nil {
		return true, fmt.Errorf("wait for sync: %w", errZeroReferenced)
	}
	select {
	case <-r.setKnown.done:
	case <-r.stopped:
	case <-ctx.Done():
	}
	if !cache.IsDone(r.setKnown) {
		return isClosed(r.stopped), r.whyNotFollowing()
	}
	final, err = waitForMembers(ctx, &r.watches)
	if mistakes := r.allMistakes(); len(mistakes) > 0 {
		return true, summarize(append(mistakes, err))
	}
	return final, err
}

func (r *Referenced[T]) whyNotFollowing() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := cmp.Or(r.startErr, whyNotRunning(r.watches.Context(), r.name))
	if err == nil && !cache.IsDone(r.setKnown) {
		return fmt.Errorf("watch %s: the referrers' informer has not synced yet", r.name)
	}
	return err
}

func (r *Referenced[T]) allMistakes() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.mistakes))
}

// readFromServer lists by name, which needs no other permission than the watch does.
func (r *Referenced[T]) readFromServer(ctx context.Context, key types.NamespacedName) (none T, _ error) {
	failed := func(err error) error { return fmt.Errorf("read %s %q: %w", r.of.resource, key, hideNotFound(err)) }
	scope, err := r.scopeOf(key)
	if err != nil {
		return none, failed(err)
	}
	list, err := r.of.source(scope).List(ctx, metav1.ListOptions{})
	if err != nil {
		return none, failed(err)
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return none, failed(err)
	}
	at := slices.IndexFunc(items, func(item runtime.Object) bool { return item.(T).GetName() == key.Name }) // a fake ignores the selector
	switch {
	case at < 0:
		return none, apierrors.NewNotFound(r.of.resource, key.Name)
	case r.opts.Transform == nil:
		return items[at].(T), nil
	}
	transformed, err := r.opts.Transform(items[at])
	if err != nil {
		return none, failed(fmt.Errorf("transform: %w", err))
	}
	if obj, ok := transformed.(T); ok && obj != none {
		return obj, nil
	}
	return none, failed(fmt.Errorf("the transform did not return a %T", none))
}

// scopeOf refuses an empty namespace or name, either of which would widen the scope to other objects.
func (r *Referenced[T]) scopeOf(key types.NamespacedName) (scope, error) {
	if key.Namespace == "" || key.Name == "" {
		return scope{}, errors.New("it needs a namespace and a name")
	}
	return WatchOptions{Namespace: key.Namespace, Name: key.Name}.scope(r.of.resource)
}
