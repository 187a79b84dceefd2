package workload

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// Pods is the pods of a workload, grouped by revision.
type Pods struct {
	Latest      Revision      // the revision being rolled out, if it was looked up
	Updated     []*corev1.Pod // of that revision, and not being deleted
	Old         []*corev1.Pod // of another one, and not being deleted
	Terminating []*corev1.Pod
}

// ListPods lists the pods that belong to w, which is not itself a Pod.
func (w Workload) ListPods(ctx context.Context) (_ Pods, err error) {
	var revisions []Revision
	if w.Kind == kinds.Deployment || w.Kind == kinds.DaemonSet {
		if revisions, err = w.Revisions(ctx); err != nil {
			return Pods{}, err
		}
	}
	own, err := List(ctx, w.Client.CoreV1().Pods(w.GetNamespace()).List, w.listOptions(), func(pod *corev1.Pod) bool { return w.owns(pod, revisions) })
	if err != nil {
		return Pods{}, err
	}
	return w.byRevision(own, w.Latest(revisions)), nil
}

// SelectPods is [Workload.ListPods] without requests. It picks from candidates, which may be any pods.
func (w Workload) SelectPods(candidates []*corev1.Pod) Pods {
	var own []*corev1.Pod
	for _, pod := range candidates {
		if pod != nil && pod.Namespace == w.GetNamespace() && (w.selector == nil || w.selector.Matches(labels.Set(pod.Labels))) && w.owns(pod, nil) {
			own = append(own, pod)
		}
	}
	return w.byRevision(own, Revision{podLabel: w.inferLatestHash(own)})
}

func (w Workload) byRevision(own []*corev1.Pod, latest Revision) Pods {
	pods := Pods{Latest: latest}
	for _, pod := range own {
		switch {
		case pod.DeletionTimestamp != nil:
			pods.Terminating = append(pods.Terminating, pod)
		case w.isUpdated(pod, latest.podLabel):
			pods.Updated = append(pods.Updated, pod)
		default:
			pods.Old = append(pods.Old, pod)
		}
	}
	return pods
}

// owns reports whether a pod that w's selector matches is one of its own.
func (w Workload) owns(pod *corev1.Pod, revisions []Revision) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		// Controllers adopt the pods that they select.
		return w.selector != nil && (w.Kind != kinds.Deployment || pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] != "")
	case w.Kind != kinds.Deployment:
		return w.controls(pod)
	}
	// A pod that is terminating can outlive its ReplicaSet.
	return owner.Kind == kinds.ReplicaSet && (owner.Name == w.replicaSetName(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]) ||
		slices.ContainsFunc(revisions, func(r Revision) bool { return r.Source.GetName() == owner.Name }))
}

// replicaSetName is the name that the Deployment controller gives the ReplicaSet with that hash.
func (w Workload) replicaSetName(hash string) string {
	room := max(0, validation.DNS1123SubdomainMaxLength-len("-"+hash))
	return w.GetName()[:min(len(w.GetName()), room)] + "-" + hash
}

func (w Workload) isUpdated(pod *corev1.Pod, latestHash string) bool {
	switch o := w.Object.(type) {
	case *appsv1.Deployment, *appsv1.DaemonSet:
		return latestHash != "" && pod.Labels[w.hashLabel()] == latestHash
	case *appsv1.StatefulSet:
		return pod.Labels[appsv1.StatefulSetRevisionLabel] == o.Status.UpdateRevision
	}
	return true
}

// CountOldPods counts the replaced and surplus pods of a complete workload that still exist.
func (w Workload) CountOldPods(ctx context.Context) (int, error) {
	pods, err := w.ListPods(ctx)
	count := len(pods.Terminating)
	// Old pods of the other kinds are kept on purpose, for example by a partition.
	// An evicted pod is not waited for: it stays until it is garbage collected.
	if w.Kind == kinds.Deployment && pods.Latest.Source != nil {
		count += len(slices.DeleteFunc(pods.Old, podcause.HasEnded))
	}
	return count, err
}

