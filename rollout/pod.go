package rollout

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

func podStatus(pod *corev1.Pod) Status {
	// A pod that has ended stays so, and no kubelet observes it again.
	switch pod.Status.Phase {
	case corev1.PodSucceeded:
		return verdict(Complete, "Succeeded", "the pod succeeded")
	case corev1.PodFailed:
		return verdict(Failed, "PodFailed", text.Detail("the pod failed", podFailure(pod)))
	}
	// Older kubelets report no observed generation.
	if observed := pod.Status.ObservedGeneration; observed != 0 && observed < pod.Generation {
		return Status{}.asNotObserved()
	}
	if isReady(pod) {
		if policy := pod.Spec.RestartPolicy; policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure {
			return verdict(Progressing, "Running", "the pod is running and has not finished")
		}
		return verdict(Complete, reasonReady, "the pod is ready")
	}
	var why string
	if cause, ok := statedCause(pod); ok {
		why = cause.Message
	}
	if pod.Status.Phase == corev1.PodRunning {
		return verdict(Progressing, reasonNotReady, text.Detail("the pod is not ready", why))
	}
	return verdict(Progressing, reasonPending, text.Detail("the pod has not started", why))
}

func isReady(pod *corev1.Pod) bool {
	return podCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func podCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// podFailure says why a pod in the Failed phase got there.
func podFailure(pod *corev1.Pod) string {
	if why := cmp.Or(pod.Status.Message, pod.Status.Reason); why != "" {
		return why
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if t := c.State.Terminated; t != nil && t.ExitCode != 0 {
			return fmt.Sprintf("container %q %s", c.Name, howItEnded(t))
		}
	}
	return ""
}

func readPod(r *field.Reader, content map[string]any) *corev1.Pod {
	var pod corev1.Pod
	pod.Generation = r.Int64(r.Map(content, "metadata"), "generation")
	pod.Spec.RestartPolicy = corev1.RestartPolicy(r.String(r.Map(content, "spec"), "restartPolicy"))
	r.Decode(content, "status", &pod.Status)
	return &pod
}
