// Package podcause reads from a pod, and from its events, why it is not ready.
// It makes no request.
//
// container.go has the causes of a container that cannot start or keeps stopping, event.go those that
// only an event shows, and starting.go those of a pod that shows no error and is still not ready.
package podcause

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// Cause is why one pod is not ready. The zero value means that none was found.
type Cause struct {
	Reason, Message string
	// Hopeless is set when waiting is unlikely to help.
	Hopeless bool
}

// New makes a Cause whose message is the statement and its details.
func New(reason string, hopeless bool, statement string, details ...string) Cause {
	return Cause{Reason: reason, Message: text.Detail(statement, details...), Hopeless: hopeless}
}

// Of finds why a pod is not ready. events are the pod's warnings, oldest first,
// and may be nil. A pod that is ready or has succeeded has no cause.
func Of(pod *corev1.Pod, events []*corev1.Event) Cause {
	if IsReady(pod) || pod.Status.Phase == corev1.PodSucceeded {
		return Cause{}
	}
	if stated := FromStatus(pod, events); stated.Reason != "" {
		return stated
	}
	return cmp.Or(probeCause(pod, time.Now()), eventCause(pod, events), remainingCause(pod))
}

// FromStatus is the part of [Of] that does not need the time, and of the spec only the volumes and the restart policy.
func FromStatus(pod *corev1.Pod, events []*corev1.Event) Cause {
	if pod.Status.Phase == corev1.PodFailed {
		return New("PodFailed", false, "failed", FailureMessage(pod))
	}
	if c := Condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return New("Unschedulable", false, "cannot be scheduled", cmp.Or(c.Message, c.Reason))
	}
	// A sidecar is stopped when the app ends, so the app comes first. While an
	// init container is stuck, the app is only waiting and gives no cause.
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if cause := containerCause(pod, c, events); cause.Reason != "" {
			return cause
		}
	}
	return lingeringCause(pod)
}

// IsStarting reports whether the pod is on its way, and nothing is known to be wrong.
func (c Cause) IsStarting() bool { return c.Reason == "Starting" }

// IsImagePull reports whether an image cannot be pulled.
func (c Cause) IsImagePull() bool { return c.Reason == "ImagePull" }

// IsReady reports whether the condition Ready is true.
func IsReady(pod *corev1.Pod) bool {
	return Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// HasEnded reports whether the pod has succeeded or failed.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Condition returns the condition of that type, or the zero value.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
