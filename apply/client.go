package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Object is a pointer to a typed or unstructured Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Client is the part of a generated per-resource client that this package
// calls: clientset.AppsV1().Deployments(namespace) is one, and so is its fake.
// Get must read from the server. To read from a cache, use [Cached].
type Client[T Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

var errNilClient = errors.New("the client is nil")

// route is all that a Client gives access to.
type route struct {
	server    server.Client
	cache     *memo.Cache    // set by Cached
	wrapped   *sync.Once     // set with cache
	cluster   Cluster        // set by ClientFor
	rest      rest.Interface // set for a client of a real clientset
	namespace string         // set with cluster or rest
	broken    bool           // every call of server fails
}

func routeOf[T Object](c Client[T]) route {
	if object.IsNil(c) {
		return routeOf(broken[T](errNilClient))
	}
	if ours, ok := c.(*client[T]); ok {
		return ours.route
	}
	r := route{server: server.Untyped[T](foreign[T]{c})}
	if generated, ok := c.(interface {
		GetClient() rest.Interface
		GetNamespace() string
	}); ok {
		r.rest, r.namespace = generated.GetClient(), generated.GetNamespace()
	}
	return r
}

// foreign is a Client that this package did not make. It marks the context of its reads, in case it wraps a cached one.
type foreign[T Object] struct{ Client[T] }

type foreignKey struct{}

func (f foreign[T]) Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error) {
	return f.Client.Get(context.WithValue(ctx, foreignKey{}, true), name, opts)
}

// client is what [Cached] and [ClientFor] return. Its own methods go to the server.
type client[T Object] struct{ route }

// broken returns a Client whose every call fails with err, for a constructor that has bad arguments and no error result.
func broken[T Object](err error) Client[T] {
	fail := func(context.Context) (dynamic.ResourceInterface, error) { return nil, err }
	return &client[T]{route{server: dynamicClient[object.Object]{resource: fail}, broken: true}}
}

func (c *client[T]) Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error) {
	if c.wrapped != nil && ctx.Value(foreignKey{}) != nil {
		c.wrapped.Do(func() {
			klog.FromContext(ctx).Info("A cached client is behind a wrapper, so its cache is not used: pass the wrapper to apply.Cached instead", "type", reflect.TypeFor[T]().String())
		})
	}
	return as[T](c.server.Get(ctx, name, opts))
}

func (c *client[T]) Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error) {
	return as[T](c.server.Create(ctx, obj, opts))
}

func (c *client[T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	defer c.invalidation(ctx, name)()
	return as[T](c.server.Patch(ctx, name, pt, data, opts, subresources...))
}

func (c *client[T]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	defer c.invalidation(ctx, name)()
	return c.server.Delete(ctx, name, opts)
}

// invalidation returns a function that makes the Memo forget the object, for a caller that writes through the client directly.
func (c *client[T]) invalidation(ctx context.Context, name string) func() {
	if c.cache == nil {
		return func() {}
	}
	known, ok := c.cache.Lookup(name) // only a copy of the object tells its namespace
	if !ok {
		known, _ = c.server.Get(ctx, name, metav1.GetOptions{})
	}
	return func() { c.cache.Invalidate(name, known) }
}

// as gives obj its Go type again.
func as[T Object](obj object.Object, err error) (T, error) {
	typed, ok := obj.(T)
	if err == nil && !ok && obj != nil {
		err = fmt.Errorf("the cluster returned a %T, not a %v", obj, reflect.TypeFor[T]())
	}
	return typed, err
}

// Dynamic makes a Client of a dynamic one. T is *unstructured.Unstructured, or
// a pointer to a typed object that has no generated clientset; that needs its
// TypeMeta filled in or [Options].Scheme set.
func Dynamic[T Object](resource dynamic.ResourceInterface) Client[T] {
	if object.IsNil(resource) {
		return broken[T](errNilClient)
	}
	t := reflect.TypeFor[T]()
	if t.Kind() != reflect.Pointer {
		return broken[T](fmt.Errorf("the type argument of Dynamic must be a pointer to a struct, not %v", t))
	}
	if _, ok := reflect.New(t.Elem()).Interface().(T).DeepCopyObject().(T); !ok {
		return broken[T](fmt.Errorf("%v needs a DeepCopyObject method of its own", t))
	}
	return dynamicClient[T]{resource: func(context.Context) (dynamic.ResourceInterface, error) { return resource, nil }}
}

type dynamicClient[T Object] struct {
	resource func(context.Context) (dynamic.ResourceInterface, error) // a Cluster finds it only when a request is made
	like     T                                                        // gives the Go type if T is an interface
	typer    runtime.ObjectTyper                                      // may be nil
}

func (d dynamicClient[T]) Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error) {
	return d.do(ctx, func(r dynamic.ResourceInterface) (*unstructured.Unstructured, error) { return r.Get(ctx, name, opts) })
}

func (d dynamicClient[T]) Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error) {
	return d.do(ctx, func(r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		u, err := encode.Object(obj, d.typer)
		if err != nil {
			return nil, err
		}
		u.SetManagedFields(obj.GetManagedFields())
		return r.Create(ctx, u, opts)
	})
}

func (d dynamicClient[T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	return d.do(ctx, func(r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return r.Patch(ctx, name, pt, data, opts, subresources...)
	})
}

func (d dynamicClient[T]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	resource, err := d.resource(ctx)
	if err != nil {
		return err
	}
	return resource.Delete(ctx, name, opts)
}

// do makes a request, and gives the answer its Go type.
func (d dynamicClient[T]) do(ctx context.Context, request func(dynamic.ResourceInterface) (*unstructured.Unstructured, error)) (none T, _ error) {
	resource, err := d.resource(ctx)
	if err != nil {
		return none, err
	}
	answer, err := request(resource)
	if err != nil {
		return none, err
	}
	return encode.Into(d.like, answer.Object)
}
