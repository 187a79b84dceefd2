package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// hopelessRestarts is how often a container must have been restarted for its
// crash loop to be more than a wait for something that it depends on.
const hopelessRestarts = 3

// statedCause finds why a pod is not ready, as far as its status says so. No
// message names the pod or counts restarts, so that like pods group together.
func statedCause(pod *corev1.Pod) (Cause, bool) {
	if pod.Status.Phase == corev1.PodFailed {
		return newCause("PodFailed", false, "failed", podFailure(pod)), true
	}
	if c := podCondition(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse {
		return newCause("Unschedulable", false, "cannot be scheduled", cmp.Or(c.Message, c.Reason)), true
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if cause, ok := containerCause(c); ok {
			return cause, true
		}
	}
	return Cause{}, false
}

func containerCause(c corev1.ContainerStatus) (Cause, bool) {
	who := fmt.Sprintf("container %q ", c.Name)
	var waiting corev1.ContainerStateWaiting
	if c.State.Waiting != nil {
		waiting = *c.State.Waiting
	}
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		hopeless := waiting.Reason != "ErrImagePull" && !isPassingPullError(waiting.Message)
		return newCause(reasonImagePull, hopeless, fmt.Sprintf("%scannot pull image %q", who, c.Image), waiting.Reason, waiting.Message), true
	case "CreateContainerConfigError":
		return newCause(configReason(waiting.Message, "CannotStart"), false, who+"cannot be configured", waiting.Message), true
	case "", "ContainerCreating", "PodInitializing", "CrashLoopBackOff":
	default:
		return newCause("CannotStart", false, who+"cannot start", waiting.Reason, waiting.Message), true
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
	return newCause(reason, c.RestartCount >= hopelessRestarts, who+"is in a crash loop (CrashLoopBackOff)", "it "+howItEnded(last)), true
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

// configReason recognises the kubelet's complaints about an absent ConfigMap,
// Secret or key.
func configReason(message, otherwise string) string {
	message = strings.ToLower(message)
	if (strings.Contains(message, "configmap") || strings.Contains(message, "secret")) &&
		(strings.Contains(message, "not found") || strings.Contains(message, "find key") || strings.Contains(message, "non-existent")) {
		return "MissingConfig"
	}
	return otherwise
}

// probeCause finds why a pod whose containers run is not ready.
func probeCause(pod *corev1.Pod, now time.Time) (Cause, bool) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Running == nil || c.Ready {
			continue
		}
		name, probe := probeOf(pod, c)
		if probe == nil && pod.Status.Phase != corev1.PodRunning {
			continue // an init container at its work
		}
		probe = cmp.Or(probe, &corev1.Probe{})
		if now.Sub(c.State.Running.StartedAt.Time) >= time.Duration(probe.InitialDelaySeconds)*time.Second {
			return newCause("ProbeFailing", false, fmt.Sprintf("container %q is not passing its %s probe", c.Name, name), describeProbe(probe)), true
		}
	}
	if podCondition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue {
		for _, gate := range pod.Spec.ReadinessGates {
			if c := podCondition(pod, gate.ConditionType); c.Status != corev1.ConditionTrue {
				return newCause("ReadinessGate", false, fmt.Sprintf("readiness gate %q is not true", gate.ConditionType), c.Message), true
			}
		}
	}
	return Cause{}, false
}

// probeOf returns the probe that a running container has yet to pass.
func probeOf(pod *corev1.Pod, status corev1.ContainerStatus) (name string, probe *corev1.Probe) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		switch {
		case c.Name != status.Name:
		case c.StartupProbe != nil && status.Started != nil && !*status.Started:
			return "startup", c.StartupProbe
		default:
			return "readiness", c.ReadinessProbe
		}
	}
	return "readiness", nil
}

// describeProbe leaves out commands and queries, which can hold credentials.
func describeProbe(p *corev1.Probe) string {
	switch {
	case p.HTTPGet != nil:
		path, _, _ := strings.Cut(p.HTTPGet.Path, "?")
		return fmt.Sprintf("GET %s on port %s", cmp.Or(path, "/"), p.HTTPGet.Port.String())
	case p.TCPSocket != nil:
		return "TCP port " + p.TCPSocket.Port.String()
	case p.GRPC != nil:
		return fmt.Sprintf("gRPC port %d", p.GRPC.Port)
	}
	return ""
}

func newCause(reason string, hopeless bool, statement string, details ...string) Cause {
	return Cause{Reason: reason, Message: text.Detail(statement, details...), Hopeless: hopeless}
}
