package wait

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/internal/object"
)

// A page has room for the objects of interest and a few others, so that memory
// does not depend on what else is in the collection.
const spareItems, maxPageSize = 16, 500

// everyName is the name in the key of a [Selection].
const everyName = ""

// A snapshot is the state of the named objects of a collection.
type snapshot struct {
	items   []runtime.Object
	found   sets.Set[string] // their names
	takenAt time.Time
	// version is that of the first request, from which a watch misses nothing.
	version string
	// readAt has the later version at which an object was read by name.
	readAt        map[string]string
	lacksVersions bool
}

// list reads the objects that are still waited for. It pages through the collection while that takes
// fewer requests than asking for each by name.
func (g *group) list(ctx context.Context) (snapshot, error) {
	names := g.names()
	state, missing := snapshot{takenAt: time.Now(), found: sets.New[string](), readAt: map[string]string{}}, sets.New(names...)
	opts := metav1.ListOptions{Limit: min(int64(len(names)+spareItems), maxPageSize)}
	for pagesRead := int64(1); missing.Len() > 1; pagesRead++ {
		page, err := g.readPage(ctx, opts, &state, missing)
		if opts.Continue = page.Continue; err != nil || opts.Continue == "" {
			return state, err
		}
		pagesLeft := pagesRead // a guess, if the server gives no count
		if page.RemainingItemCount != nil {
			pagesLeft = max(pagesLeft, *page.RemainingItemCount/opts.Limit)
		}
		if pagesLeft >= int64(missing.Len()) {
			break
		}
	}
	for _, name := range sets.List(missing) {
		page, err := g.readPage(ctx, byName(name), &state, missing)
		if err != nil {
			return state, err
		}
		state.readAt[name] = page.ResourceVersion
	}
	return state, nil
}

func byName(name string) metav1.ListOptions {
	if name == everyName {
		return metav1.ListOptions{}
	}
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
}

// readPage makes one request, and moves the objects that it finds from missing to state.
func (g *group) readPage(ctx context.Context, opts metav1.ListOptions, state *snapshot, missing sets.Set[string]) (metav1.ListMeta, error) {
	var list runtime.Object
	opts.LabelSelector = g.client.LabelSelector
	err := g.limits.request(ctx, g.pacer, func(ctx context.Context) (err error) {
		list, err = g.client.List(ctx, opts)
		return err
	})
	if err != nil {
		return metav1.ListMeta{}, err
	}
	head, err := meta.ListAccessor(list)
	if err == nil {
		err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
			if m, ok := item.(metav1.Object); ok && missing.HasAny(m.GetName(), everyName) && inNamespaceOf(g.all[0], m) {
				state.items = append(state.items, item)
				state.found.Insert(m.GetName())
				missing.Delete(m.GetName())
			}
			return nil
		})
	}
	if err != nil {
		return metav1.ListMeta{}, apierrors.NewBadRequest(fmt.Sprintf("the client lists a %T: %v", list, err))
	}
	state.version = cmp.Or(state.version, head.GetResourceVersion())
	return metav1.ListMeta{ResourceVersion: head.GetResourceVersion(), Continue: head.GetContinue(), RemainingItemCount: head.GetRemainingItemCount()}, nil
}

// predates reports whether an event is older than the state in which its object was read.
func (s snapshot) predates(event watch.Event) bool {
	m, ok := event.Object.(metav1.Object)
	if !ok || object.IsNil(m) || s.readAt[m.GetName()] == s.version {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(m.GetResourceVersion(), s.readAt[m.GetName()])
	return err == nil && order <= 0
}
