package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// An apply removes only what its manager alone owns. Adoption and a strategy
// switch must remove more, so a first write, which changes no content, moves
// that into our entry of managedFields.

// adoptedEntries returns the managedFields that live needs before the apply, or nil if it has them.
func (d Desired) adoptedEntries(live State, failOnConflict bool) ([]metav1.ManagedFieldsEntry, error) {
	managers, released, err := d.releaseRollingUpdate(live, failOnConflict)
	if err != nil {
		return nil, err
	}
	// csaupgrade merges one Update entry for each name, and discards the others.
	names := sets.New[string]()
	merge := func(entry *metav1.ManagedFieldsEntry) {
		entry.Manager, entry.Operation = "\x00"+strconv.Itoa(names.Len()), metav1.ManagedFieldsOperationUpdate
		entry.APIVersion = d.gvk.GroupVersion().String()
		names.Insert(entry.Manager)
	}
	for i := range managers {
		if live.manager.adopts(managers[i]) {
			merge(&managers[i])
		}
	}
	if released != nil {
		merge(released)
		managers = append(managers, *released)
	}
	if names.Len() == 0 {
		return nil, nil
	}
	if i := slices.IndexFunc(managers, live.manager.applied); i >= 0 {
		managers[i].APIVersion = d.gvk.GroupVersion().String()
	}
	holder := (&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: managers}}).DeepCopy()
	if err := csaupgrade.UpgradeManagedFields(holder, names, live.manager.name); err != nil {
		return nil, fmt.Errorf("take over fields: %w", err)
	}
	return holder.ManagedFields, nil
}

// writeEntries replaces managedFields. It replaces the whole list, so it must not overwrite a later one.
func (s *server[T]) writeEntries(ctx context.Context, live T, entries []metav1.ManagedFieldsEntry) (T, error) {
	patch := map[string]any{"metadata": map[string]any{"managedFields": entries}}
	return s.patch(ctx, types.MergePatchType, withPreconditions(patch, "", live.GetResourceVersion()), nil)
}

// simulateApply stands in for the two writes in a dry run, where the second could not
// see the first. It merges locally, and has the server default and validate that.
func (s *server[T]) simulateApply(ctx context.Context, desired Desired, live *Snapshot[T]) (T, error) {
	merged := fieldset.Merge(live.Content, desired.bodyFor(live.State), live.Applied, live.others())
	merged = withPreconditions(merged, live.Object.GetUID(), live.Object.GetResourceVersion())

	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var patch []operation
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		patch = append(patch, operation{"add", "/" + name, merged[name]})
	}
	for name := range live.Content {
		if merged[name] == nil {
			patch = append(patch, operation{Op: "remove", Path: "/" + name})
		}
	}
	return s.patch(ctx, types.JSONPatchType, patch, nil)
}
