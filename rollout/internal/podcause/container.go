package podcause

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func containerCause(pod *corev1.Pod, c corev1.ContainerStatus, events []*corev1.Event) Cause {
	who := fmt.Sprintf("container %q ", c.Name)
	waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull",
		"RegistryUnavailable", "ImageInspectError", "SignatureValidationFailed":
		return imageCause(pod, c, events)
	case "CreateContainerConfigError":
		// The complaints about runAsNonRoot end with the names of the pod and the container.
		message, _, _ := strings.Cut(waiting.Message, " (pod: ")
		return New(configReason(message, "CannotStart"), false, who+"cannot be configured", message)
	case "", "CrashLoopBackOff":
		return crashCause(pod, c)
	case "ContainerCreating", "PodInitializing", restartingAll:
		return Cause{}
	}
	return New("CannotStart", false, who+"cannot start", waiting.Reason, waiting.Message)
}

// configReason recognises the kubelet's complaints about an absent ConfigMap,
// Secret or key.
func configReason(message, otherwise string) string {
	if mentions(message, "configmap", "secret") && mentions(message, "not found", "find key", "non-existent") {
		return "MissingConfig"
	}
	return otherwise
}

// mentions reports whether message holds one of the lower-case phrases, in any case.
func mentions(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

func imageCause(pod *corev1.Pod, c corev1.ContainerStatus, events []*corev1.Event) Cause {
	state, message := c.State.Waiting.Reason, c.State.Waiting.Message
	if omitsPullError(message) {
		message = cmp.Or(pullErrorIn(events, message), message)
	}
	hopeless := state == "InvalidImageName" || state == "ErrImageNeverPull" ||
		state == "ImagePullBackOff" && !omitsPullError(message) && !isTransientPullError(message)
	// The kubelet reports an image volume's failure on the container. Its own message then names the image.
	image := fmt.Sprintf("image %q", c.Image)
	if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Image != nil }) ||
		strings.HasPrefix(c.State.Waiting.Message, backOffPrefix) && !strings.Contains(c.State.Waiting.Message, image) {
		image = "an image"
	}
	return New("ImagePull", hopeless, fmt.Sprintf("container %q cannot pull %s", c.Name, image), state, message)
}

const backOffPrefix = "Back-off pulling image "

// omitsPullError recognises the back-off message of a kubelet before 1.32, which
// names the image but not the error.
func omitsPullError(message string) bool {
	return strings.HasPrefix(message, backOffPrefix) && !strings.Contains(message, `": `)
}

// pullErrorIn finds the last error in pulling the image that backOff names.
func pullErrorIn(events []*corev1.Event, backOff string) string {
	prefix := "Failed to pull image " + strings.TrimPrefix(backOff, backOffPrefix) + ": "
	for _, e := range slices.Backward(events) {
		if why, ok := strings.CutPrefix(e.Message, prefix); ok {
			return why
		}
	}
	return ""
}

// isTransientPullError recognises a registry that is busy or out of reach, and a
// node that is short of disk.
func isTransientPullError(message string) bool {
	return mentions(message,
		"i/o timeout", "handshake timeout", "gateway timeout", "gateway time-out", "timed out", "timeout exceeded",
		"deadline exceeded", "context canceled", ": eof", "broken pipe", "stream error",
		"toomanyrequests", "too many requests", "qps exceeded",
		"connection refused", "connection reset", "unexpected eof", "no route to host", "network is unreachable",
		"server misbehaving", "temporary failure", "registry is unavailable", "registryunavailable",
		"service unavailable", "bad gateway", "internal server error", "no space left")
}

const (
	// A crash loop must have this many restarts, and have lasted this long, to be more
	// than a wait for something that the container depends on.
	hopelessRestarts, hopelessAfter = 3, 30 * time.Second
	// stableRun is how long a container must run for the kubelet to forget its crashes.
	stableRun = 10 * time.Minute

	// restartingAll is the reason on containers that the kubelet stops in order
	// to restart the whole pod.
	restartingAll = "RestartingAllContainers"
)

