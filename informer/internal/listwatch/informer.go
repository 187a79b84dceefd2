package listwatch

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// An Informer is client-go's shared informer over a ListWatch.
type Informer struct {
	cache.SharedIndexInformer

	lw *ListWatch
}

// NewInformer returns an informer that is not yet running.
func NewInformer(lw *ListWatch, opts cache.SharedIndexInformerOptions) (*Informer, error) {
	return newInformer(lw, lw.source.Example, opts)
}

// NewMixedInformer is [NewInformer] for a Source that may deliver other types than its Example's. client-go
// would drop those.
func NewMixedInformer(lw *ListWatch, opts cache.SharedIndexInformerOptions) (*Informer, error) {
	return newInformer(lw, nil, opts)
}

func newInformer(lw *ListWatch, example runtime.Object, opts cache.SharedIndexInformerOptions) (*Informer, error) {
	opts.ObjectDescription = lw.source.Name
	shared := cache.NewSharedIndexInformerWithOptions(lw.listerWatcher(), example, opts)
	return &Informer{SharedIndexInformer: shared, lw: lw}, shared.SetWatchErrorHandlerWithContext(lw.handleReflectorError)
}

// Run implements cache.SharedInformer.
func (i *Informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

// RunWithContext implements cache.SharedInformer.
func (i *Informer) RunWithContext(ctx context.Context) {
	i.lw.run(ctx, i.SharedIndexInformer.RunWithContext)
}

// AddEventHandler implements cache.SharedInformer.
func (i *Informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

// AddEventHandlerWithResyncPeriod implements cache.SharedInformer.
func (i *Informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

// AddEventHandlerWithOptions implements cache.SharedInformer, with [SplitReplacements].
func (i *Informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, fmt.Errorf("watch %s: the handler is nil", i.lw.source.Name)
	}
	return i.SharedIndexInformer.AddEventHandlerWithOptions(SplitReplacements(handler), opts)
}

// SetTransform implements cache.SharedInformer.
func (i *Informer) SetTransform(transform cache.TransformFunc) error {
	return i.lw.status.beforeStart(func() { i.lw.opts.Transform = transform })
}

// SetWatchErrorHandler implements cache.SharedInformer.
func (i *Informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	if handler == nil {
		return i.SetWatchErrorHandlerWithContext(nil)
	}
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

// SetWatchErrorHandlerWithContext implements cache.SharedInformer. The handler gets every failure, in
// place of the log.
func (i *Informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	if handler == nil {
		return i.lw.status.beforeStart(func() { i.lw.onError = nil })
	}
	// The informer does not expose its reflector. Handlers only read its names, so they get a stand-in.
	standIn := i.lw.newReflector(nil)
	return i.lw.status.beforeStart(func() {
		i.lw.onError = func(ctx context.Context, err error) { handler(ctx, standIn, err) }
	})
}
