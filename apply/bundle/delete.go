package bundle

import (
	"context"
	"errors"
	"slices"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// DeleteOptions change what one call of [Bundle.Delete] may do.
type DeleteOptions struct {
	// AllowDataLoss lets it remove Namespaces, CRDs, PersistentVolumes and their claims.
	AllowDataLoss bool
	// DryRun changes nothing, and reports what would happen.
	DryRun bool
	// Progress is as in [ApplyOptions].
	Progress func(Entry)
}

// Delete removes the members of the set in reverse order. It finds them through
// the inventory, and so needs no manifests. A member that it keeps is reported
// as Skipped, with the reason.
//
// The last entry is the inventory's. It is Skipped while any member remains, so
// that a later Delete or Apply finds that member, and Absent if there is no such set.
//
// Delete waits for the finalizers of custom resources before it removes what
// may be their operator. Other objects may still be terminating when it returns.
func (b *Bundle) Delete(ctx context.Context, opts DeleteOptions) (Report, error) {
	r, err := b.start(ctx, opts)
	if err != nil {
		return Report{}, err
	}
	last := b.inventoryEntry()
	if r.isNew {
		last.Action = apply.Absent
	} else if err = r.prune(ctx, nil); err != nil || slices.ContainsFunc(r.entries, Entry.remains) {
		last = last.skipped("it is the inventory of the members that remain")
	} else if last.Err = r.deleteInventory(ctx); last.Err == nil {
		last.Action = apply.Deleted
	}
	r.report(last)
	return Report{Entries: r.entries}, errors.Join(err, last.Err)
}

func (r *run) deleteInventory(ctx context.Context) error {
	if err := r.inventory.Delete(ctx); err != nil {
		return err
	}
	return r.recheck(ctx, r.inventory.Clone(), inventory.NewRecord())
}
