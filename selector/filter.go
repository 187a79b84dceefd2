package selector

import (
	"context"
	"errors"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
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
	if isNil(source) {
		return nil, errors.New("filter watch: the source is nil")
	}
	selected, err := newMembership(s, opts)
	if err != nil {
		source.Stop()
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	f := &filter{result: make(chan watch.Event), done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(f.done)
		defer close(f.result)
		defer cancel()
		defer source.Stop()
		f.forward(ctx, source.ResultChan(), selected)
	}()
	return f, nil
}

type filter struct {
	result chan watch.Event
	done   chan struct{}
	cancel context.CancelFunc
}

func (f *filter) ResultChan() <-chan watch.Event { return f.result }

func (f *filter) Stop() {
	f.cancel()
	<-f.done
}

func (f *filter) forward(ctx context.Context, events <-chan watch.Event, selected *membership) {
	for {
		select {
		case <-ctx.Done():
			return
		case event, open := <-events:
			if !open {
				return
			}
			event, visible, err := selected.translate(event)
			if err != nil {
				f.send(ctx, errorEvent(err))
				return
			}
			if visible {
				f.send(ctx, event)
			}
			// After an event that was not delivered, no later one may be.
			if ctx.Err() != nil {
				return
			}
		}
	}
}

func (f *filter) send(ctx context.Context, event watch.Event) {
	select {
	case f.result <- event:
	case <-ctx.Done():
	}
}

func errorEvent(err error) watch.Event {
	var status *apierrors.StatusError
	if !errors.As(err, &status) {
		status = apierrors.NewInternalError(err)
	}
	status.ErrStatus.APIVersion, status.ErrStatus.Kind = "v1", "Status" // for a proxy that encodes it
	return watch.Event{Type: watch.Error, Object: &status.ErrStatus}
}

func isNil(source watch.Interface) bool {
	v := reflect.ValueOf(source)
	return source == nil || (v.Kind() == reflect.Pointer && v.IsNil())
}
