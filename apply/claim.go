package apply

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

// claim returns the managedFields that live needs before the apply, or nil if it has them.
func (r *request[T]) claim(live *snapshot[T]) ([]metav1.ManagedFieldsEntry, error) {
	managers, released, err := r.releaseRollingUpdate(live)
	if err != nil {
		return nil, err
	}
	// csaupgrade merges one Update entry for each name, and discards the others.
	names := sets.New[string]()
	merge := func(entry *metav1.ManagedFieldsEntry) {
		entry.Manager, entry.Operation = "\x00"+strconv.Itoa(names.Len()), metav1.ManagedFieldsOperationUpdate
		entry.APIVersion = r.gvk.GroupVersion().String()
		names.Insert(entry.Manager)
	}
	for i := range managers {
		if r.adoptable(managers[i]) {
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
	if i := slices.IndexFunc(managers, r.isOurApply); i >= 0 {
		managers[i].APIVersion = r.gvk.GroupVersion().String()
	}
	holder := (&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ManagedFields: managers}}).DeepCopy()
	if err := csaupgrade.UpgradeManagedFields(holder, names, r.opts.FieldManager); err != nil {
		return nil, fmt.Errorf("take over fields: %w", err)
	}
	return holder.ManagedFields, nil
}

func (r *request[T]) adoptable(entry metav1.ManagedFieldsEntry) bool {
	return slices.Contains(r.opts.Adopt, entry.Manager) && entry.Subresource == "" && entry.FieldsV1 != nil && !r.isOurApply(entry)
}

// writeManagers replaces the whole list, so it must not overwrite a later one.
func (r *request[T]) writeManagers(ctx context.Context, live *snapshot[T], managers []metav1.ManagedFieldsEntry) (*snapshot[T], error) {
	patch := map[string]any{"metadata": map[string]any{"managedFields": managers}}
	obj, err := r.patch(ctx, types.MergePatchType, withPreconditions(patch, "", live.object.GetResourceVersion()), nil)
	if r.isObjectNotFound(err) {
		return nil, race{err}
	}
	if err != nil {
		return nil, err
	}
	r.last, err = r.snapshot(obj)
	return r.last, err
}

func (r *request[T]) withManagers(live *snapshot[T], managers []metav1.ManagedFieldsEntry) *snapshot[T] {
	return &snapshot[T]{object: live.object, content: live.content, managers: managers, applied: fieldset.Of(managers, r.isOurApply)}
}

// simulate stands in for the two writes in a dry run, where the second could not
// see the first. It merges locally, and has the server default and validate that.
func (r *request[T]) simulate(ctx context.Context, live *snapshot[T]) (T, error) {
	merged := fieldset.Merge(live.content, r.bodyFor(live), live.applied, r.others(live.managers))
	merged = withPreconditions(merged, live.object.GetUID(), live.object.GetResourceVersion())

	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	var patch []operation
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		patch = append(patch, operation{"add", "/" + name, merged[name]})
	}
	for name := range live.content {
		if merged[name] == nil {
			patch = append(patch, operation{Op: "remove", Path: "/" + name})
		}
	}
	return r.patch(ctx, types.JSONPatchType, patch, nil)
}
