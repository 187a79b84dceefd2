package engine

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Object is apply.Object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Client is apply.Client.
type Client[T Object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// ErrNilClient is the error of every call on a nil Client.
var ErrNilClient = errors.New("the client is nil")

// OrBroken returns c, or a [Broken] client if c is nil.
func OrBroken[T Object](c Client[T]) Client[T] {
	if object.IsNil(c) {
		return Broken[T]{ErrNilClient}
	}
	return c
}

// Broken is a Client whose every call fails with Err. A constructor that has no
// error result returns one for bad arguments.
type Broken[T Object] struct{ Err error }

// Get fails.
func (b Broken[T]) Get(context.Context, string, metav1.GetOptions) (none T, _ error) {
	return none, b.Err
}

// Create fails.
func (b Broken[T]) Create(context.Context, T, metav1.CreateOptions) (none T, _ error) {
	return none, b.Err
}

// Patch fails.
func (b Broken[T]) Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (none T, _ error) {
	return none, b.Err
}

// Delete fails.
func (b Broken[T]) Delete(context.Context, string, metav1.DeleteOptions) error { return b.Err }
