package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/oarlock-go/oarlock/informer/internal/watchset"
)

// This file has what MultiNamespace and Referenced share: waiting for, and reporting on, a changing set of watches.

var (
	// ErrNotWatched is wrapped by the error of a read from a namespace outside a [MultiNamespace]'s set. The
	// object may well exist, so the error is never a NotFound.
	ErrNotWatched = errors.New("the namespace is not watched")
	// ErrNotSynced is wrapped, with the cause, by the error of a read from a [MultiNamespace] or a [Referenced]
	// whose watch has yet to sync. The error is never a NotFound. Try the read again later.
	ErrNotSynced = errors.New("the cache has not synced")
)

const (
	// afterRefusal is how long WaitForSync keeps waiting for the other watches of a set after one was refused,
	// so that a caller who only logs the error finds the healthy ones synced.
	afterRefusal = 5 * time.Second
	// maxCauses is how many failing watches one error names.
	maxCauses = 10
)

// A member is one watch of a set.
type member interface {
	comparable
	watchset.Watch
	syncWaiter
}

// waitForMembers is [syncWaiter.waitForSync] for the watches that are in the set when it returns.
func waitForMembers[K comparable, W member](ctx context.Context, set *watchset.Set[K, W]) (final bool, _ error) {
	type outcome struct {
		of    W
		final bool
		err   error
	}
	ctx, stop := context.WithCancel(ctx)
	returning := make(chan struct{})
	var wg sync.WaitGroup
	defer wg.Wait()
	defer close(returning)
	defer stop()

	outcomes, known := make(chan outcome), map[W]*outcome{} // nil while it is being waited for
	var current map[W]bool
	var changed <-chan struct{}
	var giveUp <-chan time.Time
	for stale, pending := true, 0; ; {
		if stale {
			stale, pending, changed, current = false, 0, set.Changed(), map[W]bool{}
			for _, w := range set.All() {
				result, started := known[w]
				if current[w] = true; result == nil {
					pending++
				}
				if !started {
					known[w] = nil
					wg.Go(func() {
						final, err := w.waitForSync(ctx)
						select {
						case outcomes <- outcome{w, final, err}:
						case <-returning:
						}
					})
				}
			}
		}
		if pending == 0 {
			break
		}
		select {
		case <-changed:
			stale = true
		case <-giveUp:
			stop()
		case result := <-outcomes:
			if known[result.of] = &result; current[result.of] {
				pending--
			}
			select {
			case <-changed: // it may have failed only because it was removed
				stale = true
			default:
				if result.final && current[result.of] && giveUp == nil {
					giveUp = time.After(afterRefusal)
				}
			}
		}
	}

	var errs []error
	for w := range current {
		final, errs = final || known[w].final, append(errs, known[w].err)
	}
	return final || giveUp != nil && summarize(errs) != nil, summarize(errs)
}

// summarize joins the first few errors in a stable order, and counts the rest. Those of the server come first.
func summarize(errs []error) error {
	errs = slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })
	slices.SortFunc(errs, func(a, b error) int {
		if refused := apierrors.ReasonForError(a) != ""; refused != (apierrors.ReasonForError(b) != "") {
			if refused {
				return -1
			}
			return 1
		}
		return strings.Compare(a.Error(), b.Error())
	})
	if len(errs) > maxCauses {
		return fmt.Errorf("%w (and %d more)", join(errs[:maxCauses]), len(errs)-maxCauses)
	}
	return join(errs)
}

// notSynced wraps ErrNotSynced and the cause.
func notSynced(cause error) error {
	return fmt.Errorf("%w: %w", ErrNotSynced, hideNotFound(cause))
}

// hideNotFound keeps only the text of a NotFound about a whole resource, which a caller would take to be
// about the one object that it asked for.
func hideNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return errors.New(err.Error())
	}
	return err
}

// whyNotRunning explains the state of a set whose context is ctx. It returns nil while the set runs.
func whyNotRunning(ctx context.Context, name string) error {
	switch {
	case ctx == nil:
		return fmt.Errorf("watch %s: the informer was never started: call RunWithContext", name)
	case ctx.Err() != nil:
		return fmt.Errorf("watch %s: the informer has stopped", name)
	}
	return nil
}

// A latch is a cache.DoneChecker that its owner closes.
type latch struct {
	name string
	done chan struct{}
}

func newLatch(name string) latch { return latch{name: name, done: make(chan struct{})} }

func (l latch) Name() string          { return l.name }
func (l latch) Done() <-chan struct{} { return l.done }
