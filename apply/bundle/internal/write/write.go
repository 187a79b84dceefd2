// Package write applies the members of a set, stage by stage.
package write

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// Options are those of bundle.ApplyOptions that concern writing.
type Options struct {
	Adopt         bool
	AdoptManagers []string
	Recreate      bool
	Scheme        runtime.ObjectTyper
	// Prune means that the run goes on to prune, so a member that is in the way may go early.
	Prune bool
	// Memo outlives the run, and saves requests in the next.
	Memo *apply.Memo
}

type writer struct {
	*plan.Run
	Options
	crdsReady time.Time
	setNames  func() map[string]string
	unblocker *unblocker
}

// Members records the members in the inventory, applies them, and reports each.
func Members(ctx context.Context, run *plan.Run, members []*plan.Member, opts Options) error {
	w := &writer{Run: run, Options: opts}
	w.setNames = sync.OnceValue(func() map[string]string { return inventory.SetNames(ctx, run.Client) })
	w.unblocker = newUnblocker(w, members)
	store := &plan.Member{Step: plan.Step{Entry: w.InventoryEntry()}, Desired: &unstructured.Unstructured{}}
	w.Inventory.Unblock = func(ctx context.Context, err error) error { return w.unblocker.unblock(ctx, store, err) }
	defer func() { w.Inventory.Unblock = nil }()
	defer w.unblocker.reportDeleted()

	if err := w.createHome(ctx, members); err != nil {
		return err
	}
	before := w.Inventory.Clone()
	if err := w.record(ctx, members); err != nil {
		for _, m := range members {
			if m.HasOutcome() {
				w.Report(m.Entry)
			}
		}
		return errors.Join(w.Failures(ctx), err)
	}
	var errs []error
	for stage, batch := range plan.Stages(members) {
		errs = append(errs, w.applyStage(ctx, stage, batch))
	}
	err := w.commit(ctx, members)
	if err == nil {
		err = w.forgetForbidden(ctx, members, before)
	}
	return errors.Join(w.Failures(ctx), errors.Join(errs...), err)
}

func (w *writer) applyStage(ctx context.Context, stage plan.Stage, batch []*plan.Member) error {
	w.list(ctx, batch)
	earlier := w.Entries
	w.Client.InParallel(len(batch), func(i int) { w.applyMember(ctx, batch[i], earlier) }, func(i int) { w.Report(batch[i].Entry) })
	switch stage {
	case plan.Foundations:
		w.waitDiscovered(ctx, batch)
		w.crdsReady = time.Now()
	case plan.Workloads:
		return w.recordJobs(ctx, batch)
	}
	return nil
}

// list finds the live members of the batch's kinds. A kind that this run has defined has none.
func (w *writer) list(ctx context.Context, batch []*plan.Member) {
	kinds := map[schema.GroupKind]*meta.RESTMapping{}
	for _, m := range batch {
		switch {
		case m.Mapping == nil:
		case m.CRD != nil && m.CRD.Action == apply.Created:
			w.Lister.Listings[m.Kind()] = &inventory.Listing{Mapping: m.Mapping}
		default:
			kinds[m.Kind()] = m.Mapping
		}
	}
	w.Lister.List(ctx, kinds)
}

func (w *writer) waitDiscovered(ctx context.Context, batch []*plan.Member) {
	var defined []*meta.RESTMapping
	for _, m := range batch {
		if m.Is(plan.CRDKind) && m.Wrote() && !w.DryRun {
			defined = append(defined, cluster.ServedBy(m.Desired)...)
		}
	}
	w.Client.WaitDiscovered(ctx, defined)
}
