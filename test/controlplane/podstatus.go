package controlplane

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// setPodStatus writes what a scheduler or kubelet would report. Repeating it changes nothing.
func setPodStatus(pod *corev1.Pod) {
	status := &pod.Status
	if status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed {
		return
	}
	if pod.Spec.NodeName == "" {
		setCondition(status, corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: fmt.Sprintf("0/%[1]d nodes are available: %[1]d node(s) didn't match Pod's node affinity/selector.", len(Nodes())),
		})
		return
	}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now().Rfc3339Copy())
	}

	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	status.Phase, status.ContainerStatuses = corev1.PodRunning, nil
	for _, container := range pod.Spec.Containers {
		s, phase := containerStatus(pod, container)
		status.ContainerStatuses = append(status.ContainerStatuses, s)
		if phase != corev1.PodRunning {
			status.Phase = phase
		}
		if !s.Ready {
			ready.Status, ready.Reason = corev1.ConditionFalse, "ContainersNotReady"
		}
	}
	setCondition(status, ready)
}

func containerStatus(pod *corev1.Pod, container corev1.Container) (corev1.ContainerStatus, corev1.PodPhase) {
	s := corev1.ContainerStatus{Name: container.Name, Image: container.Image}
	has := func(word string) bool { return strings.Contains(container.Image, word) }
	crashLoop := func(code int32, reason string) {
		s.RestartCount = 3
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off 40s restarting failed container"}
		s.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason}
	}
	switch {
	case has("missing"):
		s.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q: ErrImagePull: not found", container.Image)}
		return s, corev1.PodPending
	case has("crash"):
		crashLoop(1, "Error")
	case has("oom"):
		crashLoop(137, "OOMKilled")
	case has("fail"):
		s.State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}
		return s, corev1.PodFailed
	case pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && !has("forever"):
		s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed"}
		return s, corev1.PodSucceeded
	default:
		s.State.Running = &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}
		s.Ready, s.Started = !has("unready"), new(true)
	}
	return s, corev1.PodRunning
}

// setCondition stamps a transition, from which the controllers count minReadySeconds.
func setCondition(status *corev1.PodStatus, c corev1.PodCondition) {
	c.LastTransitionTime = metav1.Now()
	switch i := slices.IndexFunc(status.Conditions, func(old corev1.PodCondition) bool { return old.Type == c.Type }); {
	case i < 0:
		status.Conditions = append(status.Conditions, c)
	case status.Conditions[i].Status != c.Status:
		status.Conditions[i] = c
	}
}
