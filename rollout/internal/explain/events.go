package explain

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// podWarnings gives, by pod name, the warnings of those pods whose status does not say enough.
func podWarnings(ctx context.Context, c kubernetes.Interface, pods []*corev1.Pod) map[string][]*corev1.Event {
	var subjects []metav1.Object
	for _, pod := range pods {
		if podcause.NeedsEvents(pod) {
			subjects = append(subjects, pod)
		}
	}
	return listEvents(ctx, c, kinds.Pod, subjects, fields.OneTermNotEqualSelector("type", corev1.EventTypeNormal))
}

// eventsOf is listEvents for one object.
func eventsOf(ctx context.Context, c kubernetes.Interface, kind string, subject metav1.Object, terms ...fields.Selector) []*corev1.Event {
	return listEvents(ctx, c, kind, []metav1.Object{subject}, terms...)[subject.GetName()]
}

// listEvents gives the events of objects of one kind and namespace, by name and
// oldest first. The cluster does not guarantee events, so failing to read them is
// not an error.
func listEvents(ctx context.Context, c kubernetes.Interface, kind string, subjects []metav1.Object, terms ...fields.Selector) map[string][]*corev1.Event {
	if c == nil || len(subjects) == 0 {
		return nil
	}
	uids := make(map[string]types.UID, len(subjects))
	for _, subject := range subjects {
		uids[subject.GetName()] = subject.GetUID()
	}
	terms = append(terms, fields.OneTermEqualSelector("involvedObject.kind", kind))
	if len(subjects) == 1 {
		terms = append(terms, fields.OneTermEqualSelector("involvedObject.name", subjects[0].GetName()))
	}
	opts := metav1.ListOptions{FieldSelector: fields.AndSelectors(terms...).String()}
	events, err := workload.List(ctx, c.CoreV1().Events(subjects[0].GetNamespace()).List, opts, func(e *corev1.Event) bool {
		uid, wanted := uids[e.InvolvedObject.Name]
		return wanted && e.InvolvedObject.UID == uid && e.InvolvedObject.Kind == kind
	})
	if err != nil {
		klog.FromContext(ctx).V(4).Info("Explaining without events", "object", klog.KObj(subjects[0]), "err", err)
		return nil
	}
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	byName := map[string][]*corev1.Event{}
	for _, e := range events {
		// client-go's recorder puts this before the latest message, once ten have differed.
		e.Message = strings.TrimPrefix(e.Message, "(combined from similar events): ")
		byName[e.InvolvedObject.Name] = append(byName[e.InvolvedObject.Name], e)
	}
	return byName
}

func lastSeen(e *corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
}

// selectedNodeAnnotation is set by the scheduler once it has placed a claim's first pod.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

const waitingForPod = "it waits for a pod that uses it, as its storage class binds on the first consumer"

// claimCauses says why a claim is not bound. Its status does not, so this reads its
// events and its storage class, as far as that is allowed.
func claimCauses(ctx context.Context, c kubernetes.Interface, obj object.Object) ([]Group, error) {
	claim, err := workload.Convert[corev1.PersistentVolumeClaim](obj)
	if err != nil || claim.Status.Phase == corev1.ClaimBound || claim.Status.Phase == corev1.ClaimLost {
		return nil, err
	}
	hasPod, failed := claim.Annotations[selectedNodeAnnotation] != "", false
	var cause podcause.Cause
	for _, e := range eventsOf(ctx, c, kinds.Claim, claim) {
		switch e.Reason {
		case "WaitForFirstConsumer", "WaitForPodScheduled":
			if !hasPod {
				cause, failed = podcause.New("WaitingForPod", false, waitingForPod, e.Message), false
			}
		case "ProvisioningFailed", "FailedBinding", "VolumeMismatch":
			cause, failed = podcause.New("ProvisioningFailed", false, "it gets no volume", e.Message), true
		case "ExternalProvisioning", "Provisioning":
			// These repeat between failures.
			if !failed {
				cause = podcause.New("Provisioning", false, e.Message)
			}
		}
	}
	switch {
	case cause.Reason != "":
		return []Group{{Cause: cause}}, nil
	case !hasPod && bindsOnFirstConsumer(ctx, c, claim):
		return []Group{{Cause: podcause.New("WaitingForPod", false, waitingForPod)}}, nil
	}
	return nil, nil
}

func bindsOnFirstConsumer(ctx context.Context, c kubernetes.Interface, claim *corev1.PersistentVolumeClaim) bool {
	name := claim.Spec.StorageClassName
	if name == nil || *name == "" || claim.Spec.VolumeName != "" {
		return false
	}
	class, err := c.StorageV1().StorageClasses().Get(ctx, *name, metav1.GetOptions{})
	if err != nil {
		klog.FromContext(ctx).V(4).Info("Explaining without the storage class", "object", klog.KObj(claim), "err", err)
		return false
	}
	return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}
