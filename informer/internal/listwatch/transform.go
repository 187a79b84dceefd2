package listwatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer/internal/readiness"
	"github.com/oarlock-go/oarlock/internal/errlist"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

func (lw *ListWatch) transformList(ctx context.Context, list runtime.Object) (runtime.Object, error) {
	if lw.transforms == nil {
		return list, nil
	}
	page, err := meta.ListAccessor(list)
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return nil, err
	}
	kept := items[:0]
	for _, item := range items {
		if item, _ = lw.admit(ctx, listed, item); item != nil {
			kept = append(kept, item)
		}
	}
	return &metainternalversion.List{
		ListMeta: metav1.ListMeta{ResourceVersion: page.GetResourceVersion(), Continue: page.GetContinue()},
		Items:    kept,
	}, nil
}

// listed stands in for the type of event of an object in a list.
const listed watch.EventType = "LISTED"

// admit returns what to give to the store for an object from the server, or nil for nothing. An object on which
// the transform fails is never given, since it may hold what the transform should have removed. The store keeps
// its last good version, if it has one. An error means that only a new list can bring the store up to date.
func (lw *ListWatch) admit(ctx context.Context, what watch.EventType, obj runtime.Object) (runtime.Object, error) {
	in, ok := obj.(object.Object)
	if lw.transforms == nil || !ok {
		return obj, nil
	}
	name, uid, version := cache.MetaObjectToName(in), in.GetUID(), in.GetResourceVersion()
	out, err := lw.runTransforms(in)
	before := lw.failed.of(name)
	if what == watch.Deleted {
		lw.failed.set(name, transformFailure{})
	} else if err == nil && before.err != nil {
		lw.failed.set(name, transformFailure{err: before.err, mended: true})
	}
	if err == nil {
		return out, nil
	}

	// The cause is left out of the log, as it may quote the object.
	klog.FromContext(ctx).Error(nil, "Transform failed, leaving this version out of the cache", "informer", lw.Source.Name, "object", name.String())
	last, isStored := lw.stored(name).(object.Object)
	switch {
	case what == listed && isStored && !isReplaced(last.GetUID(), uid):
		lw.failed.set(name, transformFailure{err: err})
		return last, nil
	case what != watch.Deleted:
		lw.failed.set(name, transformFailure{err: err, omitted: what != watch.Modified || before.omitted})
	case isStored:
		last = last.DeepCopyObject().(object.Object)
		last.SetResourceVersion(version) // the reflector resumes from it
		return last, nil
	case !before.omitted: // its last good version is still on the way to the store
		return nil, apierrors.NewResourceExpired("the transform failed on the last state of a deleted object")
	}
	return nil, nil
}

func (lw *ListWatch) addTransform(transform cache.TransformFunc) {
	if transform != nil {
		lw.transforms = append(lw.transforms, transform)
	}
	if packer := lw.Source.Packer; packer != nil {
		packer.Transformed.Store(lw.transforms != nil)
	}
}

// runTransforms gives each transform an object that it may change in place. That takes a copy after an earlier
// transform, whose result may share memory with cached objects, as that of Compact does.
func (lw *ListWatch) runTransforms(obj object.Object) (_ object.Object, err error) {
	for n, transform := range lw.transforms {
		if n > 0 || fakes.SharesWatchedObjects(lw.Source.Client) {
			obj = obj.DeepCopyObject().(object.Object)
		}
		if obj, err = lw.runTransform(transform, obj); err != nil {
			return nil, err
		}
	}
	return obj, nil
}

// runTransform checks a transform's result, and turns its panic into an error.
func (lw *ListWatch) runTransform(transform cache.TransformFunc, in object.Object) (out object.Object, err error) {
	name, uid, version := cache.MetaObjectToName(in), in.GetUID(), in.GetResourceVersion()
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("it panicked: %v", r)
		}
		if err != nil {
			out, err = nil, fmt.Errorf("transform %s %s: %w", lw.Source.Kind, name, err)
		}
	}()
	result, err := transform(in)
	switch out, _ = result.(object.Object); {
	case err != nil:
	case reflect.TypeOf(result) != reflect.TypeOf(in):
		err = fmt.Errorf("it returned %T, not %T", result, in)
	case reflect.ValueOf(result).IsNil():
		err = errors.New("it returned nil")
	case cache.MetaObjectToName(out) != name:
		err = errors.New("it changed the object's name or namespace")
	case out.GetResourceVersion() != version || out.GetUID() != uid:
		out.SetUID(uid)                 // it tells a replaced object from a changed one
		out.SetResourceVersion(version) // the reflector resumes from it
	}
	return out, err
}

type transformFailure struct {
	err     error
	omitted bool   // the store has been given no version of the object
	mended  bool   // it has been given a later version since, which it may not show yet
	list    uint64 // the number of the last list that had begun
}

// transformFailures has the failures of the objects that exist. It is safe for concurrent use.
type transformFailures struct {
	used  atomic.Bool   // spares most caches the lock
	lists atomic.Uint64 // that have begun

	mu       sync.Mutex
	byName   map[cache.ObjectName]transformFailure
	unmended map[cache.ObjectName]error
}

// of returns the zero value for an object that has no failure.
func (f *transformFailures) of(name cache.ObjectName) transformFailure {
	if !f.used.Load() {
		return transformFailure{}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byName[name]
}

// ofRead returns the error for a read of one object, which the store has or has not just been found to hold.
func (f *transformFailures) ofRead(name cache.ObjectName, found bool) error {
	if failure := f.of(name); failure.err != nil && (!found || !failure.mended) {
		return readiness.HideNotFound(failure.err)
	}
	return nil
}

// set records a failure. Given the zero value, it forgets the object.
func (f *transformFailures) set(name cache.ObjectName, failure transformFailure) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.byName, name)
	delete(f.unmended, name)
	if failure.err == nil {
		return
	}
	if !f.used.Swap(true) {
		f.byName, f.unmended = map[cache.ObjectName]transformFailure{}, map[cache.ObjectName]error{}
	}
	failure.list = f.lists.Load()
	if f.byName[name] = failure; !failure.mended {
		f.unmended[name] = failure.err
	}
}

// listEnded forgets the objects that were not in the list.
func (f *transformFailures) listEnded() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, failure := range f.byName {
		if failure.list != f.lists.Load() {
			delete(f.byName, name)
			delete(f.unmended, name)
		}
	}
}

// err returns the failures that are not mended.
func (f *transformFailures) err() error {
	if !f.used.Load() {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return errlist.Join(slices.Collect(maps.Values(f.unmended)))
}
