package engine

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/redact"
)

// secretClient removes a Secret's old and new values from the error of each write.
// That is done at the source, so that the words which the engine adds stay whole.
// A read sends no values, and its error is left alone.
type secretClient[T Object] struct {
	Client[T]
	request *Request[T]
}

func (c secretClient[T]) redact(err error) error {
	if last := c.request.Last; last != nil {
		return redact.Error(err, c.request.Desired.body, last.Content)
	}
	return redact.Error(err, c.request.Desired.body)
}

func (c secretClient[T]) Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error) {
	created, err := c.Client.Create(ctx, obj, opts)
	return created, c.redact(err)
}

func (c secretClient[T]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	patched, err := c.Client.Patch(ctx, name, pt, data, opts, subresources...)
	return patched, c.redact(err)
}

func (c secretClient[T]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	return c.redact(c.Client.Delete(ctx, name, opts))
}
