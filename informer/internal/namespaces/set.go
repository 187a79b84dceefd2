// Package namespaces runs one informer for each namespace of a set that changes at run time. It is the
// machinery of informer.MultiNamespace, whose comments state the contract.
package namespaces

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/readiness"
	"github.com/oarlock-go/oarlock/informer/internal/watchset"
)

var errZero = errors.New("the informer was not made by NewMultiNamespace")

// A Member is the informer of one namespace.
type Member struct {
	Informer cache.SharedIndexInformer // an *informer.Informer[T]
	*listwatch.ListWatch
	MetricsName *cache.InformerName // released when the namespace leaves

	namespace string
	relays    sync.Map // *registration to *relay
}

// A Set has a Member for each of its namespaces. Without a call of Init, it refuses every change.
type Set struct {
	// Synced is set once all the namespaces have synced.
	Synced  readiness.Flag
	Members watchset.Set[string, *Member] // for others only to read

	open func(namespace string) (*Member, error)

	// Reads take no lock of ours, since open and the handlers make them.
	indexNames sync.Map
	chosen     atomic.Bool            // Replace or Follow has succeeded, so an empty set may be meant
	follower   atomic.Pointer[Member] // the informer of the Namespace objects that decide the set

	// mu is held for every change of the set and of the fields below.
	mu         sync.Mutex
	ctx        context.Context // nil until Run
	handlers   map[*registration]struct{}
	indexers   cache.Indexers                         // those that open does not add
	following  cache.ResourceEventHandlerRegistration // with the follower
	goroutines sync.WaitGroup
}

// Init prepares an empty Set. open returns an informer that has the given indexes, and is not running.
func (s *Set) Init(name string, open func(namespace string) (*Member, error), indexers cache.Indexers) {
	s.Members.Init(name)
	s.Synced, s.open, s.handlers, s.indexers = readiness.NewFlag(name), open, map[*registration]struct{}{}, cache.Indexers{}
	for index := range indexers {
		s.indexNames.Store(index, true)
	}
}

// change calls do under mu, unless the Set can no longer be changed.
func (s *Set) change(do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.open == nil:
		return errZero
	case s.ctx != nil && s.ctx.Err() != nil:
		return readiness.Stopped(s.Members.Name())
	}
	return do()
}

// Replace makes the set the given namespaces. After an error it is as it was.
func (s *Set) Replace(names []string) error {
	return s.change(func() error {
		if s.follower.Load() != nil {
			return fmt.Errorf("watch %s: SetNamespaces cannot be combined with FollowNamespaces", s.Members.Name())
		}
		leaving, joining := s.Members.All(), map[string]*Member{}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			if leaving[name] != nil {
				delete(leaving, name)
				continue
			}
			m, err := s.openMember(name)
			if err != nil {
				for _, unused := range joining {
					unused.MetricsName.Release()
				}
				return err
			}
			joining[name] = m
		}
		// Adding comes first, so that a waiter never sees a set that is smaller than both the old and the new one.
		for name, m := range joining {
			s.Members.Add(name, m)
		}
		for _, m := range leaving {
			s.remove(m)
		}
		s.chosen.Store(true)
		return nil
	})
}

// openMember returns a Member that has all the indexes and handlers so far.
func (s *Set) openMember(name string) (*Member, error) {
	if name == "" {
		return nil, fmt.Errorf(`watch %s: "" is not a namespace: to watch all of them, use an Informer`, s.Members.Name())
	}
	m, err := s.open(name)
	if err != nil {
		return nil, fmt.Errorf("add namespace %q: %w", name, err)
	}
	m.namespace, err = name, m.Informer.AddIndexers(s.indexers)
	for r := range s.handlers {
		err = errors.Join(err, m.addRelay(r))
	}
	if err != nil {
		m.MetricsName.Release()
		return nil, fmt.Errorf("add namespace %q: %w", name, err)
	}
	return m, nil
}

