package selector

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/watchstream"
	"github.com/oarlock-go/oarlock/selector/internal/kinds"
)

// FilterOptions configures [Selector.Filter].
type FilterOptions struct {
	// Known are the objects as they were where the source starts: the items of the list whose
	// resource version it resumes from. Without them, the first change to such an object
	// arrives as Added if it matches, and its leaving the selection goes unreported.
	// Leave Known empty for a source that begins by replaying the current state.
	Known []runtime.Object
	// CustomResource gives the fields of a kind that declares its own.
	CustomResource *CustomResource
}

// Filter narrows a watch as the API server does. An object that enters the selection is Added.
// One that leaves is Deleted, in its last matching state with the new resource version, so a
// state that does not match is never revealed. Bookmarks and errors pass through. If an object
// cannot be matched, the watch sends an Error event and ends.
//
// The result owns source, and stops it when it is stopped, when ctx ends, or when Filter fails.
// Unless s names only metadata.name and metadata.namespace, it holds a copy of each selected object.
func (s Selector) Filter(ctx context.Context, source watch.Interface, opts FilterOptions) (watch.Interface, error) {
	if object.IsNil(source) {
		return nil, errors.New("filter watch: the source is nil")
	}
	selected := &membership{selector: s, custom: opts.CustomResource}
	canChange := func(r fields.Requirement) bool { return r.Field != kinds.NameField && r.Field != kinds.NamespaceField }
	if all, _ := conjoin(s); !all.Labels.Empty() || slices.ContainsFunc(all.Fields.Requirements(), canChange) {
		selected.members = map[types.NamespacedName]runtime.Object{}
	}
	for _, obj := range opts.Known {
		if _, _, err := selected.translate(watch.Event{Type: watch.Added, Object: obj}); err != nil {
			source.Stop()
			return nil, err
		}
	}
	return filter{watchstream.Map(ctx, source, selected.translate)}, nil
}

// filter is a watch whose Stop returns only once its source has been stopped.
type filter struct{ watch.Interface }

func (f filter) Stop() {
	f.Interface.Stop()
	for range f.ResultChan() { // closed after the source is stopped
	}
}

// membership tracks which objects are in a selection.
type membership struct {
	selector Selector
	custom   *CustomResource
	// members holds the last matching state of each, copied because receivers change objects
	// in place. It is nil when no update can move an object in or out.
	members map[types.NamespacedName]runtime.Object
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
	now, _ := meta.Accessor(event.Object) // an object without metadata cannot be matched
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
