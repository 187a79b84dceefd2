package object

import (
	"reflect"
	"strings"
)

// IsBuiltInGroup reports whether kube-apiserver itself serves the API group. The suffix k8s.io does
// not tell: Gateways and VolumeSnapshots are custom resources.
func IsBuiltInGroup(group string) bool {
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

// IsBuiltInType reports whether t, or the type that it points to, is Kubernetes' own Go type for a
// built-in kind.
func IsBuiltInType(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	path := t.PkgPath()
	return strings.HasPrefix(path, "k8s.io/api/") ||
		strings.HasPrefix(path, "k8s.io/apiextensions-apiserver/pkg/apis/") ||
		strings.HasPrefix(path, "k8s.io/kube-aggregator/pkg/apis/")
}
