// Package cluster is one run's access to the API server: it retries requests,
// bounds their concurrency, and finds the resource that serves a kind.
package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	"github.com/oarlock-go/oarlock/internal/retry"
)

// Client serves one call of Apply or Delete. It is safe for concurrent use.
type Client struct {
	dynamic.Interface
	// Budget is shared by all the retries of the run.
	Budget *retry.Budget

	mapper      meta.RESTMapper
	metadata    metadata.Interface // may be nil
	concurrency int
	scans       chan struct{} // a semaphore

	// Each of these does its work at most once in a run.
	refreshMapper func()
	definedKinds  func() (map[schema.GroupKind]definition, error)
}

// Options are those of bundle.Options that concern requests.
type Options struct {
	Metadata                metadata.Interface
	Concurrency             int
	RetryFor, MaxRetryDelay time.Duration
}

// New starts a run, which lasts no longer than ctx.
func New(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, opts Options) *Client {
	c := &Client{
		Interface: client, Budget: &retry.Budget{Limit: opts.RetryFor, MaxDelay: opts.MaxRetryDelay},
		mapper: mapper, metadata: opts.Metadata, concurrency: opts.Concurrency, scans: make(chan struct{}, maxScans),
	}
	c.refreshMapper = sync.OnceFunc(func() { c.resetMapper(ctx) })
	c.definedKinds = sync.OnceValues(func() (map[schema.GroupKind]definition, error) { return c.listDefinitions(ctx) })
	return c
}

// Get reads an object once. It returns nil if there is none.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	live, err := c.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return live, nil
}

// InParallel calls work for 0 to n-1, a bounded number at a time. It calls done
// on the caller's goroutine, in order, as the results arrive.
func (c *Client) InParallel(n int, work, done func(i int)) {
	var next atomic.Int64
	finished := make(chan int, n)
	for range min(n, c.concurrency) {
		go func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(i)
				finished <- i
			}
		}()
	}
	ready := make([]bool, n)
	for i := range n {
		for !ready[i] {
			ready[<-finished] = true
		}
		done(i)
	}
}

// IgnoreNotFound returns nil for a NotFound error, and any other as it is.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Preconditions make a delete fail unless the object is still exactly live.
func Preconditions(live metav1.Object) *metav1.Preconditions {
	return &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
}
