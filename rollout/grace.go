package rollout

import (
	"cmp"
	"time"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// gracePeriod gives the option Grace its default.
func gracePeriod(option time.Duration, kind string) time.Duration {
	if kind == kinds.APIService {
		return cmp.Or(option, 10*time.Second) // the API server gives a silent address up to six seconds
	}
	return cmp.Or(option, 3*time.Second)
}

// A grace holds a doubtful verdict back until it has lasted for the period.
type grace struct {
	period time.Duration
	since  time.Time // when the verdict was first seen
	over   bool      // it has lasted for the period
	// beforeUpdate is the verdict on the object as an update returned it, whose status is that of the spec before.
	beforeUpdate Status
	// sawProgress is set once this generation has been seen in progress, so that a verdict afterwards is its own.
	sawProgress bool
}

func (g *grace) observe(previous, s Status, newSpec bool) {
	if newSpec || s != previous {
		g.since, g.over = time.Now(), g.period < 0
	}
	g.sawProgress = g.sawProgress && !newSpec || s.Phase == Progressing && s.Reason != ReasonNotObserved && s.Reason != ReasonDeadlineInDoubt
}

// doubtsFailure reports whether s is a failure that may be left over from an earlier spec.
func (g *grace) doubtsFailure(s Status) bool {
	switch s.Reason {
	case ReasonDeadlineInDoubt:
		return true
	case ReasonProgressDeadlineExceeded, ReasonNamesNotAccepted:
		return s.Phase == Failed && !g.sawProgress
	case ReasonFailed, ReasonStalled:
		// Many custom resources do not say which generation has failed.
		return s.Phase == Failed && !g.sawProgress && s == g.beforeUpdate
	}
	return false
}

// endsBy reports, once, that the period is over if the object was still unchanged at asOf. It
// does not read the clock, because the event that clears the doubt may still be unread.
func (g *grace) endsBy(asOf time.Time) bool {
	ends := !g.over && asOf.Sub(g.since) >= g.period
	g.over = g.over || ends
	return ends
}

// holdBack gives a doubtful verdict as Progressing until the period is over.
func (g *grace) holdBack(s Status) Status {
	switch {
	case g.over && s.Reason == ReasonDeadlineInDoubt:
		return s.with(Failed, ReasonProgressDeadlineExceeded, "the progress deadline was exceeded: "+text.Of(s.Updated, s.Desired, "pods are updated"))
	case g.over || s.Phase == Progressing:
		return s
	case s.lacksStatus():
		return s.awaitingStatus()
	case s.Done():
		return s.with(Progressing, ReasonSuccessInDoubt, s.Message+", but that may yet change")
	case s.Reason != ReasonProgressDeadlineExceeded:
		return s.with(Progressing, ReasonFailureInDoubt, "perhaps of an earlier spec: "+s.Message)
	}
	return s.with(Progressing, ReasonDeadlineInDoubt, "a progress deadline was exceeded, perhaps that of an earlier rollout")
}
