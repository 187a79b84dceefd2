package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// A change to a pod need not change its workload, so look-ups are repeated, at
// intervals that double from the first to the last.
const firstInterval, lastInterval = 500 * time.Millisecond, 4 * time.Second

// lookups reads what the options of a wait need besides the object: its pods, revisions, events and kind.
type lookups struct {
	opts        *WaitOptions
	statusKinds *wait.StatusKinds
	dynamic     dynamic.Interface // nil if the wait can reach no other resource, or only through a fake Client
	interval    time.Duration     // zero until there has been a look-up since the phase last changed
	due         time.Time
	found       findings
}

// findings is what the look-ups have shown about one generation.
type findings struct {
	pinned   bool   // the revision is known to be the one asked for
	mismatch string // or known not to be
	oldPods  int
	// ordinalsConfirmed is set once a StatefulSet's pods were found at the
	// ordinals of its spec. misplacedPods counts those found at others.
	ordinalsConfirmed bool
	misplacedPods     int
	podsRefused       bool // the caller may not list them
	// statusExpected is set for a custom resource whose kind gets a status.
	statusExpected, kindKnown bool

	explanation   Explanation
	hopelessSince time.Time
	fatalReason   string // that of a hopeless cause which has outlasted the grace period
}

func (l *lookups) observe(previous, s Status, newSpec bool) {
	outdated := newSpec || previous.Done() && s != previous
	if outdated {
		l.found = findings{}
	}
	if outdated || s.Phase != previous.Phase {
		l.due, l.interval = time.Time{}, 0
	}
}

func (l *lookups) scheduleNext() {
	l.interval = min(max(2*l.interval, firstInterval), lastInterval)
	l.due = time.Now().Add(l.interval)
}

func (l *lookups) needed(o observation) bool {
	switch {
	case o.verdict.Reason == ReasonNotObserved:
		return false
	case l.checksRevision():
		return true
	case o.verdict.Done():
		return l.opts.OldPodsGone || l.checksOrdinals(o) || l.checksKind(o)
	}
	return l.opts.Explain
}

func (l *lookups) checksRevision() bool { return l.opts.Revision != 0 && !l.found.pinned }

// doubtsOrdinals holds for a StatefulSet that was updated and reads as complete, until its pods bear that out. Its status counts
// pods whatever their ordinals, so after spec.ordinals is changed or removed it reads as complete until the first new pod exists.
func (l *lookups) doubtsOrdinals(o observation) bool {
	return (o.verdict.Reason == ReasonRolledOut || o.verdict.Reason == ReasonPartitionReached) && o.verdict.Done() && o.verdict.Desired > 0 &&
		!l.found.ordinalsConfirmed && o.live.GetGeneration() > 1 && kinds.Workload(workload.KindOf(o.live).GroupKind()) == kinds.StatefulSet
}

func (l *lookups) checksOrdinals(o observation) bool { return l.doubtsOrdinals(o) && l.mayListPods(o) }

// mayListPods does not count on a dynamic fake, which panics on a kind that it was not told of.
func (l *lookups) mayListPods(o observation) bool {
	return !l.found.podsRefused && (!object.IsNil(l.opts.Client) || l.dynamic != nil && fakes.FromRealServer(o.live))
}

func (l *lookups) checksKind(o observation) bool { return !l.found.kindKnown && l.missesStatus(o) }

// awaitsStatus reports whether the wait goes on until the object has a status.
func (l *lookups) awaitsStatus(o observation) bool {
	return (l.found.statusExpected || l.opts.RequireStatus && !l.found.kindKnown) && l.missesStatus(o)
}

// missesStatus is false for an exempt kind, and for a status of zero values that a controller has written.
func (l *lookups) missesStatus(o observation) bool {
	return o.verdict.lacksStatus() && !slices.Contains(l.opts.StatusOptional, workload.KindOf(o.live).GroupKind()) &&
		!slices.ContainsFunc(o.live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Subresource == "status" })
}

// gather makes the requests of one look-up.
func (l *lookups) gather(ctx context.Context, o observation) (err error) {
	gvk := workload.KindOf(o.live)
	if l.checksKind(o) {
		l.found.statusExpected, err = l.statusKinds.Expect(ctx, gvk)
		l.found.kindKnown = err == nil
		return err
	}
	if kinds.Workload(gvk.GroupKind()) != "" {
		err = l.gatherFromWorkload(ctx, o)
	}
	if err != nil || l.found.mismatch != "" || o.verdict.Done() || !l.opts.Explain {
		return err
	}
	e, err := explainLive(ctx, l.opts.Client, o.live, nil)
	if err == nil {
		l.noteCauses(e, l.opts.FailFast)
	}
	return err
}

func (l *lookups) gatherFromWorkload(ctx context.Context, o observation) error {
	w, err := workload.New(o.live, l.opts.Client)
	if err == nil && l.checksRevision() {
		l.found.pinned, l.found.mismatch, err = w.CheckRevision(ctx, l.opts.Revision)
	}
	if err != nil || l.found.mismatch != "" {
		return err
	}
	if l.checksOrdinals(o) {
		inside, outside, err := w.CountByOrdinal(ctx, l.dynamic)
		if l.found.podsRefused = retry.IsLasting(err); err != nil && !l.found.podsRefused {
			return err
		}
		l.found.ordinalsConfirmed, l.found.misplacedPods = outside == 0 && inside == int(o.verdict.Desired), outside
	}
	if o.verdict.Done() && l.opts.OldPodsGone {
		l.found.oldPods, err = w.CountOldPods(ctx)
	}
	return err
}

func (l *lookups) noteCauses(e Explanation, failFast bool) {
	f, hopeless := &l.found, slices.IndexFunc(e.Causes, func(c Cause) bool { return c.Hopeless })
	f.explanation, f.fatalReason = e, ""
	if hopeless < 0 || !failFast {
		f.hopelessSince = time.Time{}
	} else if f.hopelessSince = cmp.Or(f.hopelessSince, time.Now()); time.Since(f.hopelessSince) >= gracePeriod(l.opts.Grace, "") {
		f.fatalReason = e.Causes[hopeless].Reason
	}
}

// amend adds what the look-ups found to s.
func (l *lookups) amend(s Status, o observation) Status {
	switch f := &l.found; {
	case f.mismatch != "":
		return s.with(Failed, ReasonRevisionMismatch, text.Line(f.mismatch))
	case s.Done() && l.checksRevision():
		return s.with(Progressing, ReasonNotObserved, text.NotObserved) // only a Check can be done so soon
	case o.verdict.Done() && f.misplacedPods > 0:
		return s.with(Progressing, ReasonOldPodsRemain, text.Count(f.misplacedPods, "pod")+" still at an ordinal that the spec no longer has")
	case s.Done() && f.oldPods > 0:
		return s.with(Progressing, ReasonOldPodsRemain, text.Count(f.oldPods, "old pod")+" still to finish terminating")
	case s.Done():
		return s
	case f.fatalReason != "" && s.Phase == Progressing:
		s.Phase, s.Reason = Failed, f.fatalReason
	}
	s.Message = l.found.explanation.appendTo(s.Message)
	return s
}
