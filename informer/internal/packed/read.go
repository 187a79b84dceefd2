package packed

import (
	"iter"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
)

// WrapHandler returns a handler that takes entries. onlyNames says that the given one can do with an ObjectMeta
// that has a namespace and a name.
//
// An object is decoded on each handler's own goroutine, just before the call, so a handler that falls behind queues only entries.
func (p *Packer) WrapHandler(handler cache.ResourceEventHandler, onlyNames bool) cache.ResourceEventHandler {
	if !onlyNames {
		return convertingHandler{handler, p.unpack}
	}
	return convertingHandler{handler, func(obj any) any {
		if e, ok := obj.(*entry); ok {
			return e.GetObjectMeta()
		}
		return obj
	}}
}

type convertingHandler struct {
	next    cache.ResourceEventHandler
	convert func(any) any
}

func (h convertingHandler) OnAdd(obj any, initial bool) { h.next.OnAdd(h.convert(obj), initial) }
func (h convertingHandler) OnUpdate(old, obj any)       { h.next.OnUpdate(h.convert(old), h.convert(obj)) }
func (h convertingHandler) OnDelete(obj any)            { h.next.OnDelete(h.convert(obj)) }

// WrapStore returns a store that shows objects in place of the entries in another. It decodes outside that one's lock.
func (p *Packer) WrapStore(entries cache.Indexer) cache.Indexer { return &indexer{entries, p} }

type indexer struct {
	cache.Indexer

	packer *Packer
}

func (x *indexer) Add(obj any) error    { return x.Indexer.Add(x.packer.Pack(obj)) }
func (x *indexer) Update(obj any) error { return x.Indexer.Update(x.packer.Pack(obj)) }

func (x *indexer) Replace(objects []any, resourceVersion string) error {
	entries := make([]any, len(objects))
	for i, obj := range objects {
		entries[i] = x.packer.Pack(obj)
	}
	return x.Indexer.Replace(entries, resourceVersion)
}

func (x *indexer) Get(obj any) (any, bool, error) {
	e, exists, err := x.Indexer.Get(obj)
	return x.packer.unpack(e), exists, err
}

func (x *indexer) GetByKey(key string) (any, bool, error) {
	e, exists, err := x.Indexer.GetByKey(key)
	return x.packer.unpack(e), exists, err
}

func (x *indexer) List() []any { return x.unpackAll(x.Indexer.List()) }

func (x *indexer) Index(name string, obj any) ([]any, error) {
	entries, err := x.Indexer.Index(name, obj)
	return x.unpackAll(entries), err
}

func (x *indexer) ByIndex(name, value string) ([]any, error) {
	entries, err := x.Indexer.ByIndex(name, value)
	return x.unpackAll(entries), err
}

func (x *indexer) AddIndexers(indexers cache.Indexers) error {
	return x.Indexer.AddIndexers(x.packer.WrapIndexers(indexers))
}

// unpackAll works in place, since client-go returns a new slice each time.
func (x *indexer) unpackAll(entries []any) []any {
	for i, e := range entries {
		entries[i] = x.packer.unpack(e)
	}
	return entries
}

// WrapIndexers returns index functions that take entries as well as objects. A nil Packer only copies the map.
func (p *Packer) WrapIndexers(indexers cache.Indexers) cache.Indexers {
	wrapped := make(cache.Indexers, len(indexers))
	for name, index := range indexers {
		if wrapped[name] = index; p != nil && index != nil && !IsByNamespace(index) { // that one reads an entry without decoding it
			wrapped[name] = func(obj any) ([]string, error) { return index(p.unpackForIndex(obj)) }
		}
	}
	return wrapped
}

// IsByNamespace reports whether index is cache.MetaNamespaceIndexFunc.
func IsByNamespace(index cache.IndexFunc) bool {
	return reflect.ValueOf(index).Pointer() == reflect.ValueOf(cache.MetaNamespaceIndexFunc).Pointer()
}

// recentlyIndexed holds the last two objects that were decoded for index functions. The store calls each
// function with the old and the new version of an object, so that any number of indexes cost two decodings.
type recentlyIndexed [2]struct {
	entry *entry
	obj   runtime.Object
}

func (p *Packer) unpackForIndex(in any) any {
	e, ok := in.(*entry)
	if !ok {
		return in
	}
	recent := p.indexed.Get().(*recentlyIndexed)
	defer p.indexed.Put(recent)
	if recent[0].entry != e {
		if recent[0], recent[1] = recent[1], recent[0]; recent[0].entry != e {
			recent[0].obj = p.decode(e)
			recent[0].entry = e
		}
	}
	return recent[0].obj
}

// Matching yields the objects of a store that are in the namespace, or in any if that is empty, and match the
// selector. The store may be a plain one. Of a packed one, only what is yielded is decoded.
func Matching[T any](store cache.Indexer, namespace string, selector labels.Selector) iter.Seq[T] {
	var packer *Packer
	if packed, ok := store.(*indexer); ok {
		store, packer = packed.Indexer, packed.packer
	}
	return func(yield func(T) bool) {
		// Each distinct set of labels is read once, and so only once for all replicas of a pod.
		verdicts, decoded := map[uint64]bool{}, metav1.ObjectMeta{}
		var message, buffer []byte
		matches := func(e *entry) bool {
			verdict, known := verdicts[e.labelsHash]
			if !known {
				message, buffer = e.message.Expand(buffer)
				clear(decoded.Labels)
				metadata, err := wire.ReadMetadata(message)
				verdict = err == nil && decoded.Unmarshal(metadata.Labels) == nil && selector.Matches(labels.Set(decoded.Labels))
				verdicts[e.labelsHash] = verdict
			}
			return verdict
		}
		for _, item := range candidates(store, namespace) {
			switch item := item.(type) {
			case *entry:
				if (namespace == "" || item.namespace() == namespace) && (selector.Empty() || matches(item)) && !yield(packer.decode(item).(T)) {
					return
				}
			case metav1.Object:
				if (namespace == "" || item.GetNamespace() == namespace) && selector.Matches(labels.Set(item.GetLabels())) && !yield(item.(T)) {
					return
				}
			}
		}
	}
}

func candidates(store cache.Indexer, namespace string) []any {
	if namespace != "" {
		if items, err := store.ByIndex(cache.NamespaceIndex, namespace); err == nil {
			return items
		}
	}
	return store.List()
}
