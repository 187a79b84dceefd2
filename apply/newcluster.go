package apply

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// ClusterOptions configure [NewCluster].
type ClusterOptions struct {
	// Scheme knows your custom Go types. Built-in and unstructured objects need none.
	Scheme *runtime.Scheme

	// Informers are the caches, each under an example of its kind, such as
	// &appsv1.Deployment{}. You run them. A kind that has none, or whose informer
	// has not synced, is read from the server.
	Informers map[Object]Informer
}

// NewCluster builds a [Cluster] from client-go's parts. It makes no request.
// A mapper that can be reset is reset when it does not know a kind, so that a
// CustomResourceDefinition that was installed later is found.
func NewCluster(c dynamic.Interface, mapper meta.RESTMapper, opts ClusterOptions) (Cluster, error) {
	if object.IsNil(c) || object.IsNil(mapper) {
		return nil, errors.New("a cluster needs a dynamic client and a mapper")
	}
	cluster := &dynamicCluster{client: c, mapper: mapper, scheme: opts.Scheme, informers: map[schema.GroupVersionKind]*informerReader{}}
	if cluster.scheme == nil {
		cluster.scheme = scheme.Scheme
	}
	for example, informer := range opts.Informers {
		switch gvk, err := kind.Of(example, cluster.scheme); {
		case err != nil:
			return nil, fmt.Errorf("a key of ClusterOptions.Informers: %w", err)
		case object.IsNil(informer):
			return nil, fmt.Errorf("the informer for %s is nil", gvk.Kind)
		case cluster.informers[gvk] != nil:
			return nil, fmt.Errorf("there are two informers for %s", gvk.Kind)
		default:
			if cluster.informers[gvk], err = newInformerReader(informer); err != nil {
				return nil, fmt.Errorf("the informer for %s: %w", gvk.Kind, err)
			}
		}
	}
	return cluster, nil
}

type dynamicCluster struct {
	client    dynamic.Interface
	mapper    meta.RESTMapper
	scheme    *runtime.Scheme
	informers map[schema.GroupVersionKind]*informerReader
	mappings  sync.Map // schema.GroupVersionKind to *meta.RESTMapping; a discovery mapper searches every group
}

func (c *dynamicCluster) Scheme() *runtime.Scheme { return c.scheme }

func (c *dynamicCluster) mapping(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if known, ok := c.mappings.Load(gvk); ok {
		return known.(*meta.RESTMapping), nil
	}
	mapper := meta.ToRESTMapperWithContext(c.mapper)
	mapping, err := mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
	if meta.IsNoMatchError(err) {
		meta.MaybeResetRESTMapper(c.mapper)
		mapping, err = mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
	}
	if err == nil {
		c.mappings.Store(gvk, mapping)
	}
	return mapping, err
}

func (c *dynamicCluster) IsNamespaced(ctx context.Context, gvk schema.GroupVersionKind) (bool, error) {
	mapping, err := c.mapping(ctx, gvk)
	return err == nil && mapping.Scope.Name() == meta.RESTScopeNameNamespace, err
}

func (c *dynamicCluster) Client(example Object, namespace string) Client[Object] {
	return mappedClient{c, example, namespace}
}

