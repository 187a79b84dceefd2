package upgrade_test

import (
	"reflect"
	"slices"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// edit is another writer's change to a setting.
type edit struct {
	choice
	// inOurItem is set for a change inside a list item that a release had added. It goes with that item.
	inOurItem bool
	// anonymous is set once managedFields no longer say who made the change. A release that sets the same value then owns it alone.
	anonymous bool
}

// foreignEdit changes a random setting as kubectl edit, a controller's Update, or another
// server-side apply would. Nothing happens if the server refuses the change.
func (h *history) foreignEdit(current release) {
	s := pick(h.random, slices.DeleteFunc(slices.Clone(h.settings), func(s *setting) bool { return s.private }))
	c := s.choose(h.random, 15)
	old, exists := s.get(h.live)
	if !c.omitted && c.value == nil || c.omitted && !exists {
		return
	}
	var edited *unstructured.Unstructured
	var err error
	how := "update"
	if !c.omitted && !exists && h.random.IntN(2) == 0 {
		how = "apply"
		part := object{"apiVersion": h.base["apiVersion"], "kind": h.base["kind"], "metadata": object{"name": h.name}}
		s.set(part, c.value)
		edited, err = h.resource.Apply(h.t.Context(), h.name, &unstructured.Unstructured{Object: part}, metav1.ApplyOptions{FieldManager: "applier of " + s.name, Force: true})
	} else {
		edited, err = h.update(h.live, []edit{{choice: c}}, false)
	}
	if apierrors.IsInvalid(err) || how == "apply" && err != nil {
		return
	}
	require.NoError(h.t, err)
	h.t.Logf("foreign %s: %s = %s (removed: %t)", how, s.name, show(c.value), c.omitted)
	h.shareEnclosingParts(h.live, edited.Object)
	h.live = edited.Object
	switch now, _ := s.get(h.live); {
	case c.omitted:
		delete(h.edits, s)
	case !reflect.DeepEqual(old, now):
		earlier, editedBefore := h.edits[s]
		_, ours := s.get(current.manifest(h.base))
		h.edits[s] = edit{choice: c, inOurItem: s.last().item != "" && exists && ours && (!editedBefore || earlier.inOurItem)}
	}
}

// shareEnclosingParts notes the maps, lists and list items that another writer has added or emptied.
func (h *history) shareEnclosingParts(before, after object) {
	for _, s := range h.settings {
		for _, part := range s.enclosing() {
			old, existed := part.get(before)
			if now, exists := part.get(after); exists && (!existed || isEmpty(now) && !isEmpty(old)) {
				h.shared = append(h.shared, part)
			}
		}
	}
}

func (h *history) update(obj object, edits []edit, dryRun bool) (*unstructured.Unstructured, error) {
	obj = runtime.DeepCopyJSON(obj)
	for _, e := range edits {
		if e.omitted {
			e.remove(obj)
		} else {
			e.set(obj, e.value)
		}
	}
	// Whoever switches to OnDelete has to remove the defaults of a rolling update too.
	if strategy := asObject(asObject(obj["spec"])["updateStrategy"]); strategy["type"] == "OnDelete" {
		delete(strategy, "rollingUpdate")
	}
	opts := metav1.UpdateOptions{FieldManager: "editor"}
	if dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	return h.resource.Update(h.t.Context(), &unstructured.Unstructured{Object: obj}, opts)
}

// wipeManagedFields does what a restore from a backup does.
func (h *history) wipeManagedFields() {
	h.t.Log("managedFields are wiped")
	wiped, err := h.resource.Patch(h.t.Context(), h.name, types.MergePatchType, []byte(`{"metadata":{"managedFields":[{}]}}`), metav1.PatchOptions{})
	require.NoError(h.t, err)
	h.live = wiped.Object
	for s, e := range h.edits {
		e.anonymous = true
		h.edits[s] = e
	}
	h.shareEnclosingParts(nil, h.live)
}

// withEdits returns the twin with those edits that do not conflict with its manifest, and forgets the others.
// An edit conflicts if the manifest gives its setting another value, or if the server refuses the two together.
func (h *history) withEdits(twin, manifest object) object {
	sent, want := h.route.encode(manifest), twin
	var kept []edit
	for _, e := range sortedEdits(h.edits) {
		value, written := e.get(manifest)
		_, encoded := e.get(sent)
		stored, isStored := e.get(twin)
		conflicts := e.inOurItem
		if isSet := written && encoded && (value != nil || isStored && stored == nil); isSet {
			probe := runtime.DeepCopyJSON(manifest)
			e.set(probe, e.value)
			if conflicts = e.anonymous || !reflect.DeepEqual(probe, manifest); !conflicts {
				continue // both writers want this value
			}
		}
		if !conflicts {
			edited, err := h.update(twin, append(kept, e), true)
			if conflicts = apierrors.IsInvalid(err); !conflicts {
				require.NoError(h.t, err)
				kept, want = append(kept, e), edited.Object
				h.tally.add("edits kept")
				continue
			}
		}
		h.tally.add("edits undone")
		delete(h.edits, e.setting)
	}
	return want
}
