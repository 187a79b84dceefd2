package write

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// createHome applies the Namespace that holds the inventory, if it is a member
// and the inventory cannot be written without it.
func (w *writer) createHome(ctx context.Context, members []*plan.Member) error {
	i := w.indexOfHome(members)
	if i < 0 {
		return nil
	}
	if w.Inventory.IsNew {
		w.applyMember(ctx, members[i], nil)
		return nil
	}
	w.list(ctx, members[i:i+1])
	if live, _ := w.listed(members[i]); live == nil || live.GetDeletionTimestamp() == nil {
		return nil
	}
	// The inventory that the run has read goes with the old Namespace.
	w.applyMember(ctx, members[i], nil)
	return w.Inventory.Reload(ctx)
}

func (w *writer) indexOfHome(members []*plan.Member) int {
	return slices.IndexFunc(members, func(m *plan.Member) bool { return w.HoldsInventory(m.Entry) && m.Mapping != nil })
}

// record adds the members' kinds and namespaces to the inventory before anything is written to them.
func (w *writer) record(ctx context.Context, members []*plan.Member) error {
	isNew := w.Inventory.IsNew
	err := w.Inventory.Add(ctx, plan.Places(members))
	if err == nil && w.DryRun && isNew && w.indexOfHome(members) < 0 {
		err = w.Inventory.CheckCreate(ctx)
	}
	if isNew && apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: create the namespace, or add it to the set", err)
	}
	return err
}

// commit checks for an overlapping run, if this one may have written a member.
func (w *writer) commit(ctx context.Context, members []*plan.Member) error {
	changed := slices.ContainsFunc(w.Entries, plan.Entry.Wrote)
	if !changed && !slices.ContainsFunc(w.Entries, func(e plan.Entry) bool { return e.Err != nil }) {
		return nil
	}
	return w.Inventory.Commit(ctx, plan.Places(members), changed)
}

// forgetForbidden takes back the kinds and namespaces that this run recorded and
// was then not allowed to write to. Every later prune would fail to list them.
func (w *writer) forgetForbidden(ctx context.Context, members []*plan.Member, before inventory.Record) error {
	forbidden := inventory.NewRecord()
	for _, m := range members {
		if m.Forbidden {
			forbidden.Add(m.Kind(), m.Namespace)
		}
	}
	return w.Inventory.Remove(ctx, forbidden.Without(before).Without(plan.Places(members)))
}

// hasRun reports whether m is a Job that was created earlier, exactly as it is now given.
func (w *writer) hasRun(m *plan.Member) bool {
	return m.JobHash != "" && w.Inventory.Jobs[m.JobKey()] == m.JobHash
}

// recordJobs notes the Jobs that a TTL will remove. It comes after they are
// created, so a crash in between may run a Job twice, but never skips one.
func (w *writer) recordJobs(ctx context.Context, batch []*plan.Member) error {
	started := map[string]string{}
	for _, m := range batch {
		if m.JobHash == "" || m.Object == nil || w.hasRun(m) {
			continue
		}
		if ttl, _, _ := unstructured.NestedFieldNoCopy(m.Object.Object, "spec", "ttlSecondsAfterFinished"); ttl != nil {
			started[m.JobKey()] = m.JobHash
		}
	}
	if len(started) == 0 {
		return nil
	}
	return w.Inventory.AddJobs(ctx, started)
}
