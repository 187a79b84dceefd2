package podcause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// hopelessRestarts is how often a container must have been restarted for its
// crash loop to be more than a wait for something that it depends on.
const hopelessRestarts = 3

func containerCause(c corev1.ContainerStatus) (Cause, bool) {
	who := fmt.Sprintf("container %q ", c.Name)
	var waiting corev1.ContainerStateWaiting
	if c.State.Waiting != nil {
		waiting = *c.State.Waiting
	}
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		hopeless := waiting.Reason != "ErrImagePull" && !isPassingPullError(waiting.Message)
		return New(ReasonImagePull, hopeless, fmt.Sprintf("%scannot pull image %q", who, c.Image), waiting.Reason, waiting.Message), true
	case "CreateContainerConfigError":
		return New(ConfigReason(waiting.Message, "CannotStart"), false, who+"cannot be configured", waiting.Message), true
	case "", "ContainerCreating", "PodInitializing", "CrashLoopBackOff":
	default:
		return New("CannotStart", false, who+"cannot start", waiting.Reason, waiting.Message), true
	}

	// Between its back-offs a looping container shows as terminated.
	last := c.State.Terminated
	if waiting.Reason == "CrashLoopBackOff" {
		last = cmp.Or(c.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{ExitCode: -1})
	} else if last == nil || last.ExitCode == 0 || c.RestartCount == 0 {
		return Cause{}, false
	}
	reason := "CrashLoop"
	if last.Reason == "OOMKilled" {
		reason = "OOMKilled"
	}
	return New(reason, c.RestartCount >= hopelessRestarts, who+"is in a crash loop (CrashLoopBackOff)", "it "+howItEnded(last)), true
}

func howItEnded(t *corev1.ContainerStateTerminated) string {
	switch {
	case t.Reason == "OOMKilled":
		return fmt.Sprintf("ran out of memory (OOMKilled, exit code %d)", t.ExitCode)
	case t.ExitCode < 0:
		return "stopped"
	}
	return fmt.Sprintf("stopped with exit code %d", t.ExitCode)
}

// isPassingPullError recognises a registry that is busy or out of reach.
func isPassingPullError(message string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(
		[]string{"i/o timeout", "handshake timeout", "deadline exceeded", "toomanyrequests", "too many requests",
			"qps exceeded", "connection refused", "connection reset", "service unavailable", "bad gateway"},
		func(sign string) bool { return strings.Contains(message, sign) })
}

// ConfigReason recognises the kubelet's complaints about an absent ConfigMap,
// Secret or key.
func ConfigReason(message, otherwise string) string {
	message = strings.ToLower(message)
	if (strings.Contains(message, "configmap") || strings.Contains(message, "secret")) &&
		(strings.Contains(message, "not found") || strings.Contains(message, "find key") || strings.Contains(message, "non-existent")) {
		return "MissingConfig"
	}
	return otherwise
}