// CountByOrdinal counts a StatefulSet's ready pods inside the range that its spec asks for, and all pods
// outside it. Those include terminating ones, which the set's next status will count too.
// If w has no client, it lists them through fallback.
func (w Workload) CountByOrdinal(ctx context.Context, fallback dynamic.Interface) (inside, outside int, err error) {
	set := w.Object.(*appsv1.StatefulSet)
	first := FirstOrdinal(set)
	count := func(obj object.Object) (keep bool) {
		pod, _ := Convert[corev1.Pod](obj) // the server has validated it
		switch n, ok := OrdinalOf(set, pod); {
		case !ok || !w.owns(pod, nil):
		case n < first || n >= first+int(verdict.CountOrOne(set.Spec.Replicas)):
			outside++
		case pod.DeletionTimestamp == nil && podcause.IsReady(pod):
			inside++
		}
		return false
	}
	if object.IsNil(w.Client) {
		_, err = List(ctx, fallback.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(set.Namespace).List, w.listOptions(), count)
	} else {
		_, err = List(ctx, w.Client.CoreV1().Pods(set.Namespace).List, w.listOptions(), count)
	}
	return inside, outside, err
}

// FirstOrdinal is the lowest ordinal that the spec asks for.
func FirstOrdinal(set *appsv1.StatefulSet) int {
	return int(cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
}

// OrdinalOf reads the ordinal from the name of a pod.
func OrdinalOf(set *appsv1.StatefulSet, pod *corev1.Pod) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	return n, err == nil
}

// A Placement is how surely a StatefulSet's pods are at the ordinals of its spec.
type Placement int

// The placements, weakest first.
const (
	Unknown Placement = iota
	Likely            // the set has grown, which does not show where the pods that it already had are
	Proven
)

// A Trail is the statuses that a StatefulSet was seen to have under its latest generation.
type Trail struct {
	set      *appsv1.StatefulSet
	statuses []appsv1.StatefulSetStatus
}

// Add takes the next state of an object, and ignores one of another kind.
func (t *Trail) Add(obj object.Object) {
	if kinds.Workload(KindOf(obj).GroupKind()) != kinds.StatefulSet {
		return
	}
	set, _ := Convert[appsv1.StatefulSet](obj) // the verdict reports an unreadable object
	if t.set == nil || set.Generation > t.set.Generation {
		t.statuses = nil
	} else if set.Generation < t.set.Generation {
		return
	}
	t.set, t.statuses = set, append(t.statuses, set.Status)
}

// HasOffset reports whether the ordinals of the latest state start above 0.
func (t *Trail) HasOffset() bool { return FirstOrdinal(t.set) > 0 }

// Placement is for a trail whose latest state reads as complete. It rests on two rules of the controller: it creates pods
// only at the ordinals of the spec, and it removes a surplus or outdated pod only once each of those ordinals has a pod.
func (t *Trail) Placement() Placement {
	now, desired := t.set.Status, verdict.CountOrOne(t.set.Spec.Replicas)
	for _, then := range t.statuses {
		staying, outdated := countStaying(then, now.UpdateRevision)
		noneUpdated := outdated > 0 && outdated == then.Replicas || then.ObservedGeneration == t.set.Generation && then.UpdatedReplicas == 0
		allAreNew := noneUpdated && now.UpdatedReplicas == desired
		oneWent := staying > desired || outdated > desired-now.UpdatedReplicas && verdict.UsesRollingUpdate(t.set)
		// An older status may count a pod that a spec in between has removed.
		if allAreNew || oneWent && then.ObservedGeneration >= t.set.Generation-1 {
			return Proven
		}
	}
	first := slices.IndexFunc(t.statuses, func(s appsv1.StatefulSetStatus) bool { return s.ObservedGeneration > 0 })
	if first >= 0 && t.statuses[first].Replicas < desired && !t.HasOffset() {
		return Likely
	}
	return Unknown
}

// countStaying counts the pods that s shows not to be terminating, and those of them that do not have the revision.
func countStaying(s appsv1.StatefulSetStatus, revision string) (all, outdated int32) {
	byRevision := map[string]int32{s.CurrentRevision: s.CurrentReplicas}
	byRevision[s.UpdateRevision] = s.UpdatedReplicas // if the revisions are equal, both count the same pods
	for _, pods := range byRevision {
		all += pods
	}
	return all, all - byRevision[revision]
}
