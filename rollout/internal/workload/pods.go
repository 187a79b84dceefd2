package workload

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
)

// Pods is the pods of a workload, grouped by revision.
type Pods struct {
	Latest      Revision      // the revision being rolled out, if it was looked up
	Updated     []*corev1.Pod // of that revision, and not being deleted
	Old         []*corev1.Pod // of another one, and not being deleted
	Terminating int
}

// ListPods lists the pods that belong to w.
func (w Workload) ListPods(ctx context.Context) (Pods, error) {
	if pod, ok := w.Object.(*corev1.Pod); ok {
		return Pods{Updated: []*corev1.Pod{pod}}, nil
	}
	var pods Pods
	var revisions []Revision
	opts, err := w.listOptions()
	if err == nil && (w.Kind == kinds.Deployment || w.Kind == kinds.DaemonSet) {
		revisions, err = w.Revisions(ctx)
		pods.Latest, _ = w.Latest(revisions)
	}
	if err != nil {
		return Pods{}, err
	}
	list, err := w.Client.CoreV1().Pods(w.GetNamespace()).List(ctx, opts)
	if err != nil {
		return Pods{}, err
	}
	for i := range list.Items {
		switch pod := &list.Items[i]; {
		case !w.owns(pod, revisions):
		case pod.DeletionTimestamp != nil:
			pods.Terminating++
		case w.isUpdated(pod, pods.Latest):
			pods.Updated = append(pods.Updated, pod)
		default:
			pods.Old = append(pods.Old, pod)
		}
	}
	return pods, nil
}

// owns reports whether a pod that w's selector matches is one of its own.
func (w Workload) owns(pod *corev1.Pod, revisions []Revision) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		// Controllers adopt the pods that they select.
		return w.selector != nil && (w.Kind != kinds.Deployment || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "")
	case w.Kind != kinds.Deployment:
		return w.controls(pod)
	}
	// A pod that is terminating can outlive its ReplicaSet.
	return owner.Kind == kinds.ReplicaSet && (owner.Name == w.GetName()+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] ||
		slices.ContainsFunc(revisions, func(r Revision) bool { return r.Name == owner.Name }))
}

func (w Workload) isUpdated(pod *corev1.Pod, latest Revision) bool {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return latest.Source != nil && pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == latest.podLabel
	case *appsv1.DaemonSet:
		return latest.Source != nil && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == latest.podLabel
	case *appsv1.StatefulSet:
		return pod.Labels[appsv1.StatefulSetRevisionLabel] == o.Status.UpdateRevision
	}
	return true
}

// CountOldPods counts the replaced and surplus pods of a complete workload that still exist.
func (w Workload) CountOldPods(ctx context.Context) (int, error) {
	pods, err := w.ListPods(ctx)
	count := pods.Terminating
	// Old pods of the other kinds are kept on purpose, for example by a partition.
	// An evicted pod is not waited for: it stays until it is garbage collected.
	if w.Kind == kinds.Deployment && pods.Latest.Source != nil {
		count += len(slices.DeleteFunc(pods.Old, podcause.HasEnded))
	}
	return count, err
}
