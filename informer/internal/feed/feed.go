// Package feed stands between a client-go informer and the API server.
//
// The informer's reflector only logs failures, hides some even from its error handler, and answers
// them with a back-off that grows to a minute and cannot always be interrupted. A Feed keeps failures
// away from it: it retries each request itself, and records what it met for its owner to report.
// It also runs the transform, because only here is it known whether an object is arriving or leaving.
package feed

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/watchlist"
	"k8s.io/klog/v2"
)

// A Source is a collection on the API server.
type Source struct {
	Name    string         // in errors, such as "pods in namespace shop"
	Kind    string         // in errors about one object
	Example runtime.Object // has the type of the objects
	Client  any            // the top-level client, which knows whether it can stream a list
	List    func(context.Context, metav1.ListOptions) (runtime.Object, error)
	Watch   func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// A Feed is a shared informer that knows whether it is being kept fresh.
type Feed struct {
	cache.SharedIndexInformer

	source Source
	fake   bool
	health health

	// These are fixed once the feed has started.
	transform cache.TransformFunc
	onFailure func(context.Context, error)
}

// New returns a feed that is not yet running.
func New(source Source, opts cache.SharedIndexInformerOptions, transform cache.TransformFunc) (*Feed, error) {
	f := &Feed{
		source:    source,
		fake:      watchlist.DoesClientNotSupportWatchListSemantics(source.Client),
		health:    health{name: source.Name},
		transform: transform,
	}
	lw := &cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}
	opts.ObjectDescription = source.Name
	f.SharedIndexInformer = cache.NewSharedIndexInformerWithOptions(cache.ToListWatcherWithWatchListSemantics(lw, source.Client), source.Example, opts)
	return f, f.SharedIndexInformer.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) {
		if !errors.Is(err, errStartOver) {
			f.fail(ctx, "watch", err)
		}
	})
}

// Status returns the feed's present state.
func (f *Feed) Status() Status { return f.health.status() }

// Run implements cache.SharedInformer.
func (f *Feed) Run(stop <-chan struct{}) { f.RunWithContext(wait.ContextForChannel(stop)) }

// RunWithContext implements cache.SharedInformer.
func (f *Feed) RunWithContext(ctx context.Context) {
	if !f.health.start() {
		klog.FromContext(ctx).Info("Informer has already been started", "informer", f.source.Name)
		return
	}
	defer f.health.stop()
	f.SharedIndexInformer.RunWithContext(ctx)
}

// SetTransform implements cache.SharedInformer.
func (f *Feed) SetTransform(transform cache.TransformFunc) error {
	return f.health.configure(func() { f.transform = transform })
}

// SetWatchErrorHandler implements cache.SharedInformer.
func (f *Feed) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	if handler == nil {
		return f.SetWatchErrorHandlerWithContext(nil)
	}
	return f.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

// SetWatchErrorHandlerWithContext implements cache.SharedInformer. The handler gets every failure, in
// place of the log.
func (f *Feed) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	if handler == nil {
		return f.health.configure(func() { f.onFailure = nil })
	}
	// The running reflector is out of reach. Handlers read its names, which this one has too.
	names := cache.NewReflectorWithOptions(&cache.ListWatch{}, f.source.Example, nil,
		cache.ReflectorOptions{Name: f.source.Name, TypeDescription: f.source.Name})
	return f.health.configure(func() {
		f.onFailure = func(ctx context.Context, err error) { handler(ctx, names, err) }
	})
}
