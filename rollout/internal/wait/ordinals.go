package wait

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// A StatefulSet's status counts pods whatever their ordinals. After spec.ordinals
// changes it therefore reads as complete until the first new pod exists, which
// is for ever if that pod is refused.

// ordinalsCheck finds the complete statuses that may be of that sort.
type ordinalsCheck struct {
	// before is the status from before the controller observed the spec.
	before  *appsv1.StatefulSetStatus
	inDoubt bool
}

// observe takes each state of the object, starting with the one that was written.
func (c *ordinalsCheck) observe(obj workload.Object) {
	if kinds.Workload(workload.KindOf(obj).GroupKind()) != kinds.StatefulSet {
		return
	}
	var err error
	set := workload.Convert[appsv1.StatefulSet](obj, &err)
	if err != nil {
		return // the verdict reports an unreadable object
	}
	if set.Status.ObservedGeneration < set.Generation {
		c.before = set.Status.DeepCopy()
	}
	// A write that changed neither the template nor the size may have removed spec.ordinals.
	unexplained := c.before != nil && c.before.UpdateRevision == set.Status.UpdateRevision && c.before.Replicas == set.Status.Replicas
	c.inDoubt = set.Generation > 1 && verdict.CountOrOne(set.Spec.Replicas) > 0 && (set.Spec.Ordinals != nil || unexplained)
}
