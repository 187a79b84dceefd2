package explain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// selectedNodeAnnotation is set by the scheduler once it has placed a claim's first pod.
const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

const waitingForPod = "it waits for a pod that uses it, as its storage class binds on the first consumer"

// claimCauses says why a claim is not bound. Its status does not, so this reads its
// events and its storage class, as far as that is allowed.
func claimCauses(ctx context.Context, c kubernetes.Interface, claim *corev1.PersistentVolumeClaim) Explanation {
	if claim.Status.Phase == corev1.ClaimBound || claim.Status.Phase == corev1.ClaimLost {
		return Explanation{}
	}
	hasPod := claim.Annotations[selectedNodeAnnotation] != ""
	var cause Cause
	for _, e := range eventsOf(ctx, c, kinds.Claim, claim) {
		switch e.Reason {
		case "WaitForFirstConsumer", "WaitForPodScheduled":
			if !hasPod {
				cause = Cause{Reason: ReasonWaitingForPod, Message: text.Detail(waitingForPod, e.Message)}
			}
		case "ProvisioningFailed", "FailedBinding", "VolumeMismatch":
			cause = Cause{Reason: ReasonProvisioningFailed, Message: text.Detail("it gets no volume", e.Message)}
		case "ExternalProvisioning", "Provisioning":
			// These repeat between failures.
			if cause.Reason != ReasonProvisioningFailed {
				cause = Cause{Reason: ReasonProvisioning, Message: text.Line(e.Message)}
			}
		}
	}
	switch {
	case cause.Reason != "":
		return Explanation{Causes: []Cause{cause}}
	case !hasPod && bindsOnFirstConsumer(ctx, c, claim):
		return Explanation{Causes: []Cause{{Reason: ReasonWaitingForPod, Message: waitingForPod}}}
	}
	return Explanation{}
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
