package verdict

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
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

// ReadDaemonSet reads the fields that the verdict needs.
func ReadDaemonSet(r *field.Reader, content map[string]any) *appsv1.DaemonSet {
	spec, status := r.Map(content, "spec"), r.Map(content, "status")
	var set appsv1.DaemonSet
	set.Generation = r.Int64(r.Map(content, "metadata"), "generation")
	set.Spec.MinReadySeconds = r.Int32(spec, "minReadySeconds")
	set.Spec.UpdateStrategy.Type = appsv1.DaemonSetUpdateStrategyType(r.String(r.Map(spec, "updateStrategy"), "type"))
	set.Status = appsv1.DaemonSetStatus{
		ObservedGeneration:     r.Int64(status, "observedGeneration"),
		DesiredNumberScheduled: r.Int32(status, "desiredNumberScheduled"),
		CurrentNumberScheduled: r.Int32(status, "currentNumberScheduled"),
		UpdatedNumberScheduled: r.Int32(status, "updatedNumberScheduled"),
		NumberReady:            r.Int32(status, "numberReady"),
		NumberAvailable:        r.Int32(status, "numberAvailable"),
	}
	return &set
}
