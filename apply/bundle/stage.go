package bundle

import (
	"cmp"
	"iter"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A stage is applied after those before it, and removed before them.
type stage int

const (
	foundations  stage = iota // what other objects are in, or instances of
	policies                  // what admission looks up
	bindings                  // what refers to those, and what pods read as they start
	workloads                 // pods, their controllers, and what routes to them
	custom                    // removed while their operator still runs
	interceptors              // these can block requests until their pods serve
)

// Kinds that need special care, as schema.GroupKind prints them.
const (
	namespaceKind = "Namespace"
	crdKind       = "CustomResourceDefinition.apiextensions.k8s.io"
	volumeKind    = "PersistentVolume"
	claimKind     = "PersistentVolumeClaim"
	jobKind       = "Job.batch"
)

func (e Entry) is(kind string) bool { return e.kind().String() == kind }

func stageOf(kind schema.GroupKind) stage {
	switch kind.Group {
	case "admissionregistration.k8s.io", "apiregistration.k8s.io":
		return interceptors
	case "apps", "batch", "autoscaling":
		return workloads
	case "storage.k8s.io", "scheduling.k8s.io", "node.k8s.io", "flowcontrol.apiserver.k8s.io", "resource.k8s.io", "policy":
		return policies
	}
	switch kind.String() {
	case namespaceKind, crdKind:
		return foundations
	case "ServiceAccount", "ResourceQuota", "LimitRange", volumeKind,
		"Role.rbac.authorization.k8s.io", "ClusterRole.rbac.authorization.k8s.io",
		"NetworkPolicy.networking.k8s.io", "IngressClass.networking.k8s.io":
		return policies
	case "ConfigMap", "Secret", "Service", "Endpoints", "EndpointSlice.discovery.k8s.io", claimKind,
		"RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return bindings
	case "Pod", "PodTemplate", "ReplicationController", "Ingress.networking.k8s.io":
		return workloads
	}
	return custom
}

// item is an object on its way to being applied or removed.
type item struct {
	Entry
	stage stage
}

func (i *item) base() *item { return i }

func compareItems[T interface{ base() *item }](x, y T) int {
	a, b := x.base(), y.base()
	return cmp.Or(
		cmp.Compare(a.stage, b.stage),
		strings.Compare(a.GroupVersionKind.Kind, b.GroupVersionKind.Kind),
		strings.Compare(a.GroupVersionKind.Group, b.GroupVersionKind.Group),
		strings.Compare(a.Namespace, b.Namespace),
		strings.Compare(a.Name, b.Name),
	)
}

// stages cuts sorted items into runs of one stage.
func stages[T interface{ base() *item }](items []T) iter.Seq2[stage, []T] {
	return func(yield func(stage, []T) bool) {
		for len(items) > 0 {
			current, n := items[0].base().stage, 1
			for n < len(items) && items[n].base().stage == current {
				n++
			}
			if !yield(current, items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}
