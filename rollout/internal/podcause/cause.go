// Package podcause reads from a pod why it is not ready. It makes no request.
package podcause

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// ReasonImagePull is the reason for an image that cannot be pulled.
const ReasonImagePull = "ImagePull"

// Cause is why one pod is not ready. Its message does not name the pod or count
// restarts, so that pods with the same problem have the same message.
type Cause struct {
	Reason, Message string
	// Hopeless is set when waiting is unlikely to help.
	Hopeless bool
}

// New makes a Cause whose message is the statement and its details.
func New(reason string, hopeless bool, statement string, details ...string) Cause {
	return Cause{Reason: reason, Message: text.Detail(statement, details...), Hopeless: hopeless}
}

// Of finds why a pod is not ready, from its spec and status.
func Of(pod *corev1.Pod) (Cause, bool) {
	if IsReady(pod) || pod.Status.Phase == corev1.PodSucceeded {
		return Cause{}, false
	}
	if cause, ok := FromStatus(pod); ok {
		return cause, true
	}
	return probeCause(pod, time.Now())
}

// FromStatus is the part of [Of] that needs neither the spec nor the time.
func FromStatus(pod *corev1.Pod) (Cause, bool) {
	if pod.Status.Phase == corev1.PodFailed {
		return New("PodFailed", false, "failed", FailureMessage(pod)), true
	}
	if c := Condition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return New("Unschedulable", false, "cannot be scheduled", cmp.Or(c.Message, c.Reason)), true
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause, ok := containerCause(c); ok {
			return cause, true
		}
	}
	return Cause{}, false
}
