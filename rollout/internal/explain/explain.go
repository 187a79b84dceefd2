// Package explain finds what holds a workload or a claim up. It gathers the causes
// of the pods from package podcause, adds those of the workload, and groups them.
package explain

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// The reasons that do not come from one pod. Package rollout exports and documents them.
const (
	ReasonQuotaExceeded      = "QuotaExceeded"
	ReasonCreateRefused      = "CreateRefused"
	ReasonStuckOnOldRevision = "StuckOnOldRevision"
	ReasonPodTerminating     = "PodTerminating"
	ReasonWaitingForPod      = "WaitingForPod"
	ReasonProvisioning       = "Provisioning"
	ReasonProvisioningFailed = "ProvisioningFailed"
)

// Object says what holds up obj, which is a live workload or claim.
func Object(ctx context.Context, c kubernetes.Interface, obj workload.Object) (Explanation, error) {
	if kinds.IsClaim(workload.KindOf(obj).GroupKind()) {
		var err error
		claim := workload.Convert[corev1.PersistentVolumeClaim](obj, &err)
		if err != nil {
			return Explanation{}, fmt.Errorf("%w: %w", workload.ErrUnreadable, err)
		}
		return claimCauses(ctx, c, claim), nil
	}
	w, err := workload.New(obj, c)
	if err != nil {
		return Explanation{}, err
	}
	return workloadCauses(ctx, w)
}

// workloadCauses lists the pods and events of w, and says what holds it up.
func workloadCauses(ctx context.Context, w workload.Workload) (Explanation, error) {
	s, e, err := fromStatus(w)
	if err != nil || !blamesPods(s) {
		return e, err
	}
	pods, err := w.ListPods(ctx)
	if err != nil {
		return Explanation{}, err
	}
	e = podCauses(w, pods, podWarnings(ctx, w, slices.Concat(pods.Updated, pods.Old)))
	if message, refused := statedRefusal(w, pods); refused {
		return e.withRefusal(message), nil
	}
	message, refused, err := refusalInEvents(ctx, w, s, pods)
	if refused {
		e = e.withRefusal(message)
	}
	return e, err
}

// FromPods is [Object] for a workload, without requests. It picks the pods of w from candidates.
func FromPods(w workload.Workload, candidates []*corev1.Pod) (Explanation, error) {
	s, e, err := fromStatus(w)
	if err != nil || !blamesPods(s) {
		return e, err
	}
	pods, err := w.SelectPods(candidates)
	if err != nil {
		return Explanation{}, err
	}
	e = podCauses(w, pods, nil)
	if message, refused := statedRefusal(w, pods); refused {
		e = e.withRefusal(message)
	}
	return e, nil
}

// fromStatus judges w, and gives the one cause that keeps a spec from being observed.
func fromStatus(w workload.Workload) (s verdict.Status, e Explanation, err error) {
	s, err = verdict.IgnoringDeletion(w.Object)
	if d, ok := w.Object.(*appsv1.Deployment); ok && s.Reason == verdict.ReasonNotObserved && verdict.ReplicaSetCreateError(d) != "" {
		e = e.withRefusal(verdict.ReplicaSetCreateError(d))
	}
	return s, e, err
}

// blamesPods is false until the controller has observed the spec, as the pods
// may be those of a template that has just been repaired.
func blamesPods(s verdict.Status) bool { return !s.Done() && s.Reason != verdict.ReasonNotObserved }

// podCauses groups the causes of the pods. events has their warnings, by pod name.
func podCauses(w workload.Workload, pods workload.Pods, events map[string][]*corev1.Event) Explanation {
	causes := grouper{}
	for _, pod := range pods.Updated {
		if cause, ok := podcause.Of(pod, events[pod.Name]); ok {
			// A Job has its own limit on retries.
			cause.Hopeless = cause.Hopeless && (w.Kind != kinds.Job || cause.Reason == podcause.ReasonImagePull)
			causes.add(cause, pod)
		}
	}
	for _, pod := range blockingOldPods(w, pods.Old) {
		own, _ := podcause.Of(pod, events[pod.Name])
		causes.add(podcause.New(ReasonStuckOnOldRevision, own.Hopeless,
			fmt.Sprintf("stuck on old revision %s and not replaced until it is ready, so delete it", pod.Labels[appsv1.StatefulSetRevisionLabel]),
			own.Message), pod)
	}
	if waitsForTermination(w) {
		for _, pod := range pods.Terminating {
			causes.add(podcause.New(ReasonPodTerminating, false, "must finish terminating before it is replaced", verdict.Finalizers(pod.Finalizers)), pod)
		}
	}
	return causes.explanation()
}

// blockingOldPods gives the old pods that the StatefulSet controller waits to see
// ready before it replaces them, even when the template has been repaired.
func blockingOldPods(w workload.Workload, old []*corev1.Pod) []*corev1.Pod {
	set, ok := w.Object.(*appsv1.StatefulSet)
	if !ok || !verdict.UsesRollingUpdate(set) || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return nil
	}
	first := workload.FirstOrdinal(set) + int(verdict.Partition(set))
	return slices.DeleteFunc(slices.Clone(old), func(pod *corev1.Pod) bool {
		ordinal, ok := workload.OrdinalOf(set, pod)
		return podcause.IsReady(pod) || podcause.HasEnded(pod) || ok && ordinal < first
	})
}

// waitsForTermination reports whether w replaces a pod only once it is gone.
func waitsForTermination(w workload.Workload) bool {
	if d, ok := w.Object.(*appsv1.Deployment); ok {
		return d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && d.Status.UpdatedReplicas == 0
	}
	return w.Kind == kinds.StatefulSet || w.Kind == kinds.DaemonSet
}
