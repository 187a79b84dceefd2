package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/explain"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
)

// WaitPodsOptions adjusts [WaitPods]. The zero value waits for all the pods that match.
type WaitPodsOptions struct {
	// AtLeast ends the wait as soon as that many pods are complete, whatever the others do.
	AtLeast int32

	// FailFast ends the wait with ErrFailed on a Hopeless cause, unless the other pods are enough for AtLeast.
	FailFast bool

	// Progress, Grace and MaxRetryDelay are as in [WaitOptions].
	Progress             func(Status)
	Grace, MaxRetryDelay time.Duration
}

// WaitPods blocks until the pods of a namespace that selector matches are complete as [StatusOf] has it:
// ready, or succeeded if they run to an end. Each status on the way names the causes, as [Explain] does.
// Terminating pods do not count, nor do evicted pods of a workload, nor failed attempts that a Job has retried.
//
// No pod at all is not success. Without AtLeast, all must stay complete for the grace period, since
// more may be on their way. A failed pod ends the wait with [ErrFailed], unless it has a controller that may retry it.
//
// A selector also matches the pods of an earlier revision, so after a write to a workload use [Wait].
// Outages, refusals and the end of ctx are handled as there. WaitPods needs list and watch on pods and, optionally, list on events.
func WaitPods(ctx context.Context, c kubernetes.Interface, namespace string, selector labels.Selector, opts WaitPodsOptions) (Status, error) {
	each := WaitOptions{Grace: opts.Grace, FailFast: opts.FailFast, MaxRetryDelay: opts.MaxRetryDelay, Client: c}
	switch err := each.validate(); {
	case object.IsNil(c), object.IsNil(selector), namespace == "", opts.AtLeast < 0:
		return Status{}, errors.New("wait for pods: it needs a client, a namespace and a selector, and AtLeast cannot be negative")
	case err != nil:
		return Status{}, fmt.Errorf("wait for pods: %w", err)
	}
	w := &podWaiter{
		outcome: newOutcome(Ref{Namespace: namespace}, opts.Progress), selector: selector, atLeast: opts.AtLeast,
		pods: map[string]*corev1.Pod{}, grace: grace{period: gracePeriod(opts.Grace, "")}, lookups: lookups{opts: &each},
	}
	client := wait.NewClient(c.CoreV1().Pods(namespace).List, c.CoreV1().Pods(namespace).Watch)
	client.LabelSelector = selector.String()
	if w.finish(ctx, wait.One(ctx, client, w, opts.MaxRetryDelay)); w.err != nil {
		return w.status, fmt.Errorf("wait for the pods %q in %s: %w", selector, text.Line(namespace), w.err)
	}
	return w.status, nil
}

// A podWaiter is a [wait.Poller] and a [wait.Selection]. It judges only on a tick, and so never half a list.
type podWaiter struct {
	*outcome
	selector labels.Selector
	atLeast  int32
	pods     map[string]*corev1.Pod // those that match and are not leaving
	last     observation
	grace    grace
	lookups  lookups
}

func (w *podWaiter) Observe(live object.Object, deleted bool) {
	delete(w.pods, live.GetName())
	// A fake's watch ignores the selector.
	if pod, ok := live.(*corev1.Pod); ok && !deleted && w.selector.Matches(labels.Set(pod.Labels)) && !isLeaving(pod) {
		w.pods[pod.Name] = pod
	}
}

// isLeaving reports whether a pod is terminating, or was meant to keep running and has left that to a successor.
func isLeaving(pod *corev1.Pod) bool {
	keepsRunning := cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
	return pod.DeletionTimestamp != nil || keepsRunning && podcause.HasEnded(pod) && metav1.GetControllerOfNoCopy(pod) != nil
}

// isRetried reports whether a pod has failed, and its controller has since started another for the same work.
func (w *podWaiter) isRetried(pod *corev1.Pod) bool {
	owner, ended := metav1.GetControllerOfNoCopy(pod), pod.CreationTimestamp.Time
	if owner == nil || pod.Status.Phase != corev1.PodFailed {
		return false
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if t := c.State.Terminated; t != nil && t.FinishedAt.After(ended) {
			ended = t.FinishedAt.Time
		}
	}
	const index = batchv1.JobCompletionIndexAnnotation
	for _, next := range w.pods {
		if next.CreationTimestamp.After(ended) && next.Annotations[index] == pod.Annotations[index] && metav1.IsControlledBy(next, &metav1.ObjectMeta{UID: owner.UID}) {
			return true
		}
	}
	return false
}

func (w *podWaiter) counted() []*corev1.Pod {
	return slices.DeleteFunc(slices.Collect(maps.Values(w.pods)), w.isRetried)
}

func (w *podWaiter) ObserveAbsence() { w.Retain(nil) }

func (w *podWaiter) Retain(names sets.Set[string]) {
	maps.DeleteFunc(w.pods, func(name string, _ *corev1.Pod) bool { return !names.Has(name) })
}

func (w *podWaiter) Tick(asOf time.Time) {
	s := judgePods(w.counted(), w.atLeast)
	w.grace.observe(w.last.verdict, s, false)
	w.grace.endsBy(asOf)
	if w.last.verdict = s; s.Done() && w.atLeast == 0 {
		w.report(w.grace.holdBack(s))
	} else {
		w.report(w.lookups.amend(s, w.last))
	}
}

func judgePods(pods []*corev1.Pod, atLeast int32) Status {
	s := Status{Desired: cmp.Or(atLeast, int32(len(pods)))}
	for _, pod := range pods {
		if own, _ := judge(pod); own.Done() { // a typed Pod is always readable
			s.Available++
		} else if own.Phase == Failed && atLeast == 0 && metav1.GetControllerOfNoCopy(pod) == nil {
			s = s.with(Failed, own.Reason, text.Detail("pod "+pod.Name, own.Message))
		}
	}
	switch message := text.Of(s.Available, s.Desired, "pods are complete"); {
	case s.Phase == Failed:
		return s
	case len(pods) == 0:
		return s.with(Progressing, ReasonNotFound, "no pod matches yet")
	case s.Available < s.Desired:
		return s.with(Progressing, ReasonNotReady, message)
	default:
		return s.with(Complete, ReasonReady, message)
	}
}

func (w *podWaiter) LookupIsDue(now time.Time) bool { return !w.ended && !w.lookups.due.After(now) }

func (w *podWaiter) LookUp(ctx context.Context) error {
	pods := w.counted()
	e, hopeful := explanationOf(explain.Pods(ctx, w.lookups.opts.Client, pods...)), int32(len(pods))
	for _, c := range e.Causes {
		if c.Hopeless {
			hopeful -= int32(len(c.Pods))
		}
	}
	w.lookups.noteCauses(e, w.lookups.opts.FailFast && hopeful < w.last.verdict.Desired)
	return nil
}

func (w *podWaiter) LookedUp(error, bool) { w.lookups.scheduleNext() }
