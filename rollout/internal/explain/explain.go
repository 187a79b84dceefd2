// Package explain finds what holds a workload or a claim up. It gathers the causes
// of the pods from package podcause, adds those of the workload, and groups them.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// Object says what holds up obj, which is a live workload or claim that is not complete.
// If c is nil it reads no events, and picks the pods of obj from cached.
func Object(ctx context.Context, c kubernetes.Interface, obj object.Object, cached []*corev1.Pod) ([]Group, error) {
	if kinds.IsClaim(workload.KindOf(obj).GroupKind()) {
		return claimCauses(ctx, c, obj)
	}
	w, err := workload.New(obj, c)
	if err != nil {
		return nil, err
	}
	// Until the spec is observed, the pods may be those of a template that has just been repaired.
	if !w.IsObserved() {
		if d, ok := w.Object.(*appsv1.Deployment); ok && verdict.ReplicaSetCreateError(d) != "" {
			return withRefusal(nil, verdict.ReplicaSetCreateError(d)), nil
		}
		return nil, nil
	}
	if pod, ok := w.Object.(*corev1.Pod); ok {
		return Pods(ctx, c, pod), nil
	}
	var pods workload.Pods
	if c == nil {
		pods = w.SelectPods(cached)
	} else if pods, err = w.ListPods(ctx); err != nil {
		return nil, err
	}
	causes := podCauses(w, pods, podWarnings(ctx, c, slices.Concat(pods.Updated, pods.Old)))
	refusal, refused := statedRefusal(w, pods)
	if !refused && c != nil && lacksPods(w, pods) {
		refusal, refused, err = refusalInEvents(ctx, w, pods)
	}
	if refused {
		causes = withRefusal(causes, refusal)
	}
	return causes, err
}

// Pods says what holds up pods of one namespace, whatever they belong to.
func Pods(ctx context.Context, c kubernetes.Interface, pods ...*corev1.Pod) []Group {
	return podCauses(workload.Workload{Kind: kinds.Pod}, workload.Pods{Updated: pods}, podWarnings(ctx, c, pods))
}

// podCauses groups the causes of the pods. events has their warnings, by pod name.
func podCauses(w workload.Workload, pods workload.Pods, events map[string][]*corev1.Event) []Group {
	causes := grouper{}
	for _, pod := range pods.Updated {
		if cause := podcause.Of(pod, events[pod.Name]); cause.Reason != "" {
			// A Job has its own limit on retries.
			cause.Hopeless = cause.Hopeless && (w.Kind != kinds.Job || cause.IsImagePull())
			causes.add(cause, pod)
		}
	}
	for _, pod := range blockingOldPods(w, pods) {
		own := podcause.Of(pod, events[pod.Name])
		causes.add(podcause.New("StuckOnOldRevision", own.Hopeless,
			fmt.Sprintf("stuck on old revision %s and not replaced until it is ready, so delete it", pod.Labels[appsv1.StatefulSetRevisionLabel]),
			own.Message), pod)
	}
	for _, pod := range slices.Concat(pods.Updated, pods.Old) {
		if cause := MissingClaim(w, pod); cause.Reason != "" {
			causes.add(cause, pod)
		}
	}
	if waitsForTermination(w) {
		for _, pod := range pods.Terminating {
			causes.add(podcause.New("PodTerminating", false, "must finish terminating before it is replaced", text.Finalizers(pod.Finalizers)), pod)
		}
	}
	return causes.sorted()
}

// waitsForTermination reports whether w replaces a pod only once it is gone.
func waitsForTermination(w workload.Workload) bool {
	if d, ok := w.Object.(*appsv1.Deployment); ok {
		return d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && d.Status.UpdatedReplicas == 0
	}
	return w.Kind == kinds.StatefulSet || w.Kind == kinds.DaemonSet
}

// withRefusal adds a refusal after the problems of pods, and before the pods that are only starting.
func withRefusal(causes []Group, message string) []Group {
	reason := "CreateRefused"
	if strings.Contains(message, "quota") {
		reason = "QuotaExceeded"
	}
	at := slices.IndexFunc(causes, Group.IsStarting)
	if at < 0 {
		at = len(causes)
	}
	return slices.Insert(causes, at, Group{Cause: podcause.New(reason, false, cmp.Or(message, "pods cannot be created"))})
}

