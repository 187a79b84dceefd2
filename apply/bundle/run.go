package bundle

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/retry"
)

// run is the state of one call of Apply or Delete. Its maps are written between
// stages, and only read within one.
type run struct {
	*Bundle
	dryRun, allowDataLoss bool
	progress              func(Entry)

	budget    *retry.Budget
	inventory *inventory.Store
	isNew     bool // there was no inventory, so there are no members to list
	listings  map[schema.GroupKind]*listing
	entries   []Entry

	// Each of these does its work at most once in a run.
	refreshMapper func()
	setNames      func() map[string]string
	liveCRDs      func() ([]unstructured.Unstructured, error)
}

func (b *Bundle) start(ctx context.Context, opts DeleteOptions) (*run, error) {
	r := &run{
		Bundle: b, dryRun: opts.DryRun, allowDataLoss: opts.AllowDataLoss, progress: opts.Progress,
		budget:   &retry.Budget{Limit: b.opts.RetryFor},
		listings: map[schema.GroupKind]*listing{},
	}
	r.refreshMapper = sync.OnceFunc(func() { r.resetMapper(ctx) })
	r.liveCRDs = sync.OnceValues(func() ([]unstructured.Unstructured, error) { return r.list(ctx, crdResource(), "", "") })
	r.setNames = sync.OnceValue(func() map[string]string { return b.findSetNames(ctx) })
	var err error
	if r.inventory, err = inventory.Load(ctx, b.client, b.inventoryName, r.budget, r.dryRun); err != nil {
		return nil, err
	}
	r.isNew = r.inventory.Object == nil
	return r, nil
}

func (r *run) report(entry Entry) {
	r.entries = append(r.entries, entry)
	if r.progress != nil {
		r.progress(entry)
	}
}

// inParallel calls work for 0 to n-1, a bounded number at a time. It calls done
// on the caller's goroutine, in order, as the results arrive.
func (r *run) inParallel(n int, work, done func(i int)) {
	var next atomic.Int64
	finished := make(chan int, n)
	for range min(n, r.opts.Concurrency) {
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
