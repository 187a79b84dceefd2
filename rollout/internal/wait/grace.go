package wait

import (
	"time"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// inDoubt reports whether the verdict has to hold for the grace period.
func (w *waiter) inDoubt() bool {
	if w.ordinalsInDoubt() {
		return !w.ordinalsConfirmed
	}
	switch w.judged.Reason {
	case verdict.ReasonNoStatus:
		return w.judged.Done() && !w.opts.RequireStatus
	case verdict.ReasonDeadlineInDoubt:
		return true
	case verdict.ReasonProgressDeadlineExceeded, verdict.ReasonNamesNotAccepted:
		return w.judged.Phase == verdict.Failed && !w.onTime
	case verdict.ReasonFailed, verdict.ReasonStalled:
		// Many custom resources do not say which generation has failed.
		return w.judged.Phase == verdict.Failed && !w.onTime && w.judged == w.inherited
	}
	return false
}

func (w *waiter) ordinalsInDoubt() bool { return w.ordinals.inDoubt && w.judged.Done() }

// awaitsStatus reports whether the option RequireStatus holds the wait back.
func (w *waiter) awaitsStatus() bool {
	return w.opts.RequireStatus && w.judged.Done() && w.judged.Reason == verdict.ReasonNoStatus && !w.neverGetsStatus
}

// checkGrace ends the grace period if the object was still unchanged at asOf. It
// does not read the clock, because the event that clears the doubt may still be unread.
func (w *waiter) checkGrace(asOf time.Time) {
	if w.inDoubt() && !w.graceOver && asOf.Sub(w.since) >= w.opts.Grace {
		w.graceOver = true
		w.decide()
	}
}

// effectiveStatus reports a doubtful verdict as Progressing until the grace period has passed.
func (w *waiter) effectiveStatus() verdict.Status {
	s := w.judged
	switch {
	case w.awaitsStatus():
		return s.RequireStatus()
	case !w.inDoubt():
		return s
	case w.graceOver && s.Reason == verdict.ReasonDeadlineInDoubt:
		return s.With(verdict.Failed, verdict.ReasonProgressDeadlineExceeded, "the progress deadline was exceeded: "+text.Of(s.Updated, s.Desired, "pods are updated"))
	case w.graceOver || s.Phase == verdict.Progressing:
		return s
	case w.ordinalsInDoubt():
		return s.With(verdict.Progressing, verdict.ReasonOrdinalsInDoubt, s.Message+", but perhaps not at the ordinals that the spec asks for")
	case s.Done():
		return s.RequireStatus()
	case s.Reason != verdict.ReasonProgressDeadlineExceeded:
		return s.With(verdict.Progressing, verdict.ReasonFailureInDoubt, "perhaps of an earlier spec: "+s.Message)
	}
	return s.With(verdict.Progressing, verdict.ReasonDeadlineInDoubt, "a progress deadline was exceeded, perhaps that of an earlier rollout")
}
