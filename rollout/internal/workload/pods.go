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
	set := w.Object.(*appsv1.StatefulSet) // only one of these is ever in doubt
	var pods Pods
	if object.IsNil(w.Client) {
		var found []*corev1.Pod
		list := fallback.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(w.GetNamespace()).List
		_, err = List(ctx, list, w.listOptions(), func(obj object.Object) bool {
			pod, _ := Convert[corev1.Pod](obj) // the server has validated it
			found = append(found, pod)
			return false
		})
		pods = w.SelectPods(found)
	} else {
		pods, err = w.ListPods(ctx)
	}
	first := FirstOrdinal(set)
	for _, pod := range slices.Concat(pods.Updated, pods.Old, pods.Terminating) {
		if n, ok := OrdinalOf(set, pod); ok && (n < first || n >= first+int(verdict.CountOrOne(set.Spec.Replicas))) {
			outside++
		} else if ok && pod.DeletionTimestamp == nil && podcause.IsReady(pod) {
			inside++
		}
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

// A StatefulSet's status counts pods whatever their ordinals. After spec.ordinals
// changes it therefore reads as complete until the first new pod exists, which
// is for ever if that pod is refused.

// OrdinalsCheck finds the complete statuses that may be of that sort.
type OrdinalsCheck struct {
	// before is the status from before the controller observed the spec.
	before *appsv1.StatefulSetStatus
	// provenAt is a generation whose complete status can be trusted.
	provenAt int64
}

// Observe takes each state of the object, starting with the one that was written, and reports whether it is in doubt.
func (c *OrdinalsCheck) Observe(obj object.Object) bool {
	if kinds.Workload(KindOf(obj).GroupKind()) != kinds.StatefulSet {
		return false
	}
	set, err := Convert[appsv1.StatefulSet](obj)
	if err != nil {
		return false // the verdict reports an unreadable object
	}
	now, desired := set.Status, verdict.CountOrOne(set.Spec.Replicas)
	if now.ObservedGeneration < set.Generation {
		c.before = now.DeepCopy()
	}
	// The controller removes surplus pods only once every ordinal has its pod, and creates none at another ordinal.
	allNew := c.before != nil && now.UpdatedReplicas == desired && now.UpdateRevision != c.before.UpdateRevision && now.UpdateRevision != c.before.CurrentRevision
	if allNew || now.Replicas > desired {
		c.provenAt = set.Generation
	}
	// A write that changed neither the template nor any pod may have removed spec.ordinals.
	unexplained := c.before != nil && c.before.UpdateRevision == now.UpdateRevision && c.before.Replicas == now.Replicas && c.before.UpdatedReplicas == now.UpdatedReplicas
	return set.Generation > max(1, c.provenAt) && desired > 0 && (set.Spec.Ordinals != nil || unexplained)
}