func (c *dynamicCluster) List(ctx context.Context, example Object, namespace string, selector labels.Selector) ([]Object, error) {
	if _, selectable := selector.Requirements(); !selectable {
		return nil, nil // it would print as "", which selects everything
	}
	client := mappedClient{c, example, namespace}
	resource, err := client.resource(ctx)
	if err != nil {
		return nil, err
	}
	list, err := resource.List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	objects := make([]Object, len(list.Items))
	for i := range list.Items {
		if objects[i], err = client.convert(&list.Items[i], nil); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (c *dynamicCluster) informer(example Object) (*informerReader, schema.GroupVersionKind, error) {
	gvk, err := kind.Of(example, c.scheme)
	switch informer := c.informers[gvk]; {
	case err != nil:
		return nil, gvk, err
	case informer == nil:
		return nil, gvk, fmt.Errorf("there is no informer for %s: %w", gvk.Kind, errors.ErrUnsupported)
	case !informer.HasSynced():
		return nil, gvk, fmt.Errorf("the informer for %s has not synced", gvk.Kind)
	default:
		return informer, gvk, nil
	}
}

func (c *dynamicCluster) GetCached(ctx context.Context, example Object, name types.NamespacedName) (Object, error) {
	informer, gvk, err := c.informer(example)
	if err != nil {
		return nil, err
	}
	item, found, err := informer.get(cache.NamespacedNameAsObjectName(name))
	if err == nil && !found {
		mapping, err := c.mapping(ctx, gvk)
		switch {
		case err != nil:
			return nil, err
		case name.Namespace != "" && mapping.Scope.Name() != meta.RESTScopeNameNamespace:
			return c.GetCached(ctx, example, types.NamespacedName{Name: name.Name})
		}
		return nil, apierrors.NewNotFound(mapping.Resource.GroupResource(), name.Name)
	}
	if err != nil {
		return nil, err
	}
	return cachedObject(item)
}

func (c *dynamicCluster) ListCached(_ context.Context, example Object, index Index, value string) ([]Object, error) {
	informer, _, err := c.informer(example)
	if err != nil {
		return nil, err
	}
	items, err := informer.byIndex(index.Name, value)
	if err != nil {
		// If a concurrent call adds the index first, this fails and the lookup works.
		addErr := informer.AddIndexers(cache.Indexers{index.Name: func(item any) ([]string, error) {
			if obj, ok := item.(Object); ok {
				return index.Values(obj), nil
			}
			return nil, nil
		}})
		if items, err = informer.byIndex(index.Name, value); err != nil {
			return nil, errors.Join(addErr, err)
		}
	}
	objects := make([]Object, len(items))
	for i, item := range items {
		if objects[i], err = cachedObject(item); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func cachedObject(item any) (Object, error) {
	if obj, ok := item.(Object); ok {
		return obj, nil
	}
	return nil, fmt.Errorf("the informer holds a %T, which is no object", item)
}

// mappedClient finds its resource only when it makes a request.
type mappedClient struct {
	cluster   *dynamicCluster
	example   Object
	namespace string
}

func (m mappedClient) resource(ctx context.Context) (dynamic.ResourceInterface, error) {
	gvk, err := kind.Of(m.example, m.cluster.scheme)
	if err != nil {
		return nil, err
	}
	mapping, err := m.cluster.mapping(ctx, gvk)
	if err != nil {
		return nil, err
	}
	resource := m.cluster.client.Resource(mapping.Resource)
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		return resource.Namespace(m.namespace), nil
	}
	return resource, nil
}

func (m mappedClient) convert(u *unstructured.Unstructured, err error) (Object, error) {
	if err != nil {
		return nil, err
	}
	return encode.Into(m.example, u.Object)
}

func (m mappedClient) Get(ctx context.Context, name string, opts metav1.GetOptions) (Object, error) {
	resource, err := m.resource(ctx)
	if err != nil {
		return nil, err
	}
	return m.convert(resource.Get(ctx, name, opts))
}

func (m mappedClient) Create(ctx context.Context, obj Object, opts metav1.CreateOptions) (Object, error) {
	resource, err := m.resource(ctx)
	if err != nil {
		return nil, err
	}
	u, err := encode.Object(obj, m.cluster.scheme)
	if err != nil {
		return nil, err
	}
	u.SetManagedFields(obj.GetManagedFields())
	return m.convert(resource.Create(ctx, u, opts))
}

func (m mappedClient) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (Object, error) {
	resource, err := m.resource(ctx)
	if err != nil {
		return nil, err
	}
	return m.convert(resource.Patch(ctx, name, pt, data, opts, subresources...))
}

func (m mappedClient) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	resource, err := m.resource(ctx)
	if err != nil {
		return err
	}
	return resource.Delete(ctx, name, opts)
}
