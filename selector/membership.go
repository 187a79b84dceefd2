package selector

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/selector/internal/kinds"
)

// membership tracks which objects are in a selection.
type membership struct {
	selector Selector
	custom   *CustomResource
	// members holds the last matching state of each, copied because receivers change objects
	// in place. It is nil when no update can move an object in or out.
	members map[types.NamespacedName]runtime.Object
}

func newMembership(s Selector, opts FilterOptions) (*membership, error) {
	m := &membership{selector: s, custom: opts.CustomResource}
	t := termsOf(s)
	if len(t.labels) > 0 || slices.ContainsFunc(t.fields, canChange) {
		m.members = map[types.NamespacedName]runtime.Object{}
	}
	for _, obj := range opts.Known {
		if _, _, err := m.translate(watch.Event{Type: watch.Added, Object: obj}); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func canChange(r fields.Requirement) bool {
	return r.Field != kinds.NameField && r.Field != kinds.NamespaceField
}

// translate records an event and gives the one that a watcher of the selection sees, if any.
func (m *membership) translate(event watch.Event) (_ watch.Event, visible bool, _ error) {
	if event.Type == watch.Bookmark || event.Type == watch.Error {
		return event, true, nil
	}
	matches, err := m.selector.matches(event.Object, m.custom)
	if err != nil || m.members == nil {
		return event, matches, err
	}
	now, err := meta.Accessor(event.Object)
	if err != nil {
		return event, false, err
	}
	key := types.NamespacedName{Namespace: now.GetNamespace(), Name: now.GetName()}
	last, wasMember := m.members[key]
	if matches && event.Type != watch.Deleted {
		m.members[key] = event.Object.DeepCopyObject()
	} else {
		delete(m.members, key)
	}

	switch {
	case matches && !wasMember && event.Type == watch.Modified:
		return watch.Event{Type: watch.Added, Object: event.Object}, true, nil
	case !matches && wasMember:
		err := meta.NewAccessor().SetResourceVersion(last, now.GetResourceVersion())
		return watch.Event{Type: watch.Deleted, Object: last}, true, err
	default:
		return event, matches, nil
	}
}
