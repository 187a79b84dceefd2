package informer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/internal/watchset"
)

var errZeroMultiNamespace = errors.New("the informer was not made by NewMultiNamespace")

// A MultiNamespace keeps a cache of one kind in a set of namespaces that may change while it runs. It has one
// [Informer] for each, so a Role in each is enough, and one that is forbidden or slow does not hold up the
// others. It is safe for concurrent use, also from its own handlers.
//
// When a namespace joins, handlers get an add for each of its objects. When it leaves, they get a delete
// for each, as a [cache.DeletedFinalStateUnknown], although the objects may still exist. By then
// [MultiNamespace.Get] returns [ErrNotWatched] for them, which is how to tell this from a real deletion.
type MultiNamespace[T Object] struct {
	open func(WatchOptions) (*Informer[T], error)
	opts WatchOptions
	name string

	namespaces watchset.Set[string, *namespaceWatch[T]]
	setKnown   chan struct{} // closed once it runs and, if it follows a label, has heard of every namespace
	synced     latch
	stopped    chan struct{}

	// mu is held for every change of the set and of the fields below.
	mu         sync.Mutex
	handlers   map[*registration]struct{}
	goroutines sync.WaitGroup

	// Reads must not wait for mu: handlers make them, and its holder may be waiting for a stopping informer,
	// which waits for its handlers. So a change of these fields takes readMu too, and a read takes either lock.
	readMu   sync.RWMutex
	indexers cache.Indexers // those added after opts.Indexers
	follower *follower
}

// NewMultiNamespace returns a MultiNamespace that is not yet running and has no namespaces. Give it some
// with [MultiNamespace.SetNamespaces] or [MultiNamespace.FollowNamespaces].
//
// open is called with a copy of opts for each namespace that joins. It must pass that copy to one of this
// package's constructors, and neither run the informer nor change the MultiNamespace. opts.Namespace must be empty.
func NewMultiNamespace[T Object](open func(WatchOptions) (*Informer[T], error), opts WatchOptions) (*MultiNamespace[T], error) {
	name := fmt.Sprintf("%v in several namespaces", reflect.TypeFor[T]())
	err := opts.validate()
	switch {
	case open == nil:
		err = errors.New("the open function is nil")
	case opts.Namespace != "":
		err = errors.New("the option Namespace must be empty: call SetNamespaces")
	}
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	opts.Indexers, opts.inMultiNamespace = maps.Clone(opts.Indexers), true
	return &MultiNamespace[T]{
		open: open, opts: opts, name: name,
		setKnown: make(chan struct{}), synced: newLatch(name), stopped: make(chan struct{}),
		handlers: map[*registration]struct{}{}, indexers: cache.Indexers{},
	}, nil
}

// SetNamespaces replaces the set, before or while it runs. No names means no namespaces, and "" is an
// error: neither means all. A namespace need not exist yet. After an error the set is as it was.
//
// It does not wait for the namespaces that join. [WaitForSync] does.
func (m *MultiNamespace[T]) SetNamespaces(names ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.follower != nil {
		return fmt.Errorf("watch %s: SetNamespaces cannot be combined with FollowNamespaces", m.name)
	}
	if err := m.checkChangeable(); err != nil {
		return err
	}

	current, joining, wanted := m.namespaces.All(), map[string]*namespaceWatch[T]{}, map[string]bool{}
	for _, name := range names {
		if current[name] == nil && !wanted[name] {
			w, err := m.openNamespace(name)
			if err != nil {
				for _, unused := range joining {
					unused.metricsName.Release()
				}
				return err
			}
			joining[name] = w
		}
		wanted[name] = true
	}
	// Adding comes first, so that a waiter never sees a set that is smaller than both the old and the new one.
	for name, w := range joining {
		m.namespaces.Add(name, w)
	}
	for name := range current {
		if !wanted[name] {
			m.removeNamespace(name)
		}
	}
	return nil
}

// Namespaces returns the set in sorted order, whether or not each has synced.
func (m *MultiNamespace[T]) Namespaces() []string {
	return slices.Sorted(maps.Keys(m.namespaces.All()))
}

// RunWithContext watches until ctx ends, and returns when all its goroutines have. Handlers get no deletes
// at that time. Call it once.
func (m *MultiNamespace[T]) RunWithContext(ctx context.Context) {
	if m.open == nil {
		klog.FromContext(ctx).Error(errZeroMultiNamespace, "Informer cannot run")
		return
	}
	if !m.start(ctx) {
		klog.FromContext(ctx).V(2).Info("Informer has already been started", "informer", m.name)
		return
	}
	if m.awaitAll(ctx, func(w *namespaceWatch[T]) <-chan struct{} { return w.HasSyncedChecker().Done() }) {
		close(m.synced.done)
	}
	m.namespaces.Wait()

	m.mu.Lock()
	for _, w := range m.namespaces.All() {
		w.metricsName.Release()
	}
	m.mu.Unlock()
	m.goroutines.Wait()
	close(m.stopped)
}

