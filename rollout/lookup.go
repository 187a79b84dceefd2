package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/rollout/internal/feed"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// A change to a pod need not change its workload, so look-ups are repeated, at
// intervals that double from the first to the last.
const firstInterval, lastInterval = 500 * time.Millisecond, 4 * time.Second

// lookups is what a follower knows about one generation of its object from
// sources other than the object.
type lookups struct {
	looked   bool // there has been a look-up since the phase last changed
	due      time.Time
	interval time.Duration
	trouble  error // why the last one failed

	pinned      bool  // the revision is known to be the one asked for
	mismatch    error // or known not to be
	oldPods     int
	explanation Explanation
	// ordinalsConfirmed is set once a StatefulSet's pods were found at the
	// ordinals of its spec. misplacedPods counts those found at others.
	ordinalsConfirmed bool
	misplacedPods     int
	hopeless          time.Time // since when there has been a hopeless cause
	givenUp           bool      // and it has outlasted the grace period
}

func (l *lookups) lookAgain() { l.looked, l.due, l.interval = false, time.Time{}, 0 }

func (f *follower) needsLookup(s Status) bool {
	switch {
	case s.Reason == reasonNotObserved:
		return false
	case f.opts.Revision != 0 && !f.pinned:
		return true
	case s.Done():
		return f.opts.OldPodsGone || f.checksOrdinals()
	}
	return f.opts.explains()
}

func (f *follower) checksOrdinals() bool {
	return f.ordinalsInDoubt() && !f.ordinalsConfirmed && !isNil(f.opts.Client)
}

func (f *follower) lookupIsDue(now time.Time) bool {
	return f.live != nil && !f.due.After(now) && f.needsLookup(f.judged)
}

func (f *follower) lookUp(ctx context.Context) {
	err := f.gather(ctx)
	f.interval = min(max(2*f.interval, firstInterval), lastInterval)
	f.due = time.Now().Add(f.interval)
	switch {
	case err == nil:
		f.looked, f.trouble = true, nil
		f.decide()
	case ctx.Err() != nil:
	case f.believed().Phase == Failed:
		f.conclude(f.believed())
	case feed.IsFinal(err), errors.Is(err, errUnreadable):
		f.abort(err)
	default:
		f.trouble = err
		klog.FromContext(ctx).V(4).Info("Look-up failed, will try again", "object", f.ref.String(), "err", err)
	}
}

func (f *follower) gather(ctx context.Context) error {
	w, err := workloadOf(f.live, f.opts.Client)
	if err != nil {
		return err
	}
	if f.opts.Revision != 0 && !f.pinned {
		if err := f.checkPin(ctx, w); err != nil || f.mismatch != nil {
			return err
		}
	}
	if f.checksOrdinals() {
		inside, outside, err := w.countByOrdinal(ctx)
		// The caller need not have the right to list pods. The grace period then decides.
		if err != nil && !feed.IsFinal(err) {
			return err
		}
		f.ordinalsConfirmed, f.misplacedPods = outside == 0 && inside == int(f.judged.Desired), outside
	}
	switch {
	case f.judged.Done() && f.opts.OldPodsGone:
		f.oldPods, err = w.countOldPods(ctx)
	case !f.judged.Done() && f.opts.explains():
		err = f.refreshExplanation(ctx, w)
	}
	return err
}

func (f *follower) checkPin(ctx context.Context, w workload) error {
	if s, err := judge(w.Object); err != nil || s.Reason == reasonNotObserved {
		return err
	}
	if d, ok := w.Object.(*appsv1.Deployment); ok {
		f.mismatch = checkDeploymentRevision(d, f.opts.Revision)
		f.pinned = f.mismatch == nil && !awaitsReplicaSet(d)
		return nil
	}
	history, err := w.revisions(ctx)
	if err != nil {
		return err
	}
	running, _ := w.latest(history)
	f.mismatch = compareRevisions(f.opts.Revision, running.Number)
	f.pinned = f.mismatch == nil
	return nil
}

func (f *follower) refreshExplanation(ctx context.Context, w workload) error {
	explanation, err := w.explain(ctx)
	if err != nil {
		return err
	}
	f.explanation = explanation
	if _, found := f.hopelessCause(); !found || !f.opts.FailFast {
		f.hopeless = time.Time{}
		return nil
	}
	if f.hopeless.IsZero() {
		f.hopeless = time.Now()
	}
	f.givenUp = time.Since(f.hopeless) >= f.opts.Grace
	return nil
}

func (l *lookups) hopelessCause() (Cause, bool) {
	i := slices.IndexFunc(l.explanation.Causes, func(c Cause) bool { return c.Hopeless })
	if i < 0 {
		return Cause{}, false
	}
	return l.explanation.Causes[i], true
}

// amend adds what the look-ups found to s.
func (f *follower) amend(s Status) Status {
	switch {
	case f.mismatch != nil:
		return s.as(Failed, "RevisionMismatch", text.Line(f.mismatch.Error()))
	case s.Done() && f.opts.Revision != 0 && !f.pinned:
		return s.asNotObserved() // only a Check can be done so soon
	case f.judged.Done() && f.misplacedPods > 0:
		return s.as(Progressing, reasonOldPods, text.Count(f.misplacedPods, "pod")+" still at an ordinal that the spec no longer has")
	case s.Done() && f.oldPods > 0:
		return s.as(Progressing, reasonOldPods, text.Count(f.oldPods, "old pod")+" still to finish terminating")
	case s.Done():
		return s
	}
	if cause, found := f.hopelessCause(); found && f.givenUp && s.Phase == Progressing {
		s.Phase, s.Reason = Failed, cause.Reason
	}
	s.Message = f.explanation.appendTo(s.Message)
	return s
}
