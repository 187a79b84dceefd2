package packed

import (
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
)

// An Informer shows objects in place of the entries that another informer holds. Whoever makes that
// informer must give it [Packer.Transform] as its transform, and [Packer.Indexers] as its indexers.
type Informer struct {
	cache.SharedIndexInformer

	packer  *Packer
	indexer *indexer
	opts    InformerOptions
}

// InformerOptions say how an Informer passes on what it is given.
type InformerOptions struct {
	// SetTransform implements the method of that name.
	SetTransform func(cache.TransformFunc) error
	// ReadsOnlyNames reports whether a handler can do with an ObjectMeta that has a namespace and a name.
	ReadsOnlyNames func(cache.ResourceEventHandler) bool
	// WrapHandler is optional. Its handler gets the objects, after they have been decoded.
	WrapHandler func(cache.ResourceEventHandler) cache.ResourceEventHandler
}

// Wrap returns the Informer for an informer of entries.
func (p *Packer) Wrap(entries cache.SharedIndexInformer, opts InformerOptions) *Informer {
	return &Informer{SharedIndexInformer: entries, packer: p, indexer: &indexer{entries.GetIndexer(), p}, opts: opts}
}

// Transform returns a transform for client-go's informer that runs first, which may be nil, and then packs.
func (p *Packer) Transform(first cache.TransformFunc) cache.TransformFunc {
	if first == nil {
		return p.pack
	}
	return func(in any) (any, error) {
		if _, packed := in.(*entry); packed {
			return in, nil // client-go transforms the objects of a streamed list twice
		}
		out, err := first(in)
		if err != nil {
			return nil, err
		}
		return p.pack(out)
	}
}

// SetTransform implements cache.SharedInformer.
func (i *Informer) SetTransform(transform cache.TransformFunc) error {
	return i.opts.SetTransform(transform)
}

// GetStore implements cache.SharedInformer.
func (i *Informer) GetStore() cache.Store { return i.indexer }

// GetIndexer implements cache.SharedIndexInformer.
func (i *Informer) GetIndexer() cache.Indexer { return i.indexer }

// AddIndexers implements cache.SharedIndexInformer.
func (i *Informer) AddIndexers(indexers cache.Indexers) error {
	return i.SharedIndexInformer.AddIndexers(i.packer.Indexers(indexers))
}

// AddEventHandler implements cache.SharedInformer.
func (i *Informer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
}

// AddEventHandlerWithResyncPeriod implements cache.SharedInformer.
func (i *Informer) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(handler, cache.HandlerOptions{ResyncPeriod: &period})
}

// AddEventHandlerWithOptions implements cache.SharedInformer. Objects are decoded on the handler's own
// goroutine, just before each call, so a handler that falls behind queues only entries.
func (i *Informer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, fmt.Errorf("watch %v: the handler is nil", i.packer.objectType)
	}
	convert := i.packer.unpack
	if i.opts.ReadsOnlyNames(handler) {
		convert = identify
	}
	if i.opts.WrapHandler != nil {
		handler = i.opts.WrapHandler(handler)
	}
	return i.SharedIndexInformer.AddEventHandlerWithOptions(convertingHandler{handler, convert}, opts)
}

// identify returns an ObjectMeta in place of an entry, with the little that is known without decoding.
func identify(in any) any {
	if e, ok := in.(*entry); ok {
		return e.GetObjectMeta()
	}
	return in
}

type convertingHandler struct {
	next    cache.ResourceEventHandler
	convert func(any) any
}

func (h convertingHandler) OnAdd(obj any, initial bool) { h.next.OnAdd(h.convert(obj), initial) }
func (h convertingHandler) OnUpdate(old, obj any)       { h.next.OnUpdate(h.convert(old), h.convert(obj)) }
func (h convertingHandler) OnDelete(obj any)            { h.next.OnDelete(h.convert(obj)) }
