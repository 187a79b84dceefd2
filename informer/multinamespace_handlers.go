package informer

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/watchset"
	"github.com/oarlock-go/oarlock/internal/object"
)

// AddEventHandler is [MultiNamespace.AddEventHandlerWithOptions] with the default options.
func (m *MultiNamespace[T]) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return m.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

// AddTypedEventHandler is [MultiNamespace.AddEventHandlerWithOptions] for a handler that takes a T. It takes
// at most one HandlerOptions.
func (m *MultiNamespace[T]) AddTypedEventHandler(handler cache.TypedResourceEventHandler[T], options ...cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if object.IsNil(handler) {
		return m.AddEventHandler(nil)
	}
	return cache.NewTypedSharedIndexInformer[T](handlerAdder[T]{set: m}).AddTypedEventHandler(handler, options...)
}

// handlerAdder has the one method that client-go's typed wrapper needs to add a handler.
type handlerAdder[T Object] struct {
	cache.SharedIndexInformer
	set *MultiNamespace[T]
}

func (a handlerAdder[T]) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return a.set.AddEventHandlerWithOptions(handler, opts)
}

// AddEventHandlerWithOptions adds a handler to every namespace, present and future. As with one informer,
// the handler gets one event at a time. The result has synced once the handler has had the first objects
// of all the namespaces then in the set.
func (m *MultiNamespace[T]) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if object.IsNil(handler) {
		return nil, fmt.Errorf("watch %s: the handler is nil", m.name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkChangeable(); err != nil {
		return nil, err
	}
	r := &registration{handler: handler, opts: opts, synced: newLatch("a handler of " + m.name)}
	for _, w := range m.namespaces.All() {
		if err := w.addRelay(r); err != nil {
			return nil, join([]error{fmt.Errorf("watch %s: %w", w.name, err), m.removeHandler(r)})
		}
	}
	m.handlers[r] = struct{}{}
	if ctx := m.namespaces.Context(); ctx != nil {
		m.trackSync(ctx, r)
	}
	return r, nil
}

// RemoveEventHandler removes a handler from every namespace. An event that it is handling is not waited for.
func (m *MultiNamespace[T]) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	r, ok := handle.(*registration)
	if !ok {
		return fmt.Errorf("watch %s: a %T is not one of its handlers", m.name, handle)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.handlers[r]; !ok {
		return nil
	}
	return m.removeHandler(r)
}

func (m *MultiNamespace[T]) removeHandler(r *registration) error {
	r.removed.Store(true)
	delete(m.handlers, r)
	if r.stopTracking != nil {
		r.stopTracking()
	}
	if m.isStopping() {
		return nil // a stopping informer holds its lock while it waits for handlers, which may be waiting for m.mu
	}
	var errs []error
	for _, w := range m.namespaces.All() {
		if relay, ok := w.relays.LoadAndDelete(r); ok {
			errs = append(errs, w.RemoveEventHandler(relay.(*namespaceRelay).handle))
		}
	}
	return summarize(errs)
}

// trackSync closes r.synced once the handler has had the first objects of every namespace.
func (m *MultiNamespace[T]) trackSync(ctx context.Context, r *registration) {
	ctx, stop := context.WithCancel(ctx)
	r.stopTracking = stop
	m.goroutines.Go(func() {
		defer stop()
		synced := m.awaitAll(ctx, func(w *namespaceWatch[T]) <-chan struct{} {
			if relay, ok := w.relays.Load(r); ok {
				return relay.(*namespaceRelay).handle.HasSyncedChecker().Done()
			}
			return nil // the handler is being removed
		})
		if synced {
			close(r.synced.done)
		}
	})
}

// A registration is one handler of a MultiNamespace.
type registration struct {
	handler      cache.ResourceEventHandler
	opts         cache.HandlerOptions
	synced       latch
	stopTracking context.CancelFunc

	calling sync.Mutex // makes the namespaces take turns
	removed atomic.Bool
}

func (r *registration) HasSynced() bool                     { return cache.IsDone(r.synced) }
func (r *registration) HasSyncedChecker() cache.DoneChecker { return r.synced }

func (r *registration) call(deliver func()) {
	r.calling.Lock()
	defer r.calling.Unlock()
	if !r.removed.Load() {
		deliver()
	}
}

// A namespaceRelay passes the events of one namespace to one handler. An informer that stops drops the events
// that it has queued, so its store does not say which objects the handler knows. The relay keeps track.
type namespaceRelay struct {
	to     *registration
	handle cache.ResourceEventHandlerRegistration

	mu sync.Mutex
	// known has the names that the handler has had an add for (true), or that have only been read so far (false).
	known map[string]bool
}

// note records a name, and never lowers it from added to only read.
func (r *namespaceRelay) note(name string, added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.known[name] = r.known[name] || added
}

func (r *namespaceRelay) allKnown() map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.known)
}

func (r *namespaceRelay) OnAdd(obj any, isInInitialList bool) {
	r.note(obj.(metav1.Object).GetName(), true)
	r.to.call(func() { r.to.handler.OnAdd(obj, isInInitialList) })
}

func (r *namespaceRelay) OnUpdate(oldObj, newObj any) {
	r.to.call(func() { r.to.handler.OnUpdate(oldObj, newObj) })
}

func (r *namespaceRelay) OnDelete(obj any) {
	if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		r.mu.Lock()
		delete(r.known, name.Name)
		r.mu.Unlock()
	}
	r.to.call(func() { r.to.handler.OnDelete(obj) })
}

// A namespaceWatch is the informer of one namespace.
type namespaceWatch[T Object] struct {
	*Informer[T]

	relays sync.Map // *registration to *namespaceRelay
}

func (w *namespaceWatch[T]) addRelay(r *registration) (err error) {
	relay := &namespaceRelay{to: r, known: map[string]bool{}}
	if relay.handle, err = w.AddEventHandlerWithOptions(relay, r.opts); err == nil {
		w.relays.Store(r, relay)
	}
	return err
}

// noteRead records that a reader may have seen an object whose add is still queued. If the namespace then
// leaves, that add is dropped, and nothing else would tell the reader that the object is out of reach.
func (w *namespaceWatch[T]) noteRead(name string) {
	for _, relay := range w.relays.Range {
		relay.(*namespaceRelay).note(name, false)
	}
}

// Run implements [watchset.Watch].
func (w *namespaceWatch[T]) Run(ctx context.Context) {
	w.RunWithContext(ctx) // it waits for the relays' goroutines
	if !watchset.WasRemoved(ctx) {
		return
	}
	for _, key := range w.GetStore().ListKeys() { // a list may have returned any of these
		w.noteRead(strings.TrimPrefix(key, w.namespace+"/"))
	}
	for _, value := range w.relays.Range {
		relay := value.(*namespaceRelay)
		if relay.to.removed.Load() {
			continue
		}
		for name, added := range relay.allKnown() {
			if !added {
				relay.OnAdd(w.lastKnown(name), false)
			}
			relay.OnDelete(cache.DeletedFinalStateUnknown{Key: cache.NewObjectName(w.namespace, name).String(), Obj: w.lastKnown(name)})
		}
	}
}

// lastKnown returns the cached object for a tombstone. If that was deleted just before the namespace left, and
// the handler has not heard of it, the result has only a namespace and a name.
func (w *namespaceWatch[T]) lastKnown(name string) T {
	obj, err := w.Get(w.namespace, name)
	if err != nil {
		obj = reflect.New(w.objectType.Elem()).Interface().(T)
		obj.SetNamespace(w.namespace)
		obj.SetName(name)
	}
	return obj
}
