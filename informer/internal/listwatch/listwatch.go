// Package listwatch stands between client-go's reflector and the API server.
//
// The reflector only logs failures, and hides some even from its error handler. It answers them with a
// backoff that grows to a minute and cannot always be interrupted. A [ListWatch] therefore keeps failures
// away from it: it retries each request itself, and records the outcome in a [Status].
//
// It also runs the transform, because only here is it known whether an object is being added or deleted.
package listwatch

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/informer/internal/readiness"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// A Source is a collection on the API server. Its functions apply the namespace and the selectors.
type Source struct {
	Name     string // in errors, such as "pods in namespace shop"
	Kind     string // in errors about one object
	Resource schema.GroupResource
	Example  runtime.Object // has the type of the objects
	Client   any            // the top-level client, which knows whether it can stream a list
	List     func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch    func(context.Context, metav1.ListOptions) (watch.Interface, error)

	// Packer is nil unless the cache is packed. It runs after the transforms.
	Packer *packed.Packer
	// Undecoded says that List and Watch may deliver the entries of a packed cache, in place of the Example's type.
	Undecoded bool
	// Diagnose is optional. It makes a request whose error may say why a list is getting nowhere.
	Diagnose func(context.Context) error
}

// A ListWatch lists and watches a Source for one reflector, and knows whether that reflector's store is
// up to date, and so what a read from it proves. Run it once: through [NewInformer], or with
// [ListWatch.SetStore] and [ListWatch.RunForObject].
type ListWatch struct {
	Source Source
	status statusTracker
	pacer  retry.Pacer
	outage retry.Outage
	failed transformFailures

	rolledBack       atomic.Bool   // the next list must not ask for the reflector's resourceVersion
	seenFilled       atomic.Bool   // saves Get a look at the channel
	reportedRefusals atomic.Uint64 // Status.Refusals when WaitForSync last returned a refusal
	shortWatches     shortWatches  // needs no lock, as each stream is stopped before the next is opened
	relistedAt       time.Time     // of the last list but the first; likewise

	// These do not change once it runs.
	transforms []cache.TransformFunc
	onError    func(context.Context, error)
	filled     <-chan struct{}
	stored     func(cache.ObjectName) any
}

// New returns a ListWatch that is not yet running. transform, unless it is nil, runs once on each object before the
// reflector sees it. maxRetryDelay is [retry.Pacer.MaxDelay].
func New(source Source, transform cache.TransformFunc, maxRetryDelay time.Duration) *ListWatch {
	lw := &ListWatch{Source: source, status: statusTracker{name: source.Name}}
	lw.addTransform(transform)
	lw.pacer.MaxDelay, lw.pacer.Outage = maxRetryDelay, &lw.outage
	return lw
}

// SetStore says how to read the store. filled is closed when that has its first list. stored returns nil for an
// object that it lacks.
func (lw *ListWatch) SetStore(filled <-chan struct{}, stored func(cache.ObjectName) any) {
	lw.filled, lw.stored = filled, stored
}

var errNoListWatch = errors.New("the informer was not made by one of the constructors")

// Get returns an object of the store. The error is a NotFound only if the server has said that there is none.
func (lw *ListWatch) Get(name cache.ObjectName) (runtime.Object, error) {
	if lw == nil {
		return nil, errNoListWatch
	}
	filled := lw.seenFilled.Load() // read first, as the object may be about to arrive
	if !filled && readiness.IsClosed(lw.filled) {
		filled = true
		lw.seenFilled.Store(true)
	}
	obj, found := lw.stored(name).(object.Object)
	if err := lw.failed.ofRead(name, found); err != nil {
		return nil, err
	}
	switch {
	case found && obj.GetName() == name.Name:
		return obj, nil
	case !filled:
		return nil, lw.NotSynced()
	}
	return nil, apierrors.NewNotFound(lw.Source.Resource, name.Name)
}

// WhyIncomplete returns an error if a listing of the store could lack an object that the server has sent or would send.
func (lw *ListWatch) WhyIncomplete() error {
	switch {
	case lw == nil:
		return errNoListWatch
	case !readiness.IsClosed(lw.filled):
		return lw.NotSynced()
	}
	return readiness.HideNotFound(lw.failed.err())
}

// NotSynced returns the error for a read before the first sync.
func (lw *ListWatch) NotSynced() error { return readiness.NotSynced(lw.whyNotSynced(lw.Status())) }

// Err returns nil while the store is receiving changes, and otherwise says why it is not.
func (lw *ListWatch) Err() error {
	switch s := lw.Status(); {
	case s.Stopped:
		return readiness.Stopped(lw.Source.Name)
	case s.Err != nil || !s.Watched || !readiness.IsClosed(lw.filled):
		return lw.whyNotSynced(s)
	}
	return lw.failed.err()
}

// WaitForSync is a [readiness.Wait] for the first list and an open watch. It returns each refusal only once.
func (lw *ListWatch) WaitForSync(ctx context.Context) (final bool, err error) {
	if lw == nil {
		return true, fmt.Errorf("wait for sync: %w", errNoListWatch)
	}
	reported := lw.reportedRefusals.Load()
	switch s, synced := lw.Await(ctx, reported); {
	case synced && s.Refusals == 0:
		err = lw.failed.err()
		return err != nil, err
	case s.Refusals > reported:
		lw.reportedRefusals.Store(s.Refusals)
		return true, s.Err
	default:
		return s.Stopped, lw.whyNotSynced(s)
	}
}

// Await returns when the store has synced and is not being refused, the count of refusals exceeds the given one,
// the ListWatch has stopped, or ctx has ended. synced says that it has had a list and a watch.
func (lw *ListWatch) Await(ctx context.Context, refusals uint64) (s Status, synced bool) {
	for filling := lw.filled; ; {
		filled := readiness.IsClosed(lw.filled) // read first, so that the status includes the failures of that list
		s = lw.Status()
		if synced = filled && s.Watched; synced && s.Refusals == 0 || s.Refusals > refusals || s.Stopped || ctx.Err() != nil {
			return s, synced
		}
		select {
		case <-filling:
			filling = nil
		case <-s.Changed:
		case <-ctx.Done():
		}
	}
}

func (lw *ListWatch) whyNotSynced(s Status) error {
	switch {
	case s.Err != nil:
		return s.Err
	case !s.Started:
		return readiness.NeverStarted(lw.Source.Name)
	case s.Stopped:
		return fmt.Errorf("watch %s: the informer stopped before it had synced", lw.Source.Name)
	}
	return fmt.Errorf("watch %s: the informer has not synced yet", lw.Source.Name)
}
