package children

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/decide"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Report says what happened to each child in one pass.
type Report struct {
	// Entries has the applied and kept children in the order of the calls, and then the unwanted ones.
	Entries []Entry
}

// Entry is the outcome for one child. It has an Action or an Err.
type Entry struct {
	GroupVersionKind schema.GroupVersionKind
	Namespace, Name  string

	// Action is Skipped for a child that was left alone on purpose.
	Action apply.Action
	// Changed lists the paths of the fields that an update changed.
	Changed []string
	// Diff has their old and new values, if apply.Options.Diff was set.
	Diff apply.Diff
	// Overwrote names the other field managers whose values the write replaced or removed. See [apply.Result].
	Overwrote []string
	// Loop is nil unless this write is one of many to the child, for one cause.
	Loop *Loop
	// Removed has, by field manager, the paths of others that a repair removed. See [apply.Result].
	Removed map[string][]string
	// Warning is empty unless the write did less than you may expect. See [apply.Result].
	Warning string
	// Reason says why a child was skipped, and Message says so to people.
	Reason  apply.Reason
	Message string
	// Err names the child and wraps the cause.
	Err error
	// Object is what Apply returned, or a copy of a kept child if the cache has it.
	// Otherwise it is nil. It may be a Secret.
	Object apply.Object
}

// Objects returns the children that the owner should have, as the server has them, for rollout.StatusOfAll.
// It lacks a kept child that does not exist: see [Report.Missing].
func (r Report) Objects() []apply.Object {
	objects := make([]apply.Object, 0, len(r.Entries))
	for _, entry := range r.Entries {
		if entry.Object != nil {
			objects = append(objects, entry.Object)
		}
	}
	return objects
}

// Missing names the children that were passed to [Set.Keep] and that Prune did not find, as in "StatefulSet shop/db".
// [Report.Objects] lacks them, so while there are any, a verdict on those objects must not make the owner ready.
func (r Report) Missing() (names []string) {
	for _, entry := range r.Entries {
		if entry.Reason == apply.ReasonKept && entry.Object == nil {
			names = append(names, entry.id().Describe())
		}
	}
	return names
}

// Changes returns the entries of the children that this pass created, updated,
// recreated or deleted. A quiet pass has none, so each is worth an event.
func (r Report) Changes() (changes []Entry) {
	for _, entry := range r.Entries {
		if entry.isChange() {
			changes = append(changes, entry)
		}
	}
	return changes
}

func (e Entry) skipped(reason apply.Reason) Entry {
	e.Action, e.Reason, e.Message = apply.Skipped, reason, decide.Messages[reason]
	return e
}

func (e Entry) isChange() bool {
	return e.Action == apply.Created || e.Action == apply.Updated || e.Action == apply.Recreated || e.Action == apply.Deleted
}

// String gives a line such as "Deployment shop/web: updated (spec.replicas); overwrote kubectl-edit". It names at most three
// paths in each list, to fit an event, and the owner's marks last. It holds no field's value, unless the server quoted one in an error.
func (e Entry) String() string {
	if e.Err != nil {
		return object.Escape("failed to " + e.Err.Error())
	}
	text := object.DescribeOutcome(e.id().Describe(), string(e.Action), cmp.Or(e.Message, firstPaths(e.Changed)), e.Removed, firstPaths)
	if unnamed := slices.DeleteFunc(slices.Clone(e.Overwrote), func(manager string) bool { return e.Removed[manager] != nil }); len(unnamed) > 0 {
		text += "; overwrote " + firstThree(unnamed)
	}
	if e.Loop != nil {
		text += "; " + e.Loop.String()
	}
	if e.Warning != "" {
		text += "; " + e.Warning
	}
	return object.Escape(text)
}

func firstPaths(paths []string) string {
	var users, marks []string
	for _, path := range paths {
		if strings.HasPrefix(path, "metadata.ownerReferences") || strings.Contains(path, mark.Key) || strings.Contains(path, mark.DetachedKey) {
			marks = append(marks, path)
		} else {
			users = append(users, path)
		}
	}
	return firstThree(slices.Concat(users, marks))
}

func firstThree(names []string) string {
	if len(names) > 3 {
		return strings.Join(names[:3], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}

// observe tells Options.Observe of a write or a failure.
func (s *Set) observe(ctx context.Context, entry Entry, dryRun bool) {
	if s.applier.observe != nil && !dryRun {
		s.applier.observe(ctx, s.owner.Object, entry)
	}
}

func (e Entry) id() mark.ID {
	return mark.ID{Kind: e.GroupVersionKind.GroupKind(), Namespace: e.Namespace, Name: e.Name}
}
