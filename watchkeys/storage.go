package watchkeys

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/runtime"
)

// Storage is the store of one resource, as [Watch] needs it. If recursive is true, a method
// covers every key that begins with key, and otherwise that key alone.
//
// Watch never changes the objects that it is given, and sends copies of them, so a store may
// hand out its own as long as it does not change them either.
type Storage interface {
	// New returns an empty object of the resource's kind, which becomes a bookmark. Set its
	// apiVersion and kind if it is unstructured, or if your encoder does not add them.
	New() runtime.Object

	// List returns the current objects. Finding none is not an error.
	List(ctx context.Context, key string, recursive bool) (Snapshot, error)

	// Changes yields every change whose version is above after, in order, and waits for more
	// until ctx ends. An error ends the watch. If the changes no longer reach back that far,
	// yield apierrors.NewResourceExpired, which makes clients list again.
	Changes(ctx context.Context, key string, recursive bool, after uint64) iter.Seq2[Change, error]
}

// Snapshot is the state of a store at one version.
type Snapshot struct {
	// Objects each carry the resource version of their last change.
	Objects []runtime.Object
	// Version is the store's own, which may be newer than that of every object.
	Version uint64
}

// Change is one write to a store. Old is nil for a creation and New for a deletion. Old is
// needed for an update too: it tells an object that enters or leaves a selection from one that
// stays. With neither, the Change reports only that the store has reached Version.
type Change struct {
	// Version is the store's after the write. It becomes the resource version of the event.
	Version  uint64
	Old, New runtime.Object
}
