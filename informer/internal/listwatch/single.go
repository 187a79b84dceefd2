package listwatch

import (
	"context"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	clientfeatures "k8s.io/client-go/features"
	"k8s.io/client-go/util/watchlist"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// This file takes the reflector's place for a Source of one object. A program may have thousands of those,
// and with a reflector each would take nearly three times the memory, most of it in goroutines' stacks.

const (
	// Like a reflector, it asks the server to end each watch after one to two times this.
	minWatchTimeout = 5 * time.Minute
	// It waits one to two times this before a new list, so that a restart does not bring all of them at once.
	minRelistDelay = 500 * time.Millisecond
)

// RunForObject follows the object of one name until ctx ends. It calls set with the result of each list and
// each event, which is nil if the object does not exist. The Source should select that name.
func (lw *ListWatch) RunForObject(ctx context.Context, name string, set func(runtime.Object)) {
	if !lw.status.start() {
		return
	}
	defer lw.status.stop()
	for f := (&objectFollower{lw: lw, name: name, set: set}); ctx.Err() == nil; retry.Sleep(ctx, minRelistDelay+rand.N(minRelistDelay)) {
		for f.resumable = f.streamList(ctx) || f.list(ctx); f.resumable && ctx.Err() == nil; {
			// Most of the time is spent in relay. The other steps are functions of their own, so that
			// the runtime can shrink the stack meanwhile.
			if s := f.open(ctx); s != nil {
				s.finish(ctx, s.relay(ctx))
			}
		}
	}
}

type objectFollower struct {
	lw   *ListWatch
	name string
	set  func(runtime.Object)

	version   string
	resumable bool // a watch from version will bring every change
}

// streamList reports whether it got the object's state. It is tried before a plain list because client-go's
// rate limit does not apply to watches. The stream is not kept open, as it would hold on to buffers
// that are together larger than the object.
//
// Neither list names a resourceVersion, so both see an object that was created a moment ago.
func (f *objectFollower) streamList(ctx context.Context) bool {
	if !clientfeatures.FeatureGates().Enabled(clientfeatures.WatchListClient) || watchlist.DoesClientNotSupportWatchListSemantics(f.lw.Source.Client) {
		return false
	}
	opts := watchOptions("")
	opts.SendInitialEvents, opts.ResourceVersionMatch = new(true), metav1.ResourceVersionMatchNotOlderThan
	w, err := f.lw.streamList(ctx, opts)
	if err != nil {
		return false
	}
	defer w.Stop()

	var found runtime.Object
	for {
		select {
		case <-ctx.Done():
			return false
		case event := <-w.ResultChan():
			switch obj, ok := event.Object.(metav1.Object); {
			case !ok: // an error, or the end of the stream
				return false
			case event.Type != watch.Bookmark && obj.GetName() == f.name:
				found = stateAfter(event)
			case event.Type == watch.Bookmark && obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
				f.version = obj.GetResourceVersion()
				f.set(found)
				return true
			}
		}
	}
}

func (f *objectFollower) list(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	list, err := f.lw.list(ctx, metav1.ListOptions{})
	var found runtime.Object
	if err == nil {
		found, err = findIn(list, f.name)
	}
	if err == nil {
		f.version, err = meta.NewAccessor().ResourceVersion(list)
	}
	if err != nil {
		f.lw.backOff(ctx, "list", err)
		return false
	}
	f.set(found)
	return true
}

// ReadObject asks the server once for the object of one name, and transforms it. It returns nil if there is none.
// It lists, which needs no other permission than a watch does.
func (lw *ListWatch) ReadObject(ctx context.Context, name string) (runtime.Object, error) {
	list, err := lw.Source.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	found, err := findIn(list, name)
	if found == nil || lw.transforms == nil {
		return found, err
	}
	return lw.runTransforms(found.(object.Object))
}

// findIn looks at the names because a fake ignores field selectors.
func findIn(list runtime.Object, name string) (found runtime.Object, _ error) {
	err := meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		if obj, ok := item.(object.Object); ok && obj.GetName() == name {
			found = item
		}
		return nil
	})
	return found, err
}

// open returns nil if the watch cannot be resumed.
func (f *objectFollower) open(ctx context.Context) *stream {
	s, err := f.lw.openStream(ctx, watchOptions(f.version), retry.IsExpired)
	if err != nil {
		f.resumable = false
		f.lw.expired(ctx, err)
		return nil
	}
	s.deliver, s.began = f.handle, time.Now()
	return s
}

func (f *objectFollower) handle(event watch.Event) {
	obj, ok := event.Object.(metav1.Object)
	if !ok {
		f.resumable = false
		return
	}
	if version := obj.GetResourceVersion(); version != "" {
		f.version = version
	}
	if event.Type != watch.Bookmark && obj.GetName() == f.name {
		f.set(stateAfter(event))
	}
}

func stateAfter(event watch.Event) runtime.Object {
	if event.Type == watch.Deleted {
		return nil
	}
	return event.Object
}

func watchOptions(version string) metav1.ListOptions {
	timeout := minWatchTimeout + rand.N(minWatchTimeout)
	return metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(timeout.Seconds()))}
}