func (s *Set) remove(m *Member) {
	s.Members.Remove(m.namespace)
	m.MetricsName.Release()
}

// Run watches until ctx ends, and returns when all its goroutines have.
func (s *Set) Run(ctx context.Context) {
	if s.open == nil {
		klog.FromContext(ctx).Error(errZero, "Informer cannot run")
		return
	}
	s.Members.Run(ctx, func() error {
		s.start(ctx)
		f := s.follower.Load()
		if f != nil {
			s.goroutines.Go(func() { f.Informer.RunWithContext(ctx) })
		}
		if f == nil || cache.WaitFor(ctx, "", s.following.HasSyncedChecker()) {
			s.Members.Known.Set()
		}
		s.setWhenAll(ctx, s.Synced, func(_ string, m *Member) <-chan struct{} { return m.Informer.HasSyncedChecker().Done() })
		<-ctx.Done()
		s.mu.Lock()
		for _, m := range s.Members.All() {
			m.MetricsName.Release()
		}
		s.mu.Unlock()
		s.goroutines.Wait()
		return nil
	})
}

func (s *Set) start(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx = ctx
	for r := range s.handlers {
		s.trackSync(r)
	}
}

// setWhenAll sets the flag once the set is known, and done is closed for each namespace. It gives up when ctx ends.
func (s *Set) setWhenAll(ctx context.Context, flag readiness.Flag, done func(string, *Member) <-chan struct{}) {
	if !cache.WaitFor(ctx, "", s.Members.Known) {
		return
	}
	if _, ok := s.Members.AwaitAll(ctx, done); ok {
		flag.Set()
	}
}

// Err names the namespaces that are failing or have yet to sync.
func (s *Set) Err() error {
	if f := s.follower.Load(); f != nil {
		return s.Members.Err(f.Err())
	}
	return s.Members.Err(nil)
}

// WaitForSync is a [readiness.Wait].
func (s *Set) WaitForSync(ctx context.Context) (final bool, err error) {
	if s.open == nil {
		return true, fmt.Errorf("wait for sync: %w", errZero)
	}
	if f := s.follower.Load(); f != nil {
		if final, err := f.WaitForSync(ctx); err != nil {
			return final, err
		}
	}
	return s.Members.WaitForSync(ctx)
}

// Follow keeps the set equal to the namespaces that match the selector, which the Set runs the given informer to find.
func (s *Set) Follow(namespaces *Member, selector labels.Selector) error {
	return s.change(func() error {
		if s.follower.Load() != nil || s.Members.Context() != nil || len(s.Members.All()) > 0 {
			return fmt.Errorf("watch %s: call FollowNamespaces once, before RunWithContext and instead of SetNamespaces", s.Members.Name())
		}
		// The server sends only matches, but a fake sends every namespace.
		update := func(ns *corev1.Namespace) { s.update(ns.Name, selector.Matches(labels.Set(ns.Labels))) }
		handle, err := cache.NewTypedSharedIndexInformer[*corev1.Namespace](namespaces.Informer).AddTypedEventHandler(
			cache.TypedResourceEventHandlerFuncs[*corev1.Namespace]{
				AddFunc:    update,
				UpdateFunc: func(_, ns *corev1.Namespace) { update(ns) },
				DeleteFunc: func(deleted cache.DeletedObject[*corev1.Namespace]) { s.update(deleted.GetName(), false) },
			})
		if s.following = handle; err == nil {
			s.follower.Store(namespaces)
			s.chosen.Store(true)
		}
		return err
	})
}

func (s *Set) update(name string, matches bool) {
	_ = s.change(func() (err error) { // it fails only once the Set is stopping
		switch m, watched := s.Members.Get(name); {
		case watched && !matches:
			s.remove(m)
		case matches && !watched:
			if m, err = s.openMember(name); err == nil {
				s.Members.Add(name, m)
			}
		}
		s.Members.SetProblem(name, err)
		return nil
	})
}
