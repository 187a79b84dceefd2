package informer

import (
	"context"
	"fmt"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/informer/internal/readiness"
	"github.com/oarlock-go/oarlock/informer/internal/source"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Object is a pointer to an API object, such as *corev1.Pod.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// AnyObject is the T of an [Informer] whose Go type is known only at run time, as with [Packed].
type AnyObject interface {
	metav1.Object
	runtime.Object
}

// An Informer keeps a cache of one kind. It is client-go's shared informer, so RunWithContext,
// AddTypedEventHandler and GetIndexer work as they do there. It is safe for concurrent use.
//
// It retries every failed request until its context ends. [WaitForSync] and [Informer.Err] report the failures.
type Informer[T Object] struct {
	cache.TypedSharedIndexInformer[T]

	listWatch   *listwatch.ListWatch
	kind        string
	namespace   string
	optional    *source.Optional    // nil without WatchOptions.Optional
	metricsName *cache.InformerName // reserved for this informer alone, or nil
}

// Kind returns the name of the watched kind, such as "Pod". A metadata or dynamic informer does not know
// the kind of a custom resource, and returns the resource's name, such as "widgets.example.com".
func (i *Informer[T]) Kind() string { return i.kind }

// Get returns a cached object, which the caller must not change unless the cache is packed. The
// namespace of a cluster-scoped object is "". The error is a NotFound only if the cache has synced and
// lacks the object. Before the first sync it wraps [ErrNotSynced] and the cause, and outside [WatchOptions.Namespace]
// it wraps [ErrNotWatched]. If the transform has failed on the object's latest version, it is that failure.
func (i *Informer[T]) Get(namespace, name string) (T, error) {
	return typed[T](i.GetObject(context.Background(), types.NamespacedName{Namespace: namespace, Name: name}))
}

// Getter returns [Informer.Get] for one namespace, in the form that apply.Cached takes.
func (i *Informer[T]) Getter(namespace string) func(name string) (T, error) {
	return func(name string) (T, error) { return i.Get(namespace, name) }
}

// GetObject is [Informer.Get] for code that does not know T, such as an apply.Cluster.
func (i *Informer[T]) GetObject(_ context.Context, name types.NamespacedName) (runtime.Object, error) {
	if i.namespace != "" && name.Namespace != "" && name.Namespace != i.namespace {
		return nil, fmt.Errorf("read a %s: %q: %w", i.Kind(), name.Namespace, ErrNotWatched)
	}
	return i.listWatch.Get(cache.NamespacedNameAsObjectName(name))
}

func typed[T Object](obj runtime.Object, err error) (T, error) {
	result, _ := obj.(T)
	return result, err
}

// ObjectsByIndex returns the objects that an index has under value, for code that does not know T. It fails if the
// answer could lack an object: before the first sync, and while the transform is failing. unknown is always nil.
func (i *Informer[T]) ObjectsByIndex(index, value string) (objects []any, unknown []string, err error) {
	if err = i.listWatch.WhyIncomplete(); err == nil {
		objects, err = i.GetIndexer().ByIndex(index, value)
	}
	return objects, nil, err
}

// List returns the cached objects, in no particular order. The slice is the caller's, but the objects
// must not be changed unless the cache is packed. A packed cache decodes them all: see [Informer.Matching].
func (i *Informer[T]) List() []T {
	cached := i.GetIndexer().List()
	objects := make([]T, len(cached))
	for n, obj := range cached {
		objects[n] = obj.(T)
	}
	return objects
}

// Matching iterates over the cached objects that are in the namespace and match the selector, in no
// particular order. An empty namespace means all, and so does a nil selector. The loop sees the cache as it
// was when the loop began, and holds no lock.
//
// A packed cache decodes each match as the loop reaches it, and nothing else. The objects of any other
// cache must not be changed.
func (i *Informer[T]) Matching(namespace string, selector labels.Selector) iter.Seq[T] {
	if object.IsNil(selector) {
		selector = labels.Everything()
	}
	return packed.Matching[T](i.GetIndexer(), namespace, selector)
}

// ListMatching returns what [Informer.Matching] yields.
func (i *Informer[T]) ListMatching(namespace string, selector labels.Selector) []T {
	return slices.Collect(i.Matching(namespace, selector))
}

// Err returns nil while the cache is receiving changes, and otherwise says why it is not. It makes no
// request, so it can back a readiness probe.
//
// There is an error before the first sync, while the server is down or refuses the informer, and after the
// informer has stopped. It wraps the server's error. There is also one while the transform has failed on the
// latest version of any object, while a request has gone unanswered for two seconds, and while watches keep
// ending early and without an event. A watch that the server ends in the ordinary way is no error.
func (i *Informer[T]) Err() error { return i.listWatch.Err() }

// Served reports whether the API server serves the resource, as far as the informer knows. It makes no
// request. It is false until the server has first answered, and keeps its value through an outage.
//
// It is meant for [WatchOptions.Optional], with which it turns true within 30 seconds of a CRD's arrival, and
// false when the CRD's removal has closed the watch.
func (i *Informer[T]) Served() bool {
	if i.optional == nil {
		return i.HasSynced() && !apierrors.IsNotFound(i.listWatch.Status().Err)
	}
	served, _ := i.optional.Served()
	return served
}

// ServedChanged returns a channel that is closed when [Informer.Served] next changes. To miss no change,
// call it before Served. Without [WatchOptions.Optional] it returns nil.
func (i *Informer[T]) ServedChanged() <-chan struct{} {
	if i.optional == nil {
		return nil
	}
	_, changed := i.optional.Served()
	return changed
}

var (
	// ErrNotWatched is wrapped by the error of a read from a namespace that the cache does not cover. The
	// object may well exist, so the error is never a NotFound.
	ErrNotWatched = readiness.ErrNotWatched
	// ErrNotSynced is wrapped, with the cause, by the error of a read from a cache that has yet to sync.
	// The error is never a NotFound. Try the read again later.
	ErrNotSynced = readiness.ErrNotSynced
)

// A Syncer is something that [WaitForSync] can wait for. Every cache of this package is one. So are client-go's
// informers, handler registrations and the result of enqueue.Referrers, but they cannot say why they have not synced.
type Syncer interface {
	HasSyncedChecker() cache.DoneChecker
}

// WaitForSync waits until each informer has its first full list and an open watch. It does not start them.
//
// It returns as soon as the server refuses one: Forbidden, Unauthorized, a resource that is not served
// (NotFound) or a bad selector (BadRequest). The error names the verb and the resource, and wraps the
// server's. It also fails for an informer that stops first, or whose transform has failed.
//
// It waits through outages, and through the Forbidden that a restarted server answers until it has loaded
// its roles. When ctx ends, it names each informer that has not synced, and why.
//
// The informers keep retrying after an error. To wait for a permission or a CRD to arrive, call
// WaitForSync in a loop: each refusal is returned only once, so the next call blocks until the server
// has answered again.
func WaitForSync(ctx context.Context, informers ...Syncer) error {
	waits := make([]readiness.Wait, len(informers))
	for n, inf := range informers {
		if object.IsNil(inf) {
			return fmt.Errorf("wait for sync: informer %d of %d is nil", n+1, len(informers))
		}
		if own, ok := inf.(interface{ syncWait() readiness.Wait }); ok {
			waits[n] = own.syncWait()
		} else {
			checker := inf.HasSyncedChecker()
			waits[n] = func(ctx context.Context) (bool, error) {
				if cache.WaitFor(ctx, "", checker) {
					return false, nil
				}
				return false, fmt.Errorf("%s has not synced", checker.Name())
			}
		}
	}
	return readiness.WaitAll(ctx, waits)
}

func (i *Informer[T]) syncWait() readiness.Wait       { return i.listWatch.WaitForSync }
func (m *MultiNamespace[T]) syncWait() readiness.Wait { return m.set.WaitForSync }
func (r *Referenced[T]) syncWait() readiness.Wait     { return r.cache.WaitForSync }
