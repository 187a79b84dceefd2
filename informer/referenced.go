package informer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/informer/internal/references"
	"github.com/oarlock-go/oarlock/informer/internal/source"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// ReferencedOptions configures a [Referenced]. The zero value is usually right.
type ReferencedOptions struct {
	// Transform is [WatchOptions.Transform] for the targets.
	Transform cache.TransformFunc
	// MaxRetryDelay is [WatchOptions.MaxRetryDelay] for the watch of each target.
	MaxRetryDelay time.Duration
	// ClusterScoped tells [NewReferencedMetadata] that its resource has no namespaces. The kinds of [NewInformer],
	// such as Node and Namespace, do not need it.
	ClusterScoped bool
}

// A Referenced keeps a cache of only those objects that some referrer names, such as an operator's Secrets or
// the ReplicaSets of one node's pods. Each has a watch of its own, which opens with its first referrer and closes
// with its last, so the server sends nothing about any other object. It is safe for concurrent use.
type Referenced[T Object] struct {
	cache references.Cache
}

// NewReferenced returns a cache, not yet running, of the objects that ref names for the objects of referrers.
// To is any kind that [NewInformer] knows. For metadata, use [NewReferencedMetadata]. It needs list and watch on the
// targets, and no get.
//
// It takes the place of [enqueue.Referrers] for ref. It calls add with the name of a referrer when that gains a
// reference, when the watch of a target has first synced, and when a target appears, changes or goes. add
// must be safe for concurrent use and should not block.
//
// Targets must be given by name alone, and a cluster-scoped one without a namespace. ref.Scope is an error, and
// [Referenced.Err] reports any other Target. The caller runs both the referrers' informer and the result.
func NewReferenced[From metav1.Object, To Object](c kubernetes.Interface, referrers enqueue.Source, ref enqueue.Reference[From, To],
	add func(types.NamespacedName), opts ReferencedOptions,
) (*Referenced[To], error) {
	var example To
	of, err := source.BuiltIn(c, example)
	if errors.Is(err, errors.ErrUnsupported) {
		err = fmt.Errorf("watch %T: %w: NewReferenced takes the kinds of NewInformer; for the metadata of any resource, use NewReferencedMetadata",
			example, errors.ErrUnsupported)
	}
	if err != nil {
		return nil, err
	}
	return newReferenced(of, referrers, ref, add, opts)
}

// NewReferencedMetadata is [NewReferenced] for only the metadata of the targets, which may be of any resource. A node
// agent can follow the owners of its pods with it, in memory that does not grow with the cluster. Each new target
// costs two requests, and the server holds its watch, which is renewed every five to ten minutes.
func NewReferencedMetadata[From metav1.Object](c metadata.Interface, resource schema.GroupVersionResource, referrers enqueue.Source,
	ref enqueue.Reference[From, *metav1.PartialObjectMetadata], add func(types.NamespacedName), opts ReferencedOptions,
) (*Referenced[*metav1.PartialObjectMetadata], error) {
	of, err := source.Metadata(c, resource)
	if err != nil {
		return nil, fmt.Errorf("watch %q: %w", resource.GroupResource(), err)
	}
	return newReferenced(of, referrers, ref, add, opts)
}

func newReferenced[From metav1.Object, To Object](of source.Resource, referrers enqueue.Source, ref enqueue.Reference[From, To],
	add func(types.NamespacedName), opts ReferencedOptions,
) (_ *Referenced[To], err error) {
	name := fmt.Sprintf("the %s that %v refers to", of.GroupResource(), reflect.TypeFor[From]())
	switch {
	case object.IsNil(referrers):
		err = errors.New("the referrers' informer is nil")
	case ref.Targets == nil:
		err = errors.New("the Reference has no Targets function")
	case ref.Scope != nil:
		err = fmt.Errorf("%w: the Reference has a Scope, but targets must be given by name alone", errors.ErrUnsupported)
	case add == nil:
		err = errors.New("the add function is nil")
	default:
		err = retry.CheckMaxDelay(opts.MaxRetryDelay)
	}
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	r := &Referenced[To]{references.Cache{
		Of: of, Transform: opts.Transform, MaxRetryDelay: opts.MaxRetryDelay, Referrers: referrers, Add: add,
		ClusterScoped: opts.ClusterScoped || source.IsClusterScoped(of.GroupResource()),
		TargetsOf: func(obj any) ([]enqueue.Target, error) {
			if referrer, ok := obj.(From); ok {
				return ref.Targets(referrer), nil
			}
			return nil, fmt.Errorf("the informer delivered a %T, but the Reference declares %v", obj, reflect.TypeFor[From]())
		},
		Changed: func(old, updated metav1.Object) bool {
			return ref.Changed == nil || ref.Changed(old.(To), updated.(To))
		},
	}}
	r.cache.Init(name)
	return r, nil
}

// RunWithContext follows the referrers until ctx ends, and returns when all its watches have closed. Call it once.
func (r *Referenced[T]) RunWithContext(ctx context.Context) { r.cache.Run(ctx) }

// Get returns an object, which the caller must not change. The namespace of a cluster-scoped object is "".
// The error is a NotFound only if the server has said that the object does not exist.
//
// If the object's watch is still opening, Get waits for it, for ten seconds at most. If the watch is refused or
// takes longer, the error wraps [ErrNotSynced] and the cause, and the referrers wake once it has synced. If
// there is no watch, as for a reference that was added a moment ago, Get asks the server and keeps nothing.
func (r *Referenced[T]) Get(ctx context.Context, namespace, name string) (T, error) {
	return typed[T](r.cache.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}))
}

// GetObject is [Referenced.Get] for code that does not know T.
func (r *Referenced[T]) GetObject(ctx context.Context, name types.NamespacedName) (runtime.Object, error) {
	return r.cache.Get(ctx, name)
}

// List returns the cached objects, in no particular order. They must not be changed.
func (r *Referenced[T]) List() []T { return references.List[T](&r.cache) }

// Err is [Informer.Err] for all the watches, and also reports references that cannot be watched. It names
// the first ten, and the number of the rest. A single referrer that names a forbidden Secret causes an
// error, so Err makes a poor readiness probe.
func (r *Referenced[T]) Err() error { return r.cache.Watches.Err(nil) }

// HasSyncedChecker is done when the referrers that existed at the start have their watches. [WaitForSync]
// also waits for those watches to sync.
func (r *Referenced[T]) HasSyncedChecker() cache.DoneChecker { return r.cache.Watches.Known }
