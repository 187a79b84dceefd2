package prune

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

func shrinkInventory(ctx context.Context, run *plan.Run, unused inventory.Record) error {
	before := run.Inventory.Clone()
	if err := run.Inventory.Remove(ctx, unused); err != nil {
		return err
	}
	return checkForOrphans(ctx, run, before, run.Inventory.Record)
}

// Inventory deletes the inventory of a set that has no members left.
func Inventory(ctx context.Context, run *plan.Run) error {
	if err := run.Inventory.Delete(ctx); err != nil {
		return err
	}
	return checkForOrphans(ctx, run, run.Inventory.Clone(), inventory.NewRecord())
}

// checkForOrphans lists the places that the inventory no longer covers. If
// another run has written a member there, it restores the earlier record.
//
// A run that applies writes members and then reads the inventory. A run that
// prunes writes the inventory and then lists members. So one of them sees the other.
func checkForOrphans(ctx context.Context, run *plan.Run, before, after inventory.Record) error {
	if run.DryRun {
		return nil
	}
	dropped := before.Without(after)
	kinds := slices.Collect(maps.Keys(run.Lister.Listings))
	orphans, found := make([]bool, len(kinds)), false
	run.Client.InParallel(len(kinds), func(i int) {
		switch mapping := run.Lister.Listings[kinds[i]].Mapping; {
		case mapping == nil:
		case dropped.Kinds.Has(kinds[i]):
			orphans[i] = hasMembers(ctx, run, mapping, before.Namespaces)
		case mapping.Scope.Name() == meta.RESTScopeNameNamespace:
			orphans[i] = hasMembers(ctx, run, mapping, dropped.Namespaces)
		}
	}, func(i int) { found = found || orphans[i] })
	if !found {
		return nil
	}
	before.Jobs = nil
	return run.Inventory.Restore(ctx, before)
}

// hasMembers ignores errors, since the run may have just removed the kind, or its own right to list it.
func hasMembers(ctx context.Context, run *plan.Run, mapping *meta.RESTMapping, namespaces sets.Set[string]) bool {
	objects, _ := run.Lister.Labelled(ctx, mapping, namespaces, cluster.Query{MetadataOf: mapping.GroupVersionKind.Kind, NoRetry: true})
	for _, live := range objects {
		if live.GetDeletionTimestamp() == nil && run.Inventory.Owns(live) {
			return true
		}
	}
	return false
}
