package informer

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/share"
)

// CompactOptions configures [Compact]. The zero value drops all managedFields.
type CompactOptions struct {
	// KeepManagers names the field managers whose managedFields entries stay. A cache that backs
	// apply.Cached must keep the FieldManager that it applies with, and the managers that it adopts.
	KeepManagers []string
}

// Compact returns a transform that drops managedFields and makes cached objects share the strings,
// slices, maps and pointers that they have in common. Nothing else about an object changes.
//
// Changing a cached object in place is always a bug. With Compact it also changes other objects: a label
// set on one pod appears on all its replicas. Call DeepCopy first. Appending to a slice never writes
// into shared memory. If you combine Compact with a transform of your own, run yours first.
//
// The transform takes typed, metadata and unstructured objects and custom types, and returns anything
// else as it is. It is idempotent, never returns an error, and fits [WatchOptions], client-go's
// informers.WithTransform and controller-runtime's cache.Options. Any number of informers may use it at
// once, and then share with each other.
//
// Each call of Compact has a table of recent values, which grows on demand to about 3.5 MiB. Secrets, byte
// slices, strings over 2 KiB and kubectl's last-applied annotation never enter it.
func Compact(opts CompactOptions) cache.TransformFunc {
	c := &compactor{keep: slices.Clone(opts.KeepManagers)}
	return func(obj any) (any, error) {
		if obj, ok := obj.(metav1.Object); ok && hasMetadata(obj) {
			if u, ok := obj.(runtime.Unstructured); ok {
				c.unstructured(u)
			} else {
				c.typed(obj)
			}
		}
		return obj, nil
	}
}

type compactor struct {
	keep   []string
	sharer share.Sharer
}

func (c *compactor) typed(obj metav1.Object) {
	entries := obj.GetManagedFields()
	kept := filter(entries, func(e metav1.ManagedFieldsEntry) bool { return slices.Contains(c.keep, e.Manager) })
	if len(kept) < len(entries) {
		obj.SetManagedFields(kept)
	}
	c.sharer.Struct(obj)
}

func (c *compactor) unstructured(obj runtime.Unstructured) {
	content := obj.UnstructuredContent()
	if len(content) == 0 {
		return
	}
	metadata, _ := content["metadata"].(map[string]any)
	if entries, ok := metadata["managedFields"].([]any); ok {
		// The entries are filtered as they are: GetManagedFields would convert them, which is slow and lossy.
		kept := filter(entries, func(e any) bool {
			entry, _ := e.(map[string]any)
			manager, _ := entry["manager"].(string)
			return slices.Contains(c.keep, manager)
		})
		if metadata["managedFields"] = kept; kept == nil {
			delete(metadata, "managedFields")
		}
	}
	if content["kind"] != "Secret" {
		obj.SetUnstructuredContent(c.sharer.Content(content))
	}
}

// filter returns the wanted elements in a new slice, or nil if there are none.
func filter[E any](all []E, wanted func(E) bool) []E {
	var kept []E
	for _, e := range all {
		if wanted(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// hasMetadata reports whether obj's accessors can be called. They cannot on a nil pointer, or on a
// struct that embeds one in place of its ObjectMeta.
func hasMetadata(obj metav1.Object) (ok bool) {
	defer func() { ok = recover() == nil }()
	obj.GetName()
	return
}
