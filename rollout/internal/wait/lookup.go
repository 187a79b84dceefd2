package wait

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/explain"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// A change to a pod need not change its workload, so look-ups are repeated, at
// intervals that double from the first to the last.
const firstInterval, lastInterval = 500 * time.Millisecond, 4 * time.Second

// lookups is what a waiter knows about one generation of its object from
// sources other than the object.
type lookups struct {
	looked   bool // there has been a look-up since the phase last changed
	due      time.Time
	interval time.Duration
	lastErr  error // why the last one failed

	pinned      bool  // the revision is known to be the one asked for
	mismatch    error // or known not to be
	oldPods     int
	explanation explain.Explanation
	// ordinalsConfirmed is set once a StatefulSet's pods were found at the
	// ordinals of its spec. misplacedPods counts those found at others.
	ordinalsConfirmed bool
	misplacedPods     int
	// neverGetsStatus is set for a custom resource without a status subresource.
	neverGetsStatus, subresourceKnown bool

	hopeless        time.Time // since when there has been a hopeless cause
	hopelessTooLong bool      // and it has outlasted the grace period
}

func (l *lookups) lookAgain() { l.looked, l.due, l.interval = false, time.Time{}, 0 }

func (w *waiter) needsLookup(s verdict.Status) bool {
	switch {
	case s.Reason == verdict.ReasonNotObserved:
		return false
	case w.opts.Revision != 0 && !w.pinned:
		return true
	case s.Done():
		return w.opts.OldPodsGone || w.checksOrdinals() || w.checksSubresource()
	}
	return w.opts.explains()
}

func (w *waiter) checksOrdinals() bool {
	return w.ordinalsInDoubt() && !w.ordinalsConfirmed && !object.IsNil(w.opts.Client)
}

func (w *waiter) checksSubresource() bool {
	return w.awaitsStatus() && !w.subresourceKnown && !object.IsNil(w.opts.Client)
}

func (w *waiter) lookupIsDue(now time.Time) bool {
	return w.live != nil && !w.due.After(now) && w.needsLookup(w.judged)
}

func (w *waiter) lookupSucceeded() {
	w.interval = min(max(2*w.interval, firstInterval), lastInterval)
	w.looked, w.lastErr, w.due = true, nil, time.Now().Add(w.interval)
	w.decide()
}

func (w *waiter) lookupFailed(err error, lasting bool) {
	switch {
	case w.effectiveStatus().Phase == verdict.Failed:
		w.conclude(w.effectiveStatus())
	case lasting, errors.Is(err, workload.ErrUnreadable):
		w.abort(err)
	default:
		w.lastErr = err
	}
}

// gather makes the requests of one look-up.
func (w *waiter) gather(ctx context.Context) (err error) {
	gvk := workload.KindOf(w.live)
	if w.checksSubresource() {
		w.neverGetsStatus, err = w.subresources.lackedBy(ctx, w.opts.Client, gvk)
		w.subresourceKnown = err == nil
		return err
	}
	if kinds.Workload(gvk.GroupKind()) != "" {
		if err := w.gatherFromWorkload(ctx); err != nil || w.mismatch != nil {
			return err
		}
	}
	if !w.judged.Done() && w.opts.explains() {
		return w.refreshExplanation(ctx)
	}
	return nil
}

func (w *waiter) gatherFromWorkload(ctx context.Context) error {
	owner, err := workload.New(w.live, w.opts.Client)
	if err != nil {
		return err
	}
	if w.opts.Revision != 0 && !w.pinned {
		if w.pinned, w.mismatch, err = owner.CheckRevision(ctx, w.opts.Revision); err != nil || w.mismatch != nil {
			return err
		}
	}
	if w.checksOrdinals() {
		inside, outside, err := owner.CountByOrdinal(ctx)
		// The caller need not have the right to list pods. The grace period then decides.
		if err != nil && !retry.IsLasting(err) {
			return err
		}
		w.ordinalsConfirmed, w.misplacedPods = outside == 0 && inside == int(w.judged.Desired), outside
	}
	if w.judged.Done() && w.opts.OldPodsGone {
		w.oldPods, err = owner.CountOldPods(ctx)
	}
	return err
}

func (w *waiter) refreshExplanation(ctx context.Context) error {
	explanation, err := explain.Object(ctx, w.opts.Client, w.live)
	if err != nil {
		return err
	}
	w.explanation = explanation
	if _, found := w.hopelessCause(); !found || !w.opts.FailFast {
		w.hopeless = time.Time{}
		return nil
	}
	if w.hopeless.IsZero() {
		w.hopeless = time.Now()
	}
	w.hopelessTooLong = time.Since(w.hopeless) >= w.opts.Grace
	return nil
}

func (l *lookups) hopelessCause() (explain.Cause, bool) {
	i := slices.IndexFunc(l.explanation.Causes, func(c explain.Cause) bool { return c.Hopeless })
	if i < 0 {
		return explain.Cause{}, false
	}
	return l.explanation.Causes[i], true
}

// amend adds what the look-ups found to s.
func (w *waiter) amend(s verdict.Status) verdict.Status {
	switch {
	case w.mismatch != nil:
		return s.With(verdict.Failed, verdict.ReasonRevisionMismatch, text.Line(w.mismatch.Error()))
	case s.Done() && w.opts.Revision != 0 && !w.pinned:
		return s.AsNotObserved() // only a Check can be done so soon
	case w.judged.Done() && w.misplacedPods > 0:
		return s.With(verdict.Progressing, verdict.ReasonOldPodsRemain, text.Count(w.misplacedPods, "pod")+" still at an ordinal that the spec no longer has")
	case s.Done() && w.oldPods > 0:
		return s.With(verdict.Progressing, verdict.ReasonOldPodsRemain, text.Count(w.oldPods, "old pod")+" still to finish terminating")
	case s.Done():
		return s
	}
	if cause, found := w.hopelessCause(); found && w.hopelessTooLong && s.Phase == verdict.Progressing {
		s.Phase, s.Reason = verdict.Failed, cause.Reason
	}
	s.Message = w.explanation.AppendTo(s.Message)
	return s
}
