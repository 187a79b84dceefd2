package informer

import (
	"errors"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/internal/object"
)

// NewInformer returns an informer, not yet running, for the kind of resource. Only the type of resource
// matters: pass &corev1.Pod{} for pods. The kinds are
//
//   - core/v1: Pod, Event, Node, Namespace, Service, ServiceAccount, Secret, ConfigMap, PersistentVolume,
//     PersistentVolumeClaim, ResourceQuota
//   - apps/v1: Deployment, ReplicaSet, StatefulSet, DaemonSet
//   - batch/v1: Job, CronJob
//   - storage/v1: StorageClass, CSINode
//   - resource/v1: ResourceSlice
//   - rbac/v1: Role, RoleBinding, ClusterRole, ClusterRoleBinding
//   - networking/v1: NetworkPolicy, Ingress
//   - discovery/v1: EndpointSlice
//   - coordination/v1: Lease
//   - autoscaling/v2: HorizontalPodAutoscaler
//   - policy/v1: PodDisruptionBudget
//
// For any other type the error wraps [errors.ErrUnsupported]: use [NewTypedInformer], [NewCustomInformer],
// [NewDynamicInformer] or [NewMetadataInformer].
func NewInformer[T Object](c kubernetes.Interface, resource T, opts WatchOptions) (*Informer[T], error) {
	of, err := builtInTarget(c, resource)
	if err != nil {
		return nil, err
	}
	return newInformer[T](of, opts)
}

func builtInTarget(c kubernetes.Interface, resource runtime.Object) (target, error) {
	if object.IsNil(c) {
		return target{}, fmt.Errorf("watch %T: the client is nil", resource)
	}
	open := openerFor(c, resource)
	if open == nil {
		return target{}, fmt.Errorf("watch %T: %w: NewInformer does not know this kind in this API version; "+
			"use NewDynamicInformer or NewMetadataInformer, or NewTypedInformer for this Go type", resource, errors.ErrUnsupported)
	}
	example := reflect.New(reflect.TypeOf(resource).Elem()).Interface().(runtime.Object) // resource may be a nil pointer
	kinds, _, err := scheme.Scheme.ObjectKinds(example)
	if err != nil {
		return target{}, fmt.Errorf("watch %T: %w", resource, err)
	}
	plural, _ := meta.UnsafeGuessKindToResource(kinds[0]) // right for every kind below
	return target{client: c, open: open, example: example, kind: kinds[0].Kind, resource: plural.GroupResource(), version: plural.Version,
		protobuf: protobufOf(c, kinds[0], plural.Resource)}, nil
}

func openerFor(c kubernetes.Interface, resource runtime.Object) opener {
	switch resource.(type) {
	case *corev1.Pod:
		return namespaced(c.CoreV1().Pods)
	case *corev1.Event:
		return namespaced(c.CoreV1().Events)
	case *corev1.Node:
		return clusterWide(c.CoreV1().Nodes)
	case *corev1.Namespace:
		return clusterWide(c.CoreV1().Namespaces)
	case *corev1.Service:
		return namespaced(c.CoreV1().Services)
	case *corev1.ServiceAccount:
		return namespaced(c.CoreV1().ServiceAccounts)
	case *corev1.Secret:
		return namespaced(c.CoreV1().Secrets)
	case *corev1.ConfigMap:
		return namespaced(c.CoreV1().ConfigMaps)
	case *corev1.PersistentVolume:
		return clusterWide(c.CoreV1().PersistentVolumes)
	case *corev1.PersistentVolumeClaim:
		return namespaced(c.CoreV1().PersistentVolumeClaims)
	case *corev1.ResourceQuota:
		return namespaced(c.CoreV1().ResourceQuotas)
	case *appsv1.Deployment:
		return namespaced(c.AppsV1().Deployments)
	case *appsv1.ReplicaSet:
		return namespaced(c.AppsV1().ReplicaSets)
	case *appsv1.StatefulSet:
		return namespaced(c.AppsV1().StatefulSets)
	case *appsv1.DaemonSet:
		return namespaced(c.AppsV1().DaemonSets)
	case *batchv1.Job:
		return namespaced(c.BatchV1().Jobs)
	case *batchv1.CronJob:
		return namespaced(c.BatchV1().CronJobs)
	case *storagev1.StorageClass:
		return clusterWide(c.StorageV1().StorageClasses)
	case *storagev1.CSINode:
		return clusterWide(c.StorageV1().CSINodes)
	case *resourcev1.ResourceSlice:
		return clusterWide(c.ResourceV1().ResourceSlices)
	case *rbacv1.Role:
		return namespaced(c.RbacV1().Roles)
	case *rbacv1.RoleBinding:
		return namespaced(c.RbacV1().RoleBindings)
	case *rbacv1.ClusterRole:
		return clusterWide(c.RbacV1().ClusterRoles)
	case *rbacv1.ClusterRoleBinding:
		return clusterWide(c.RbacV1().ClusterRoleBindings)
	case *networkingv1.NetworkPolicy:
		return namespaced(c.NetworkingV1().NetworkPolicies)
	case *networkingv1.Ingress:
		return namespaced(c.NetworkingV1().Ingresses)
	case *discoveryv1.EndpointSlice:
		return namespaced(c.DiscoveryV1().EndpointSlices)
	case *coordinationv1.Lease:
		return namespaced(c.CoordinationV1().Leases)
	case *autoscalingv2.HorizontalPodAutoscaler:
		return namespaced(c.AutoscalingV2().HorizontalPodAutoscalers)
	case *policyv1.PodDisruptionBudget:
		return namespaced(c.PolicyV1().PodDisruptionBudgets)
	}
	return nil
}
