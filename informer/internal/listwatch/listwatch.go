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
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/retry"
)

// A Source is a collection on the API server. Its functions apply the namespace and the selectors.
type Source struct {
	Name    string         // in errors, such as "pods in namespace shop"
	Kind    string         // in errors about one object
	Example runtime.Object // has the type of the objects
	Client  any            // the top-level client, which knows whether it can stream a list
	List    func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch   func(context.Context, metav1.ListOptions) (watch.Interface, error)

	// Diagnose is optional. It makes a request whose error may say why a list is getting nowhere.
	Diagnose func(context.Context) error
}

// Options configure a ListWatch.
type Options struct {
	// Transform runs once on each object, before the reflector sees it.
	Transform cache.TransformFunc
	// MaxRetryDelay is [retry.Pacer.MaxDelay].
	MaxRetryDelay time.Duration
}

// A ListWatch lists and watches a Source for one reflector, and knows whether that reflector's store is
// up to date. Run it once, through [NewInformer] or [ListWatch.RunForObject].
type ListWatch struct {
	source Source
	status statusTracker
	pacer  retry.Pacer
	outage retry.Outage

	rolledBack   atomic.Bool  // the next list must not ask for the reflector's resourceVersion
	shortWatches shortWatches // needs no lock, as each stream is stopped before the next is opened

	// These do not change once it runs.
	opts    Options
	onError func(context.Context, error)
}

// New returns a ListWatch that is not yet running.
func New(source Source, opts Options) *ListWatch {
	lw := &ListWatch{source: source, opts: opts, status: statusTracker{name: source.Name}}
	lw.pacer.MaxDelay, lw.pacer.Outage = opts.MaxRetryDelay, &lw.outage
	return lw
}

// Status returns the current state. It makes no request.
func (lw *ListWatch) Status() Status { return lw.status.get() }

func (lw *ListWatch) run(ctx context.Context, reflect func(context.Context)) {
	if !lw.status.start() {
		klog.FromContext(ctx).V(2).Info("Informer has already been started", "informer", lw.source.Name)
		return
	}
	defer lw.status.stop()
	reflect(ctx)
}

func (lw *ListWatch) listerWatcher() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: lw.list, WatchFuncWithContext: lw.watch}, lw.source.Client)
}

func (lw *ListWatch) newReflector(store cache.ReflectorStore) *cache.Reflector {
	return cache.NewReflectorWithOptions(lw.listerWatcher(), lw.source.Example, store,
		cache.ReflectorOptions{Name: lw.source.Name, TypeDescription: lw.source.Name})
}

func (lw *ListWatch) handleReflectorError(ctx context.Context, _ *cache.Reflector, err error) {
	if !errors.Is(err, errRelist) {
		lw.report(ctx, "watch", err)
	}
}
