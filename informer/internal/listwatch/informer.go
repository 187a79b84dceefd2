package listwatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/internal/packed"
)

// An informer is client-go's shared informer over a ListWatch.
type informer struct {
	cache.SharedIndexInformer

	lw             *ListWatch
	indexer        cache.Indexer
	readsOnlyNames func(cache.ResourceEventHandler) bool

	// While client-go's informer stops, it waits for its handlers under a lock that RemoveEventHandler needs, so a
	// handler that called it would hang. The informer is therefore told to stop only between two such calls.
	removing sync.Mutex
	stopping bool
}

// NewInformer returns an informer that is not yet running, and gives its store to lw. readsOnlyNames reports
// whether a packed cache need not decode objects for a handler.
func NewInformer(lw *ListWatch, opts cache.SharedIndexInformerOptions, readsOnlyNames func(cache.ResourceEventHandler) bool) cache.SharedIndexInformer {
	example, packer := lw.Source.Example, lw.Source.Packer
	if lw.Source.Undecoded {
		example = nil // client-go would drop what is not of its type
	}
	opts.ObjectDescription = lw.Source.Name
	indexers := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc} // generated listers rely on it
	maps.Copy(indexers, packer.WrapIndexers(opts.Indexers))
	opts.Indexers = indexers
	requests := &cache.ListWatch{ListWithContextFunc: lw.list, WatchFuncWithContext: lw.watch}
	shared := cache.NewSharedIndexInformerWithOptions(cache.ToListWatcherWithWatchListSemantics(requests, lw.Source.Client), example, opts)
	_ = shared.SetWatchErrorHandlerWithContext(func(ctx context.Context, _ *cache.Reflector, err error) { // it fails only after the start
		if !errors.Is(err, errRelist) {
			lw.report(ctx, "watch", err)
		}
	})
	var store cache.Indexer = indexer{shared.GetIndexer(), &lw.failed}
	if packer != nil {
		store = packer.WrapStore(store)
		_ = shared.SetTransform(func(obj any) (any, error) { return packer.Pack(obj), nil }) // likewise
	}
	lw.SetStore(shared.HasSyncedChecker().Done(), func(name cache.ObjectName) any {
		obj, _, _ := store.GetByKey(name.String()) // its only errors are those that lw has given it
		return obj
	})
	return &informer{SharedIndexInformer: shared, lw: lw, indexer: store, readsOnlyNames: readsOnlyNames}
}

func (i *informer) GetStore() cache.Store     { return i.indexer }
func (i *informer) GetIndexer() cache.Indexer { return i.indexer }

// An indexer adds a transform's failure to each read of that object, which a lister or controller-runtime would
// otherwise report as absent. It still returns the last good version, for callers that ignore the error.
type indexer struct {
	cache.Indexer

	failed *transformFailures
}

func (x indexer) Get(obj any) (any, bool, error) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	if err != nil {
		return nil, false, cache.KeyError{Obj: obj, Err: err}
	}
	return x.GetByKey(key)
}

func (x indexer) GetByKey(key string) (any, bool, error) {
	obj, found, _ := x.Indexer.GetByKey(key) // client-go's store has no errors
	if !x.failed.used.Load() {
		return obj, found, nil
	}
	name, _ := cache.ParseObjectName(key) // no object has a malformed key
	return obj, found, x.failed.ofRead(name, found)
}

func (i *informer) Run(stop <-chan struct{}) { i.RunWithContext(wait.ContextForChannel(stop)) }

func (i *informer) RunWithContext(ctx context.Context) {
	if !i.lw.status.start() {
		klog.FromContext(ctx).V(2).Info("Informer has already been started", "informer", i.lw.Source.Name)
		return
	}
	defer i.lw.status.stop()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	shutDown := func() {
		i.removing.Lock()
		defer i.removing.Unlock()
		i.stopping = true
		stop()
	}
	context.AfterFunc(ctx, shutDown)
	if ctx.Err() != nil {
		shutDown() // before the first request
	}
	i.SharedIndexInformer.RunWithContext(running)
}

func (i *informer) RemoveEventHandler(handle cache.ResourceEventHandlerRegistration) error {
	i.removing.Lock()
	defer i.removing.Unlock()
	if i.stopping {
		return nil // it removes all its handlers by itself
	}
	return i.SharedIndexInformer.RemoveEventHandler(handle)
}

// SetTransform adds to the transforms so far. An informer factory calls it without asking whether there are any.
func (i *informer) SetTransform(transform cache.TransformFunc) error {
	return i.lw.status.beforeStart(func() { i.lw.addTransform(transform) })
}

// AddIndexers accepts the namespace index, although the informer has that from the start.
func (i *informer) AddIndexers(indexers cache.Indexers) error {
	indexers = i.lw.Source.Packer.WrapIndexers(indexers)
	if packed.IsByNamespace(indexers[cache.NamespaceIndex]) {
		delete(indexers, cache.NamespaceIndex)
	}
	return i.SharedIndexInformer.AddIndexers(indexers)
}

func (i *informer) SetWatchErrorHandler(handler cache.WatchErrorHandler) error {
	if handler == nil {
		return i.SetWatchErrorHandlerWithContext(nil)
	}
	return i.SetWatchErrorHandlerWithContext(func(_ context.Context, r *cache.Reflector, err error) { handler(r, err) })
}

// SetWatchErrorHandlerWithContext gives the handler every failure, in place of the log.
func (i *informer) SetWatchErrorHandlerWithContext(handler cache.WatchErrorHandlerWithContext) error {
	if handler == nil {
		return i.lw.status.beforeStart(func() { i.lw.onError = nil })
	}
	// The informer does not expose its reflector. Handlers only read its names, so they get a stand-in.
	standIn := cache.NewReflectorWithOptions(&cache.ListWatch{}, i.lw.Source.Example, nil, cache.ReflectorOptions{Name: i.lw.Source.Name, TypeDescription: i.lw.Source.Name})
	return i.lw.status.beforeStart(func() {
		i.lw.onError = func(ctx context.Context, err error) { handler(ctx, standIn, err) }
	})
}

func (i *informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, fmt.Errorf("watch %s: the handler is nil", i.lw.Source.Name)
	}
	if packer := i.lw.Source.Packer; packer != nil {
		handler = packer.WrapHandler(handler, i.readsOnlyNames(handler))
	}
	return i.SharedIndexInformer.AddEventHandlerWithOptions(replacementSplitter{handler}, opts)
}

// A replacementSplitter passes on an update to another UID as a delete and then an add. client-go sends such an
// update when a list finds that an object was deleted and created again.
type replacementSplitter struct{ cache.ResourceEventHandler }

func (h replacementSplitter) OnUpdate(oldObj, newObj any) {
	if !isReplaced(uidOf(oldObj), uidOf(newObj)) {
		h.ResourceEventHandler.OnUpdate(oldObj, newObj)
		return
	}
	key, _ := cache.MetaNamespaceKeyFunc(oldObj) // the store has it under that key
	h.OnDelete(cache.DeletedFinalStateUnknown{Key: key, Obj: oldObj})
	h.OnAdd(newObj, false)
}

// uidOf also takes the entries of a packed cache.
func uidOf(obj any) types.UID {
	if obj, ok := obj.(interface{ GetUID() types.UID }); ok {
		return obj.GetUID()
	}
	return ""
}

func isReplaced(old, updated types.UID) bool { return old != updated && old != "" && updated != "" }
