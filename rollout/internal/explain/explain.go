// Package explain finds what holds a workload up. It gathers the causes of its
// pods from package podcause, adds those that show only in events or on the
// workload, and groups them.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// Workload lists the pods and events of w, and says what holds it up.
func Workload(ctx context.Context, w workload.Workload) (Explanation, error) {
	s, err := verdict.IgnoringDeletion(w.Object)
	if err != nil || s.Done() {
		return Explanation{}, err
	}
	if s.Reason == verdict.ReasonNotObserved {
		if d, ok := w.Object.(*appsv1.Deployment); ok && verdict.ReplicaSetCreateError(d) != "" {
			return Explanation{Causes: []Cause{refusalCause(verdict.ReplicaSetCreateError(d))}}, nil
		}
		return Explanation{}, nil
	}
	pods, err := w.ListPods(ctx)
	if err != nil {
		return Explanation{}, err
	}
	var e Explanation
	var unstarted []*corev1.Pod
	for _, pod := range pods.Updated {
		if cause, ok := podcause.Of(pod); ok {
			// A Job has its own limit on retries.
			cause.Hopeless = cause.Hopeless && (w.Kind != kinds.Job || cause.Reason == podcause.ReasonImagePull)
			e.add(cause, pod.Name)
		} else if pod.Status.Phase == corev1.PodPending {
			unstarted = append(unstarted, pod)
		}
	}
	for pod, cause := range mountFailures(ctx, w, unstarted) {
		e.add(cause, pod)
	}
	if set, ok := w.Object.(*appsv1.StatefulSet); ok {
		e.addStuckPods(set, pods.Old)
	}
	e.sort()

	message, refused, err := refusal(ctx, w, s, pods)
	if refused {
		e.Causes = append(e.Causes, refusalCause(message))
	}
	return e, err
}

func refusalCause(message string) Cause {
	reason := "CreateRefused"
	if strings.Contains(message, "quota") {
		reason = "QuotaExceeded"
	}
	return Cause{Reason: reason, Message: text.Line(cmp.Or(message, "pods cannot be created"))}
}

// addStuckPods adds the old pods that the StatefulSet controller waits to see
// ready before it replaces them, even when the template has been repaired.
func (e *Explanation) addStuckPods(set *appsv1.StatefulSet, old []*corev1.Pod) {
	if !verdict.UsesRollingUpdate(set) || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return
	}
	first := workload.FirstOrdinal(set) + int(verdict.Partition(set))
	for _, pod := range old {
		ordinal, ok := workload.OrdinalOf(set, pod)
		if podcause.IsReady(pod) || podcause.HasEnded(pod) || ok && ordinal < first {
			continue
		}
		own, _ := podcause.Of(pod)
		e.add(podcause.New("StuckOnOldRevision", own.Hopeless,
			fmt.Sprintf("stuck on old revision %s and not replaced until it is ready, so delete it", pod.Labels[appsv1.StatefulSetRevisionLabel]),
			own.Message), pod.Name)
	}
}
