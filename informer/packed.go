package informer

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/internal/object"
)

// PackedOptions configures [Packed]. The zero value drops all managedFields.
type PackedOptions struct {
	// KeepManagers is as in [CompactOptions].
	KeepManagers []string
}

// Packed returns a replacement for client-go's cache.NewSharedIndexInformer whose informers keep their
// objects as [WatchOptions.Packed] does. It fits controller-runtime:
//
//	manager.Options{Cache: cache.Options{NewInformer: informer.Packed(informer.PackedOptions{})}}
//
// These informers get decoded objects and encode them again, so they save memory and cost CPU. They list,
// watch and retry as client-go's do.
//
// controller-runtime matches labels only after it has taken the objects from the cache. A List by label
// therefore decodes every object of the namespace, or of the cluster. A Get, and a List by an indexed field,
// decode only what they return.
func Packed(opts PackedOptions) func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer {
	managers := slices.Clone(opts.KeepManagers)
	return func(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
		p := &packing{packer: packed.New(example, false), managers: managers}
		entries := cache.NewSharedIndexInformer(lw, example, resync, p.packer.Indexers(indexers))
		setTransform := p.transformSetter(func(transform cache.TransformFunc) error {
			return entries.SetTransform(p.packer.Transform(transform))
		})
		_ = setTransform(nil) // it fails only after the start
		return p.packer.Wrap(entries, packed.InformerOptions{SetTransform: setTransform, ReadsOnlyNames: isNameHandler})
	}
}

// packing is what [WatchOptions.Packed] adds to the making of an informer. It is nil for a plain one.
type packing struct {
	packer    *packed.Packer
	managers  []string
	transform cache.TransformFunc
	undecoded bool // the target delivers entries
}

// newPacking also makes the target list and watch without decoding, if it can.
func newPacking(of *target, opts WatchOptions) *packing {
	if !opts.Packed {
		return nil
	}
	p := &packing{
		packer:    packed.New(of.example, of.resource == schema.GroupResource{Resource: "secrets"}),
		managers:  slices.Clone(opts.KeepManagers),
		transform: opts.Transform,
	}
	if of.protobuf == nil {
		return p
	}
	if collection, ok := of.protobuf(); ok {
		p.undecoded = true
		of.open = namespaced(func(namespace string) packed.Source {
			collection.Namespace = namespace
			return p.packer.Source(collection)
		})
	}
	return p
}

func protobufOf(c kubernetes.Interface, kind schema.GroupVersionKind, resource string) func() (packed.Collection, bool) {
	return func() (packed.Collection, bool) {
		client := c.CoreV1().RESTClient() // nil in a fake
		return packed.Collection{Client: client, Kind: kind, Resource: resource}, !object.IsNil(client)
	}
}

// newInformer is listwatch.NewInformer, with or without packing.
func (p *packing) newInformer(lw *listwatch.ListWatch, opts cache.SharedIndexInformerOptions) (cache.SharedIndexInformer, error) {
	if p == nil {
		return listwatch.NewInformer(lw, opts)
	}
	newEntries := listwatch.NewInformer
	if p.undecoded {
		newEntries = listwatch.NewMixedInformer
	}
	opts.Indexers = p.packer.Indexers(opts.Indexers)
	entries, err := newEntries(lw, opts)
	if err != nil {
		return nil, err
	}
	// The caller's transform is run by the ListWatch, which leaves client-go's own free for packing.
	if err := entries.SharedIndexInformer.SetTransform(p.packer.Transform(nil)); err != nil {
		return nil, err
	}
	setTransform := p.transformSetter(entries.SetTransform)
	return p.packer.Wrap(entries, packed.InformerOptions{
		SetTransform: setTransform, ReadsOnlyNames: isNameHandler, WrapHandler: listwatch.SplitReplacements,
	}), setTransform(p.transform)
}

// transformSetter returns the SetTransform method of a packed informer. It does not run a [Compact], whose
// sharing would be lost when the object is encoded, but it keeps that one's managers.
func (p *packing) transformSetter(set func(cache.TransformFunc) error) func(cache.TransformFunc) error {
	return func(transform cache.TransformFunc) error {
		managers := p.managers
		if compact := compactorOf(transform); compact != nil {
			transform, managers = nil, slices.Concat(managers, compact.managers)
		}
		if err := set(transform); err != nil {
			return err
		}
		p.packer.Configure(packed.Options{KeepManagers: managers, Transformed: transform != nil})
		return nil
	}
}
