package informer

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/feed"
)

// Object is a pointer to an API object, such as *corev1.Pod.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// An Informer keeps a cache of one kind. It is client-go's shared informer, so RunWithContext,
// AddTypedEventHandler and GetIndexer work as they do there. It is safe for concurrent use.
//
// It retries every failure until its context ends. [WaitForSync] and [Informer.Err] say what it has met.
type Informer[T Object] struct {
	cache.TypedSharedIndexInformer[T]

	feed     *feed.Feed
	name     string
	kind     string
	resource schema.GroupResource

	returnedRefusal atomic.Uint64 // the last that WaitForSync has returned
}

// Kind returns the name of the watched kind, such as "Pod". A metadata or dynamic informer does not know
// the kind of a custom resource, and returns the resource's name, such as "widgets.example.com".
func (i *Informer[T]) Kind() string { return i.kind }

// Get returns a cached object, which the caller must not change. The namespace of a cluster-scoped
// object is "". The error is a NotFound if the cache lacks the object, as it lacks all before it has synced.
func (i *Informer[T]) Get(namespace, name string) (T, error) {
	var none T
	obj, exists, err := i.GetIndexer().GetByKey(cache.NewObjectName(namespace, name).String())
	if err != nil {
		return none, err
	}
	if typed, ok := obj.(T); exists && ok && typed.GetName() == name {
		return typed, nil
	}
	return none, apierrors.NewNotFound(i.resource, name)
}

// List returns the cached objects, in no particular order. The slice is the caller's, but the objects
// must not be changed.
func (i *Informer[T]) List() []T {
	cached := i.GetIndexer().List()
	objects := make([]T, len(cached))
	for n, obj := range cached {
		objects[n] = obj.(T)
	}
	return objects
}

// Err says why the cache is not being kept fresh now, and is nil when it is. It makes no request, so it
// can back a readiness probe.
//
// It is not nil before the first sync, during an outage or a refusal, while the cache holds an object
// on which the transform failed, and after the informer has stopped. It wraps the server's error.
func (i *Informer[T]) Err() error {
	s := i.feed.Status()
	switch {
	case s.Stopped:
		return fmt.Errorf("watch %s: the informer has stopped", i.name)
	case s.Failure != nil || !s.Opened || !i.HasSynced():
		return whyNotSynced(i.name, s)
	}
	return s.Untransformed
}

// A collection is the part of a client for one resource that an informer calls.
type collection[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// An opener gives the list and watch functions for one namespace, or for all if that is empty.
type opener func(namespace string) feed.Source

func namespaced[L runtime.Object, C collection[L]](open func(namespace string) C) opener {
	return func(namespace string) feed.Source {
		c := open(namespace)
		return feed.Source{
			List:  func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, opts) },
			Watch: c.Watch,
		}
	}
}

func clusterWide[L runtime.Object, C collection[L]](open func() C) opener {
	return namespaced(func(string) C { return open() })
}

// A subject is what an informer watches, before any scope is applied.
type subject struct {
	client   any
	open     opener
	example  runtime.Object
	kind     string
	resource schema.GroupResource
}

func newInformer[T Object](of subject, opts WatchOptions) (*Informer[T], error) {
	scope, err := opts.scope(of.resource)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", of.resource, err)
	}
	name, all := scope.describe(of.resource), of.open(scope.namespace)
	indexers := cache.Indexers{} // never nil, or AddIndexers would panic
	maps.Copy(indexers, opts.Indexers)

	f, err := feed.New(feed.Source{
		Name: name, Kind: of.kind, Example: of.example, Client: of.client,
		List: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, scope.narrow(opts))
		},
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return all.Watch(ctx, scope.narrow(opts))
		},
	}, cache.SharedIndexInformerOptions{ResyncPeriod: opts.ResyncPeriod, Indexers: indexers}, opts.Transform)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	return &Informer[T]{
		TypedSharedIndexInformer: cache.NewTypedSharedIndexInformer[T](f),
		feed:                     f, name: name, kind: of.kind, resource: of.resource,
	}, nil
}

func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || value.Kind() == reflect.Pointer && value.IsNil()
}
