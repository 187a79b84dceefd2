package rollout

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A census is the pods of a workload, sorted by revision.
type census struct {
	latest  record        // the revision being rolled out, if it was looked up
	updated []*corev1.Pod // of that revision, and not being deleted
	old     []*corev1.Pod // of another one, and not being deleted
	leaving int           // being deleted
}

func (w workload) census(ctx context.Context) (census, error) {
	if pod, ok := w.Object.(*corev1.Pod); ok {
		return census{updated: []*corev1.Pod{pod}}, nil
	}
	var c census
	var records []record
	opts, err := w.listOptions()
	if err == nil && (w.kind == kindDeployment || w.kind == kindDaemonSet) {
		records, err = w.revisions(ctx)
		c.latest, _ = w.latest(records)
	}
	if err != nil {
		return census{}, err
	}
	list, err := w.client.CoreV1().Pods(w.GetNamespace()).List(ctx, opts)
	if err != nil {
		return census{}, err
	}
	for i := range list.Items {
		switch pod := &list.Items[i]; {
		case !w.runs(pod, records):
		case pod.DeletionTimestamp != nil:
			c.leaving++
		case w.isUpdated(pod, c.latest):
			c.updated = append(c.updated, pod)
		default:
			c.old = append(c.old, pod)
		}
	}
	return c, nil
}

// runs reports whether a pod that w's selector matches is one of its own.
func (w workload) runs(pod *corev1.Pod, records []record) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		// Controllers adopt the pods that they select.
		return w.selector != nil && (w.kind != kindDeployment || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "")
	case w.kind != kindDeployment:
		return w.controls(pod)
	}
	// A pod that is terminating can outlive its ReplicaSet.
	return owner.Kind == kindReplicaSet && (owner.Name == w.GetName()+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] ||
		slices.ContainsFunc(records, func(r record) bool { return r.Name == owner.Name }))
}

func (w workload) isUpdated(pod *corev1.Pod, latest record) bool {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return latest.holder != nil && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == latest.podLabel
	case *appsv1.DaemonSet:
		return latest.holder != nil && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == latest.podLabel
	case *appsv1.StatefulSet:
		return pod.Labels[appsv1.StatefulSetRevisionLabel] == o.Status.UpdateRevision
	}
	return true
}

// countOldPods counts the pods that a complete workload has yet to be rid of.
func (w workload) countOldPods(ctx context.Context) (int, error) {
	c, err := w.census(ctx)
	count := c.leaving
	// Old pods of the other kinds stay for a reason, such as a partition. So
	// does an evicted pod, until the garbage collector wants its room.
	if w.kind == kindDeployment && c.latest.holder != nil {
		count += len(slices.DeleteFunc(c.old, hasEnded))
	}
	return count, err
}
