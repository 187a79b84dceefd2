package watchkeys

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// For returns the layout of a built-in or custom resource in kube-apiserver's etcd, under the
// default --etcd-prefix, /registry. gr.Resource is the lower-case plural, such as "pods". If gr
// cannot name a resource, the result has no Prefix, and its methods fail.
func For(gr schema.GroupResource, namespaced bool) Resource {
	r := Resource{GroupResource: gr, Namespaced: namespaced}
	if isSegment(gr.Resource) && (gr.Group == "" || isSegment(gr.Group)) {
		r.Prefix = "/registry/" + folder(gr) + "/"
	}
	return r
}

func folder(gr schema.GroupResource) string {
	switch gr.String() {
	case "nodes":
		return "minions"
	case "services":
		return "services/specs"
	case "endpoints":
		return "services/endpoints"
	case "replicationcontrollers":
		return "controllers"
	case "ingresses.networking.k8s.io", "ingresses.extensions":
		return "ingress"
	}
	if storedWithoutGroup(gr.Group) {
		return gr.Resource
	}
	return gr.Group + "/" + gr.Resource
}

// storedWithoutGroup is true of kube-apiserver's own groups, other than those of CRDs and
// APIServices. The suffix does not tell: gateway.networking.k8s.io is a custom group.
func storedWithoutGroup(group string) bool {
	switch group {
	case "admissionregistration.k8s.io", "certificates.k8s.io", "coordination.k8s.io", "discovery.k8s.io",
		"events.k8s.io", "flowcontrol.apiserver.k8s.io", "internal.apiserver.k8s.io", "lifecycle.k8s.io",
		"networking.k8s.io", "node.k8s.io", "rbac.authorization.k8s.io", "resource.k8s.io",
		"scheduling.k8s.io", "storage.k8s.io", "storagemigration.k8s.io":
		return true
	}
	return !strings.Contains(group, ".") // a custom group must have a dot
}
