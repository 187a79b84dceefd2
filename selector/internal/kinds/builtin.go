// Package kinds knows which fields each kind can be selected by, and reads them from objects.
package kinds

import "k8s.io/apimachinery/pkg/runtime/schema"

// The fields that come from an object's metadata.
const (
	NameField      = "metadata.name"
	NamespaceField = "metadata.namespace"
)

// kind lists the fields of a kind other than metadata.name, which all have.
type kind struct {
	group, name, resource string
	goPackage             string // its folder in k8s.io/api
	noNamespace           bool   // the server refuses metadata.namespace
	fields                []field
}

type field struct {
	name  string
	paths []string // where the value is, the first that is set winning; nil means at name
	unset string   // the value when none is set
}

// builtin holds the kinds with fields of their own, as of Kubernetes 1.37. It is never written.
var builtin = []kind{
	{name: "Pod", resource: "pods", goPackage: "core", fields: []field{
		{name: "spec.nodeName"},
		{name: "spec.host", paths: []string{"spec.nodeName"}},
		{name: "spec.restartPolicy", unset: "Always"},
		{name: "spec.schedulerName", unset: "default-scheduler"},
		{name: "spec.serviceAccountName", paths: []string{"spec.serviceAccountName", "spec.serviceAccount"}},
		{name: "spec.hostNetwork", unset: "false"},
		{name: "status.phase"},
		{name: "status.podIP", paths: []string{"status.podIP", "status.podIPs.0.ip"}},
		{name: "status.podIPs", paths: []string{}}, // the server accepts it and never fills it
		{name: "status.nominatedNodeName"},
	}},
	{name: "Service", resource: "services", goPackage: "core", fields: []field{
		{name: "spec.clusterIP"},
		{name: "spec.type", unset: "ClusterIP"},
	}},
	{name: "Secret", resource: "secrets", goPackage: "core", fields: []field{
		{name: "type", unset: "Opaque"},
	}},
	{name: "Node", resource: "nodes", goPackage: "core", noNamespace: true, fields: []field{
		{name: "spec.unschedulable", unset: "false"},
	}},
	{name: "Namespace", resource: "namespaces", goPackage: "core", noNamespace: true, fields: []field{
		{name: "status.phase"},
	}},
	{name: "ReplicationController", resource: "replicationcontrollers", goPackage: "core", fields: []field{
		{name: "status.replicas", unset: "0"},
	}},
	{name: "Event", resource: "events", goPackage: "core", fields: append(reference("involvedObject"),
		field{name: "reason"},
		field{name: "type"},
		field{name: "reportingComponent"},
		field{name: "source", paths: []string{"source.component", "reportingComponent"}},
	)},
	{group: "events.k8s.io", name: "Event", resource: "events", goPackage: "events", fields: append(reference("regarding"),
		field{name: "reason"},
		field{name: "type"},
		field{name: "reportingController"},
	)},
	{group: "batch", name: "Job", resource: "jobs", goPackage: "batch", fields: []field{
		{name: "status.successful", paths: []string{"status.succeeded"}, unset: "0"},
	}},
	{
		group: "resource.k8s.io", name: "ResourceSlice", resource: "resourceslices", goPackage: "resource",
		noNamespace: true, fields: []field{{name: "spec.nodeName"}, {name: "spec.driver"}, {name: "spec.pool.name"}},
	},
	{
		group: "certificates.k8s.io", name: "CertificateSigningRequest", resource: "certificatesigningrequests",
		goPackage: "certificates", noNamespace: true, fields: []field{{name: "spec.signerName"}},
	},
	{
		group: "certificates.k8s.io", name: "ClusterTrustBundle", resource: "clustertrustbundles",
		goPackage: "certificates", noNamespace: true, fields: []field{{name: "spec.signerName"}},
	},
	{
		group: "certificates.k8s.io", name: "PodCertificateRequest", resource: "podcertificaterequests",
		goPackage: "certificates", noNamespace: true, // although it is namespaced
		fields: []field{{name: "spec.signerName"}, {name: "spec.podName"}, {name: "spec.nodeName"}},
	},
}

// reference gives the fields of the ObjectReference at path.
func reference(path string) []field {
	var fields []field
	for _, name := range []string{"kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"} {
		fields = append(fields, field{name: path + "." + name})
	}
	return fields
}

// ForResource names the kind of a built-in resource that has fields of its own.
func ForResource(gr schema.GroupResource) (string, bool) {
	for i := range builtin {
		if k := &builtin[i]; k.group == gr.Group && k.resource == gr.Resource {
			return k.name, true
		}
	}
	return "", false
}
