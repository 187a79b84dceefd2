package workload

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

const pageSize = 250

// List reads a collection page by page, and returns the items that keep accepts.
// The others are not held in memory.
func List[T, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error),
	opts metav1.ListOptions, keep func(T) bool,
) ([]T, error) {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) })
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	var kept []T
	err := pages.EachListItemWithAlloc(ctx, opts, func(obj runtime.Object) error {
		if item, ok := obj.(T); ok && keep(item) {
			kept = append(kept, item)
		}
		return nil
	})
	return kept, err
}
