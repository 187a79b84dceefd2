package rollout

import (
	"cmp"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// A follower turns the successive states of one object into the end of a wait.
type follower struct {
	ref        Ref
	uid        types.UID
	generation int64 // of the write that is followed
	opts       WaitOptions
	// excusesVanished counts an expiring Job that went unseen as complete.
	excusesVanished bool

	live   Object    // nil until it is first seen
	judged Status    // the verdict on live alone
	since  time.Time // when judged was first seen
	held   bool      // and whether it has lasted for the grace period
	// onTime is set once this generation has been seen within its deadline, so
	// that a deadline missed afterwards is its own.
	onTime   bool
	expiry   jobExpiry
	ordinals ordinalsCheck
	lookups

	status   Status // the best account so far
	reported Status
	ended    bool
	err      error
}

func newFollower(obj metav1.Object, opts WaitOptions) (*follower, error) {
	if isNil(obj) {
		return nil, errNilObject
	}
	if obj.GetName() == "" {
		return nil, errNoName
	}
	if err := opts.validate(); err != nil {
		return nil, err
	}
	opts.Grace = cmp.Or(opts.Grace, defaultGrace)
	f := &follower{
		ref: refOf(obj), uid: obj.GetUID(), generation: obj.GetGeneration(), opts: opts,
		status: verdict(Progressing, "NotRead", "it has not been read yet"),
	}
	if written, ok := obj.(Object); ok {
		f.ordinals.observe(written)
		if f.expiry = expiryOfWritten(written); f.expiry.hasTTL {
			f.judged, _ = judge(written) // an unreadable Job has no verdict to keep
		}
	}
	return f, nil
}

// observe takes a new state of the object, which is its last if gone is set.
func (f *follower) observe(live Object, gone bool) {
	if uid := live.GetUID(); f.uid != "" && uid != "" && uid != f.uid {
		f.replaced()
		return
	}
	if f.live == nil {
		if err := f.meet(live); err != nil {
			f.abort(err)
			return
		}
	}
	f.expiry = expiryOfLive(live)
	f.ordinals.observe(live)
	going := gone || isDeleting(live)
	if going && !f.expiry.hasTTL {
		f.end(deleted(f.judged, gone), ErrDeleted)
		return
	}
	s, err := f.evaluate(live)
	switch {
	case err != nil:
		f.abort(err)
	case going && isFinal(s):
		f.conclude(s)
	case going:
		f.end(deleted(s, gone), ErrDeleted)
	default:
		f.record(live, s)
		f.decide()
	}
}

// meet learns from the first sight of the object what the caller did not say.
func (f *follower) meet(live Object) error {
	f.uid = cmp.Or(f.uid, live.GetUID())
	seen := kindOf(live).GroupKind()
	if f.ref.Group != "" && f.ref.Kind != seen.Kind && isBuiltIn(f.ref.Group) {
		return fmt.Errorf("the client serves the kind %s", text.Line(seen.Kind))
	}
	if f.ref.Kind == "" {
		f.ref.GroupKind = seen
	}
	return f.opts.validateFor(workloadKind(seen))
}

func (f *follower) evaluate(live Object) (Status, error) {
	switch {
	case live.GetGeneration() < f.generation:
		return Status{}.asNotObserved(), nil
	case f.opts.Check == nil:
		return judge(live)
	case isDeleting(live):
		// An expiring Job: a check that calls StatusOf should see how it ended.
		if ended, ok := live.DeepCopyObject().(Object); ok {
			ended.SetDeletionTimestamp(nil)
			live = ended
		}
	}
	s, err := f.opts.Check(live)
	s.Phase, s.Message = cmp.Or(s.Phase, Progressing), text.Line(s.Message)
	return s, err
}

func (f *follower) record(live Object, s Status) {
	fresh := f.live == nil || live.GetGeneration() != f.live.GetGeneration()
	if fresh {
		f.onTime, f.lookups = false, lookups{}
	}
	if fresh || s != f.judged {
		f.since, f.held = time.Now(), f.opts.Grace < 0
	}
	if s.Phase != f.judged.Phase {
		f.lookAgain()
	}
	if s.Phase == Progressing && s.Reason != reasonNotObserved && s.Reason != reasonDeadlineInDoubt {
		f.onTime = true
	}
	f.live, f.judged = live, s
}

// inDoubt reports whether the verdict has to hold for the grace period.
func (f *follower) inDoubt() bool {
	if f.ordinalsInDoubt() {
		return !f.ordinalsConfirmed
	}
	switch f.judged.Reason {
	case ReasonNoStatus:
		return f.judged.Done()
	case reasonDeadlineInDoubt:
		return true
	case reasonDeadlineExceeded:
		return f.judged.Phase == Failed && !f.onTime
	}
	return false
}

func (f *follower) ordinalsInDoubt() bool { return f.ordinals.inDoubt && f.judged.Done() }

// age notes that the object was still unchanged at asOf. The clock alone would
// not do: the change that clears a doubt may be waiting to be read.
func (f *follower) age(asOf time.Time) {
	if f.inDoubt() && !f.held && asOf.Sub(f.since) >= f.opts.Grace {
		f.held = true
		f.decide()
	}
}

// believed is the verdict on the object once doubt is allowed for.
func (f *follower) believed() Status {
	s := f.judged
	switch {
	case !f.inDoubt():
		return s
	case f.held && s.Reason == reasonDeadlineInDoubt:
		return s.as(Failed, reasonDeadlineExceeded, "the progress deadline was exceeded: "+text.Of(s.Updated, s.Desired, "pods are updated"))
	case f.held || s.Phase == Progressing:
		return s
	case f.ordinalsInDoubt():
		return s.as(Progressing, reasonOrdinalsInDoubt, s.Message+", but perhaps not at the ordinals that the spec asks for")
	case s.Done():
		return s.as(Progressing, ReasonNoStatus, "it has no status yet")
	}
	return s.as(Progressing, reasonDeadlineInDoubt, "a progress deadline was exceeded, perhaps that of an earlier rollout")
}

// decide reports progress or ends the wait, from all that is known now.
func (f *follower) decide() {
	s := f.believed()
	if isFinal(s) && f.needsLookup(s) && !f.looked {
		f.status = s.as(Progressing, "Checking", s.Message+"; its pods and revisions are being read")
		return
	}
	f.conclude(f.amend(s))
}

// conclude ends the wait if s is final, and otherwise reports it.
func (f *follower) conclude(s Status) {
	switch s.Phase {
	case Complete:
		f.end(s, nil)
	case Failed:
		f.end(s, fmt.Errorf("%w: %s", ErrFailed, cmp.Or(s.Message, text.Line(s.Reason))))
	case Terminating:
		f.end(s, ErrDeleted)
	default:
		f.report(s)
	}
}

// notFound ends the wait for an object that is absent, and whose deletion was not seen.
func (f *follower) notFound() {
	const vanished = "it was removed before its outcome was seen, as ttlSecondsAfterFinished allows"
	switch {
	case f.expiry.hasTTL && isFinal(f.judged):
		f.conclude(f.judged)
	case !f.expiry.couldHaveExpired():
		f.endAsDeleted("NotFound", "it does not exist in the client's resource and namespace")
	case f.excusesVanished:
		f.end(verdict(Complete, ReasonVanished, vanished), nil)
	default:
		f.endAsDeleted(ReasonVanished, vanished)
	}
}

// replaced ends the wait for an object whose name now belongs to another.
func (f *follower) replaced() {
	if isFinal(f.judged) && f.expiry.couldHaveExpired() {
		f.conclude(f.judged)
		return
	}
	f.endAsDeleted("Replaced", "it was replaced by another object of the same name")
}

func (f *follower) endAsDeleted(reason, message string) {
	f.end(verdict(Terminating, reason, message), fmt.Errorf("%w: %s", ErrDeleted, message))
}

func (f *follower) end(s Status, err error) {
	f.report(s)
	f.abort(err)
}

// abort ends the wait with the status as it stands.
func (f *follower) abort(err error) { f.ended, f.err, f.live = true, err, nil }

func (f *follower) report(s Status) {
	f.status = s
	if s != f.reported && f.opts.Progress != nil {
		f.reported = s
		f.opts.Progress(s)
	}
}

func isFinal(s Status) bool { return s.Phase == Complete || s.Phase == Failed }

func deleted(s Status, gone bool) Status {
	if gone {
		return s.as(Terminating, "Deleted", "it was deleted")
	}
	return s.asTerminating()
}
