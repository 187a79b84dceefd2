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
	// Replace gives the whole collection. What it lacks does not exist.
	Replace(all []runtime.Object)
	Update(obj runtime.Object)
	// Delete gives the last state of an object that is gone.
	Delete(obj runtime.Object)
	// Tick is called several times a second, but never during an outage, when
	// what the consumer knows may be out of date.
	Tick(ctx context.Context)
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
	version, versioned, err := f.list(ctx, c)
	if err != nil || c.Done() {
		return err
	}
	opts := f.Options
	opts.ResourceVersion = version
	w, err := f.Watch(ctx, opts)
	if err != nil {
		return err
	}
	defer w.Stop()
	f.trouble = nil
	if !versioned {
		// Storage without versions, as in a fake, cannot replay a delete that
		// came between the list and the watch.
		if _, _, err := f.list(ctx, c); err != nil {
			return err
		}
	}

	timer := time.NewTimer(tick)
	defer timer.Stop()
	for !c.Done() {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			c.Tick(ctx)
			timer.Reset(tick)
		case event, open := <-w.ResultChan():
			switch {
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			case event.Type == watch.Deleted:
				c.Delete(event.Object)
			case event.Type != watch.Bookmark:
				c.Update(event.Object)
			}
		}
	}
	return nil
}

// list gives c the collection, and reports whether its objects have versions.
func (f *Feed) list(ctx context.Context, c Consumer) (version string, versioned bool, err error) {
	if f.Tried != nil {
		defer f.Tried()
	}
	list, err := f.List(ctx, f.Options)
	if err != nil {
		return "", false, err
	}
	head, err := meta.ListAccessor(list)
	if err != nil {
		return "", false, apierrors.NewBadRequest(fmt.Sprintf("the client lists a %T: %v", list, err))
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return "", false, apierrors.NewBadRequest(fmt.Sprintf("the client lists a %T: %v", list, err))
	}
	if len(items) > 0 {
		first, ok := items[0].(metav1.Object)
		versioned = ok && first.GetResourceVersion() != ""
	}
	f.listed = true
	c.Replace(items)
	c.Tick(ctx)
	return head.GetResourceVersion(), versioned, nil
}
