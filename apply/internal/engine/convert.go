package engine

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/internal/kind"
)

// Convert returns obj as an object of like's Go type: obj itself, if it has that type already.
func Convert[T Object](obj Object, like T, typer runtime.ObjectTyper) (none T, _ error) {
	if reflect.TypeOf(obj) == reflect.TypeOf(like) {
		return obj.(T), nil
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
		return none, fmt.Errorf("the cache holds only the metadata of %T", like)
	}
	gvk, err := kind.Of(like, typer)
	if err != nil {
		return none, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return none, err
	}
	converted, err := encode.Into(like, content)
	if _, ok := any(converted).(runtime.Unstructured); ok && err == nil && converted.GetObjectKind().GroupVersionKind() != gvk {
		converted.GetObjectKind().SetGroupVersionKind(gvk) // only a typed obj lacks it, so content is a copy
	}
	return converted, err
}

// As gives a precise type to a Client whose static type O is an interface.
func As[T, O Object](c Client[O]) Client[T] { return as[T, O]{OrBroken(c)} }

type as[T, O Object] struct{ client Client[O] }

func (a as[T, O]) Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error) {
	return a.assert(a.client.Get(ctx, name, opts))
}

func (a as[T, O]) Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error) {
	return a.assert(a.client.Create(ctx, any(obj).(O), opts))
}

func (a as[T, O]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	return a.assert(a.client.Patch(ctx, name, pt, data, opts, subresources...))
}

func (a as[T, O]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	return a.client.Delete(ctx, name, opts)
}

func (as[T, O]) assert(obj O, err error) (T, error) {
	typed, ok := any(obj).(T)
	if err == nil && !ok {
		err = fmt.Errorf("the cluster returned a %T, not a %v", obj, reflect.TypeFor[T]())
	}
	return typed, err
}
