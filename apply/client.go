package apply

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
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

// usable returns c, or a stand-in that fails every call if c is nil.
func usable[T Object](c Client[T]) Client[T] {
	if encode.IsNil(c) {
		return unusable[T]{errNilClient}
	}
	return c
}

// unusable is what a constructor with no error result makes of bad arguments.
type unusable[T Object] struct{ err error }

func (u unusable[T]) Get(context.Context, string, metav1.GetOptions) (none T, _ error) {
	return none, u.err
}

func (u unusable[T]) Create(context.Context, T, metav1.CreateOptions) (none T, _ error) {
	return none, u.err
}

func (u unusable[T]) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (none T, _ error) {
	return none, u.err
}

func (u unusable[T]) Delete(context.Context, string, metav1.DeleteOptions) error { return u.err }
