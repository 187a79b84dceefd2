package rollout

import (
	"reflect"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

const (
	kindDeployment  = "Deployment"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	kindReplicaSet  = "ReplicaSet"
	kindJob         = "Job"
	kindPod         = "Pod"
	kindCRD         = "CustomResourceDefinition"
	kindAPIService  = "APIService"
)

// kindOf finds the kind of an object that is not nil, although clients leave
// TypeMeta empty. For an unknown Go type it gives only the type's name.
func kindOf(obj runtime.Object) schema.GroupVersionKind {
	switch obj.(type) {
	case runtime.Unstructured:
		return obj.GetObjectKind().GroupVersionKind()
	case *apiextensionsv1.CustomResourceDefinition:
		return apiextensionsv1.SchemeGroupVersion.WithKind(kindCRD)
	case *apiregistrationv1.APIService:
		return apiregistrationv1.SchemeGroupVersion.WithKind(kindAPIService)
	}
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	// Programs add their own types to client-go's scheme, perhaps right now,
	// so only the built-in ones are looked up in it.
	if strings.HasPrefix(t.PkgPath(), "k8s.io/api/") {
		if kinds, _, err := scheme.Scheme.ObjectKinds(obj); err == nil {
			return kinds[0]
		}
	}
	if meta := obj.GetObjectKind(); meta != nil && meta.GroupVersionKind().Kind != "" {
		return meta.GroupVersionKind()
	}
	return schema.GroupVersionKind{Kind: t.Name()}
}

// workloadKind returns the kind's name if it is a built-in one that runs pods,
// or Pod itself, and otherwise "".
func workloadKind(gk schema.GroupKind) string {
	var ok bool
	switch gk.Kind {
	case kindDeployment, kindDaemonSet, kindReplicaSet:
		ok = gk.Group == "apps" || gk.Group == "extensions"
	case kindStatefulSet:
		ok = gk.Group == "apps"
	case kindJob:
		ok = gk.Group == "batch"
	case kindPod:
		ok = gk.Group == ""
	}
	if !ok {
		return ""
	}
	return gk.Kind
}

// hasRevisions reports whether the workload kind keeps a history.
func hasRevisions(kind string) bool {
	return kind == kindDeployment || kind == kindStatefulSet || kind == kindDaemonSet
}

// isBuiltIn reports whether kube-apiserver itself serves the group. The suffix
// k8s.io does not tell: Gateways and VolumeSnapshots are custom resources.
func isBuiltIn(group string) bool {
	switch group {
	case "", "apps", "autoscaling", "batch", "extensions", "policy",
		"admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io",
		"authentication.k8s.io", "authorization.k8s.io", "certificates.k8s.io",
		"coordination.k8s.io", "discovery.k8s.io", "events.k8s.io",
		"flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io",
		"networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io",
		"scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io":
		return true
	}
	return false
}

// replacesPods reports whether the workload kind can leave old pods behind.
func replacesPods(kind string) bool { return hasRevisions(kind) || kind == kindReplicaSet }
