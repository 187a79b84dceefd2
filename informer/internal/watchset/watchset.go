// Package watchset runs a set of watches that changes at run time.
package watchset

import (
	"context"
	"errors"
	"maps"
	"sync"
)

// A Watch runs until its context ends.
type Watch interface {
	Run(context.Context)
}

var errRemoved = errors.New("the watch is no longer needed")

// WasRemoved reports whether a Watch's context was ended by [Set.Remove], and not by the end of the whole Set.
func WasRemoved(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errRemoved) }

// A Set holds one Watch for each key, and runs each in a goroutine. The zero value is empty. It is safe
// for concurrent use, and only Wait blocks, so a Watch may itself change the Set.
type Set[K comparable, W Watch] struct {
	mu      sync.RWMutex
	ctx     context.Context // nil until Start
	watches map[K]W
	runs    map[K]*run // the latest for each key, until it has returned
	changed chan struct{}
	wg      sync.WaitGroup
}

type run struct {
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// Start runs the present and future watches until ctx ends. It does nothing, and returns false, if it was
// called before.
func (s *Set[K, W]) Start(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx != nil {
		return false
	}
	s.ctx, s.runs = ctx, map[K]*run{}
	for key, w := range s.watches {
		s.start(key, w)
	}
	return true
}

// Wait returns when the context of Start has ended and every watch has returned.
func (s *Set[K, W]) Wait() {
	<-s.Context().Done()
	s.mu.Lock()
	s.notify() // taking the lock also waits for an Add that saw the context before its end
	s.mu.Unlock()
	s.wg.Wait()
}

// Context returns the context of Start, or nil before it.
func (s *Set[K, W]) Context() context.Context {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.ctx
}

// Add adds a watch for a key that has none. If one was removed a moment ago, the new one runs only when
// that has returned, so that their events stay in order.
func (s *Set[K, W]) Add(key K, w W) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches == nil {
		s.watches = map[K]W{}
	}
	s.watches[key] = w
	if s.ctx != nil && s.ctx.Err() == nil {
		s.start(key, w)
	}
	s.notify()
}

// Remove ends the context of a key's watch, if it has one, and forgets it.
func (s *Set[K, W]) Remove(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.watches, key)
	if r := s.runs[key]; r != nil {
		r.cancel(errRemoved)
	}
	s.notify()
}

// Get returns a key's watch.
func (s *Set[K, W]) Get(key K) (W, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	w, ok := s.watches[key]
	return w, ok
}

// All returns a copy of the set.
func (s *Set[K, W]) All() map[K]W {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.watches)
}

// Changed returns a channel that is closed at the next Add or Remove. Call it before All.
func (s *Set[K, W]) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// AwaitAll waits until the channel that done gives is closed for every watch that is then in the set.
// It returns false if ctx ends first.
func (s *Set[K, W]) AwaitAll(ctx context.Context, done func(W) <-chan struct{}) bool {
again:
	for ctx.Err() == nil {
		changed := s.Changed()
		for _, w := range s.All() {
			select {
			case <-done(w):
			case <-changed:
				continue again
			case <-ctx.Done():
				return false
			}
		}
		select {
		case <-changed:
		default:
			return true
		}
	}
	return false
}

func (s *Set[K, W]) start(key K, w W) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	previous, this := s.runs[key], &run{cancel: cancel, done: make(chan struct{})}
	s.runs[key] = this
	s.wg.Go(func() {
		if previous != nil {
			<-previous.done
		}
		w.Run(ctx)
		cancel(nil)
		close(this.done)

		s.mu.Lock()
		defer s.mu.Unlock()
		if s.runs[key] == this {
			delete(s.runs, key)
		}
	})
}

func (s *Set[K, W]) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
