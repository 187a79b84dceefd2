// Package readiness waits for caches to sync, and has the errors that say why one has not.
package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
)

// A Wait returns a nil error once a cache has synced. An error is final if waiting longer is of no use.
// Otherwise ctx has ended, and the error says what was still missing.
type Wait func(ctx context.Context) (final bool, err error)

// WaitAll runs the waits at once, until all have returned nil, one has returned a final error, or ctx ends.
func WaitAll(ctx context.Context, waits []Wait) error {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	failures, lagging := make([]error, len(waits)), make([]error, len(waits))
	var wg sync.WaitGroup
	for n, wait := range waits {
		wg.Go(func() {
			if final, err := wait(waiting); final {
				failures[n] = err
				stop()
			} else {
				lagging[n] = err
			}
		})
	}
	wg.Wait()

	if ctx.Err() == nil {
		return errors.Join(failures...)
	}
	if err := errors.Join(append(failures, lagging...)...); err != nil {
		return fmt.Errorf("wait for sync: %w: %w", ContextError(ctx), err)
	}
	return nil
}

// IsClosed reports whether done is closed. It does not wait.
func IsClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// A Flag is a cache.DoneChecker and a cache.ResourceEventHandlerRegistration, which is done once its owner sets it.
type Flag struct {
	name string
	done chan struct{}
}

// NewFlag returns a Flag that is not set.
func NewFlag(name string) Flag { return Flag{name: name, done: make(chan struct{})} }

// Set must be called at most once.
func (f Flag) Set() { close(f.done) }

// Name implements cache.DoneChecker.
func (f Flag) Name() string { return f.name }

// Done implements cache.DoneChecker.
func (f Flag) Done() <-chan struct{} { return f.done }

// HasSynced reports whether the Flag is set.
func (f Flag) HasSynced() bool { return IsClosed(f.done) }

// HasSyncedChecker returns the Flag itself.
func (f Flag) HasSyncedChecker() cache.DoneChecker { return f }

// These are the errors of the same names in package informer.
var (
	ErrNotWatched = errors.New("the namespace is not watched")
	ErrNotSynced  = errors.New("the cache has not synced")
)

// maxCauses is how many failing watches one error names.
const maxCauses = 10

// NotSynced wraps ErrNotSynced and the cause.
func NotSynced(cause error) error { return fmt.Errorf("%w: %w", ErrNotSynced, HideNotFound(cause)) }

// HideNotFound keeps only the text of a NotFound about something else, such as the whole resource, which a
// caller would take to be about the one object that it asked for.
func HideNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return errors.New(err.Error())
	}
	return err
}

// NeverStarted is the error of a cache that has yet to be run.
func NeverStarted(name string) error {
	return fmt.Errorf("watch %s: the informer was never started: call RunWithContext", name)
}

// Stopped is the error of a cache whose context has ended.
func Stopped(name string) error { return fmt.Errorf("watch %s: the informer has stopped", name) }

// Summarize joins the first few errors in a stable order, and counts the rest. Those of the server come first.
func Summarize(errs []error) error {
	var answers, others []error
	for _, err := range errs {
		if apierrors.ReasonForError(err) != "" {
			answers = append(answers, err)
		} else if err != nil {
			others = append(others, err)
		}
	}
	byText := func(a, b error) int { return strings.Compare(a.Error(), b.Error()) }
	slices.SortFunc(answers, byText)
	slices.SortFunc(others, byText)
	if errs = append(answers, others...); len(errs) > maxCauses {
		return fmt.Errorf("%w (and %d more)", errors.Join(errs[:maxCauses]...), len(errs)-maxCauses)
	}
	return errors.Join(errs...)
}

// ContextError returns the error of a context that has ended, with its cause if it was given one.
func ContextError(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w (%w)", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}
