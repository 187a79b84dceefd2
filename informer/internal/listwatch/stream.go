package listwatch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// A streamed list that sends nothing for this long is given up for a plain list.
	listStall = 20 * time.Second
	// The server ends a watch at the timeout that was asked for. If it is this much later, the connection is dead.
	timeoutSlack = 30 * time.Second
)

// A stream passes the events of one watch to the reflector, and records in the status what they show.
type stream struct {
	lw      *ListWatch
	opts    metav1.ListOptions
	in      watch.Interface
	release func() // ends the request
	out     chan watch.Event
	deliver func(watch.Event) // in place of out, for a stream that runs in its reader's goroutine

	listing    bool      // the events so far are the initial list
	began      time.Time // of the watch, or the end of its list
	events     int       // since began
	progressed bool      // one of those events brought something new

	cancel context.CancelFunc
	done   chan struct{}
}

// start returns the watch for the reflector. Unlike a watch.ProxyWatcher, its Stop waits for the goroutine,
// so that a stream can never change the status after the next one has opened.
func (s *stream) start(ctx context.Context) watch.Interface {
	ctx, s.cancel = context.WithCancel(ctx)
	s.out, s.done, s.began = make(chan watch.Event), make(chan struct{}), time.Now()
	go func() {
		defer close(s.done)
		s.finish(ctx, s.relay(ctx))
		// The reflector sees the end of ctx for itself, and would log a closed channel as a fault.
		if ctx.Err() == nil {
			close(s.out)
		}
	}()
	return s
}

// finish takes the result of relay, and returns when the next request may be made.
func (s *stream) finish(ctx context.Context, err error) {
	s.in.Stop()
	s.release()
	s.lw.status.watchClosed()
	if ctx.Err() == nil {
		s.ended(ctx, err)
	}
}

func (s *stream) ResultChan() <-chan watch.Event { return s.out }

func (s *stream) Stop() {
	s.cancel()
	<-s.done
}

// relay returns when the watch ends, with nil if the server gave no reason.
func (s *stream) relay(ctx context.Context) error {
	// Each channel is nil unless that check is due.
	var proved, stalled, silent, overdue <-chan time.Time
	switch {
	case s.listing:
		stalled = time.After(listStall)
	case s.lw.status.failing():
		proved, silent = time.After(s.lw.shortWatches.probation()), time.After(bookmarkOverdue)
	default:
		s.lw.status.watching()
	}
	if seconds := s.opts.TimeoutSeconds; seconds != nil {
		overdue = time.After(time.Duration(*seconds)*time.Second + timeoutSlack)
	}

	for eventsBefore := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-overdue:
			return nil
		case <-proved:
			proved = nil
			s.lw.status.watching()
		case <-stalled:
			if s.events == eventsBefore {
				return errors.New("the streamed list has stalled")
			}
			stalled, eventsBefore = time.After(listStall), s.events
		case <-silent:
			if err := s.lw.checkForRollback(ctx, s.opts.ResourceVersion); err != nil {
				return err
			}
		case event, open := <-s.in.ResultChan():
			if !open {
				return nil
			}
			if event.Type == watch.Error {
				return apierrors.FromObject(event.Object)
			}
			wasListing := s.listing
			if !s.forward(ctx, event) {
				return nil
			}
			if silent = nil; wasListing && !s.listing || proved != nil && s.progressed {
				proved, stalled = nil, nil
				s.lw.status.watching()
			}
		}
	}
}

// forward reports false if ctx ended first.
func (s *stream) forward(ctx context.Context, event watch.Event) bool {
	s.events++
	switch bookmark, _ := event.Object.(metav1.Object); {
	case event.Type != watch.Bookmark:
		event.Object, s.progressed = s.lw.transformEvent(ctx, event), true
	case bookmark == nil:
	case s.listing && bookmark.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
		s.listing, s.began, s.events, s.progressed = false, time.Now(), 0, false
		s.lw.rolledBack.Store(false)
	case bookmark.GetResourceVersion() != s.opts.ResourceVersion:
		s.progressed = true
	}
	return s.send(ctx, event)
}

func (s *stream) send(ctx context.Context, event watch.Event) bool {
	if s.deliver != nil {
		s.deliver(event)
		return true
	}
	select {
	case <-ctx.Done():
		return false
	case s.out <- event:
		return true
	}
}
