package wait

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// A waiter turns the successive states of one object into the end of a wait.
type waiter struct {
	ref        workload.Ref
	uid        types.UID
	generation int64 // of the write that is followed
	opts       Options
	// vanishedIsComplete counts a Job as complete if it expired before its end was seen.
	vanishedIsComplete bool
	// untilDeleted waits for the object to go, and not to roll out.
	untilDeleted bool
	subresources *statusSubresources
	// inherited is the verdict on the object as it was written, if that was an
	// update: its status is then that of the spec before.
	inherited verdict.Status

	live      workload.Object // nil until it is first seen
	judged    verdict.Status  // the verdict on live alone
	since     time.Time       // when judged was first seen
	graceOver bool            // judged has lasted for the grace period
	// onTime is set once this generation has been seen in progress, so that a
	// missed deadline or other failure afterwards is its own.
	onTime   bool
	expiry   jobExpiry
	ordinals ordinalsCheck
	lookups

	status   verdict.Status // judged, with the grace period and the look-ups applied
	reported verdict.Status
	ended    bool
	err      error
}

func newWaiter(obj metav1.Object, opts Options, subresources *statusSubresources) (*waiter, error) {
	if object.IsNil(obj) {
		return nil, verdict.ErrNilObject
	}
	if obj.GetName() == "" {
		return nil, workload.ErrNoName
	}
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts.Grace = cmp.Or(opts.Grace, defaultGrace)
	w := &waiter{
		ref: workload.RefOf(obj), uid: obj.GetUID(), generation: obj.GetGeneration(), opts: opts, subresources: subresources,
		status: verdict.New(verdict.Progressing, verdict.ReasonNotRead, "it has not been read yet"),
	}
	if written, ok := obj.(workload.Object); ok {
		w.ordinals.observe(written)
		if w.generation > 1 {
			w.inherited, _ = verdict.IgnoringDeletion(written) // an unreadable object has no verdict to doubt
		}
		if w.expiry = expiryOfWritten(written); w.expiry.hasTTL {
			w.judged, _ = verdict.IgnoringDeletion(written) // an unreadable Job has no verdict to keep
		}
	}
	return w, nil
}

// observe takes a new state of the object, which is its last if gone is set.
func (w *waiter) observe(live workload.Object, gone bool) {
	if w.untilDeleted {
		w.observeDeletion(live, gone)
		return
	}
	if uid := live.GetUID(); w.uid != "" && uid != "" && uid != w.uid {
		w.replaced()
		return
	}
	if w.live == nil {
		if err := w.identify(live); err != nil {
			w.abort(err)
			return
		}
	}
	w.expiry = expiryOfLive(live)
	w.ordinals.observe(live)
	going := gone || verdict.IsDeleting(live)
	if going && !w.expiry.hasTTL {
		w.end(deleted(w.judged, gone), workload.ErrDeleted)
		return
	}
	s, err := w.evaluate(live)
	if w.opts.RequireStatus {
		s = verdict.RequireAddress(live, s)
	}
	switch {
	case err != nil:
		w.abort(err)
	case going && s.IsFinal():
		w.conclude(s)
	case going:
		w.end(deleted(s, gone), workload.ErrDeleted)
	default:
		w.record(live, s)
		w.decide()
	}
}

// identify fills in the UID and kind from the first live object, if the caller gave none.
func (w *waiter) identify(live workload.Object) error {
	w.uid = cmp.Or(w.uid, live.GetUID())
	seen := workload.KindOf(live).GroupKind()
	if w.ref.Group != "" && w.ref.Kind != seen.Kind && object.IsBuiltInGroup(w.ref.Group) {
		return fmt.Errorf("the client serves the kind %s", text.Line(seen.Kind))
	}
	if w.ref.Kind == "" {
		w.ref.GroupKind = seen
	}
	return w.opts.validateFor(seen)
}

