// Package cluster is one run's access to the API server: it retries requests,
// bounds their concurrency, and finds the resource that serves a kind.
package cluster

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// Client serves one call of Apply or Delete. It is safe for concurrent use.
type Client struct {
	dynamic.Interface
	Budget *retry.Budget // shared by all the retries of the run

	mapper        meta.RESTMapper
	metadata      metadata.Interface // may be nil
	concurrency   int
	scans         chan struct{} // a semaphore
	refreshMapper func()        // does its work at most once in a run
}

// New starts a run, which lasts no longer than ctx.
func New(ctx context.Context, client dynamic.Interface, metadata metadata.Interface, mapper meta.RESTMapper, budget *retry.Budget, concurrency int) *Client {
	c := &Client{Interface: client, Budget: budget, mapper: mapper, metadata: metadata, concurrency: concurrency, scans: make(chan struct{}, maxScans)}
	c.refreshMapper = sync.OnceFunc(func() { c.resetMapper(ctx) })
	return c
}

// Objects returns the client for one resource in one namespace, which is empty if the resource has none.
func (c *Client) Objects(resource schema.GroupVersionResource, namespace string) apply.Client[*unstructured.Unstructured] {
	return apply.Dynamic[*unstructured.Unstructured](c.Resource(resource).Namespace(namespace))
}

// Get reads an object once. It returns nil and no error only if the API server itself says that there is none.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	live, err := c.Objects(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	if absence.Proven(err, name) {
		return nil, nil
	}
	return live, err
}

// MayDelete asks the server whether the run could remove an object that it is about to make for itself.
func (c *Client) MayDelete(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) bool {
	return absence.Proven(c.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		return c.Resource(resource).Namespace(namespace).Delete(ctx, name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	}), name)
}

// InParallel calls work for 0 to n-1, a bounded number at a time. It calls done
// on the caller's goroutine, in order, as the results arrive.
func (c *Client) InParallel(n int, work, done func(i int)) {
	finished := make(chan int, n)
	go workqueue.ParallelizeUntil(context.Background(), c.concurrency, n, func(i int) { // Every piece runs, so that each has an outcome.
		work(i)
		finished <- i
	})
	ready := make([]bool, n)
	for i := range n {
		for !ready[i] {
			ready[<-finished] = true
		}
		done(i)
	}
}

// Page sizes. A scan reads objects that are not the set's, and any of them may be
// a megabyte or more, so only small pages keep its memory flat.
const (
	memberPage   = 500
	metadataPage = 100
	scanPage     = 16
	// maxScans is how many scans may hold a page at once.
	maxScans = 4
)

// Query says what to list.
type Query struct {
	Resource  schema.GroupVersionResource
	Namespace string // empty for all
	Selector  string // of labels

	// Members means that the caller keeps every object, so small pages would save nothing.
	Members bool
	// MetadataOf, if set, is the resource's kind, and says that metadata is enough.
	MetadataOf string
	// NoRetry is for a list whose failure the run can ignore.
	NoRetry bool
}

// Each calls visit for each object that q selects. It may visit an object twice.
func (c *Client) Each(ctx context.Context, q Query, visit func(*unstructured.Unstructured)) error {
	_, err := c.Find(ctx, q, func(obj *unstructured.Unstructured) bool {
		visit(obj)
		return false
	})
	return err
}

// Find returns the first object that q selects and match accepts, or nil. It reads a page at a time.
func (c *Client) Find(ctx context.Context, q Query, match func(*unstructured.Unstructured) bool) (*unstructured.Unstructured, error) {
	opts := metav1.ListOptions{LabelSelector: q.Selector, Limit: memberPage}
	if !q.Members {
		if opts.Limit = scanPage; c.readsMetadata(q) {
			opts.Limit = metadataPage
		}
		c.scans <- struct{}{}
		defer func() { <-c.scans }()
	}
	restarted := false
	for {
		page, err := c.Page(ctx, q, opts)
		if retry.IsExpired(err) && opts.Continue != "" && !restarted {
			opts.Continue, restarted = "", true
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			if obj := &item; match(obj) { // A copy, which does not keep the page alive.
				return obj, nil
			}
		}
		switch page.GetContinue() {
		case "":
			return nil, nil
		case opts.Continue:
			return nil, fmt.Errorf("list %s: the server sent the same page twice", q.Resource.GroupResource())
		}
		opts.Continue = page.GetContinue()
	}
}

func (c *Client) readsMetadata(q Query) bool { return q.MetadataOf != "" && c.metadata != nil }

// Page makes one list request for the resource and namespace of q, and retries it. Only opts selects.
func (c *Client) Page(ctx context.Context, q Query, opts metav1.ListOptions) (page *unstructured.UnstructuredList, err error) {
	err = c.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		if c.readsMetadata(q) {
			page, err = c.metadataPage(ctx, q, opts)
		} else {
			page, err = c.Resource(q.Resource).Namespace(q.Namespace).List(ctx, opts)
		}
		if err != nil && q.NoRetry {
			return retry.Final(err)
		}
		return err
	})
	return page, err
}

func (c *Client) metadataPage(ctx context.Context, q Query, opts metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list, err := c.metadata.Resource(q.Resource).Namespace(q.Namespace).List(ctx, opts)
	if err != nil {
		return nil, err
	}
	page := &unstructured.UnstructuredList{Items: make([]unstructured.Unstructured, len(list.Items))}
	page.SetContinue(list.Continue)
	for i := range list.Items {
		if page.Items[i].Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&list.Items[i]); err != nil {
			return nil, err
		}
		page.Items[i].SetGroupVersionKind(q.Resource.GroupVersion().WithKind(q.MetadataOf))
	}
	return page, nil
}
