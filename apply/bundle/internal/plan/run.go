// Package plan holds what applying and pruning have in common: the state of a
// run, the members that the caller wants, and the order of their stages.
package plan

import (
	"context"
	"errors"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// Run is the state of one call of Apply or Delete.
type Run struct {
	Client    *cluster.Client
	Inventory *inventory.Store
	Lister    *inventory.Lister
	DryRun    bool
	// Progress is given each entry as it is reported.
	Progress func(Entry)
	Entries  []Entry
}

// Report adds the outcome for one object. It must be called on the caller's goroutine.
func (r *Run) Report(entry Entry) {
	r.Entries = append(r.Entries, entry)
	r.Progress(entry)
}

// Failures joins the entries' errors. Once ctx has ended every remaining object
// fails with its error, so only the first of those is included.
func (r *Run) Failures(ctx context.Context) error {
	var errs []error
	ended := false
	for _, entry := range r.Entries {
		if entry.Err != nil && errors.Is(entry.Err, ctx.Err()) && !IsLost(entry.Err) {
			if ended {
				continue
			}
			ended = true
		}
		errs = append(errs, entry.Err)
	}
	return errors.Join(errs...)
}

// InventoryEntry names the set's inventory.
func (r *Run) InventoryEntry() Entry {
	resource, name := inventory.Resource(), r.Inventory.Name
	return Entry{GroupVersionKind: resource.GroupVersion().WithKind("ConfigMap"), Resource: resource, Namespace: name.Namespace, Name: name.Name}
}

// HoldsInventory reports whether e is the Namespace of the set's inventory.
func (r *Run) HoldsInventory(e Entry) bool {
	return e.Is(NamespaceKind) && e.Name == r.Inventory.Name.Namespace
}
