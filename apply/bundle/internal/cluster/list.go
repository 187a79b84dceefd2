package cluster

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/internal/retry"
)

// Query says what to list.
type Query struct {
	Resource  schema.GroupVersionResource
	Namespace string // empty for all
	Selector  string // of labels
	// NoRetry is for a list whose failure the run can ignore.
	NoRetry bool
}

// Each calls visit for each object that q selects.
func (c *Client) Each(ctx context.Context, q Query, visit func(*unstructured.Unstructured)) error {
	_, err := c.Find(ctx, q, func(obj *unstructured.Unstructured) bool {
		visit(obj)
		return false
	})
	return err
}

// Find returns the first object that q selects and match accepts, or nil.
func (c *Client) Find(ctx context.Context, q Query, match func(*unstructured.Unstructured) bool) (*unstructured.Unstructured, error) {
	var list *unstructured.UnstructuredList
	err := c.Budget.Do(ctx, func() (err error) {
		list, err = c.Resource(q.Resource).Namespace(q.Namespace).List(ctx, metav1.ListOptions{LabelSelector: q.Selector})
		if err != nil && q.NoRetry {
			return retry.Final(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		if match(&list.Items[i]) {
			return &list.Items[i], nil
		}
	}
	return nil, nil
}
