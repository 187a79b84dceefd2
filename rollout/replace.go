package rollout

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/replace"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// ReplaceOptions adjusts [ReplaceNext].
type ReplaceOptions struct {
	// Order compares two outdated pods that are ready, as for [slices.SortFunc]. The
	// smallest goes first. Among equals, and by default, that is the highest ordinal.
	Order func(a, b *corev1.Pod) int
	// Allow is asked before a pod goes in which a container runs. That pod may be unready, as
	// while it replays its log. An error holds the rollout, and is its message. Allow may
	// be asked again about the same pod, since a budget can still refuse.
	Allow func(context.Context, *corev1.Pod) error
}

// ReplaceResult is the result of [ReplaceNext].
type ReplaceResult struct {
	// Pod is the pod that this call removed, or nil.
	Pod *corev1.Pod
	// Status is Complete, or Progressing with what the rollout waits for. It is
	// Terminating if the set is. Use it in place of [StatusOf] for the set.
	Status Status
	// RetryAfter is set when no change to the set will say that the rollout can go
	// on, as under a disruption budget. Call again after that time.
	RetryAfter time.Duration
}

// ReplaceNext removes at most one outdated pod of a StatefulSet, which the controller then
// creates at the latest revision. It never waits: call it whenever the set changes.
//
// Under the strategy OnDelete it drives the rollout. Once every pod is available, it evicts
// the first outdated one in opts.Order, so disruption budgets hold. Under RollingUpdate
// it leaves ready pods to the controller, and those below a partition alone.
//
// Under either, an outdated pod that is stuck goes first, and no budget is asked. A pod is stuck if it
// is not ready for a hopeless [Cause], or has not been for a minute longer than its probes give it to start.
// If a container of it runs, opts.Allow decides. Without Allow, a pod that may be recovering stays, and
// the status says so. See docs/statefulsets.md.
//
// Pass the set as your write returned it. If that is complete, ReplaceNext makes no
// request. Otherwise it reads the set and its pods afresh, and removes nothing if the
// spec has changed since. It needs get on the set, list and delete on pods, and create on pods/eviction.
func ReplaceNext(ctx context.Context, c kubernetes.Interface, set *appsv1.StatefulSet, opts ReplaceOptions) (ReplaceResult, error) {
	if s, err := StatusOf(set); err != nil || s.Done() {
		return ReplaceResult{Status: s}, err
	}
	result, err := replaceNext(ctx, c, set, opts)
	if err != nil {
		return ReplaceResult{}, objectError("replace a pod of", set, err)
	}
	return result, nil
}

// ReplaceNextOfAll is [StatusOfAll] for objects among which are StatefulSets that [ReplaceNext] is to drive,
// such as the children of a database. The sets go one at a time, in the order of objs: only the first
// that is not complete may lose a pod. The result's Status is the verdict on all the objects.
func ReplaceNextOfAll[T runtime.Object](ctx context.Context, c kubernetes.Interface, objs []T, opts ReplaceOptions) (ReplaceResult, error) {
	var result ReplaceResult
	var ahead *appsv1.StatefulSet
	var failure error
	status, err := StatusOfAll(objs, StatusOptions{Check: func(obj runtime.Object) (Status, error) {
		s, err := StatusOf(obj)
		if err != nil || s.Done() || s.Phase == Terminating || kinds.Workload(refOf(obj).GroupKind) != kinds.StatefulSet {
			return s, err
		}
		if ahead != nil {
			if s.Reason == ReasonOnDelete { // whose message asks a person to delete pods
				s = s.with(Progressing, ReasonUpdating, "its pods are replaced after those of "+refOf(ahead).String())
			}
			return s, nil
		}
		set, err := workload.Convert[appsv1.StatefulSet](obj.(Object))
		if err == nil {
			result, err = replaceNext(ctx, c, set, opts)
			failure = objectError("replace a pod of", set, err)
		}
		if !result.Status.Done() {
			ahead = set
		}
		return result.Status, err
	}})
	result.Status = status
	return result, cmp.Or(failure, err)
}

