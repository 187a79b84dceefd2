package cluster

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/internal/retry"
)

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
		page, err := c.page(ctx, q, opts)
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

func (c *Client) page(ctx context.Context, q Query, opts metav1.ListOptions) (page *unstructured.UnstructuredList, err error) {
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
