package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// mostCauses is how many causes a one-line summary spells out.
const mostCauses = 3

// Explanation is why a rollout is not getting on.
type Explanation struct {
	// Causes has the one that affects most pods first. It is empty when nothing
	// is known to be wrong.
	Causes []Cause
}

// Cause is one thing that holds a rollout up.
type Cause struct {
	// Reason is stable CamelCase, and listed in docs/rollout.md. Message is one
	// line for people, safe to print.
	Reason, Message string
	// Pods names the pods affected, in order. It is empty when the cause is
	// that pods cannot be created.
	Pods []string
	// Hopeless is set when waiting is unlikely to help: an image that is not to
	// be had, or a container that has crashed again and again.
	Hopeless bool
}

// String gives the message, after the pod's name or the number of pods.
func (c Cause) String() string {
	switch len(c.Pods) {
	case 0:
		return c.Message
	case 1:
		return text.Detail("pod "+c.Pods[0], c.Message)
	}
	return text.Detail(text.Count(len(c.Pods), "pod"), c.Message)
}

// String gives the first few causes on one line, or "" if there are none.
func (e Explanation) String() string { return e.appendTo("") }

// appendTo adds the first few causes to message, but none that it already has.
func (e Explanation) appendTo(message string) string {
	var parts []string
	if message != "" {
		parts = append(parts, message)
	}
	for i, c := range e.Causes {
		if i == mostCauses {
			parts = append(parts, "and "+text.Count(len(e.Causes)-i, "more cause"))
			break
		}
		if !strings.Contains(message, c.Message) {
			parts = append(parts, c.String())
		}
	}
	return strings.Join(parts, "; ")
}

// Explain says why a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod
// is not complete. It looks only at pods of the revision being rolled out, and
// groups those with the same trouble. The one exception is an old StatefulSet
// pod that blocks the update and must be deleted by hand.
//
// The object may be typed or unstructured. Explain reads it afresh, and uses
// only its kind, namespace, name and any UID. No pod is blamed until the
// controller has observed the spec.
//
// Explain needs get on the object and list on pods, and list on replicasets for
// a Deployment or on controllerrevisions for a DaemonSet. Without list on events
// it misses volumes that cannot be mounted, and refused pods of a StatefulSet,
// DaemonSet or Job.
func Explain(ctx context.Context, c kubernetes.Interface, obj runtime.Object) (Explanation, error) {
	w, err := fetch(ctx, c, obj, withPods())
	if err != nil {
		return Explanation{}, failure("explain", obj, err)
	}
	explanation, err := w.explain(ctx)
	if err != nil {
		return Explanation{}, failure("explain", obj, err)
	}
	return explanation, nil
}

func (w workload) explain(ctx context.Context) (Explanation, error) {
	s, err := judge(w.Object)
	if err != nil || s.Done() {
		return Explanation{}, err
	}
	if s.Reason == reasonNotObserved {
		if d, ok := w.Object.(*appsv1.Deployment); ok && replicaSetRefusal(d) != "" {
			return Explanation{Causes: []Cause{refusalCause(replicaSetRefusal(d))}}, nil
		}
		return Explanation{}, nil
	}
	pods, err := w.census(ctx)
	if err != nil {
		return Explanation{}, err
	}
	var e Explanation
	var unstarted []*corev1.Pod
	for _, pod := range pods.updated {
		if cause, ok := podCause(pod); ok {
			// A Job has its own limit on retries.
			cause.Hopeless = cause.Hopeless && (w.kind != kindJob || cause.Reason == reasonImagePull)
			e.add(cause, pod.Name)
		} else if pod.Status.Phase == corev1.PodPending {
			unstarted = append(unstarted, pod)
		}
	}
	for pod, cause := range w.mountFailures(ctx, unstarted) {
		e.add(cause, pod)
	}
	if set, ok := w.Object.(*appsv1.StatefulSet); ok {
		e.addStuckPods(set, pods.old)
	}
	e.sort()

	message, refused, err := w.refusal(ctx, s, pods)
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
	return newCause(reason, false, cmp.Or(message, "pods cannot be created"))
}

func podCause(pod *corev1.Pod) (Cause, bool) {
	if isReady(pod) || pod.Status.Phase == corev1.PodSucceeded {
		return Cause{}, false
	}
	if cause, ok := statedCause(pod); ok {
		return cause, true
	}
	return probeCause(pod, time.Now())
}

// addStuckPods adds the old pods that the StatefulSet controller waits to see
// ready before it replaces them, even when the template has been repaired.
func (e *Explanation) addStuckPods(set *appsv1.StatefulSet, old []*corev1.Pod) {
	if !rollsOneByOne(set) || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return
	}
	first := firstOrdinal(set) + int(partition(set))
	for _, pod := range old {
		ordinal, ok := ordinalOf(set, pod)
		if isReady(pod) || hasEnded(pod) || ok && ordinal < first {
			continue
		}
		own, _ := podCause(pod)
		e.add(newCause("StuckOnOldRevision", own.Hopeless,
			fmt.Sprintf("stuck on old revision %s and not replaced until it is ready, so delete it", pod.Labels[appsv1.StatefulSetRevisionLabel]),
			own.Message), pod.Name)
	}
}

// add counts a pod under its cause, which is hopeless if it is so for any pod.
func (e *Explanation) add(cause Cause, pod string) {
	i := slices.IndexFunc(e.Causes, func(c Cause) bool { return gist(c) == gist(cause) })
	if i < 0 {
		i, e.Causes = len(e.Causes), append(e.Causes, cause)
	}
	if len(cause.Message) > len(e.Causes[i].Message) {
		e.Causes[i].Message = cause.Message
	}
	e.Causes[i].Pods = append(e.Causes[i].Pods, pod)
	e.Causes[i].Hopeless = e.Causes[i].Hopeless || cause.Hopeless
}

// gist is what pods with the same trouble have in common. A pull that fails
// alternates between an error and a back-off, so only the image counts.
func gist(c Cause) string {
	if c.Reason == reasonImagePull {
		statement, _, _ := strings.Cut(c.Message, `": `)
		return statement
	}
	return c.Message
}

func (e *Explanation) sort() {
	for _, c := range e.Causes {
		slices.Sort(c.Pods)
	}
	slices.SortFunc(e.Causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(len(b.Pods), len(a.Pods)), cmp.Compare(a.Message, b.Message))
	})
}