func crashCause(pod *corev1.Pod, c corev1.ContainerStatus) Cause {
	// Between its back-offs a looping container shows as terminated.
	last := c.State.Terminated
	if c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff" {
		last = cmp.Or(c.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{ExitCode: -1})
	} else if !crashed(last) {
		return Cause{}
	}
	reason, statement := "CrashLoop", "is in a crash loop (CrashLoopBackOff)"
	if c.State.Terminated != nil && c.RestartCount == 0 {
		reason, statement = "PodNotReady", "has crashed"
	}
	if last.Reason == "OOMKilled" {
		reason = "OOMKilled"
	}
	return New(reason, keepsCrashing(pod, c, last), fmt.Sprintf("container %q %s", c.Name, statement), "it "+howItEnded(last))
}

// crashed is false for the records that the kubelet writes, with exit code 137,
// of a container that it removed or lost.
func crashed(t *corev1.ContainerStateTerminated) bool {
	return t != nil && t.ExitCode != 0 && t.Reason != restartingAll && t.Reason != "ContainerStatusUnknown"
}

// keepsCrashing reports whether the crash loop has lasted long enough to be hopeless. The count of
// restarts never falls, so an old pod must have one for each minute of its life.
func keepsCrashing(pod *corev1.Pod, c corev1.ContainerStatus, last *corev1.ContainerStateTerminated) bool {
	previous := c.LastTerminationState.Terminated
	if c.RestartCount < hopelessRestarts || max(ranFor(last), ranFor(previous)) > stableRun {
		return false
	}
	// A node can keep the back-off short, so only a long one proves anything.
	if pod.Status.StartTime == nil || backOffOf(c) > hopelessAfter {
		return true
	}
	// The pod may have spent its life pulling an image, so the time from one crash to the next must add up too.
	cycle := backOffOf(c) + ranFor(last)
	if c.State.Terminated != nil && previous != nil {
		cycle = last.FinishedAt.Sub(previous.FinishedAt.Time)
	}
	age, tooShort := last.FinishedAt.Sub(pod.Status.StartTime.Time), cycle > 0 && cycle < hopelessAfter/time.Duration(c.RestartCount-1)
	return !tooShort && age >= hopelessAfter && (age <= stableRun || age.Minutes() <= float64(c.RestartCount))
}

// ranFor is 0 for a container that could not be started, which the kubelet dates to 1970.
func ranFor(t *corev1.ContainerStateTerminated) time.Duration {
	if t == nil || t.StartedAt.Unix() <= 0 {
		return 0
	}
	return t.FinishedAt.Sub(t.StartedAt.Time)
}

// backOffOf reads "back-off 40s restarting failed container", and gives 0 for any other message.
func backOffOf(c corev1.ContainerStatus) time.Duration {
	word, _, _ := strings.Cut(strings.TrimPrefix(cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}).Message, "back-off "), " ")
	d, _ := time.ParseDuration(word)
	return d
}

// lingeringCause names a container, such as an injected proxy, that keeps a pod from ending after another has succeeded.
func lingeringCause(pod *corev1.Pod) Cause {
	all := pod.Status.ContainerStatuses
	running := slices.IndexFunc(all, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	if running < 0 || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways ||
		!slices.ContainsFunc(all, func(c corev1.ContainerStatus) bool {
			return c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		}) {
		return Cause{}
	}
	return New("PodNotReady", false, fmt.Sprintf("container %q is still running after another has succeeded", all[running].Name))
}

// FailureMessage says why a pod in the Failed phase got there.
func FailureMessage(pod *corev1.Pod) string {
	if why := cmp.Or(pod.Status.Message, pod.Status.Reason); why != "" {
		return why
	}
	// The kubelet stops sidecars after the failure, and they exit with an error
	// too. They are init containers that come before the one that failed.
	inits := slices.Clone(pod.Status.InitContainerStatuses)
	slices.Reverse(inits)
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, inits) {
		if crashed(c.State.Terminated) {
			return fmt.Sprintf("container %q %s", c.Name, howItEnded(c.State.Terminated))
		}
	}
	return ""
}

func howItEnded(t *corev1.ContainerStateTerminated) string {
	switch {
	case t.Reason == "OOMKilled":
		return fmt.Sprintf("ran out of memory (OOMKilled, exit code %d)", t.ExitCode)
	case t.Reason == "StartError" && t.Message != "":
		return "could not be started: " + t.Message
	case t.ExitCode < 0:
		return "stopped"
	}
	return fmt.Sprintf("stopped with exit code %d", t.ExitCode)
}
