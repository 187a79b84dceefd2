package engine

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// Snapshot is a live object with its State. It is read-only.
type Snapshot[T Object] struct {
	Object T
	State
}

// State is a live object as one field manager sees it.
type State struct {
	Content map[string]any
	// Applied is what the manager's last apply owns. It is nil if there is no record of one.
	Applied fieldset.Set

	entries []metav1.ManagedFieldsEntry
	manager manager
}

func newSnapshot[T Object](obj T, m manager) (*Snapshot[T], error) {
	content, err := encode.Live(obj)
	return &Snapshot[T]{obj, State{Content: content, manager: m}.withEntries(obj.GetManagedFields())}, err
}

// withEntries returns the state with other managedFields.
func (s State) withEntries(entries []metav1.ManagedFieldsEntry) State {
	s.entries, s.Applied = entries, fieldset.Of(entries, s.manager.applied)
	return s
}

// others returns the fields that would stay if the manager's apply dropped them.
func (s State) others() fieldset.Set {
	return fieldset.Of(s.entries, func(entry metav1.ManagedFieldsEntry) bool { return !s.manager.applied(entry) })
}

// all returns the fields that anyone owns. It shows how the object's lists are keyed.
func (s State) all() fieldset.Set { return s.Applied.Union(s.others()) }

func fieldsOf(entry metav1.ManagedFieldsEntry) fieldset.Set {
	return fieldset.Of([]metav1.ManagedFieldsEntry{entry}, func(metav1.ManagedFieldsEntry) bool { return true })
}

// changedPaths returns the paths at which the manager's write changed the content.
func changedPaths(before, after State) []string {
	ours := before.Applied.Union(fieldset.Of(after.entries, after.manager.wrote))
	return fieldset.Diff(before.Content, after.Content, ours, before.others().Union(after.others()))
}

// manager is the caller's field manager. Its methods classify the entries of managedFields.
type manager struct {
	name  string
	adopt []string
}

func (m manager) wrote(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == m.name && entry.Subresource == ""
}

func (m manager) applied(entry metav1.ManagedFieldsEntry) bool {
	return m.wrote(entry) && entry.Operation == metav1.ManagedFieldsOperationApply
}

func (m manager) adopts(entry metav1.ManagedFieldsEntry) bool {
	return (slices.Contains(m.adopt, entry.Manager) || m.replaced(entry)) && entry.Subresource == "" && entry.FieldsV1 != nil && !m.applied(entry)
}

const replacerPrefix = "oarlock-replace-v1:"

// replacer is the field manager of the writes that are not applies. Its entry is
// removed at once, and is adopted if the process was stopped before that. The name
// is therefore a stored format.
func (m manager) replacer() string {
	const maxLength = 128 // the server's limit
	name := replacerPrefix + m.name
	return strings.ToValidUTF8(name[:min(len(name), maxLength)], "")
}

func (m manager) replaced(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, replacerPrefix) && entry.Manager == m.replacer()
}
