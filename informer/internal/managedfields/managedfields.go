// Package managedfields drops managedFields entries from an object that goes into a cache, in such a way
// that writing the object back cannot drop them on the server.
package managedfields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Marker is the manager's name in an entry that marks a list as incomplete.
//
// The API server stores whatever list a write carries, so an incomplete one would erase the other managers.
// However, it ignores a list that it cannot decode, and the marker has no operation. It is never stored.
const Marker = "oarlock-omitted-managers"

// Keep removes the entries of all but the given managers. If some entries go and others stay, it appends
// a [Marker]. It never writes to the old list, and a second call changes nothing.
func Keep(obj metav1.Object, managers []string) {
	if u, ok := obj.(runtime.Unstructured); ok {
		keepUnstructured(u.UnstructuredContent(), managers)
		return
	}
	managerOf := func(entry metav1.ManagedFieldsEntry) string { return entry.Manager }
	if kept, changed := filter(obj.GetManagedFields(), managers, managerOf, metav1.ManagedFieldsEntry{Manager: Marker}); changed {
		obj.SetManagedFields(kept)
	}
}

// keepUnstructured filters the entries as maps, because converting them to structs is slow and lossy.
func keepUnstructured(content map[string]any, managers []string) {
	metadata, _ := content["metadata"].(map[string]any)
	entries, ok := metadata["managedFields"].([]any)
	if !ok {
		return
	}
	managerOf := func(entry any) string {
		fields, _ := entry.(map[string]any)
		manager, _ := fields["manager"].(string)
		return manager
	}
	switch kept, changed := filter(entries, managers, managerOf, any(map[string]any{"manager": Marker})); {
	case len(kept) == 0:
		delete(metadata, "managedFields")
	case changed:
		metadata["managedFields"] = kept
	}
}

func filter[E any](entries []E, managers []string, managerOf func(E) string, marker E) (kept []E, changed bool) {
	for _, entry := range entries {
		if manager := managerOf(entry); manager != Marker && slices.Contains(managers, manager) {
			kept = append(kept, entry)
		}
	}
	changed = len(kept) < len(entries)
	if changed && len(kept) > 0 {
		kept = append(kept, marker)
	}
	return kept, changed
}
