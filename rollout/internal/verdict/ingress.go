package verdict

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
)

// RequireAddress turns s, the verdict on obj, into Progressing if obj is an Ingress
// that has no address. Not every controller publishes one, so callers opt in.
func RequireAddress(obj runtime.Object, s Status) Status {
	if s.Done() && s.Reason == ReasonExists && lacksAddress(obj) {
		return New(Progressing, ReasonPending, "the ingress has no address yet")
	}
	return s
}

func lacksAddress(obj runtime.Object) bool {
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
