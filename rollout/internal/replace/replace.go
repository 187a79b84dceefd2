// Package replace decides which pods of a StatefulSet may be removed now, so that they come back at its latest revision.
// It makes no request.
package replace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/rollout/internal/explain"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

const (
	// patience is how long a pod may be unready, for no hopeless cause and beyond its time to start, before it is taken never to recover.
	patience = time.Minute
	// Recheck is the time until the next look at something that can change without a change to the set.
	Recheck = 10 * time.Second
)

// Step is what may be done now. The zero value means that the rest is up to the controller.
type Step struct {
	Pods  []*corev1.Pod // any one of these may go; the highest ordinal is first
	Stuck bool          // they are not ready, so no budget protects them
	Idle  bool          // no container of theirs runs either, so the caller need not be asked

	WaitsFor   string // set if no pod may go
	RetryAfter time.Duration
}

// Next judges a StatefulSet whose controller has observed its spec. canAsk says that the caller will vet a pod that is not idle.
func Next(w workload.Workload, pods workload.Pods, canAsk bool, now time.Time) Step {
	s := state{set: w.Object.(*appsv1.StatefulSet), pods: map[int]*corev1.Pod{}, now: now}
	first, count, surplus := workload.FirstOrdinal(s.set), int(verdict.CountOrOne(s.set.Spec.Replicas)), ""
	var outdated []int
	for _, pod := range slices.Concat(pods.Updated, pods.Old, pods.Terminating) {
		ordinal, ok := workload.OrdinalOf(s.set, pod)
		switch i := ordinal - first; {
		case !ok:
		case i < 0 || i >= count:
			surplus = max(surplus, pod.Name)
		default:
			s.pods[i] = pod
			if !s.isUpdated(pod) && !isLeaving(pod) && i >= int(verdict.Partition(s.set)) {
				outdated = append(outdated, i)
			}
		}
	}
	slices.Sort(outdated)
	// The lowest goes first, because under OrderedReady no pod is created above one that is not ready.
	if at := slices.IndexFunc(outdated, func(i int) bool { return !podcause.IsReady(s.pods[i]) }); at >= 0 {
		return s.unstick(outdated[at], canAsk)
	}
	if verdict.UsesRollingUpdate(s.set) {
		return Step{}
	}
	for i := range count {
		if step := s.awaitAvailable(i); step.WaitsFor != "" {
			return step
		}
		if cause := explain.MissingClaim(w, s.pods[i]); cause.Reason != "" { // a pod above this one would not come back
			return Step{WaitsFor: text.Detail("pod "+s.pods[i].Name, cause.Message)}
		}
	}
	if surplus != "" {
		return Step{WaitsFor: "waiting for the surplus pod " + surplus + " to go"}
	}
	var step Step
	for _, i := range slices.Backward(outdated) {
		step.Pods = append(step.Pods, s.pods[i])
	}
	return step
}

type state struct {
	set  *appsv1.StatefulSet
	pods map[int]*corev1.Pod // by distance from the first ordinal
	now  time.Time
}

