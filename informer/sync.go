package informer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A Syncer is something that [WaitForSync] can wait for. Every [Informer] is one. So are client-go's
// informers and handler registrations, but they cannot say why they have not synced.
type Syncer interface {
	HasSyncedChecker() cache.DoneChecker
}

// WaitForSync waits until each informer has its first full list and an open watch. It does not start them.
//
// It returns as soon as the server refuses one: Forbidden, Unauthorized, a resource that is not served
// (NotFound) or a bad selector (BadRequest). The error names the verb and the resource, and wraps the
// server's. It also fails for an informer that stops first, or whose transform has failed.
//
// It waits through outages, and through the Forbidden that a restarted server answers until it has loaded
// its roles. When ctx ends, it names each informer that has not synced, and why.
//
// The informers keep retrying after an error. To wait for a permission or a CRD to arrive, call
// WaitForSync in a loop: each refusal is returned only once, so the next call blocks until the server
// has answered again.
func WaitForSync(ctx context.Context, informers ...Syncer) error {
	for n, inf := range informers {
		if object.IsNil(inf) {
			return fmt.Errorf("wait for sync: informer %d of %d is nil", n+1, len(informers))
		}
	}

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	failures, lagging := make([]error, len(informers)), make([]error, len(informers))
	var wg sync.WaitGroup
	for n, inf := range informers {
		wg.Go(func() {
			if final, err := waitForOne(waiting, inf); final {
				failures[n] = err
				stop()
			} else {
				lagging[n] = err
			}
		})
	}
	wg.Wait()

	if ctx.Err() == nil {
		return join(failures)
	}
	if err := join(append(failures, lagging...)); err != nil {
		return fmt.Errorf("wait for sync: %w: %w", contextError(ctx), err)
	}
	return nil
}

// A syncWaiter is a Syncer that can say why it has not synced.
type syncWaiter interface {
	// waitForSync returns a nil error once it has synced. An error is final if waiting longer is of no use.
	// Otherwise ctx has ended, and the error says what was still missing.
	waitForSync(ctx context.Context) (final bool, err error)
}

// waitForOne is [syncWaiter.waitForSync] for any Syncer.
func waitForOne(ctx context.Context, s Syncer) (final bool, err error) {
	if own, ok := s.(syncWaiter); ok {
		return own.waitForSync(ctx)
	}

	checker := s.HasSyncedChecker()
	select {
	case <-checker.Done():
	case <-ctx.Done():
	}
	if cache.IsDone(checker) {
		return false, nil
	}
	return false, fmt.Errorf("%s has not synced", checker.Name())
}

func (i *Informer[T]) waitForSync(ctx context.Context) (final bool, err error) {
	if i.listWatch == nil {
		return true, errors.New("wait for sync: the informer was not made by one of the constructors")
	}
	return waitForListWatch(ctx, i.name, i.listWatch, i.HasSyncedChecker().Done(), &i.reportedRefusals)
}

// waitForListWatch is [syncWaiter.waitForSync] for a store that closes filled when it has its first list.
func waitForListWatch(ctx context.Context, name string, lw *listwatch.ListWatch, filled <-chan struct{}, reportedRefusals *atomic.Uint64) (final bool, err error) {
	listed, reported := filled, reportedRefusals.Load()
	for {
		synced := isClosed(filled) // read first, so that the status includes the failures of that list
		s := lw.Status()
		switch {
		case synced && s.Watched && s.Refusals == 0:
			return s.TransformErr != nil, s.TransformErr
		case s.Refusals > reported:
			reportedRefusals.Store(s.Refusals)
			return true, s.Err
		case s.Stopped || ctx.Err() != nil:
			return s.Stopped, whyNotSynced(name, s)
		}
		select {
		case <-listed:
			listed = nil
		case <-s.Changed:
		case <-ctx.Done():
		}
	}
}

func whyNotSynced(name string, s listwatch.Status) error {
	switch {
	case s.Err != nil:
		return s.Err
	case !s.Started:
		return fmt.Errorf("watch %s: the informer was never started: call RunWithContext", name)
	case s.Stopped:
		return fmt.Errorf("watch %s: the informer stopped before it had synced", name)
	}
	return fmt.Errorf("watch %s: the informer has not synced yet", name)
}

// join is errors.Join on one line.
func join(errs []error) (joined error) {
	for _, err := range errs {
		if joined == nil {
			joined = err
		} else if err != nil {
			joined = fmt.Errorf("%w; %w", joined, err)
		}
	}
	return joined
}

// contextError returns the error of a context that has ended, with its cause if it was given one.
func contextError(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w (%w)", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}
