package listwatch

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/fakes"
)

type object interface {
	metav1.Object
	runtime.Object
}

func (lw *ListWatch) transformList(ctx context.Context, list runtime.Object) (runtime.Object, error) {
	if lw.opts.Transform == nil {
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
	for i, item := range items {
		items[i] = lw.transformEvent(ctx, watch.Event{Type: watch.Added, Object: item})
	}
	return &metainternalversion.List{
		ListMeta: metav1.ListMeta{ResourceVersion: page.GetResourceVersion(), Continue: page.GetContinue()},
		Items:    items,
	}, nil
}

// transformEvent returns the object to give to the cache. If the transform fails, it returns the event's
// own object, because a cache without it would tell a controller that the object does not exist.
func (lw *ListWatch) transformEvent(ctx context.Context, event watch.Event) runtime.Object {
	in, ok := event.Object.(object)
	if lw.opts.Transform == nil || !ok {
		return event.Object
	}
	if fakes.SharesWatchedObjects(lw.source.Client) {
		in = in.DeepCopyObject().(object)
	}
	name, version := cache.MetaObjectToName(in), in.GetResourceVersion()

	out, err := lw.callTransform(in)
	if err == nil && cache.MetaObjectToName(out) != name {
		err = errors.New("it changed the object's name or namespace")
	}
	if err != nil {
		out = in
		out.SetNamespace(name.Namespace)
		out.SetName(name.Name)
		// The cause is left out of the log, as it may quote the object.
		klog.FromContext(ctx).Error(nil, "Transform failed, keeping the object untransformed", "informer", lw.source.Name, "object", name.String())
		err = fmt.Errorf("transform %s %s: %w", lw.source.Kind, name, err)
	}
	if out.GetResourceVersion() != version {
		out.SetResourceVersion(version) // the reflector resumes from it
	}

	if event.Type == watch.Deleted {
		err = nil
	}
	lw.status.transformed(name, err)
	return out
}

func (lw *ListWatch) callTransform(in object) (out object, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("it panicked: %v", r)
		}
	}()
	result, err := lw.opts.Transform(in)
	switch {
	case err != nil:
		return nil, err
	case reflect.TypeOf(result) != reflect.TypeOf(in):
		return nil, fmt.Errorf("it returned %T, not %T", result, in)
	case reflect.ValueOf(result).IsNil():
		return nil, errors.New("it returned nil")
	}
	return result.(object), nil
}