// unstick lets an outdated pod that is not ready go, unless it may recover or its successor may fare no better.
func (s state) unstick(i int, canAsk bool) Step {
	pod := s.pods[i]
	cause := podcause.FromStatus(pod, nil)
	running := slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(c corev1.ContainerStatus) bool { return c.State.Running == nil })
	idle := len(running) == 0 && (cause.Reason != "" || pod.Status.Phase == corev1.PodPending)
	// A broken container explains why the pod is not ready only if all those that run are ready.
	explained := cause.Reason != "" && !slices.ContainsFunc(running, func(c corev1.ContainerStatus) bool { return !c.Ready })
	for other := range int(verdict.CountOrOne(s.set.Spec.Replicas)) {
		switch p := s.pods[other]; {
		case p == nil && other > i:
		case p == nil || isLeaving(p):
			return s.awaitAvailable(other)
		case !s.isUpdated(p) || podcause.IsReady(p):
		case idle && cause.Hopeless && podcause.FromStatus(p, nil).Reason == "" && s.sinceTransition(p) >= patience:
			// It shows no error, and so may be waiting for a quorum that includes this pod.
		default:
			return Step{WaitsFor: s.awaitAvailable(other).WaitsFor, RetryAfter: Recheck}
		}
	}
	strategy := s.set.Spec.UpdateStrategy
	switch {
	case (!explained || !cause.Hopeless) && s.sinceTransition(pod) < patience+timeToStart(pod):
		return Step{WaitsFor: s.awaitAvailable(i).WaitsFor, RetryAfter: Recheck}
	case !idle && !explained && !canAsk && !s.isFailedTrial(pod):
		return Step{WaitsFor: "pod " + pod.Name + " is not ready, but may be recovering: if it is not, delete it, or let ReplaceOptions.Allow decide", RetryAfter: Recheck}
	case strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate == nil &&
		pod.Labels[appsv1.StatefulSetRevisionLabel] == s.set.Status.CurrentRevision && i < int(s.set.Status.CurrentReplicas)-1:
		// Without a partition, the controller takes the count of old pods for one.
		return Step{WaitsFor: "pod " + pod.Name + " is stuck, and would come back at its old revision: set spec.updateStrategy.rollingUpdate.partition to 0"}
	}
	return Step{Pods: []*corev1.Pod{pod}, Stuck: true, Idle: idle}
}

// isFailedTrial reports whether pod has never been ready, on a revision that shows no sign of working, while other pods serve.
func (s state) isFailedTrial(pod *corev1.Pod) bool {
	const firstReport = 5 * time.Second // the kubelet stamps the start and the first conditions together
	revision, served := pod.Labels[appsv1.StatefulSetRevisionLabel], false
	for _, other := range s.pods {
		if podcause.IsReady(other) && other.Labels[appsv1.StatefulSetRevisionLabel] == revision {
			return false
		}
		served = served || podcause.IsReady(other)
	}
	start := pod.Status.StartTime
	return served && revision != s.set.Status.CurrentRevision && start != nil && s.now.Sub(start.Time)-s.sinceTransition(pod) <= firstReport
}

// awaitAvailable returns the zero Step if the pod at i is available.
func (s state) awaitAvailable(i int) Step {
	waiting := fmt.Sprintf("waiting for pod %s-%d to ", s.set.Name, workload.FirstOrdinal(s.set)+i)
	switch pod, minReady := s.pods[i], time.Duration(s.set.Spec.MinReadySeconds)*time.Second; {
	case pod == nil:
		return Step{WaitsFor: waiting + "be created"}
	case isLeaving(pod):
		return Step{WaitsFor: text.Detail(waiting+"terminate", text.Finalizers(pod.Finalizers))}
	case !podcause.IsReady(pod):
		return Step{WaitsFor: text.Detail(waiting+"be ready", podcause.FromStatus(pod, nil).Message)}
	case minReady > 0 && s.sinceTransition(pod) < minReady:
		return Step{WaitsFor: waiting + "stay ready for minReadySeconds", RetryAfter: minReady - s.sinceTransition(pod)}
	}
	return Step{}
}

func (s state) isUpdated(pod *corev1.Pod) bool {
	return pod.Labels[appsv1.StatefulSetRevisionLabel] == s.set.Status.UpdateRevision
}

// sinceTransition is how long the pod has been ready, or has not.
func (s state) sinceTransition(pod *corev1.Pod) time.Duration {
	return s.now.Sub(cmp.Or(podcause.Condition(pod, corev1.PodReady).LastTransitionTime.Time, pod.CreationTimestamp.Time))
}

// timeToStart is how long the pod's probes say that it may take to be ready, as while a database replays its log.
func timeToStart(pod *corev1.Pod) (longest time.Duration) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		startup, readiness := cmp.Or(c.StartupProbe, &corev1.Probe{}), cmp.Or(c.ReadinessProbe, &corev1.Probe{})
		seconds := float64(startup.InitialDelaySeconds) + float64(startup.FailureThreshold)*float64(startup.PeriodSeconds)
		longest = max(longest, time.Duration(min(max(seconds, float64(readiness.InitialDelaySeconds)), math.MaxInt32))*time.Second)
	}
	return longest
}

// isLeaving holds also for a pod that has ended, which the controller deletes.
func isLeaving(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || podcause.HasEnded(pod) }
