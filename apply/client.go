package apply

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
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

// unwrap separates the client that reaches the server from what is attached to it. cached is nil unless c is [Cached].
func unwrap[T Object](c Client[T]) (server engine.Client[T], cached *memo.Client[T], hook engine.Hook[T]) {
	server, hook = engine.SplitHook(c)
	server, cached = memo.Split(server)
	return server, cached, hook
}

// broken returns a Client whose every call fails with err.
func broken[T Object](err error) Client[T] { return engine.Broken[T]{Err: err} }
