package informer

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/informer/internal/source"
	"github.com/oarlock-go/oarlock/internal/fakes"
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
	of, err := source.BuiltIn(c, resource)
	if err != nil {
		return nil, err
	}
	return newInformer[T](of, opts, nil)
}

// A ResourceClient is the part of a generated client for one resource that an informer calls. L is the
// list type, such as *corev1.PodList.
type ResourceClient[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewTypedInformer returns an informer, not yet running, for a namespaced resource of any generated
// clientset, real or fake. open is the clientset's method for it, such as c.CoreV1().LimitRanges.
// resource names it in errors and metrics. Only the type of example matters.
func NewTypedInformer[T Object, L runtime.Object, C ResourceClient[L]](open func(namespace string) C,
	resource schema.GroupVersionResource, example T, opts WatchOptions,
) (*Informer[T], error) {
	if open == nil {
		return nil, fmt.Errorf("watch %s: the open function is nil", resource.GroupResource())
	}
	var client any = open(opts.Namespace)
	if !object.IsNil(client) && fakes.IsGenerated(client) {
		client = fakes.Clientset{}
	}
	of, err := source.ForStruct(client, source.Namespaced(open), resource, example)
	if err == nil {
		err = source.CheckListType(reflect.TypeFor[L](), reflect.TypeOf(example))
	}
	return newInformer[T](of, opts, err)
}

// NewClusterScopedInformer is [NewTypedInformer] for a resource that has no namespace. open is a method
// such as c.SchedulingV1().PriorityClasses.
func NewClusterScopedInformer[T Object, L runtime.Object, C ResourceClient[L]](open func() C,
	resource schema.GroupVersionResource, example T, opts WatchOptions,
) (*Informer[T], error) {
	switch {
	case open == nil:
		return nil, fmt.Errorf("watch %s: the open function is nil", resource.GroupResource())
	case opts.Namespace != "" && resource.GroupResource().String() != "namespaces":
		return nil, fmt.Errorf("watch %s: %w", resource.GroupResource(), source.ErrClusterScoped)
	}
	return NewTypedInformer(func(string) C { return open() }, resource, example, opts)
}

// NewCustomInformer returns an informer, not yet running, that caches a resource as a Go struct for which
// there is no generated client, such as a kubebuilder type. It needs no scheme and no list type. Only the
// type of example matters.
//
// Objects are decoded as a generated client would decode them. If one does not fit the struct, the cache
// stops advancing until it is mended, and [Informer.Err] names the object and the field.
func NewCustomInformer[T Object](c dynamic.Interface, resource schema.GroupVersionResource, example T, opts WatchOptions) (*Informer[T], error) {
	of, err := source.Converted(c, resource, example)
	return newInformer[T](of, opts, err)
}

// NewMetadataInformer returns an informer, not yet running, that caches only the metadata of any
// resource. The server sends nothing else, so it is the cheapest way to follow names, labels and owners.
func NewMetadataInformer(c metadata.Interface, resource schema.GroupVersionResource, opts WatchOptions) (*Informer[*metav1.PartialObjectMetadata], error) {
	of, err := source.Metadata(c, resource)
	return newInformer[*metav1.PartialObjectMetadata](of, opts, err)
}

// NewDynamicInformer returns an informer, not yet running, for any resource. A custom resource need not
// exist yet: [WaitForSync] reports NotFound until it does, and the informer keeps trying.
func NewDynamicInformer(c dynamic.Interface, resource schema.GroupVersionResource, opts WatchOptions) (*Informer[*unstructured.Unstructured], error) {
	open := source.Namespaced(func(namespace string) dynamic.ResourceInterface { return c.Resource(resource).Namespace(namespace) })
	of, err := source.Untyped(c, open, resource, &unstructured.Unstructured{})
	return newInformer[*unstructured.Unstructured](of, opts, err)
}

// newInformer returns the error that the resource came with, if there is one.
func newInformer[T Object](of source.Resource, opts WatchOptions, err error) (*Informer[T], error) {
	if err != nil {
		return nil, fmt.Errorf("watch %q: %w", of.GroupResource(), err)
	}
	inScope, err := opts.scope(of.GroupResource())
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", of.GroupResource(), err)
	}
	var packer *packed.Packer
	if opts.Packed {
		packer = packed.New(of.Example, of.GroupResource() == schema.GroupResource{Resource: "secrets"}, opts.KeepManagers...)
	}
	inf, objects := &Informer[T]{kind: of.Kind, namespace: inScope.Namespace}, of.In(inScope, packer)
	if opts.Optional {
		inf.optional = source.MakeOptional(&objects)
	}
	settings := cache.SharedIndexInformerOptions{ResyncPeriod: opts.ResyncPeriod, Indexers: opts.Indexers, InformerMetricsProvider: opts.InformerMetricsProvider}
	settings.Identifier, inf.metricsName = opts.metricsIdentity(of.GroupVersionResource)
	inf.attach(listwatch.New(objects, nil, opts.MaxRetryDelay), settings)
	return inf, inf.SetTransform(opts.Transform)
}

// attach gives the informer a cache that lw fills.
func (i *Informer[T]) attach(lw *listwatch.ListWatch, settings cache.SharedIndexInformerOptions) {
	i.listWatch = lw
	i.TypedSharedIndexInformer = cache.NewTypedSharedIndexInformer[T](listwatch.NewInformer(lw, settings, isNameHandler))
}
