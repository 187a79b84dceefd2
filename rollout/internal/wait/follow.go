package wait

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/retry"
)

const (
	tick = 100 * time.Millisecond
	// watchTimeSlice is how long a watch stays open while no other can be opened.
	watchTimeSlice = 10 * time.Second
	// maxWatch ends any watch, since one whose connection has died is silent.
	maxWatch = 5 * time.Minute
	// maxReplay ends the search for a deletion that the collection has never had.
	maxReplay = 10 * time.Second
)

// errRoutineEnd is how a healthy watch ends. The next one needs no pause.
var errRoutineEnd = errors.New("the watch has run its time")

// follow keeps the waiters up to date until all have ended, one has failed, a request meets a lasting
// error, or ctx ends. In that last case it returns the error that it was then retrying, if any.
//
// It does not use a reflector. That would hold the whole collection, need the
// top-level clientset to work on fakes, and only log Forbidden.
func (g *group) follow(ctx context.Context, c Client) error {
	g.client, g.pacer, g.lastErr = c, g.limits.newPacer(), nil
	for failedBefore := false; ctx.Err() == nil; {
		start := time.Now()
		listed, err := g.listAndWatch(ctx)
		if g.done() {
			return nil
		}
		if ctx.Err() != nil || errors.Is(err, errRoutineEnd) {
			failedBefore = false
			continue
		}
		delay, lasting := g.pacer.Failed(err)
		if lasting {
			return err
		}
		if listed && failedBefore && time.Since(start) < watchTimeSlice {
			// Watches keep failing, and each attempt costs a list as well.
			more, _ := g.pacer.Failed(err)
			delay += more
		}
		g.lastErr, failedBefore = cmp.Or(err, errors.New("the server closed the watch")), true
		klog.FromContext(ctx).V(4).Info("Watch ended, listing again", "err", err, "delay", delay)
		g.limits.backOff(ctx, delay)
	}
	return g.lastErr
}

func (g *group) listAndWatch(ctx context.Context) (listed bool, err error) {
	state, err := g.list(ctx)
	if err == nil {
		for _, item := range state.items {
			g.observe(item, false)
		}
		state.lacksVersions, state.items = len(state.items) > 0 && fakes.LackResourceVersions(state.items), nil
		if err = g.retain(ctx, state.found); err == nil {
			g.tick(ctx, state.takenAt)
		}
	}
	if g.afterList(); err != nil || g.done() {
		return false, err
	}
	g.watched = true
	return true, g.limits.watches.do(ctx, func() error { return g.watch(ctx, state) })
}

// watch passes on the changes after state. It returns nil if the server closes the watch early.
func (g *group) watch(ctx context.Context, state snapshot) error {
	var opts metav1.ListOptions
	if names := g.names(); len(names) == 1 {
		opts = byName(names[0])
	}
	opts.ResourceVersion, opts.LabelSelector = state.version, g.client.LabelSelector
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var w watch.Interface
	// A watch counts as a request until the server has answered.
	err := g.limits.requests.do(ctx, func() error {
		return g.pacer.AttemptWithin(ctx, retry.RequestTimeout, func(ctx context.Context) (err error) {
			w, err = retry.CheckWatch(g.client.Watch(ctx, opts))
			return err
		})
	})
	if err != nil {
		return err
	}
	defer w.Stop()
	g.lastErr = nil
	if state.lacksVersions {
		if err := g.findDeletions(ctx, w); err != nil {
			return err
		}
	}
	opened := time.Now()
	err = g.relay(ctx, w, state)
	if closed := err == nil || retry.IsBrokenWatch(err); !closed || g.done() {
		return err
	}
	g.limits.outage.WatchClosed()
	if time.Since(opened) >= retry.ShortWatch {
		return errRoutineEnd
	}
	return err
}

// findDeletions lists again, for storage that cannot replay a delete that came
// between the list and the watch. Later deletes are in the watch's queue.
func (g *group) findDeletions(ctx context.Context, w watch.Interface) error {
	state, err := g.list(ctx)
	if err != nil {
		return err
	}
	for range len(w.ResultChan()) {
		event := <-w.ResultChan()
		if err := g.deliver(event); err != nil || g.done() {
			return err
		}
		if m, ok := event.Object.(metav1.Object); ok && event.Type == watch.Added {
			state.found.Insert(m.GetName()) // it may be newer than the list
		}
	}
	return g.retain(ctx, state.found)
}

// replay shows a [Replayer] the deletion of its object, if the server still remembers that.
func (g *group) replay(ctx context.Context, w Waiter) error {
	r, ok := w.(Replayer)
	if !ok || r.ReplayFrom() == "" {
		return nil
	}
	opts := byName(w.Key().Name)
	opts.ResourceVersion = r.ReplayFrom()
	err := g.limits.request(ctx, g.pacer, func(ctx context.Context) error {
		events, err := retry.CheckWatch(g.client.Watch(ctx, opts))
		if err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, maxReplay)
		defer cancel()
		_, err = watchtools.UntilWithoutRetry(limited, events, func(event watch.Event) (bool, error) {
			if event.Type != watch.Deleted && event.Type != watch.Error {
				return false, nil
			}
			return true, g.deliver(event)
		})
		if limited.Err() != nil {
			return ctx.Err()
		}
		return err
	})
	if retry.IsExpired(err) {
		return nil
	}
	return err
}

// relay passes events on until the watch ends. Whenever the waiters have been busy for
// long, they get time to catch up on events before the next tick.
func (g *group) relay(ctx context.Context, w watch.Interface, state snapshot) error {
	// A watch that had to wait for its turn begins with the events that it missed.
	catchUp := min(max(time.Since(state.takenAt), tick), time.Second)
	opened, timer := time.Now(), time.NewTimer(catchUp)
	defer timer.Stop()
	for !g.done() {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			g.tick(ctx, time.Now())
			if age := time.Since(opened); age > maxWatch || age > watchTimeSlice && g.limits.watches.isFull() {
				return errRoutineEnd
			}
			timer.Reset(tick)
		case event, open := <-w.ResultChan():
			if !open {
				return nil
			}
			if state.predates(event) {
				continue
			}
			start := time.Now()
			if err := g.deliver(event); err != nil {
				return err
			}
			if time.Since(start) > tick {
				timer.Reset(tick)
			}
		}
	}
	return nil
}

func (g *group) deliver(event watch.Event) error {
	switch event.Type {
	case watch.Error:
		return apierrors.FromObject(event.Object)
	case watch.Added, watch.Modified, watch.Deleted:
		g.observe(event.Object, event.Type == watch.Deleted)
	}
	return nil
}
