package feed

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
)

// grace is how long the gap between two watches may be before it counts as an outage. The server ends
// every watch after some minutes, and that must not fail a readiness probe.
const grace = 2 * time.Second

// A Status is a Feed's state at one moment.
type Status struct {
	Started, Stopped bool
	// Opened says that a watch has been open at some time, so that changes were being received.
	Opened bool
	// Failure is why changes are not being received now, or why they were not when the feed stopped.
	Failure error
	// Refusal is 0 unless Failure is one that only a person can end. It grows with each such answer.
	Refusal uint64
	// Untransformed is the failure of the transform on objects that are in the cache now.
	Untransformed error
	// Changed is closed at the next change, unless that is to Untransformed or comes from the passing of time.
	Changed <-chan struct{}
}

// health collects what the requests, the streams and the transform of one feed have met.
type health struct {
	name string

	mu                       sync.Mutex
	started, stopped, opened bool
	failure                  error
	refused                  bool
	refusals                 uint64
	closedAt                 time.Time // zero while a watch is open
	relistedAt               time.Time // of the last list but the first
	untransformed            map[cache.ObjectName]error
	changed                  chan struct{}
}

func (h *health) status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changed == nil {
		h.changed = make(chan struct{})
	}
	s := Status{Started: h.started, Stopped: h.stopped, Opened: h.opened, Failure: h.currentFailure(), Changed: h.changed}
	if h.refused {
		s.Refusal = h.refusals
	}
	if n := len(h.untransformed); n > 0 {
		first := slices.MinFunc(slices.Collect(maps.Keys(h.untransformed)), func(a, b cache.ObjectName) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
		s.Untransformed = h.untransformed[first]
		if n > 1 {
			s.Untransformed = fmt.Errorf("%w (and %d more)", s.Untransformed, n-1)
		}
	}
	return s
}

// currentFailure also sees a request that hangs, or that client-go is repeating without a word.
func (h *health) currentFailure() error {
	if gap := time.Since(h.closedAt); h.failure == nil && !h.stopped && !h.closedAt.IsZero() && gap > grace {
		return fmt.Errorf("watch %s: still waiting for the API server after %s", h.name, gap.Round(time.Second))
	}
	return h.failure
}

func (h *health) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

// start reports whether this is the first start.
func (h *health) start() (first bool) {
	h.update(func() {
		if first = !h.started; first {
			h.started, h.closedAt = true, time.Now()
		}
	})
	return first
}

// configure runs set, unless the feed has started.
func (h *health) configure(set func()) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.started {
		return errors.New("informer has already started")
	}
	set()
	return nil
}

func (h *health) stop() {
	h.update(func() { h.failure, h.stopped = h.currentFailure(), true })
}

// fail reports whether err is the first failure since the feed last worked, or one of another sort.
func (h *health) fail(err error, refused bool) (news bool) {
	h.update(func() {
		news = h.failure == nil || refused != h.refused
		h.failure, h.refused = err, refused
		if refused {
			h.refusals++
		}
	})
	return news
}

func (h *health) failing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failure != nil
}

// listed records that the cache has just been given the whole current state.
func (h *health) listed() {
	h.update(func() { h.failure, h.refused, h.closedAt = nil, false, time.Now() })
}

func (h *health) watching() {
	h.update(func() { h.opened, h.failure, h.refused, h.closedAt = true, nil, false, time.Time{} })
}

func (h *health) watchClosed() {
	h.update(func() {
		if h.closedAt.IsZero() {
			h.closedAt = time.Now()
		}
	})
}

// transformed records how the transform did on an object that goes into the cache, or err == nil for
// one that leaves it. It runs for every object, so it wakes nobody: waiters look once the cache has synced.
func (h *health) transformed(name cache.ObjectName, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.untransformed, name)
		return
	}
	if h.untransformed == nil {
		h.untransformed = map[cache.ObjectName]error{}
	}
	h.untransformed[name] = err
}

// relisting forgets the objects of the last list, some of which may be gone.
func (h *health) relisting() {
	h.update(func() {
		if h.untransformed = nil; h.opened {
			h.relistedAt = time.Now()
		}
	})
}

func (h *health) relistedWithin(d time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.relistedAt) < d
}
