package informer

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/internal/intern"
	"github.com/oarlock-go/oarlock/informer/internal/listwatch"
	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
	"github.com/oarlock-go/oarlock/informer/internal/packed"
	"github.com/oarlock-go/oarlock/informer/internal/source"
)

// CompactOptions configures [Compact]. The zero value drops all managedFields.
type CompactOptions struct {
	// KeepManagers names the field managers whose managedFields entries stay. A cache that backs
	// apply.Cached must keep the FieldManager that it applies with, and the managers that it adopts.
	//
	// Where other entries were dropped, the list ends in one that has only the manager's name
	// "oarlock-omitted-managers". It makes the API server ignore the list when a copy of the object is
	// written back. Do not remove it: the server would store the shortened list, and forget the other managers.
	KeepManagers []string
}

// Compact returns a transform that drops managedFields and makes cached objects share the strings,
// slices, maps and pointers that they have in common. Nothing else about an object changes.
//
// Changing a cached object in place is always a bug. With Compact it also changes other objects: a label
// set on one pod appears on all its replicas. Call DeepCopy first. Appending to a slice never writes
// into shared memory. If you combine Compact with a transform of your own, run yours first.
//
// A field that its type's DeepCopy does not copy, such as Default in a CRD's schema, is never shared. Nor is a
// struct with unexported fields in a custom type.
//
// The transform takes typed, metadata and unstructured objects and custom types, and returns anything
// else as it is. It is idempotent, never returns an error, and fits [WatchOptions], client-go's
// informers.WithTransform and controller-runtime's cache.Options. Any number of informers may use it at
// once, and then share with each other.
//
// Each call of Compact has a table of recent values, which grows on demand to about 3.5 MiB. The table is kept only
// while live objects share a few megabytes, and several times what it takes. Otherwise only objects that arrive between
// two garbage collections share. A cache is therefore no larger than with only its managedFields dropped.
// Secrets, byte slices, strings over 2 KiB and kubectl's last-applied annotation never enter the table.
//
// If the server cannot stream lists, Compact lowers the lasting size of a cache, but not its peak.
func Compact(opts CompactOptions) cache.TransformFunc {
	managers, interner := slices.Clone(opts.KeepManagers), new(intern.Interner)
	return func(in any) (any, error) {
		obj, ok := in.(metav1.Object)
		if !ok || !source.HasMetadata(obj) {
			return in, nil
		}
		managedfields.Keep(obj, managers)
		if u, ok := obj.(runtime.Unstructured); !ok {
			interner.Struct(obj)
		} else if content := u.UnstructuredContent(); len(content) > 0 && content["kind"] != "Secret" {
			u.SetUnstructuredContent(interner.Content(content))
		}
		return in, nil
	}
}

// PackedOptions configures [Packed]. The zero value drops all managedFields.
type PackedOptions struct {
	// KeepManagers is as in [CompactOptions].
	KeepManagers []string
}

// Packed returns a replacement for client-go's cache.NewSharedIndexInformer whose informers keep their
// objects as [WatchOptions.Packed] does. Each is an *Informer[AnyObject], and retries and transforms as any [Informer]
// does. It gets decoded objects and encodes them again, so it saves memory but little CPU.
//
// It fits controller-runtime's cache.Options.NewInformer, but there a List by label would decode every object.
// Use ctrlruntime.PackedCache instead, which decodes only the matches.
func Packed(opts PackedOptions) func(cache.ListerWatcher, runtime.Object, time.Duration, cache.Indexers) cache.SharedIndexInformer {
	managers := slices.Clone(opts.KeepManagers)
	return func(lw cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
		objects := source.FromListerWatcher(lw, example)
		objects.Packer = packed.New(example, objects.Kind == "Secret", managers...)
		inf := &Informer[AnyObject]{kind: objects.Kind}
		inf.attach(listwatch.New(objects, nil, 0), cache.SharedIndexInformerOptions{ResyncPeriod: resync, Indexers: indexers})
		return inf
	}
}