// statedRefusal finds in a condition why the server refuses the pods of w's latest revision.
func statedRefusal(w workload.Workload, pods workload.Pods) (message string, found bool) {
	switch o := w.Object.(type) {
	case *appsv1.ReplicaSet:
		return verdict.ReplicaSetReplicaFailure(o)
	case *appsv1.Deployment:
		if set, ok := pods.Latest.Source.(*appsv1.ReplicaSet); ok {
			// The Deployment's own condition may be that of an old ReplicaSet.
			if message, found = verdict.ReplicaSetReplicaFailure(set); found || set.Status.ObservedGeneration > 0 {
				return message, found
			}
		}
		return verdict.DeploymentReplicaFailure(o)
	}
	return "", false
}

// refusalInEvents is statedRefusal for the kinds that have no such condition.
func refusalInEvents(ctx context.Context, w workload.Workload, pods workload.Pods) (message string, found bool, err error) {
	events := eventsOf(ctx, w.Client, w.Kind, w, fields.OneTermEqualSelector("reason", "FailedCreate"))
	events = slices.DeleteFunc(events, func(e *corev1.Event) bool { return e.Reason != "FailedCreate" })
	if len(events) == 0 {
		return "", false, nil
	}
	if w.Kind == kinds.StatefulSet {
		revisions, err := w.Revisions(ctx)
		if err != nil {
			return "", false, err
		}
		pods.Latest = w.Latest(revisions)
	}
	// Events linger. One that is older than a pod or than the revision is out of date.
	event := events[len(events)-1]
	outdated := pods.Latest.Source != nil && lastSeen(event).Before(pods.Latest.Source.GetCreationTimestamp().Time) ||
		slices.ContainsFunc(pods.Updated, func(pod *corev1.Pod) bool { return lastSeen(event).Before(pod.CreationTimestamp.Time) })
	return event.Message, !outdated, nil
}

func lacksPods(w workload.Workload, pods workload.Pods) bool {
	reason, _, counts, _ := verdict.Of(w.Object) // a built-in Go type is always readable
	switch o := w.Object.(type) {
	case *batchv1.Job:
		return (reason == "Running" || reason == "Finishing") && o.Status.Active < verdict.CountOrOne(o.Spec.Parallelism)
	case *appsv1.StatefulSet, *appsv1.DaemonSet:
		return len(pods.Updated) < int(counts.Desired)
	}
	return false
}

// A Group is a cause, and the names of the pods that have it, if any.
type Group struct {
	podcause.Cause
	Pods []string
}

// A grouper counts pods under their causes, by groupKey.
type grouper map[string]Group

// add counts a pod under its cause, which is hopeless if it is so for any pod. The
// group keeps the fullest message, whatever the order of the pods.
func (g grouper) add(found podcause.Cause, pod *corev1.Pod) {
	key := groupKey(found, pod)
	c := g[key]
	if cmp.Or(cmp.Compare(len(found.Message), len(c.Message)), cmp.Compare(c.Message, found.Message)) > 0 {
		c.Message = found.Message
	}
	c.Reason, c.Pods, c.Hopeless = found.Reason, append(c.Pods, pod.Name), c.Hopeless || found.Hopeless
	g[key] = c
}

// generatedName matches a UID, a container's ID, and the name of the volume with a pod's token.
var generatedName = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}|kube-api-access-\w{5}`)

// groupKey is what pods with the same problem have in common: the message, less
// what names the pod.
func groupKey(c podcause.Cause, pod *corev1.Pod) string {
	if c.IsImagePull() {
		// A pull that fails alternates between an error and a back-off, so only the image counts.
		statement, _, _ := strings.Cut(c.Message, ": ")
		return statement
	}
	key := c.Message
	for _, name := range []string{pod.Name + "_" + pod.Namespace, pod.Namespace + "/" + pod.Name, `"` + pod.Name + `"`, string(pod.UID)} {
		key = strings.ReplaceAll(key, name, "")
	}
	return c.Reason + generatedName.ReplaceAllString(key, "")
}

// sorted puts the cause with most pods first, and pods that are only starting last.
func (g grouper) sorted() []Group {
	for _, c := range g {
		slices.Sort(c.Pods)
	}
	rank := map[bool]int{false: 0, true: 1}
	return slices.SortedFunc(maps.Values(g), func(a, b Group) int {
		return cmp.Or(rank[a.IsStarting()]-rank[b.IsStarting()],
			cmp.Compare(len(b.Pods), len(a.Pods)), cmp.Compare(a.Message, b.Message), slices.Compare(a.Pods, b.Pods))
	})
}
