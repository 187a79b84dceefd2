package explain

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// refusal finds why the server turns down the pods of w's latest revision.
func refusal(ctx context.Context, w workload.Workload, s verdict.Status, pods workload.Pods) (message string, found bool, err error) {
	switch o := w.Object.(type) {
	case *corev1.Pod:
		return "", false, nil
	case *appsv1.ReplicaSet:
		message, found = verdict.ReplicaSetReplicaFailure(o)
		return message, found, nil
	case *appsv1.Deployment:
		if set, ok := pods.Latest.Source.(*appsv1.ReplicaSet); ok {
			// The Deployment's own condition may be that of an old ReplicaSet.
			message, found = verdict.ReplicaSetReplicaFailure(set)
			if found || set.Status.ObservedGeneration > 0 {
				return message, found, nil
			}
		}
		message, found = verdict.DeploymentReplicaFailure(o)
		return message, found, nil
	case *batchv1.Job:
		if s.Phase != verdict.Progressing || o.Status.Active >= verdict.CountOrOne(o.Spec.Parallelism) {
			return "", false, nil
		}
	default:
		if len(pods.Updated) >= int(s.Desired) {
			return "", false, nil
		}
	}

	// These kinds say it only in events, which linger: one that is older than a
	// pod or than the revision is about trouble that has passed.
	event, found := newest(warnings(ctx, w, w.Kind, "FailedCreate"), w)
	if !found {
		return "", false, nil
	}
	if w.Kind == kinds.StatefulSet {
		revisions, err := w.Revisions(ctx)
		if err != nil {
			return "", false, err
		}
		pods.Latest, _ = w.Latest(revisions)
	}
	passed := lastSeen(event).Before(pods.Latest.Created) ||
		slices.ContainsFunc(pods.Updated, func(pod *corev1.Pod) bool { return lastSeen(event).Before(pod.CreationTimestamp.Time) })
	return event.Message, !passed, nil
}

// mountFailures gives, by pod name, the cause for each pod that is waiting for
// a volume. A pod's status shows only that it is being created.
func mountFailures(ctx context.Context, w workload.Workload, pods []*corev1.Pod) map[string]podcause.Cause {
	if len(pods) == 0 {
		return nil
	}
	events := warnings(ctx, w, kinds.Pod, "FailedMount")
	causes := map[string]podcause.Cause{}
	for _, pod := range pods {
		mounted := podcause.Condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue
		if event, ok := newest(events, pod); ok && !mounted {
			causes[pod.Name] = podcause.New(podcause.ConfigReason(event.Message, "MountFailed"), false, "cannot mount a volume", event.Message)
		}
	}
	return causes
}

// warnings lists the events with that reason, by the name of their object.
// The cluster does not guarantee events, so failing to read them is not an error.
func warnings(ctx context.Context, w workload.Workload, kind, reason string) map[string][]*corev1.Event {
	selector := fields.AndSelectors(fields.OneTermEqualSelector("involvedObject.kind", kind), fields.OneTermEqualSelector("reason", reason))
	list, err := w.Client.CoreV1().Events(w.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		klog.FromContext(ctx).V(4).Info("Explaining without events", "object", klog.KObj(w), "err", err)
		return nil
	}
	byName := map[string][]*corev1.Event{}
	for i := range list.Items {
		if e := &list.Items[i]; e.InvolvedObject.Kind == kind && e.Reason == reason {
			byName[e.InvolvedObject.Name] = append(byName[e.InvolvedObject.Name], e)
		}
	}
	return byName
}

func newest(byName map[string][]*corev1.Event, about metav1.Object) (*corev1.Event, bool) {
	var found *corev1.Event
	for _, e := range byName[about.GetName()] {
		if e.InvolvedObject.UID == about.GetUID() && (found == nil || !lastSeen(e).Before(lastSeen(found))) {
			found = e
		}
	}
	return found, found != nil
}

func lastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case !e.LastTimestamp.IsZero():
		return e.LastTimestamp.Time
	case !e.EventTime.IsZero():
		return e.EventTime.Time
	}
	return e.CreationTimestamp.Time
}
