package enqueue

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Owners calls add with the name of the owner of each child that is created,
// updated or deleted. A child that changes hands wakes both owners. A resync
// wakes nobody.
//
// ownerOf returns false for an object that is nobody's child. Use [ControlledBy]
// for controller references, or children.OwnerOf for the children of package
// apply/children, whose owner may be in another namespace.
//
// Owners does not run the informer. The result can be passed to
// informer.WaitForSync. When ctx ends, the handler is removed.
func Owners(ctx context.Context, children Source, ownerOf func(child metav1.Object) (types.NamespacedName, bool),
	add func(types.NamespacedName),
) (cache.ResourceEventHandlerRegistration, error) {
	var err error
	switch {
	case ctx == nil:
		err = errors.New("the context is nil")
	case object.IsNil(children):
		err = errors.New("the children's informer is nil")
	case ownerOf == nil:
		err = errors.New("the ownerOf function is nil")
	case add == nil:
		err = errors.New("the add function is nil")
	default:
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("watch children: %w", err)
	}

	wake := func(children ...any) {
		var woken types.NamespacedName
		for _, obj := range children {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			child, err := as[metav1.Object](obj)
			if err != nil || ctx.Err() != nil {
				continue
			}
			if owner, ok := ownerOf(child); ok && owner != woken {
				woken = owner
				add(owner)
			}
		}
	}
	logger := klog.FromContext(ctx)
	handle, err := children.AddEventHandlerWithOptions(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { wake(obj) },
		DeleteFunc: func(obj any) { wake(obj) },
		UpdateFunc: func(oldObj, newObj any) {
			old, _ := oldObj.(metav1.Object)
			updated, _ := newObj.(metav1.Object)
			if old != nil && updated != nil && !isResync(old, updated) {
				wake(old, updated)
			}
		},
	}, cache.HandlerOptions{Logger: &logger})
	if err != nil {
		return nil, fmt.Errorf("watch children: %w", err)
	}
	context.AfterFunc(ctx, func() {
		if err := children.RemoveEventHandler(handle); err != nil {
			utilruntime.HandleErrorWithLogger(logger, err, "Failed to remove the event handler for children")
		}
	})
	return handle, nil
}

// ControlledBy returns a function for [Owners] that finds a child's controller,
// if that is of the given kind, in any API version. An owner reference does not
// say whether the owner has a namespace, so pass meta.RESTScopeNamespace or
// meta.RESTScopeRoot.
func ControlledBy(owner schema.GroupKind, scope meta.RESTScope) func(child metav1.Object) (types.NamespacedName, bool) {
	clusterScoped := scope != nil && scope.Name() == meta.RESTScopeNameRoot
	return func(child metav1.Object) (types.NamespacedName, bool) {
		ref := metav1.GetControllerOfNoCopy(child)
		switch {
		case ref == nil || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() != owner:
			return types.NamespacedName{}, false
		case clusterScoped:
			return types.NamespacedName{Name: ref.Name}, true
		}
		return types.NamespacedName{Namespace: child.GetNamespace(), Name: ref.Name}, child.GetNamespace() != ""
	}
}
