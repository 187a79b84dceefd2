package bundle

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// ErrConcurrentRun means that another run changed the set during this one, so
// the cluster may hold a mix of both. The inventory still covers every member:
// call again once the other run has ended.
var ErrConcurrentRun = inventory.ErrConcurrentRun

// inventoryGrace is how long a cancelled run may take for a write to its inventory.
const inventoryGrace = 2 * time.Second

func evenIfCancelled(ctx context.Context, write func(context.Context) error) error {
	err := write(ctx)
	if err == nil || ctx.Err() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), inventoryGrace)
	defer cancel()
	return write(ctx)
}

// commit checks for an overlapping run, if this one may have written a member.
func (w *writer) commit(ctx context.Context, members []*member) error {
	changed := slices.ContainsFunc(w.entries, Entry.wrote)
	if !changed && !slices.ContainsFunc(w.entries, func(e Entry) bool { return e.Err != nil }) {
		return nil
	}
	written := inventory.NewRecord()
	for _, m := range members {
		if m.mapping != nil && !m.refused {
			written.Add(m.kind(), m.Namespace)
		}
	}
	return evenIfCancelled(ctx, func(ctx context.Context) error { return w.inventory.Commit(ctx, written, changed) })
}

// recheck follows a narrowing or deletion of the inventory, whose earlier record
// is before. It restores that record if a member has appeared in a dropped place.
//
// A run that applies writes members and then reads the inventory. A run that
// prunes writes the inventory and then lists members. So one of them sees the other.
func (r *run) recheck(ctx context.Context, before, after inventory.Record) error {
	if r.dryRun {
		return nil
	}
	droppedNamespaces := before.Namespaces.Difference(after.Namespaces)
	var kinds []schema.GroupKind
	for kind, l := range r.listings {
		if l.mapping != nil && (!after.Kinds.Has(kind) || len(droppedNamespaces) > 0) {
			kinds = append(kinds, kind)
		}
	}
	appeared, found := make([]bool, len(kinds)), false
	r.inParallel(len(kinds), func(i int) {
		namespaces := droppedNamespaces
		if !after.Kinds.Has(kinds[i]) {
			namespaces = before.Namespaces
		}
		if mapping := r.listings[kinds[i]].mapping; mapping.Scope.Name() == "namespace" {
			appeared[i] = slices.ContainsFunc(sets.List(namespaces), func(ns string) bool { return r.hasMembers(ctx, mapping.Resource, ns) })
		} else if !after.Kinds.Has(kinds[i]) {
			appeared[i] = r.hasMembers(ctx, mapping.Resource, metav1.NamespaceAll)
		}
	}, func(i int) { found = found || appeared[i] })
	if !found {
		return nil
	}
	before.Jobs = nil
	return evenIfCancelled(ctx, func(ctx context.Context) error { return r.inventory.Restore(ctx, before) })
}

// hasMembers ignores errors: the run may have just removed the kind, or its own right to list it.
func (r *run) hasMembers(ctx context.Context, resource schema.GroupVersionResource, namespace string) bool {
	list, err := r.client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: inventory.PartOfLabel + "=" + r.id})
	if err != nil {
		return false
	}
	for i := range list.Items {
		if live := &list.Items[i]; live.GetDeletionTimestamp() == nil && r.mayRemove(live) {
			return true
		}
	}
	return false
}
