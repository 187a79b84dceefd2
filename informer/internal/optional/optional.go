// Package optional makes a resource that the server does not serve look like one that has no objects.
//
// It wraps a [listwatch.Source]. While the resource is not served, a list is empty and has the
// resourceVersion [unservedVersion]. A watch from that version opens no stream: it polls, and delivers the
// objects once there are some to list. The reflector thus sees no failure, and does not back off.
package optional

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/internal/retry"
)

const (
	// Polls are more than 20 seconds apart, so no minute has more than three, and less than 30.
	pollInterval = 21 * time.Second
	pollJitter   = 3 * time.Second
	pollTimeout  = 75 * time.Second

	// No server gives this as a list's resourceVersion, and a reflector may list again from it.
	unservedVersion = "0"
)

// A Resource knows whether a Source is served. It is safe for concurrent use.
type Resource struct {
	inner listwatch.Source

	mu       sync.Mutex
	served   bool
	changed  chan struct{}
	notFound error     // the last such answer
	nextPoll time.Time // until then, notFound is the answer to every request
}

// Wrap returns the source to watch in place of inner, and its state.
func Wrap(inner listwatch.Source) (listwatch.Source, *Resource) {
	r := &Resource{inner: inner, changed: make(chan struct{})}
	outer := inner
	outer.List, outer.Watch = r.list, r.watch
	return outer, r
}

// Served reports whether the server's last answer showed the resource, and gives a channel that is
// closed when that changes.
func (r *Resource) Served() (bool, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.served, r.changed
}

func (r *Resource) list(ctx context.Context, opts metav1.ListOptions) (list runtime.Object, _ error) {
	err := r.request(func() (err error) {
		list, err = r.inner.List(ctx, opts)
		return err
	})
	switch {
	case !apierrors.IsNotFound(err):
		return list, err
	case opts.Continue != "":
		return nil, errRemoved() // an empty last page would leave the earlier ones in the cache
	}
	return &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: unservedVersion}}, nil
}

func (r *Resource) watch(ctx context.Context, opts metav1.ListOptions) (w watch.Interface, _ error) {
	streamsList := opts.SendInitialEvents != nil && *opts.SendInitialEvents
	if !streamsList && opts.ResourceVersion == unservedVersion {
		return r.watchForArrival(ctx, opts), nil
	}
	err := r.request(func() (err error) {
		w, err = retry.CheckWatch(r.inner.Watch(ctx, opts))
		return err
	})
	if apierrors.IsNotFound(err) && !streamsList {
		return nil, errRemoved()
	}
	return w, err // if a streamed list fails, the reflector asks for a plain one
}

// errRemoved makes the reflector list again, which empties the cache.
func errRemoved() error { return apierrors.NewResourceExpired("the resource is no longer served") }

// request calls send and records its answer, unless the resource was found missing a moment ago.
func (r *Resource) request(send func() error) error {
	if wait, notFound := r.untilNextPoll(); wait > 0 {
		return notFound
	}
	err := send()
	r.record(err)
	return err
}

func (r *Resource) untilNextPoll() (wait time.Duration, notFound error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Until(r.nextPoll), r.notFound
}

// record ignores errors other than NotFound, which say nothing about whether the resource is served.
func (r *Resource) record(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case apierrors.IsNotFound(err):
		r.notFound, r.nextPoll = err, time.Now().Add(pollInterval+rand.N(pollJitter))
	case err != nil:
		return
	}
	if served := err == nil; served != r.served {
		close(r.changed)
		r.served, r.changed = served, make(chan struct{})
	}
}

// watchForArrival polls until the resource is served, and then sends its objects and a bookmark, from which
// the reflector opens a real watch. Like a real watch, it ends at the timeout that opts asks for.
func (r *Resource) watchForArrival(ctx context.Context, opts metav1.ListOptions) watch.Interface {
	var timeout <-chan time.Time
	if opts.TimeoutSeconds != nil {
		timeout = time.After(time.Duration(*opts.TimeoutSeconds) * time.Second)
	}
	return listwatch.Generate(ctx, func(ctx context.Context, send func(watch.Event) bool) error {
		for {
			wait, _ := r.untilNextPoll()
			select {
			case <-ctx.Done():
				return nil
			case <-timeout:
				return nil
			case <-time.After(wait):
			}
			err := r.sendAll(ctx, send)
			if r.record(err); !apierrors.IsNotFound(err) {
				return err
			}
		}
	})
}

func (r *Resource) sendAll(ctx context.Context, send func(watch.Event) bool) error {
	list, _, err := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, pollTimeout)
		defer cancel()
		return r.inner.List(ctx, opts)
	}).ListWithAlloc(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return err
	}
	accessor, bookmark := meta.NewAccessor(), r.inner.Example.DeepCopyObject()
	version, err := accessor.ResourceVersion(list)
	if err != nil {
		return err
	}
	if err := accessor.SetResourceVersion(bookmark, version); err != nil {
		return err
	}
	for _, item := range items {
		if !send(watch.Event{Type: watch.Added, Object: item}) {
			return ctx.Err()
		}
	}
	send(watch.Event{Type: watch.Bookmark, Object: bookmark})
	return nil
}