func replaceNext(ctx context.Context, c kubernetes.Interface, set *appsv1.StatefulSet, opts ReplaceOptions) (ReplaceResult, error) {
	live, step, result, err := nextStep(ctx, c, set, opts)
	if err != nil || len(step.Pods) == 0 {
		return result, err
	}
	if opts.Order != nil {
		slices.SortStableFunc(step.Pods, opts.Order)
	}
	pod, stuck, idle := step.Pods[0], step.Stuck, step.Idle
	if opts.Allow != nil && !idle {
		if err := opts.Allow(ctx, pod.DeepCopy()); err != nil {
			return result.progressing(ReasonNotAllowed, text.Detail("pod "+pod.Name+" may not go yet", err.Error()), replace.Recheck), ctx.Err()
		}
	}

	// Allow may have taken long, and the set was read before its pods. So the choice must survive a second look.
	if _, step, result, err = nextStep(ctx, c, live, opts); err != nil || len(step.Pods) == 0 {
		return result, err
	}
	changed := result.progressing(ReasonUpdating, "pod "+pod.Name+" has just changed", time.Second)
	at := slices.IndexFunc(step.Pods, func(p *corev1.Pod) bool { return p.Name == pod.Name && p.UID == pod.UID })
	if at < 0 || step.Stuck != stuck || idle && !step.Idle {
		return changed, nil
	}
	pod = step.Pods[at]
	switch err := removePod(ctx, c, pod, stuck); {
	case apierrors.IsTooManyRequests(err) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		cause, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
		return result.progressing(ReasonDisruptionBudget, text.Detail("pod "+pod.Name+" may not be evicted yet", cause.Message), replace.Recheck), nil
	case apierrors.IsConflict(err) || absence.Proven(err, pod.Name):
		return changed, nil
	case err != nil:
		return result, absence.Doubt(err)
	}
	klog.FromContext(ctx).V(2).Info("Removed an outdated pod", "object", klog.KObj(live), "pod", pod.Name, "stuck", stuck)
	result.Pod = pod
	return result.progressing(ReasonUpdating, "replacing pod "+pod.Name, 0), nil
}

// nextStep reads the set and its pods. The result is what to report if no pod goes.
func nextStep(ctx context.Context, c kubernetes.Interface, set *appsv1.StatefulSet, opts ReplaceOptions) (live *appsv1.StatefulSet, step replace.Step, result ReplaceResult, _ error) {
	w, err := readWorkload(ctx, c, set, kinds.WithRevisions)
	if err != nil {
		return nil, step, result, err
	}
	live = w.Object.(*appsv1.StatefulSet)
	result.Status, _ = StatusOf(live) // a built-in Go type is always readable
	switch {
	case result.Status.Done() || result.Status.Phase == Terminating:
		return live, step, result, nil
	case set.Generation != 0 && set.Generation != live.Generation:
		return live, step, result.progressing(ReasonNotObserved, "the set has changed since it was read", time.Second), nil
	case !w.IsObserved() || live.Status.UpdateRevision == "":
		return live, step, result.progressing(ReasonNotObserved, text.NotObserved, 0), nil
	}
	pods, err := w.ListPods(ctx)
	if err != nil {
		return nil, step, result, err
	}
	step = replace.Next(w, pods, opts.Allow != nil, time.Now())
	if s := result.Status; s.Reason == ReasonOnDelete { // whose message asks a person to delete pods
		result = result.progressing(ReasonUpdating, text.Of(s.Updated, s.Desired, "pods are updated"), 0)
	}
	return live, step, result.progressing(result.Status.Reason, cmp.Or(step.WaitsFor, result.Status.Message), step.RetryAfter), nil
}

func (r ReplaceResult) progressing(reason, message string, retryAfter time.Duration) ReplaceResult {
	r.Status, r.RetryAfter = r.Status.with(Progressing, reason, message), retryAfter
	return r
}

// removePod removes that very pod, and a stuck one only if it has not recovered since.
func removePod(ctx context.Context, c kubernetes.Interface, pod *corev1.Pod, stuck bool) error {
	pods, opts := c.CoreV1().Pods(pod.Namespace), metav1.NewPreconditionDeleteOptions(string(pod.UID))
	if stuck {
		opts.Preconditions.ResourceVersion = &pod.ResourceVersion
		return pods.Delete(ctx, pod.Name, *opts)
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: opts}
	if fakes.IsGenerated(pods) {
		return pods.EvictV1(ctx, eviction)
	}
	// EvictV1 would sleep and retry while a budget is new, and then evict on the strength of an old read.
	return c.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(ctx).Error()
}
