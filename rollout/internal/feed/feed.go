// Package feed keeps a consumer up to date with one collection for the length
// of a wait.
//
// It does not use a reflector. That would need the top-level clientset to work
// on fakes, would only log Forbidden, and backs off for up to a minute.
package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
)

const (
	tick = 100 * time.Millisecond
	// Pauses between attempts double from the first to the last, plus jitter.
	firstPause, lastPause = 25 * time.Millisecond, time.Second
	// A watch that lasts this long starts the pauses afresh.
	steady = 10 * time.Second
	// A server that has just come back refuses requests until it has loaded its
	// roles and kinds. For this long after an outage, a refusal is not final.
	warmUp = 10 * time.Second
)

// A Consumer is called from one goroutine.
type Consumer interface {
	Update(obj runtime.Object)
	// Delete gives the last state of an object that is gone.
	Delete(obj runtime.Object)
	// Retain says that whatever is not among these does not exist.
	Retain(all []runtime.Object)
	// Tick is called several times a second, but not during an outage. The
	// consumer has been told of the changes up to asOf.
	Tick(ctx context.Context, asOf time.Time)
	// Done ends the feed.
	Done() bool
}

// A Feed lists and watches one collection.
type Feed struct {
	List    func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch   func(context.Context, metav1.ListOptions) (watch.Interface, error)
	Options metav1.ListOptions
	// Tried, if set, is called after each list, whether or not it succeeded.
	Tried func()

	listed  bool  // a list has succeeded
	trouble error // why the consumer is not being kept up to date now
}

// Run feeds c until c is done, ctx ends or a request is refused for good. When
// ctx ends it returns the trouble that it was then having, if any.
func (f *Feed) Run(ctx context.Context, c Consumer) error {
	var outage time.Time
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, lastPause) {
		start := time.Now()
		err := f.listAndWatch(ctx, c)
		if c.Done() {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if IsFinal(err) && time.Since(outage) > warmUp {
			return err
		}
		if f.listed && err != nil && !errors.As(err, new(apierrors.APIStatus)) {
			outage = time.Now()
		}
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			f.trouble = err
		}
		if time.Since(start) > steady {
			pause = firstPause
		}
		delay := wait.Jitter(pause, 1)
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			delay = max(delay, time.Duration(seconds)*time.Second)
		}
		klog.FromContext(ctx).V(4).Info("Watch ended, listing again", "err", err, "delay", delay)
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
	return f.trouble
}

// IsFinal reports whether repeating the request that gave err is pointless.
func IsFinal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) ||
		apierrors.IsBadRequest(err) || apierrors.IsInvalid(err) || apierrors.IsMethodNotSupported(err)
}

func (f *Feed) listAndWatch(ctx context.Context, c Consumer) error {
	opts := f.Options
	items, err := f.sync(ctx, c, &opts)
	if err != nil || c.Done() {
		return err
	}
	w, err := f.Watch(ctx, opts)
	if err != nil {
		return err
	}
	defer w.Stop()
	f.trouble = nil

	if !haveVersions(items) {
		// Storage without versions, as in a fake, cannot replay a delete that
		// came between the list and the watch. Later deletes are in the queue.
		if items, _, err = f.list(ctx); err != nil {
			return err
		}
		for range len(w.ResultChan()) {
			if err := deliver(<-w.ResultChan(), c); err != nil {
				return err
			}
		}
		c.Retain(items)
	}
	return relay(ctx, w, c)
}

// sync gives c the whole collection, and sets opts to watch from there on.
func (f *Feed) sync(ctx context.Context, c Consumer, opts *metav1.ListOptions) (items []runtime.Object, err error) {
	if f.Tried != nil {
		defer f.Tried()
	}
	asOf := time.Now()
	if items, opts.ResourceVersion, err = f.list(ctx); err != nil {
		return nil, err
	}
	f.listed = true
	for _, item := range items {
		c.Update(item)
	}
	c.Retain(items)
	c.Tick(ctx, asOf)
	return items, nil
}

func (f *Feed) list(ctx context.Context) (items []runtime.Object, version string, err error) {
	list, err := f.List(ctx, f.Options)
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

// relay passes events on until the watch ends. Whenever c has been busy for
// long, it gets time to catch up on events before the next tick.
func relay(ctx context.Context, w watch.Interface, c Consumer) error {
	timer := time.NewTimer(tick)
	defer timer.Stop()
	for !c.Done() {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			c.Tick(ctx, time.Now())
			timer.Reset(tick)
		case event, open := <-w.ResultChan():
			if !open {
				return nil
			}
			start := time.Now()
			if err := deliver(event, c); err != nil {
				return err
			}
			if time.Since(start) > tick {
				timer.Reset(tick)
			}
		}
	}
	return nil
}

func deliver(event watch.Event, c Consumer) error {
	switch event.Type {
	case watch.Error:
		return apierrors.FromObject(event.Object)
	case watch.Deleted:
		c.Delete(event.Object)
	case watch.Added, watch.Modified:
		c.Update(event.Object)
	}
	return nil
}
