package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// A waiter is the [wait.Poller] that ends when its object has rolled out. It judges each state of the
// object, lets grace hold a doubtful verdict back, lets lookups amend it, and reports it to outcome.
type waiter struct {
	*outcome
	opts       WaitOptions
	uid        types.UID
	generation int64  // of the write that is followed
	version    string // the latest resourceVersion at which the object is known to have existed

	last    observation
	hasTTL  bool           // it is a Job that is removed after it has ended
	trail   workload.Trail // of a StatefulSet
	grace   grace
	lookups lookups
}

// An observation is one state of an object, and what that shows by itself.
type observation struct {
	live    Object // nil until it is first seen
	verdict Status
}

var errOrdinalsUnknown = errors.New("its status cannot show whether its pods are at the ordinals that the spec asks for: set the option Client, or grant list on pods")

func newWaiter(ref Ref, obj metav1.Object, opts WaitOptions, reader dynamic.Interface, statusKinds *wait.StatusKinds) *waiter {
	opts.Explain = opts.Explain || opts.FailFast
	w := &waiter{outcome: newOutcome(ref, opts.Progress), opts: opts, uid: obj.GetUID(), generation: obj.GetGeneration(), version: obj.GetResourceVersion()}
	w.lookups = lookups{opts: &w.opts, dynamic: reader, statusKinds: statusKinds}
	if written, ok := obj.(Object); ok {
		w.trail.Add(written)
		if w.generation > 1 {
			w.grace.beforeUpdate, _ = judge(written) // an unreadable object has no verdict to doubt
		}
		if w.hasTTL = workload.HasTTL(written); w.hasTTL {
			w.last.verdict, _ = judge(written) // an unreadable Job has no verdict to keep
		}
	}
	return w
}

func (w *waiter) Observe(live object.Object, deleted bool) {
	if uid := live.GetUID(); w.uid != "" && uid != "" && uid != w.uid {
		w.report(Status{}.with(Terminating, ReasonReplaced, "it was replaced by another object of the same name"))
		return
	}
	s, err := w.last.verdict, w.identify(live)
	w.hasTTL, w.version = workload.HasTTL(live), live.GetResourceVersion()
	// Of the objects that are being deleted, only an expiring Job still has a verdict.
	deleting := deleted || verdict.IsDeleting(live)
	if err == nil && (!deleting || w.hasTTL) {
		s, err = w.evaluate(live)
	}
	switch {
	case err != nil:
		w.End(err)
	case deleting && w.hasTTL && s.isFinal():
		w.last.verdict = s
		w.report(s)
	case deleted:
		w.report(s.with(Terminating, ReasonDeleted, "it was deleted"))
	case deleting:
		w.report(s.with(Terminating, ReasonDeleting, "it is being deleted"))
	default:
		newSpec := w.last.live == nil || live.GetGeneration() != w.last.live.GetGeneration()
		w.grace.observe(w.last.verdict, s, newSpec)
		w.lookups.observe(w.last.verdict, s, newSpec)
		w.last = observation{live: live, verdict: s}
		w.trail.Add(live)
		w.decide()
	}
}

// identify takes the UID and kind from the first live object, if the caller gave none, and settles what depends on the kind.
func (w *waiter) identify(live Object) error {
	if w.last.live != nil {
		return nil
	}
	w.uid = cmp.Or(w.uid, live.GetUID())
	seen := workload.KindOf(live).GroupKind()
	if w.ref.Group != "" && w.ref.Kind != seen.Kind && object.IsBuiltInGroup(w.ref.Group) {
		return fmt.Errorf("the client serves the kind %s", text.Line(seen.Kind))
	}
	if w.ref.Kind == "" {
		w.ref.GroupKind = seen
	}
	w.grace.period = gracePeriod(w.opts.Grace, seen.Kind)
	return w.opts.validateFor(seen)
}

func (w *waiter) evaluate(live Object) (s Status, err error) {
	switch {
	case live.GetGeneration() < w.generation:
		return s.with(Progressing, ReasonNotObserved, text.NotObserved), nil
	case w.opts.Check == nil:
		s, err = judge(live)
	default:
		if verdict.IsDeleting(live) { // a check that calls StatusOf should see how an expiring Job ended
			live = live.DeepCopyObject().(Object)
			live.SetDeletionTimestamp(nil)
		}
		s, err = w.opts.Check(live)
		s.Phase, s.Message = cmp.Or(s.Phase, Progressing), text.Line(s.Message)
	}
	if w.opts.RequireStatus {
		s = s.requiringAddress(live)
	}
	return s, err
}

