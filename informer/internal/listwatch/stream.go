package listwatch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/internal/retry"
)

// settle is how long a silent watch must stay open before it ends an outage. A restarted server accepts
// a watch first, and only then says that its resourceVersion is too old.
const settle = 500 * time.Millisecond

// A stream passes the events of one watch to the reflector, and records what they say of its health.
type stream struct {
	lw      *ListWatch
	listing bool // the events so far are the initial state
	out     chan watch.Event
	cancel  context.CancelFunc
	done    chan struct{}
}

func (lw *ListWatch) relay(ctx context.Context, in watch.Interface, listing bool) watch.Interface {
	ctx, cancel := context.WithCancel(ctx)
	s := &stream{lw: lw, listing: listing, out: make(chan watch.Event), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(s.done)
		defer in.Stop()
		s.run(ctx, in.ResultChan())
		lw.status.watchClosed()
		// The reflector sees the end of ctx for itself, and would log a closed channel as a fault.
		if ctx.Err() == nil {
			close(s.out)
		}
	}()
	return s
}

func (s *stream) ResultChan() <-chan watch.Event { return s.out }

func (s *stream) Stop() {
	s.cancel()
	<-s.done
}

func (s *stream) run(ctx context.Context, in <-chan watch.Event) {
	status := &s.lw.status
	var settled <-chan time.Time // not nil while the watch has yet to prove itself
	switch {
	case s.listing:
	case status.failing():
		settled = time.After(settle)
	default:
		status.watching()
	}

	for {
		select {
		case <-ctx.Done():
			return
		case <-settled:
			settled = nil
			status.watching()
		case event, open := <-in:
			switch {
			case !open:
				s.closed(ctx)
				return
			case event.Type == watch.Error:
				s.failed(ctx, event)
				return
			case event.Type != watch.Bookmark:
				event.Object = s.lw.transformEvent(ctx, event)
			}
			if !s.send(ctx, event) {
				return
			}
			if settled != nil || s.listing && endsList(event) {
				settled, s.listing = nil, false
				status.watching()
			}
		}
	}
}

func (s *stream) send(ctx context.Context, event watch.Event) bool {
	select {
	case <-ctx.Done():
		return false
	case s.out <- event:
		return true
	}
}

// closed paces the reflector, which starts a list that was cut short again without any pause.
func (s *stream) closed(ctx context.Context) {
	if s.listing {
		err := errors.New("the stream ended before the list did")
		s.lw.report(ctx, "watch", err)
		retry.Sleep(ctx, pause(err, 0))
	}
}

func (s *stream) failed(ctx context.Context, event watch.Event) {
	err := apierrors.FromObject(event.Object)
	s.lw.status.watchClosed()
	switch {
	case apierrors.IsTooManyRequests(err):
		// The reflector would ignore Retry-After. Once the watch closes, it opens the same one again.
		s.lw.report(ctx, "watch", err)
		retry.Sleep(ctx, pause(err, 0))
	case s.listing:
		// The reflector falls back to a plain list at once, and that decides.
		s.send(ctx, event)
	case apierrors.HasStatusCause(err, "ClientWatchDecoding"):
		// Most often the connection broke, which calls for no new list. If it is an event that cannot be
		// read, the next watch ends at once, and then the reflector does list.
		s.lw.report(ctx, "watch", err)
	default:
		s.lw.report(ctx, "watch", err)
		s.send(ctx, event)
	}
}

func endsList(event watch.Event) bool {
	obj, ok := event.Object.(metav1.Object)
	return ok && event.Type == watch.Bookmark && obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}
