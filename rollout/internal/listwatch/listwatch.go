// Package listwatch keeps a handler up to date with one collection for the length
// of a wait.
//
// It does not use a reflector. That would need the top-level clientset to work
// on fakes, would only log Forbidden, and backs off for up to a minute.
package listwatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/retry"
)

const (
	tick = 100 * time.Millisecond
	// The delay between attempts doubles, plus jitter.
	initialDelay, maxDelay = 25 * time.Millisecond, time.Second
	// A watch that lasts this long resets the backoff.
	steady = 10 * time.Second
	// A server that has just come back refuses requests until it has loaded its
	// roles and kinds. For this long after an outage, a refusal is not final.
	warmUp = 10 * time.Second
)

// A Handler is called from one goroutine.
type Handler interface {
	Update(obj runtime.Object)
	// Delete gives the last state of an object that is gone.
	Delete(obj runtime.Object)
	// Retain says that whatever is not among these does not exist.
	Retain(all []runtime.Object)
	// Tick is called several times a second, but not during an outage. The
	// handler has been told of the changes up to asOf.
	Tick(ctx context.Context, asOf time.Time)
	// Done ends the loop.
	Done() bool
}

// A Loop lists and watches one collection.
type Loop struct {
	List    func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch   func(context.Context, metav1.ListOptions) (watch.Interface, error)
	Options metav1.ListOptions
	// Tried, if set, is called after each list, whether or not it succeeded.
	Tried func()

	listed  bool  // a list has succeeded
	lastErr error // why the handler is not being kept up to date now
}

// Run keeps h up to date until h is done, ctx ends or a request meets a lasting error. When
// ctx ends it returns the error that it was then retrying, if any.
func (l *Loop) Run(ctx context.Context, h Handler) error {
	var outage time.Time
	backoff := retry.Backoff{Initial: initialDelay, Max: maxDelay}
	for ctx.Err() == nil {
		start := time.Now()
		err := l.listAndWatch(ctx, h)
		if h.Done() {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if retry.IsLasting(err) && time.Since(outage) > warmUp {
			return err
		}
		if _, answered := retry.Status(err); l.listed && err != nil && !answered {
			outage = time.Now()
		}
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			l.lastErr = err
		}
		if time.Since(start) > steady {
			backoff.Reset()
		}
		delay := backoff.Delay(err)
		klog.FromContext(ctx).V(4).Info("Watch ended, listing again", "err", err, "delay", delay)
		retry.Sleep(ctx, delay)
	}
	return l.lastErr
}

func (l *Loop) listAndWatch(ctx context.Context, h Handler) error {
	opts := l.Options
	items, err := l.sync(ctx, h, &opts)
	if err != nil || h.Done() {
		return err
	}
	w, err := l.Watch(ctx, opts)
	if err != nil {
		return err
	}
	defer w.Stop()
	l.lastErr = nil

	if !haveVersions(items) {
		// Storage without versions, as in a fake, cannot replay a delete that
		// came between the list and the watch. Later deletes are in the queue.
		if items, _, err = l.list(ctx); err != nil {
			return err
		}
		for range len(w.ResultChan()) {
			if err := deliver(<-w.ResultChan(), h); err != nil {
				return err
			}
		}
		h.Retain(items)
	}
	return relay(ctx, w, h)
}

// sync gives h the whole collection, and sets opts to watch from there on.
func (l *Loop) sync(ctx context.Context, h Handler, opts *metav1.ListOptions) (items []runtime.Object, err error) {
	if l.Tried != nil {
		defer l.Tried()
	}
	asOf := time.Now()
	if items, opts.ResourceVersion, err = l.list(ctx); err != nil {
		return nil, err
	}
	l.listed = true
	for _, item := range items {
		h.Update(item)
	}
	h.Retain(items)
	h.Tick(ctx, asOf)
	return items, nil
}

func (l *Loop) list(ctx context.Context) (items []runtime.Object, version string, err error) {
	list, err := l.List(ctx, l.Options)
	if err != nil {
		return nil, "", err
	}
	head, err := meta.ListAccessor(list)
	if err == nil {
		items, err = meta.ExtractList(list)
	}
	if err != nil {
		return nil, "", apierrors.NewBadRequest(fmt.Sprintf("the client lists a %T: %v", list, err))
	}
	return items, head.GetResourceVersion(), nil
}

func haveVersions(items []runtime.Object) bool {
	return slices.ContainsFunc(items, func(item runtime.Object) bool {
		m, ok := item.(metav1.Object)
		return ok && m.GetResourceVersion() != ""
	})
}

// relay passes events on until the watch ends. Whenever h has been busy for
// long, it gets time to catch up on events before the next tick.
func relay(ctx context.Context, w watch.Interface, h Handler) error {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for !h.Done() {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			h.Tick(ctx, time.Now())
			timer.Reset(tick)
		case event, open := <-w.ResultChan():
			if !open {
				return nil
			}
			start := time.Now()
			if err := deliver(event, h); err != nil {
				return err
			}
			if time.Since(start) > tick {
				timer.Reset(tick)
			}
		}
	}
	return nil
}

func deliver(event watch.Event, h Handler) error {
	switch event.Type {
	case watch.Error:
		return apierrors.FromObject(event.Object)
	case watch.Deleted:
		h.Delete(event.Object)
	case watch.Added, watch.Modified:
		h.Update(event.Object)
	}
	return nil
}
