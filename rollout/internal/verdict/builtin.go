package verdict

import (
	"cmp"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

func claimStatus(claim *corev1.PersistentVolumeClaim) (reason, message string) {
	if claim.Status.Phase == corev1.ClaimLost {
		return "ClaimLost", "the claim has lost its volume"
	}
	if claim.Status.Phase != corev1.ClaimBound {
		return "Pending", "the claim is not bound to a volume"
	}
	// A claim stays Bound while it grows, and has no generation to observe.
	has, known := claim.Status.Capacity[corev1.ResourceStorage]
	wants := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	if known && has.Cmp(wants) < 0 {
		var details []string
		for _, c := range claim.Status.Conditions {
			details = append(details, c.Message)
		}
		return "Resizing", text.Detail("the volume has "+has.String()+" of "+wants.String(), details...)
	}
	return "Bound", "the claim is bound"
}

func serviceStatus(service *corev1.Service) (reason, message string) {
	switch {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return "Exists", "it exists"
	case len(service.Status.LoadBalancer.Ingress) == 0:
		return "Pending", "the load balancer has no address yet"
	}
	return "Ready", "the load balancer has an address"
}

// LacksAddress reports whether obj is an Ingress that has no address.
func LacksAddress(obj runtime.Object) bool {
	switch obj := obj.(type) {
	case *networkingv1.Ingress:
		return len(obj.Status.LoadBalancer.Ingress) == 0
	case runtime.Unstructured:
		var r field.Reader
		return obj.GetObjectKind().GroupVersionKind().GroupKind() == schema.GroupKind{Group: networkingv1.GroupName, Kind: "Ingress"} &&
			len(r.List(r.Map(r.Map(obj.UnstructuredContent(), "status"), "loadBalancer"), "ingress")) == 0
	}
	return false
}

func crdStatus(crd *apiextensionsv1.CustomResourceDefinition) (reason, message string) {
	reason, message = "Pending", "the kind is not served yet"
	for _, c := range crd.Status.Conditions {
		switch {
		case c.Type == apiextensionsv1.NamesAccepted && c.Status == apiextensionsv1.ConditionFalse:
			// It may still be Established, under the names that it had before.
			return "NamesNotAccepted", text.Detail("its names were refused", c.Message)
		case c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue:
			reason, message = "Established", "the kind is served"
		}
	}
	return reason, message
}

// conditionStatus serves a built-in kind that is judged by its conditions, if it has
// any. It needs only the kind's name, which no other built-in kind has.
func conditionStatus(kind string, r *field.Reader, content map[string]any) (reason, message string) {
	// Whether a controller reports the generation at all depends on the release, and on the cluster.
	if observed := r.Int64(r.Map(content, "status"), "observedGeneration"); observed != 0 && observed < r.Int64(r.Map(content, "metadata"), "generation") {
		return "NotObserved", text.NotObserved
	}
	var conditionTypes []string
	reason, good := "NotReady", metav1.ConditionTrue
	switch kind {
	case "APIService":
		c := cmp.Or(meta.FindStatusCondition(readConditions(r, content), "Available"), &metav1.Condition{})
		if c.Status == good {
			return "Available", "the API is available"
		}
		return "Unavailable", text.Detail("the API is not available", c.Message)
	case "Node", "ServiceCIDR":
		conditionTypes = []string{"Ready"}
	case "HorizontalPodAutoscaler":
		conditionTypes = []string{"AbleToScale"}
	case "FlowSchema":
		conditionTypes, good = []string{"Dangling"}, metav1.ConditionFalse
	case "CertificateSigningRequest":
		reason, conditionTypes, good = "Failed", []string{"Denied", "Failed"}, metav1.ConditionFalse
	}
	for _, conditionType := range conditionTypes {
		if c := meta.FindStatusCondition(readConditions(r, content), conditionType); c != nil && c.Status != good {
			return reason, text.Detail(c.Type+" is "+string(c.Status), cmp.Or(c.Message, c.Reason))
		}
	}
	return "Exists", "it exists"
}

func readConditions(r *field.Reader, content map[string]any) []metav1.Condition {
	var conditions []metav1.Condition
	const inAutoscalingV1 = "autoscaling.alpha.kubernetes.io/conditions" // that version has no field for them
	if annotation := r.String(r.Map(r.Map(content, "metadata"), "annotations"), inAutoscalingV1); annotation != "" {
		_ = json.Unmarshal([]byte(annotation), &conditions) // the server, too, ignores one that is malformed
	}
	if status := r.Map(content, "status"); status["conditions"] != nil {
		r.Decode(status["conditions"], &conditions)
	}
	return conditions
}

// NamespaceRemains gives the namespace controller's account of the objects and
// finalizers that are left inside a Namespace, and of what it could not list.
func NamespaceRemains(live runtime.Object) string {
	obj, ok := live.(*unstructured.Unstructured)
	if !ok || obj.GetAPIVersion() != "v1" || obj.GetKind() != "Namespace" {
		return ""
	}
	var r field.Reader
	var remains, finalizers []string
	for _, c := range readConditions(&r, obj.Object) {
		if c.Status == metav1.ConditionTrue {
			remains = append(remains, cmp.Or(c.Message, c.Type))
		}
	}
	if len(remains) > 0 {
		return strings.Join(remains, "; ")
	}
	r.Decode(r.Map(obj.Object, "spec")["finalizers"], &finalizers)
	return text.Finalizers(finalizers)
}
