package rollout

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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
func (c *ordinalsCheck) observe(obj Object) {
	if workloadKind(kindOf(obj).GroupKind()) != kindStatefulSet {
		return
	}
	var err error
	set := convert[appsv1.StatefulSet](obj, &err)
	if err != nil {
		return // the verdict reports an unreadable object
	}
	if set.Status.ObservedGeneration < set.Generation {
		c.before = set.Status.DeepCopy()
	}
	// A write that changed neither the template nor the size may have removed spec.ordinals.
	unexplained := c.before != nil && c.before.UpdateRevision == set.Status.UpdateRevision && c.before.Replicas == set.Status.Replicas
	c.inDoubt = set.Generation > 1 && orOne(set.Spec.Replicas) > 0 && (set.Spec.Ordinals != nil || unexplained)
}

// countByOrdinal counts a StatefulSet's pods inside and outside the range that its spec asks for.
func (w workload) countByOrdinal(ctx context.Context) (inside, outside int, err error) {
	set, ok := w.Object.(*appsv1.StatefulSet)
	if !ok {
		return 0, 0, nil
	}
	pods, err := w.census(ctx)
	first := firstOrdinal(set)
	for _, pod := range slices.Concat(pods.updated, pods.old) {
		if n, ok := ordinalOf(set, pod); ok && (n < first || n >= first+int(orOne(set.Spec.Replicas))) {
			outside++
		} else if ok {
			inside++
		}
	}
	return inside, outside, err
}

func firstOrdinal(set *appsv1.StatefulSet) int {
	if set.Spec.Ordinals == nil {
		return 0
	}
	return int(set.Spec.Ordinals.Start)
}

func ordinalOf(set *appsv1.StatefulSet, pod *corev1.Pod) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	return n, err == nil
}
