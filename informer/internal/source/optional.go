package source

import (
	"context"
	"math/rand/v2"
	"net/http"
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
	"github.com/oarlock-go/oarlock/internal/watchstream"
)

const (
	// Polls are more than 20 seconds apart, so no minute has more than three, and less than 30.
	pollInterval = 21 * time.Second
	pollJitter   = 3 * time.Second

	// A server that was down may take this long to serve its custom resources again.
	startupDuration = 20 * time.Second

	// No server gives this as a list's resourceVersion, and a reflector may list again from it.
	unservedVersion = "0"
)

// An Optional makes a resource that the server does not serve look like one that has no objects. It is safe
// for concurrent use.
//
// While the resource is not served, a list is empty and has the resourceVersion [unservedVersion]. A watch from
// that version opens no stream: it polls, and delivers the objects once there are some to list. The reflector
// thus sees no failure, and does not back off.
type Optional struct {
	inner listwatch.Source

	mu         sync.Mutex
	served     bool
	changed    chan struct{}
	notFound   error     // the last such answer, or nil if the resource has been served since
	nextPoll   time.Time // until then, notFound is the answer to every request
	wasDown    bool      // the last request reached no API server
	doubtUntil time.Time // until then, a 404 may come from a server that is starting
}

// MakeOptional changes source to list and watch through the result.
func MakeOptional(source *listwatch.Source) *Optional {
	r := &Optional{inner: *source, changed: make(chan struct{})}
	source.List, source.Watch = r.list, r.watch
	return r
}

// Served reports whether the server's last answer showed the resource, and gives a channel that is
// closed when that changes.
func (r *Optional) Served() (bool, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.served, r.changed
}

func (r *Optional) list(ctx context.Context, opts metav1.ListOptions) (list runtime.Object, _ error) {
	wait, err := r.untilNextPoll()
	if wait <= 0 {
		list, err = r.inner.List(ctx, opts)
		err = r.record(err, true)
	}
	switch {
	case !apierrors.IsNotFound(err):
		return list, err
	case opts.Continue != "":
		return nil, errRemoved() // an empty last page would leave the earlier ones in the cache
	}
	return &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: unservedVersion}}, nil
}

func (r *Optional) watch(ctx context.Context, opts metav1.ListOptions) (w watch.Interface, _ error) {
	streamsList := opts.SendInitialEvents != nil && *opts.SendInitialEvents
	if !streamsList && opts.ResourceVersion == unservedVersion {
		return r.watchForArrival(ctx, opts), nil
	}
	wait, err := r.untilNextPoll()
	if wait <= 0 {
		w, err = retry.CheckWatch(r.inner.Watch(ctx, opts))
		err = r.record(err, false)
	}
	if apierrors.IsNotFound(err) && !streamsList {
		return nil, errRemoved()
	}
	return w, err // if a streamed list fails, the reflector asks for a plain one
}

// errRemoved makes the reflector list again, which empties the cache.
func errRemoved() error { return apierrors.NewResourceExpired("the resource is no longer served") }

func (r *Optional) untilNextPoll() (wait time.Duration, notFound error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Until(r.nextPoll), r.notFound
}

// record takes the outcome of a request, and returns the error to act on. Only a success or a 404 says whether
// the resource is served. A 404 that may come from a starting server is turned into a transient error, and
// one that answers a watch of a served resource must be confirmed by the list that follows.
func (r *Optional) record(err error, isList bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wasDown {
		r.doubtUntil = time.Now().Add(startupDuration)
	}
	status, answered := retry.Status(err)
	r.wasDown = !answered && retry.IsTransient(err) || status.Code == http.StatusBadGateway || status.Code == http.StatusServiceUnavailable
	switch {
	case err == nil:
		r.notFound = nil
	case !apierrors.IsNotFound(err):
		return err
	case r.notFound == nil && time.Now().Before(r.doubtUntil):
		return apierrors.NewServiceUnavailable("the API server may still be starting, and answers: " + err.Error())
	case r.served && !isList:
		return err
	default:
		r.notFound, r.nextPoll = err, time.Now().Add(pollInterval+rand.N(pollJitter))
	}
	if served := err == nil; served != r.served {
		close(r.changed)
		r.served, r.changed = served, make(chan struct{})
	}
	return err
}

// watchForArrival polls until the resource is served, and then sends its objects and a bookmark, from which
// the reflector opens a real watch. Like a real watch, it ends at the timeout that opts asks for.
func (r *Optional) watchForArrival(ctx context.Context, opts metav1.ListOptions) watch.Interface {
	var timeout <-chan time.Time
	if opts.TimeoutSeconds != nil {
		timeout = time.After(time.Duration(*opts.TimeoutSeconds) * time.Second)
	}
	return watchstream.Start(ctx, func(ctx context.Context, send watchstream.Send) error {
		for {
			wait, _ := r.untilNextPoll()
			select {
			case <-ctx.Done():
				return nil
			case <-timeout:
				return nil
			case <-time.After(wait):
			}
			if err := r.record(r.sendAll(ctx, send), true); !apierrors.IsNotFound(err) {
				return err
			}
		}
	})
}

func (r *Optional) sendAll(ctx context.Context, send watchstream.Send) error {
	list, _, err := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, retry.RequestTimeout)
		defer cancel()
		return r.inner.List(ctx, opts)
	}).ListWithAlloc(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error { return send(watch.Event{Type: watch.Added, Object: item}) })
	if err != nil {
		return err
	}
	bookmark := r.inner.Example.DeepCopyObject()
	bookmark.(metav1.Object).SetResourceVersion(list.(metav1.ListInterface).GetResourceVersion()) // the pager has checked its type
	return send(watch.Event{Type: watch.Bookmark, Object: bookmark})
}
