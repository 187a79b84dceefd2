package verdict

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// DaemonSet judges a DaemonSet.
func DaemonSet(set *appsv1.DaemonSet) (reason, message string, r Replicas) {
	// numberMisscheduled is left out of the total: a pod on a node that was
	// tainted NoSchedule after it started counts there, and is never removed.
	r = Replicas{
		Desired:   set.Status.DesiredNumberScheduled,
		Total:     max(set.Status.CurrentNumberScheduled, set.Status.UpdatedNumberScheduled),
		Updated:   set.Status.UpdatedNumberScheduled,
		Available: availablePods(set.Status.NumberReady, set.Status.NumberAvailable, set.Spec.MinReadySeconds),
	}
	switch {
	case set.Generation > set.Status.ObservedGeneration,
		// With no generation to go by, an empty status would read as 0 of 0.
		set.Status.ObservedGeneration == 0 && r.Desired == 0:
		return "NotObserved", text.NotObserved, r
	case r.areComplete() && r.Desired == 0:
		return "NoNodes", "it matches no node, so it runs no pods", r
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return r.onDeleteStatus()
	}
	return r.status()
}
