package informer

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A target is the resource that an informer watches, before any scope is applied.
type target struct {
	client   any
	open     opener
	example  runtime.Object
	kind     string
	resource schema.GroupResource
	version  string

	// protobuf is optional. It is called for a packed cache, which can then list and watch without decoding.
	protobuf func() (packed.Collection, bool)
}

// source returns the objects of the target that are in scope.
func (t target) source(s scope) listwatch.Source {
	all := t.open(s.namespace)
	source := listwatch.Source{
		Name: s.describe(t.resource), Kind: t.kind, Example: t.example, Client: t.client,
		List: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return all.List(ctx, s.withSelectors(opts))
		},
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			return all.Watch(ctx, s.withSelectors(opts))
		},
	}
	if !object.IsBuiltInGroup(t.resource.Group) {
		// While a conversion webhook is down, the server cannot fill its watch cache, and puts off every request
		// that needs it. Only a paged list without selectors goes to etcd, and fails with the webhook's name.
		source.Diagnose = func(ctx context.Context) error {
			_, err := all.List(ctx, metav1.ListOptions{Limit: 100})
			return err
		}
	}
	return source
}

// An opener gives the list and watch functions for one namespace, or for all if that is empty.
type opener func(namespace string) listwatch.Source

func namespaced[L runtime.Object, C ResourceClient[L]](open func(namespace string) C) opener {
	return func(namespace string) listwatch.Source {
		c := open(namespace)
		return listwatch.Source{
			List:  func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, opts) },
			Watch: c.Watch,
		}
	}
}

func clusterWide[L runtime.Object, C ResourceClient[L]](open func() C) opener {
	return namespaced(func(string) C { return open() })
}
