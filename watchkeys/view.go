package watchkeys

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/selector"
)

// view decides what the client of a plan sees of a store. The zero Event means nothing.
type view struct {
	plan   Plan
	custom *selector.CustomResource
	empty  runtime.Object
}

func (v view) selects(obj runtime.Object) (bool, error) {
	switch {
	case object.IsNil(obj):
		return false, nil
	case v.custom != nil:
		return v.custom.Matches(v.plan.Rest, obj)
	default:
		return v.plan.Rest.Matches(obj)
	}
}

func (v view) initial(obj runtime.Object) (watch.Event, error) {
	if selected, err := v.selects(obj); !selected {
		return watch.Event{}, err
	}
	return watch.Event{Type: watch.Added, Object: obj.DeepCopyObject()}, nil
}

func (v view) initialEventsEnd(version uint64) (watch.Event, error) {
	if !v.plan.InitialEventsEnd {
		return watch.Event{}, nil
	}
	event, err := eventAt(watch.Bookmark, v.empty, version)
	if err != nil {
		return watch.Event{}, err
	}
	return event, meta.NewAccessor().SetAnnotations(event.Object, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
}

func (v view) change(c Change) (watch.Event, error) {
	was, err := v.selects(c.Old)
	if err != nil {
		return watch.Event{}, err
	}
	is, err := v.selects(c.New)
	switch {
	case err != nil:
		return watch.Event{}, err
	case was && is:
		return eventAt(watch.Modified, c.New, c.Version)
	case is:
		return eventAt(watch.Added, c.New, c.Version)
	case was:
		return eventAt(watch.Deleted, c.Old, c.Version)
	case v.plan.Bookmarks && object.IsNil(c.Old) && object.IsNil(c.New):
		return eventAt(watch.Bookmark, v.empty, c.Version)
	default:
		return watch.Event{}, nil
	}
}

func eventAt(eventType watch.EventType, obj runtime.Object, version uint64) (watch.Event, error) {
	obj = obj.DeepCopyObject()
	return watch.Event{Type: eventType, Object: obj}, meta.NewAccessor().SetResourceVersion(obj, strconv.FormatUint(version, 10))
}