func (w *waiter) ReplayFrom() string {
	if !w.hasTTL || w.last.verdict.isFinal() || w.uid == "" {
		return ""
	}
	return w.version
}

func (w *waiter) ObserveAbsence() {
	switch {
	case w.hasTTL && w.last.verdict.isFinal():
		w.report(w.last.verdict)
	case w.uid == "" && w.last.live == nil:
		w.report(Status{}.with(Progressing, ReasonNotFound, "it does not exist yet"))
	case w.hasTTL:
		w.report(Status{}.with(Terminating, ReasonVanished, "its outcome is unknown: it was removed unseen, as ttlSecondsAfterFinished allows"))
	default:
		w.report(Status{}.with(Terminating, ReasonNotFound, "it does not exist in the client's resource and namespace"))
	}
}

func (w *waiter) Tick(asOf time.Time) {
	if w.inDoubt() && w.grace.endsBy(asOf) {
		w.decide()
	}
}

func (w *waiter) LookupIsDue(now time.Time) bool {
	return !w.ended && w.last.live != nil && !w.lookups.due.After(now) && w.lookups.needed(w.last)
}

func (w *waiter) LookUp(ctx context.Context) error { return w.lookups.gather(ctx, w.last) }

func (w *waiter) LookedUp(err error, lasting bool) {
	switch w.lookupErr = err; {
	case err == nil:
		w.lookups.scheduleNext()
		w.decide()
	case w.afterGrace().Phase == Failed:
		w.report(w.afterGrace())
	case lasting, errors.Is(err, workload.ErrUnreadable):
		w.End(err)
	}
}

// decide reports progress or ends the wait, from all that is known now.
func (w *waiter) decide() {
	s := w.afterGrace()
	if (s.isFinal() || s.Reason == ReasonOrdinalsInDoubt) && w.lookups.interval == 0 && w.lookups.needed(w.last) {
		w.ended, w.status = false, s.with(Progressing, ReasonChecking, w.last.verdict.Message+"; its pods, revisions or CRD are being read")
		return
	}
	w.report(w.lookups.amend(s, w.last))
	if w.status.Reason == ReasonOrdinalsInDoubt && w.grace.over && !w.lookups.mayListPods(w.last) {
		w.End(errOrdinalsUnknown)
	}
}

// placement is what the statuses of a complete StatefulSet prove. Unless its spec has an offset, they need prove
// nothing if the pods are listed, if a test writes the statuses, or if the caller has a Check of its own.
func (w *waiter) placement() workload.Placement {
	if !w.trail.HasOffset() && (w.lookups.mayListPods(w.last) || !fakes.FromRealServer(w.last.live) || w.opts.Check != nil) {
		return workload.Proven
	}
	return w.trail.Placement()
}

// inDoubt reports whether the verdict has to hold for the grace period.
func (w *waiter) inDoubt() bool {
	switch s := w.last.verdict; {
	case w.lookups.doubtsOrdinals(w.last):
		return w.placement() != workload.Proven || !w.grace.sawProgress
	case s.lacksStatus():
		return !w.opts.RequireStatus
	case s.Reason == ReasonAvailable && w.ref.Kind == kinds.APIService:
		return !w.grace.sawProgress // the kind has no generation, and keeps its status through an update
	default:
		return w.grace.doubtsFailure(s)
	}
}

// afterGrace is the verdict, unless the grace period or a missing status holds it back.
func (w *waiter) afterGrace() Status {
	switch s := w.last.verdict; {
	case w.lookups.awaitsStatus(w.last):
		return s.with(Progressing, ReasonNoStatus, "no controller has written a status")
	case w.lookups.doubtsOrdinals(w.last) && (w.placement() == workload.Unknown || w.inDoubt() && !w.grace.over): // time is no proof
		return s.with(Progressing, ReasonOrdinalsInDoubt, s.Message+", but perhaps not at the ordinals that the spec asks for")
	case w.inDoubt():
		return w.grace.holdBack(s)
	default:
		return s
	}
}
