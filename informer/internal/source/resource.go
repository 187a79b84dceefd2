// Package source makes a [listwatch.Source] from each sort of client that package informer takes.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/internal/watchstream"
)

// A Resource is what an informer watches, before any scope is applied.
type Resource struct {
	schema.GroupVersionResource

	Kind    string
	Example runtime.Object // empty
	Client  any            // see [listwatch.Source]
	Open    Opener
}

// An Opener gives the list and watch functions for one namespace, or for all if that is empty.
type Opener func(namespace string) *cache.ListWatch

type client[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Namespaced returns the Opener for a clientset's method, such as CoreV1().Pods.
func Namespaced[L runtime.Object, C client[L]](open func(namespace string) C) Opener {
	return func(namespace string) *cache.ListWatch {
		c := open(namespace)
		list := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return c.List(ctx, opts) }
		return &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: c.Watch}
	}
}

func clusterWide[L runtime.Object, C client[L]](open func() C) Opener {
	return Namespaced(func(string) C { return open() })
}

// Untyped returns the Resource for unstructured objects or metadata.
func Untyped(c any, open Opener, resource schema.GroupVersionResource, example runtime.Object) (Resource, error) {
	var err error
	switch { // some names that no resource can have would change the request's path
	case object.IsNil(c):
		err = errors.New("the client is nil")
	case len(validation.IsDNS1123Label(resource.Resource)) > 0:
		err = errors.New(`the resource must be a plural in lower case, such as "deployments"`)
	case len(validation.IsDNS1123Label(resource.Version)) > 0:
		err = fmt.Errorf(`the version must be one such as "v1", not %q`, resource.Version)
	case resource.Group != "" && len(validation.IsDNS1123Subdomain(resource.Group)) > 0:
		err = fmt.Errorf(`the group must be empty or one such as "apps", not %q`, resource.Group)
	}
	return Resource{GroupVersionResource: resource, Kind: kindOf(resource), Example: example, Client: c, Open: open}, err
}

// Metadata returns the Resource that delivers only the metadata of its objects.
func Metadata(c metadata.Interface, resource schema.GroupVersionResource) (Resource, error) {
	open := Namespaced(func(namespace string) metadata.ResourceInterface { return c.Resource(resource).Namespace(namespace) })
	return Untyped(c, open, resource, &metav1.PartialObjectMetadata{})
}

// ForStruct returns the Resource for objects of example's type. example may be a nil pointer.
func ForStruct(c any, open Opener, resource schema.GroupVersionResource, example runtime.Object) (Resource, error) {
	r, err := Untyped(c, open, resource, nil)
	if err != nil {
		return r, err
	}
	if r.Example = emptyLike(example); r.Example == nil {
		return r, fmt.Errorf("%w: the example must be a pointer to a struct, not %T", errors.ErrUnsupported, example)
	}
	t := reflect.TypeOf(example)
	r.Kind = t.Elem().Name()
	if _, ok := example.(runtime.Unstructured); ok {
		return r, fmt.Errorf("%w: use NewDynamicInformer for unstructured objects", errors.ErrUnsupported)
	}
	// A struct that only embeds another API type inherits a DeepCopyObject that returns the embedded type.
	if !HasMetadata(r.Example.(metav1.Object)) || reflect.TypeOf(r.Example.DeepCopyObject()) != t {
		return r, fmt.Errorf("%w: %T must embed ObjectMeta by value, and have its own DeepCopyObject", errors.ErrUnsupported, example)
	}
	return r, nil
}

// emptyLike returns a new object of example's type, or nil unless that is a pointer to a struct.
func emptyLike(example runtime.Object) runtime.Object {
	if t := reflect.TypeOf(example); t != nil && t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct {
		return reflect.New(t.Elem()).Interface().(runtime.Object)
	}
	return nil
}

// HasMetadata reports whether obj's accessors can be called. They cannot on a nil pointer, or on a
// struct that embeds one in place of its ObjectMeta.
func HasMetadata(obj metav1.Object) (ok bool) {
	defer func() { ok = recover() == nil }()
	obj.GetName()
	return
}

// CheckListType catches a client for another kind than the example's, which the compiler cannot.
func CheckListType(list, example reflect.Type) error {
	if list.Kind() != reflect.Pointer || list.Elem().Kind() != reflect.Struct {
		return nil
	}
	items, ok := list.Elem().FieldByName("Items")
	if !ok || items.Type != reflect.SliceOf(example.Elem()) && items.Type != reflect.SliceOf(example) {
		return fmt.Errorf("the client returns a %v, which is not a list of %v", list, example.Elem())
	}
	return nil
}

// FromListerWatcher returns the Source for requests that are already limited to their scope.
func FromListerWatcher(lw cache.ListerWatcher, example runtime.Object) listwatch.Source {
	kind := fmt.Sprintf("%T", example)
	if !object.IsNil(example) {
		kind = cmp.Or(example.GetObjectKind().GroupVersionKind().Kind, kind)
	}
	requests := cache.ToListerWatcherWithContext(lw)
	open := func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		w, err := requests.WatchWithContext(ctx, opts)
		if _, answered := retry.Status(err); err != nil && opts.SendInitialEvents != nil && !answered && !retry.IsTransient(err) && ctx.Err() == nil {
			// A fake such as FakeControllerSource cannot stream a list, and does not say so. After a refusal, a plain list is tried.
			err = apierrors.NewBadRequest(err.Error())
		}
		return w, err
	}
	return listwatch.Source{Name: kind, Kind: kind, Resource: schema.GroupResource{Resource: kind}, Example: emptyLike(example),
		Client: lw, List: requests.ListWithContext, Watch: open}
}

// Converted returns the Resource that delivers the objects of a dynamic client in example's type.
func Converted(c dynamic.Interface, resource schema.GroupVersionResource, example runtime.Object) (Resource, error) {
	empty := emptyLike(example)
	open := func(namespace string) converter { return converter{c.Resource(resource).Namespace(namespace), empty} }
	return ForStruct(c, Namespaced(open), resource, example)
}

type converter struct {
	client  dynamic.ResourceInterface
	example runtime.Object
}

// List fails if any object does not fit the type. A list without it would say that it does not exist.
func (c converter) List(ctx context.Context, opts metav1.ListOptions) (*metainternalversion.List, error) {
	in, err := c.client.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	out := &metainternalversion.List{
		ListMeta: metav1.ListMeta{ResourceVersion: in.GetResourceVersion(), Continue: in.GetContinue()},
		Items:    make([]runtime.Object, len(in.Items)),
	}
	for i := range in.Items {
		if out.Items[i], err = c.decode(&in.Items[i]); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// Watch ends with an error event at an object that does not fit the type.
func (c converter) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	in, err := retry.CheckWatch(c.client.Watch(ctx, opts))
	if err != nil {
		return nil, err
	}
	return watchstream.Map(ctx, in, func(event watch.Event) (_ watch.Event, keep bool, err error) {
		if u, ok := event.Object.(*unstructured.Unstructured); ok && event.Type != watch.Error {
			event.Object, err = c.decode(u)
		}
		return event, true, err
	}), nil
}

// decode goes through JSON, so that it gives what a generated client would. The unstructured converter is
// faster, but truncates numbers that are too large and does not name the field that fails.
func (c converter) decode(u *unstructured.Unstructured) (runtime.Object, error) {
	out := c.example.DeepCopyObject()
	data, err := json.Marshal(u.Object)
	if err == nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return nil, retry.Final(fmt.Errorf("%s does not fit %T: %w", object.Escape(cache.MetaObjectToName(u).String()), out, err))
	}
	return out, nil
}