func (w *waiter) evaluate(live workload.Object) (verdict.Status, error) {
	switch {
	case live.GetGeneration() < w.generation:
		return verdict.Status{}.AsNotObserved(), nil
	case w.opts.Check == nil:
		return verdict.IgnoringDeletion(live)
	case verdict.IsDeleting(live):
		// An expiring Job: a check that calls StatusOf should see how it ended.
		if ended, ok := live.DeepCopyObject().(workload.Object); ok {
			ended.SetDeletionTimestamp(nil)
			live = ended
		}
	}
	s, err := w.opts.Check(live)
	s.Phase, s.Message = cmp.Or(s.Phase, verdict.Progressing), text.Line(s.Message)
	return s, err
}

func (w *waiter) record(live workload.Object, s verdict.Status) {
	fresh := w.live == nil || live.GetGeneration() != w.live.GetGeneration()
	if fresh {
		w.onTime, w.lookups = false, lookups{}
	}
	if fresh || s != w.judged {
		w.since, w.graceOver = time.Now(), w.opts.Grace < 0
	}
	if s.Phase != w.judged.Phase {
		w.lookAgain()
	}
	if s.Phase == verdict.Progressing && s.Reason != verdict.ReasonNotObserved && s.Reason != verdict.ReasonDeadlineInDoubt {
		w.onTime = true
	}
	w.live, w.judged = live, s
}

// decide reports progress or ends the wait, from all that is known now.
func (w *waiter) decide() {
	s := w.effectiveStatus()
	if s.IsFinal() && w.needsLookup(s) && !w.looked {
		w.status = s.With(verdict.Progressing, verdict.ReasonChecking, s.Message+"; its pods and revisions are being read")
		return
	}
	w.conclude(w.amend(s))
}

// conclude ends the wait if s is final, and otherwise reports it.
func (w *waiter) conclude(s verdict.Status) {
	switch s.Phase {
	case verdict.Complete:
		w.end(s, nil)
	case verdict.Failed:
		w.end(s, fmt.Errorf("%w: %s", workload.ErrFailed, cmp.Or(s.Message, text.Line(s.Reason))))
	case verdict.Terminating:
		w.end(s, workload.ErrDeleted)
	default:
		w.report(s)
	}
}

// notFound ends the wait for an object that is absent, and whose deletion was not seen.
func (w *waiter) notFound() {
	const vanished = "it was removed before its outcome was seen, as ttlSecondsAfterFinished allows"
	switch {
	case w.untilDeleted:
		w.endAsGone()
	case w.expiry.hasTTL && w.judged.IsFinal():
		w.conclude(w.judged)
	case !w.expiry.couldHaveExpired():
		w.endAsDeleted(verdict.ReasonNotFound, "it does not exist in the client's resource and namespace")
	case w.vanishedIsComplete:
		w.end(verdict.New(verdict.Complete, verdict.ReasonVanished, vanished), nil)
	default:
		w.endAsDeleted(verdict.ReasonVanished, vanished)
	}
}

// replaced ends the wait for an object whose name now belongs to another.
func (w *waiter) replaced() {
	if w.judged.IsFinal() && w.expiry.couldHaveExpired() {
		w.conclude(w.judged)
		return
	}
	w.endAsDeleted(verdict.ReasonReplaced, "it was replaced by another object of the same name")
}

func (w *waiter) endAsDeleted(reason, message string) {
	w.end(verdict.New(verdict.Terminating, reason, message), fmt.Errorf("%w: %s", workload.ErrDeleted, message))
}

func (w *waiter) end(s verdict.Status, err error) {
	w.report(s)
	w.abort(err)
}

// abort ends the wait with the status as it stands.
func (w *waiter) abort(err error) { w.ended, w.err, w.live = true, err, nil }

func (w *waiter) report(s verdict.Status) {
	w.status = s
	if s != w.reported && w.opts.Progress != nil {
		w.reported = s
		w.opts.Progress(s)
	}
}

func deleted(s verdict.Status, gone bool) verdict.Status {
	if gone {
		return s.With(verdict.Terminating, verdict.ReasonDeleted, "it was deleted")
	}
	return s.AsTerminating()
}
