package watchkeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/watchstream"
	"github.com/oarlock-go/oarlock/selector"
)

// WatchOptions configures [Watch].
type WatchOptions struct {
	// CustomResource gives the fields of a kind that is not built in. Without it, such a kind
	// can be selected only by its labels, name and namespace.
	CustomResource *selector.CustomResource
}

// Watch runs a plan on storage and yields the events that kube-apiserver would. An object that
// comes to match plan.Rest is Added. One that stops matching is Deleted, in its last matching
// state with the new resource version.
//
// If the plan allows bookmarks, changes that the client does not see yield one now and then, so
// that it can resume from a recent version.
//
// A field that the kind lacks is a BadRequest, returned before storage is read. An API status
// error from storage's List is returned unwrapped. A failure after Watch has returned is sent as an
// Error event, which ends the watch. It also ends when it is stopped, when ctx ends, and when
// storage's changes do. It buffers no changes: a slow reader holds up the iterator.
func Watch(ctx context.Context, storage Storage, plan Plan, opts WatchOptions) (watch.Interface, error) {
	if object.IsNil(storage) {
		return nil, fmt.Errorf("watch %q: the storage is nil", plan.Key)
	}
	if plan.Key == "" || (plan.Recursive && !strings.HasSuffix(plan.Key, "/")) {
		return nil, fmt.Errorf("watch %q: a plan needs a key, and a recursive one must end in a slash", plan.Key)
	}
	v := view{plan: plan, custom: opts.CustomResource, empty: storage.New()}
	if object.IsNil(v.empty) {
		return nil, fmt.Errorf("watch %q: the storage's New returned nil", plan.Key)
	}
	if _, err := v.selects(v.empty); err != nil {
		return nil, err
	}
	start, err := startingPoint(ctx, storage, plan)
	if err != nil {
		return nil, err
	}
	return watchstream.Start(ctx, func(ctx context.Context, send watchstream.Send) error {
		return v.produce(ctx, storage, start, send)
	}), nil
}

// A statusError must not be wrapped, or k8s.io/apiserver answers 500 in place of its code and its Retry-After.
type statusError interface {
	error
	apierrors.APIStatus
}

// startingPoint gives the objects to replay, and the version after which changes follow.
func startingPoint(ctx context.Context, storage Storage, plan Plan) (Snapshot, error) {
	if !plan.Initial && plan.After > 0 {
		return Snapshot{Version: plan.After}, nil
	}
	now, err := storage.List(ctx, plan.Key, plan.Recursive)
	if status, ok := errors.AsType[statusError](err); ok {
		return Snapshot{}, status
	} else if err != nil {
		return Snapshot{}, fmt.Errorf("list %q: %w", plan.Key, err)
	}
	if now.Version < plan.After {
		// This cause makes client-go ask again without a version.
		tooNew := apierrors.NewTimeoutError(fmt.Sprintf("resource version %d is newer than the store's, %d", plan.After, now.Version), 1)
		tooNew.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
		return Snapshot{}, tooNew
	}
	if !plan.Initial {
		now.Objects = nil
	}
	return now, nil
}

// Storage is the store of one resource, as [Watch] needs it. If recursive is true, a method
// covers every key that begins with key, and otherwise that key alone.
//
// Watch never changes the objects that it is given, and sends copies of them, so a store may
// hand out its own as long as it does not change them either.
type Storage interface {
	// New returns an empty object of the resource's kind, which becomes a bookmark. Set its
	// apiVersion and kind if it is unstructured, or if your encoder does not add them.
	New() runtime.Object

	// List returns the current objects. Finding none is not an error.
	List(ctx context.Context, key string, recursive bool) (Snapshot, error)

	// Changes yields every change whose version is above after, in order, and waits for more
	// until ctx ends. An error ends the watch. If the changes no longer reach back that far,
	// yield apierrors.NewResourceExpired, which makes clients list again.
	Changes(ctx context.Context, key string, recursive bool, after uint64) iter.Seq2[Change, error]
}

// Snapshot is the state of a store at one version.
type Snapshot struct {
	// Objects each carry the resource version of their last change.
	Objects []runtime.Object
	// Version is the store's own, which may be newer than that of every object.
	Version uint64
}

// Change is one write to a store. Old is nil for a creation and New for a deletion. Old is
// needed for an update too: it tells an object that enters or leaves a selection from one that
// stays. With neither, the Change reports only that the store has reached Version.
type Change struct {
	// Version is the store's after the write. It becomes the resource version of the event.
	Version  uint64
	Old, New runtime.Object
}

// view decides what the client of a plan sees of a store.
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

// produce sends the initial events, and then one for each change that the client may see.
func (v view) produce(ctx context.Context, storage Storage, start Snapshot, send watchstream.Send) error {
	for _, obj := range start.Objects {
		selected, err := v.selects(obj)
		if selected {
			err = send(watch.Event{Type: watch.Added, Object: obj.DeepCopyObject()})
		}
		if err != nil {
			return err
		}
	}
	if v.plan.InitialEventsEnd {
		end := v.empty.DeepCopyObject()
		err := meta.NewAccessor().SetAnnotations(end, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		if err = cmp.Or(err, sendAt(send, watch.Bookmark, end, start.Version)); err != nil {
			return err
		}
	}
	changes := storage.Changes(ctx, v.plan.Key, v.plan.Recursive, start.Version)
	if changes == nil {
		return errors.New("the storage's Changes returned nil")
	}
	return v.sendChanges(changes, send)
}

// A change that the client does not see becomes a bookmark after this many, or this long, without an event.
const (
	bookmarkChanges  = 100
	bookmarkInterval = time.Minute
)

func (v view) sendChanges(changes iter.Seq2[Change, error], send watchstream.Send) error {
	unsent, lastSent := 0, time.Now()
	for c, err := range changes {
		was, oldErr := v.selects(c.Old)
		is, newErr := v.selects(c.New)
		if err = cmp.Or(err, oldErr, newErr); err != nil {
			return err
		}
		unsent++
		onlyVersion := object.IsNil(c.Old) && object.IsNil(c.New)
		switch {
		case was && is:
			err = sendAt(send, watch.Modified, c.New, c.Version)
		case is:
			err = sendAt(send, watch.Added, c.New, c.Version)
		case was:
			err = sendAt(send, watch.Deleted, c.Old, c.Version)
		case v.plan.Bookmarks && (onlyVersion || unsent >= bookmarkChanges || time.Since(lastSent) >= bookmarkInterval):
			err = sendAt(send, watch.Bookmark, v.empty, c.Version)
		default:
			continue
		}
		if err != nil {
			return err
		}
		unsent, lastSent = 0, time.Now()
	}
	return nil
}

// sendAt sends a copy of obj that has the version.
func sendAt(send watchstream.Send, eventType watch.EventType, obj runtime.Object, version uint64) error {
	obj = obj.DeepCopyObject()
	if err := meta.NewAccessor().SetResourceVersion(obj, strconv.FormatUint(version, 10)); err != nil {
		return err
	}
	return send(watch.Event{Type: eventType, Object: obj})
}