// Err is [Informer.Err] for the whole set. It names the namespaces that are failing or have yet to sync:
// the first ten, and the number of the rest.
func (m *MultiNamespace[T]) Err() error {
	if err := whyNotRunning(m.namespaces.Context(), m.name); err != nil {
		return err
	}
	errs := m.followErrors()
	for _, w := range m.namespaces.All() {
		errs = append(errs, w.Err())
	}
	return summarize(errs)
}

// HasSynced turns true when all the namespaces in the set have synced, and stays true when another
// joins. [WaitForSync] and [MultiNamespace.Err] judge the set as it is now.
func (m *MultiNamespace[T]) HasSynced() bool { return cache.IsDone(m.synced) }

// HasSyncedChecker is done when [MultiNamespace.HasSynced] turns true.
func (m *MultiNamespace[T]) HasSyncedChecker() cache.DoneChecker { return m.synced }

func (m *MultiNamespace[T]) waitForSync(ctx context.Context) (final bool, err error) {
	if m.open == nil {
		return true, fmt.Errorf("wait for sync: %w", errZeroMultiNamespace)
	}
	if f := m.currentFollower(); f != nil {
		if final, err := f.namespaces.waitForSync(ctx); err != nil {
			return final, err
		}
	}
	select {
	case <-m.setKnown:
	case <-m.stopped:
	case <-ctx.Done():
	}
	if !isClosed(m.setKnown) {
		return isClosed(m.stopped), m.Err()
	}
	final, err = waitForMembers(ctx, &m.namespaces)
	if unopened := m.unopenedErrors(); len(unopened) > 0 {
		return true, summarize(append(unopened, err))
	}
	return final, err
}

func (m *MultiNamespace[T]) start(ctx context.Context) (first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.namespaces.Start(ctx) {
		return false
	}
	for r := range m.handlers {
		m.trackSync(ctx, r)
	}
	if m.follower == nil {
		close(m.setKnown)
	} else {
		m.runFollower(ctx)
	}
	return true
}

// awaitAll waits until the set is known, and done is closed for each namespace. It returns false if ctx ends first.
func (m *MultiNamespace[T]) awaitAll(ctx context.Context, done func(*namespaceWatch[T]) <-chan struct{}) bool {
	select {
	case <-m.setKnown:
		return m.namespaces.AwaitAll(ctx, done)
	case <-ctx.Done():
		return false
	}
}

// openNamespace returns a watch that has all the indexes and handlers so far.
func (m *MultiNamespace[T]) openNamespace(name string) (*namespaceWatch[T], error) {
	if name == "" {
		return nil, fmt.Errorf(`watch %s: "" is not a namespace: to watch all of them, use an Informer`, m.name)
	}
	opts := m.opts
	opts.Namespace, opts.Indexers = name, maps.Clone(opts.Indexers)
	inf, err := m.open(opts)
	switch {
	case err != nil:
		return nil, fmt.Errorf("add namespace %q: %w", name, err)
	case inf == nil || inf.listWatch == nil || inf.namespace != name || inf.listWatch.Status().Started:
		return nil, fmt.Errorf("add namespace %q: open must return a new informer for a namespaced kind, made with the options that it was given", name)
	}

	w := &namespaceWatch[T]{Informer: inf}
	errs := []error{inf.AddIndexers(m.indexers)}
	for r := range m.handlers {
		errs = append(errs, w.addRelay(r))
	}
	if err := join(errs); err != nil {
		inf.metricsName.Release()
		return nil, fmt.Errorf("add namespace %q: %w", name, err)
	}
	return w, nil
}

func (m *MultiNamespace[T]) removeNamespace(name string) {
	if w, ok := m.namespaces.Get(name); ok {
		m.namespaces.Remove(name)
		w.metricsName.Release()
	}
}

func (m *MultiNamespace[T]) checkChangeable() error {
	switch {
	case m.open == nil:
		return errZeroMultiNamespace
	case m.isStopping():
		return whyNotRunning(m.namespaces.Context(), m.name)
	}
	return nil
}

func (m *MultiNamespace[T]) isStopping() bool {
	ctx := m.namespaces.Context()
	return ctx != nil && ctx.Err() != nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
