package watchkeys

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
// A field that the kind lacks is a BadRequest, returned before storage is read. A failure after
// Watch has returned is sent as an Error event, which ends the watch. It also ends when it is
// stopped, when ctx ends, and when storage's changes do. It buffers no changes: a slow reader
// holds up the iterator.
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
		return produce(ctx, storage, v, start, send)
	}), nil
}

// startingPoint gives the objects to replay, and the version after which changes follow.
func startingPoint(ctx context.Context, storage Storage, plan Plan) (Snapshot, error) {
	if !plan.Initial && plan.After > 0 {
		return Snapshot{Version: plan.After}, nil
	}
	now, err := storage.List(ctx, plan.Key, plan.Recursive)
	if err != nil {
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

// produce sends the initial events, and then one for each change that the client may see.
func produce(ctx context.Context, storage Storage, v view, start Snapshot, send watchstream.Send) error {
	emit := func(event watch.Event, err error) error {
		if err != nil || event.Type == "" {
			return err
		}
		return send(event)
	}
	for _, obj := range start.Objects {
		if err := emit(v.initial(obj)); err != nil {
			return err
		}
	}
	if err := emit(v.initialEventsEnd(start.Version)); err != nil {
		return err
	}
	changes := storage.Changes(ctx, v.plan.Key, v.plan.Recursive, start.Version)
	if changes == nil {
		return errors.New("the storage's Changes returned nil")
	}
	for change, err := range changes {
		if err != nil {
			return err
		}
		if err := emit(v.change(change)); err != nil {
			return err
		}
	}
	return nil
}
