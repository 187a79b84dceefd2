package verdict

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// StatefulSet judges a StatefulSet.
func StatefulSet(set *appsv1.StatefulSet) (reason, message string, r Replicas) {
	r = Replicas{
		Desired:   CountOrOne(set.Spec.Replicas),
		Total:     set.Status.Replicas,
		Updated:   set.Status.UpdatedReplicas,
		Available: availablePods(set.Status.ReadyReplicas, set.Status.AvailableReplicas, set.Spec.MinReadySeconds),
	}
	r.Held = min(Partition(set), r.Desired)
	// Equal revisions prove nothing, since an undo makes them equal at once,
	// but they do mean that a current pod is an updated one.
	if set.Status.UpdateRevision != "" && set.Status.UpdateRevision == set.Status.CurrentRevision {
		r.Updated = max(r.Updated, set.Status.CurrentReplicas)
		// The pods below a partition are then updated already, and must not
		// stand in for those above it, as when a canary is undone.
		if r.Held < r.Desired {
			r.Held = 0
		}
	}
	switch {
	case set.Generation > set.Status.ObservedGeneration:
		return "NotObserved", text.NotObserved, r
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return r.onDeleteStatus()
	}
	return r.status()
}

// Partition is the number of pods that a rolling update leaves alone.
func Partition(set *appsv1.StatefulSet) int32 {
	rolling := set.Spec.UpdateStrategy.RollingUpdate
	if !UsesRollingUpdate(set) || rolling == nil || rolling.Partition == nil {
		return 0
	}
	return max(*rolling.Partition, 0)
}

// UsesRollingUpdate reports whether the strategy is RollingUpdate, the default.
func UsesRollingUpdate(set *appsv1.StatefulSet) bool {
	strategy := set.Spec.UpdateStrategy.Type
	return strategy == "" || strategy == appsv1.RollingUpdateStatefulSetStrategyType
}

// ReadStatefulSet reads the fields that the verdict needs.
func ReadStatefulSet(r *field.Reader, content map[string]any) *appsv1.StatefulSet {
	spec, status := r.Map(content, "spec"), r.Map(content, "status")
	strategy := r.Map(spec, "updateStrategy")
	var set appsv1.StatefulSet
	set.Generation = r.Int64(r.Map(content, "metadata"), "generation")
	set.Spec.Replicas = r.OptionalInt32(spec, "replicas")
	set.Spec.MinReadySeconds = r.Int32(spec, "minReadySeconds")
	set.Spec.UpdateStrategy.Type = appsv1.StatefulSetUpdateStrategyType(r.String(strategy, "type"))
	if rolling := r.Map(strategy, "rollingUpdate"); rolling != nil {
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: r.OptionalInt32(rolling, "partition")}
	}
	set.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: r.Int64(status, "observedGeneration"),
		Replicas:           r.Int32(status, "replicas"),
		CurrentReplicas:    r.Int32(status, "currentReplicas"),
		UpdatedReplicas:    r.Int32(status, "updatedReplicas"),
		ReadyReplicas:      r.Int32(status, "readyReplicas"),
		AvailableReplicas:  r.Int32(status, "availableReplicas"),
		CurrentRevision:    r.String(status, "currentRevision"),
		UpdateRevision:     r.String(status, "updateRevision"),
	}
	return &set
}
