package namespaces

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/readiness"
	"github.com/oarlock-go/oarlock/informer/internal/watchset"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A registration is one handler of a Set. Its Flag is set once the handler has had the first objects of every namespace.
type registration struct {
	readiness.Flag

	handler      cache.ResourceEventHandler
	opts         cache.HandlerOptions
	stopTracking context.CancelFunc

	calling sync.Mutex // makes the namespaces take turns
	removed atomic.Bool
}

func (r *registration) call(deliver func()) {
	r.calling.Lock()
	defer r.calling.Unlock()
	if !r.removed.Load() {
		deliver()
	}
}

// AddHandler adds a handler to every namespace, present and future.
func (s *Set) AddHandler(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if object.IsNil(handler) {
		return nil, fmt.Errorf("watch %s: the handler is nil", s.Members.Name())
	}
	r := &registration{Flag: readiness.NewFlag("a handler of " + s.Members.Name()), handler: handler, opts: opts, stopTracking: func() {}}
	err := s.change(func() error {
		for _, m := range s.Members.All() {
			if err := m.addRelay(r); err != nil {
				return errors.Join(fmt.Errorf("watch %s: %w", m.Source.Name, err), s.removeHandler(r))
			}
		}
		if s.handlers[r] = struct{}{}; s.ctx != nil {
			s.trackSync(r)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, nil
}

// RemoveHandler removes a handler from every namespace.
func (s *Set) RemoveHandler(handle cache.ResourceEventHandlerRegistration) error {
	r, ok := handle.(*registration)
	if !ok {
		return fmt.Errorf("watch %s: a %T is not one of its handlers", s.Members.Name(), handle)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.handlers[r]; !ok {
		return nil
	}
	return s.removeHandler(r)
}

func (s *Set) removeHandler(r *registration) error {
	r.removed.Store(true)
	r.stopTracking()
	delete(s.handlers, r)
	var errs []error
	for _, m := range s.Members.All() {
		if each, ok := m.relays.LoadAndDelete(r); ok {
			errs = append(errs, m.Informer.RemoveEventHandler(each.(*relay).handle))
		}
	}
	return readiness.Summarize(errs)
}

func (s *Set) trackSync(r *registration) {
	ctx, stop := context.WithCancel(s.ctx)
	r.stopTracking = stop
	s.goroutines.Go(func() {
		defer stop()
		s.setWhenAll(ctx, r.Flag, func(_ string, m *Member) <-chan struct{} {
			if each, ok := m.relays.Load(r); ok {
				return each.(*relay).handle.HasSyncedChecker().Done()
			}
			return nil // the handler is being removed
		})
	})
}

// A relay passes the events of one namespace to one handler. An informer that stops drops the events
// that it has queued, so its store does not say which objects the handler knows. The relay keeps track.
type relay struct {
	to     *registration
	handle cache.ResourceEventHandlerRegistration

	mu sync.Mutex
	// known has the names that the handler has had an add for (true), or that have only been read so far (false).
	known map[string]bool
}

// Unwrap returns the handler to which h passes the events of one namespace, or else h.
func Unwrap(h cache.ResourceEventHandler) cache.ResourceEventHandler {
	if r, ok := h.(*relay); ok {
		return Unwrap(r.to.handler)
	}
	return h
}

// note records a name, and never lowers it from added to only read.
func (r *relay) note(name string, added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.known[name] = r.known[name] || added
}

func (r *relay) OnAdd(obj any, isInInitialList bool) {
	r.note(obj.(metav1.Object).GetName(), true)
	r.to.call(func() { r.to.handler.OnAdd(obj, isInInitialList) })
}

func (r *relay) OnUpdate(oldObj, newObj any) {
	r.to.call(func() { r.to.handler.OnUpdate(oldObj, newObj) })
}

func (r *relay) OnDelete(obj any) {
	if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		r.mu.Lock()
		delete(r.known, name.Name)
		r.mu.Unlock()
	}
	r.to.call(func() { r.to.handler.OnDelete(obj) })
}

func (m *Member) addRelay(r *registration) (err error) {
	each := &relay{to: r, known: map[string]bool{}}
	if each.handle, err = m.Informer.AddEventHandlerWithOptions(each, r.opts); err == nil {
		m.relays.Store(r, each)
	}
	return err
}

// noteRead records that a reader may have seen an object whose add is still queued. If the namespace then
// leaves, that add is dropped, and nothing else would tell the reader that the object is out of reach.
func (m *Member) noteRead(name string) {
	for _, each := range m.relays.Range {
		each.(*relay).note(name, false)
	}
}

// Run implements [watchset.Watch].
func (m *Member) Run(ctx context.Context) {
	m.Informer.RunWithContext(ctx) // it waits for the relays' goroutines
	if !watchset.WasRemoved(ctx) {
		return
	}
	for _, key := range m.Informer.GetStore().ListKeys() { // a list may have returned any of these
		m.noteRead(strings.TrimPrefix(key, m.namespace+"/"))
	}
	for _, value := range m.relays.Range {
		each := value.(*relay)
		if each.to.removed.Load() {
			continue
		}
		each.mu.Lock()
		known := maps.Clone(each.known)
		each.mu.Unlock()
		for name, added := range known {
			if !added {
				each.OnAdd(m.lastKnown(name), false)
			}
			each.OnDelete(cache.DeletedFinalStateUnknown{Key: cache.NewObjectName(m.namespace, name).String(), Obj: m.lastKnown(name)})
		}
	}
}

// lastKnown returns the cached object for a tombstone. If that was deleted just before the namespace left, and
// the handler has not heard of it, the result has only a namespace and a name.
func (m *Member) lastKnown(name string) any {
	if obj, found, _ := m.Informer.GetStore().GetByKey(cache.NewObjectName(m.namespace, name).String()); found {
		return obj
	}
	obj := m.Source.Example.DeepCopyObject().(metav1.Object)
	obj.SetNamespace(m.namespace)
	obj.SetName(name)
	return obj
}
