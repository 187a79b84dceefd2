package informer

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/informer/internal/convert"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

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
	of, err := structTarget(resource, example)
	if err == nil {
		err = checkListType(reflect.TypeFor[L](), reflect.TypeOf(example))
	}
	if err != nil {
		return nil, fmt.Errorf("watch %q: %w", resource.GroupResource(), err)
	}
	client := open(opts.Namespace)
	if object.IsNil(client) {
		return nil, fmt.Errorf("watch %s: the client is nil", of.resource)
	}
	if of.client, of.open = client, namespaced(open); fakes.IsGenerated(client) {
		of.client = fakes.Clientset{}
	}
	return newInformer[T](of, opts)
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
		return nil, fmt.Errorf("watch %s: the kind is cluster-scoped: use Name, Labels or Fields instead of Namespace", resource.GroupResource())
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
	if object.IsNil(c) {
		return nil, fmt.Errorf("watch %s: the client is nil", resource.GroupResource())
	}
	of, err := structTarget(resource, example)
	if err != nil {
		return nil, fmt.Errorf("watch %q: %w", resource.GroupResource(), err)
	}
	of.client, of.open = c, namespaced(func(namespace string) convert.Client {
		return convert.Client{Dynamic: c.Resource(resource).Namespace(namespace), Example: of.example}
	})
	return newInformer[T](of, opts)
}

// structTarget returns a target, without a client, for objects of example's type. example may be a nil pointer.
func structTarget(resource schema.GroupVersionResource, example runtime.Object) (target, error) {
	if err := checkResource(resource); err != nil {
		return target{}, err
	}
	t := reflect.TypeOf(example)
	if t == nil || t.Kind() != reflect.Pointer || t.Elem().Kind() != reflect.Struct {
		return target{}, fmt.Errorf("%w: the example must be a pointer to a struct, not %T", errors.ErrUnsupported, example)
	}
	empty := reflect.New(t.Elem()).Interface().(runtime.Object)
	if _, ok := empty.(runtime.Unstructured); ok {
		return target{}, fmt.Errorf("%w: use NewDynamicInformer for unstructured objects", errors.ErrUnsupported)
	}
	// A struct that only embeds another API type inherits a DeepCopyObject that returns the embedded type.
	if !hasMetadata(empty.(metav1.Object)) || reflect.TypeOf(empty.DeepCopyObject()) != t {
		return target{}, fmt.Errorf("%w: %T must embed ObjectMeta by value, and have its own DeepCopyObject", errors.ErrUnsupported, example)
	}
	return target{example: empty, kind: t.Elem().Name(), resource: resource.GroupResource(), version: resource.Version}, nil
}

// checkListType catches a client for another kind than the example's, which the compiler cannot.
func checkListType(list, example reflect.Type) error {
	if list.Kind() != reflect.Pointer || list.Elem().Kind() != reflect.Struct {
		return nil
	}
	items, ok := list.Elem().FieldByName("Items")
	if !ok || items.Type != reflect.SliceOf(example.Elem()) && items.Type != reflect.SliceOf(example) {
		return fmt.Errorf("the client returns a %v, which is not a list of %v", list, example.Elem())
	}
	return nil
}
