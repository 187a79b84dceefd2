// Package applytest lets client-go's dynamic fake do server-side apply, so that
// code built on apply.Dynamic or package bundle can be tested without a server.
// Typed fakes need nothing: fake.NewClientset applies by itself. For
// controller-runtime's fake, there is [TypeConverters].
package applytest

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
)

// Enable makes client handle server-side apply, track field ownership through
// creates, updates and patches, and honour dry runs. Call it before you prepend
// reactors of your own.
//
// Built-in kinds merge by their real schema. In a custom resource, as under a
// definition with no list markers, maps merge and lists are replaced whole.
// There is still no defaulting, validation or precondition.
func Enable(client *dynamicfake.FakeDynamicClient) {
	for _, verb := range []string{"create", "update", "patch", "delete"} {
		client.PrependReactor(verb, "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return clienttesting.ObjectReaction(&tracker{ObjectTracker: client.Tracker()})(action)
		})
	}
}

// tracker serves one write. client-go's field-managed tracker will not do, since
// it needs every kind in a scheme, and cannot wrap the fake's own store.
type tracker struct {
	clienttesting.ObjectTracker
	written runtime.Object // the answer to the reactor's closing Get, which a dry run did not store
}

func (t *tracker) Get(gvr schema.GroupVersionResource, ns, name string, opts ...metav1.GetOptions) (runtime.Object, error) {
	if t.written != nil {
		return t.written, nil
	}
	return t.ObjectTracker.Get(gvr, ns, name, opts...)
}

func (t *tracker) Create(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.CreateOptions) error {
	return t.write(gvr, ns, obj, create, metav1.PatchOptions{FieldManager: opts[0].FieldManager, DryRun: opts[0].DryRun})
}

func (t *tracker) Update(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.UpdateOptions) error {
	return t.write(gvr, ns, obj, update, metav1.PatchOptions{FieldManager: opts[0].FieldManager, DryRun: opts[0].DryRun})
}

func (t *tracker) Patch(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.PatchOptions) error {
	return t.write(gvr, ns, obj, update, opts[0])
}

func (t *tracker) Apply(gvr schema.GroupVersionResource, obj runtime.Object, ns string, opts ...metav1.PatchOptions) error {
	return t.write(gvr, ns, obj, apply, opts[0])
}

func (t *tracker) Delete(gvr schema.GroupVersionResource, ns, name string, opts ...metav1.DeleteOptions) error {
	if len(opts[0].DryRun) > 0 {
		_, err := t.Get(gvr, ns, name)
		return err
	}
	return t.ObjectTracker.Delete(gvr, ns, name, opts...)
}

type operation int

const (
	create operation = iota
	update
	apply
)

func (t *tracker) write(gvr schema.GroupVersionResource, ns string, sent runtime.Object, op operation, opts metav1.PatchOptions) error {
	obj, ok := sent.(*unstructured.Unstructured)
	if !ok {
		return apierrors.NewBadRequest(fmt.Sprintf("the dynamic fake holds a %T", sent))
	}
	live, err := t.Get(gvr, ns, obj.GetName())
	exists := err == nil
	switch {
	case exists && op == create:
		return apierrors.NewAlreadyExists(gvr.GroupResource(), obj.GetName())
	case !exists && op == update:
		return err
	case !exists:
		live = obj.NewEmptyInstance()
		obj.SetResourceVersion("")
	}

	manager := managedfieldstest.NewFakeFieldManager(schemaOf(obj), obj.GroupVersionKind())
	if op == apply {
		t.written, err = manager.Apply(live, obj, opts.FieldManager, opts.Force != nil && *opts.Force)
	} else {
		t.written, err = manager.Update(live, obj, opts.FieldManager)
	}
	if written, ok := t.written.(metav1.Object); ok && ns != "" && written.GetNamespace() == "" {
		written.SetNamespace(ns)
	}

	switch {
	case err != nil || len(opts.DryRun) > 0:
		return err
	case exists:
		return t.ObjectTracker.Update(gvr, t.written, ns)
	}
	return t.ObjectTracker.Create(gvr, t.written, ns)
}

// schemaOf returns the real schema for a built-in kind, and otherwise one that is deduced from the content.
func schemaOf(obj *unstructured.Unstructured) managedfields.TypeConverter {
	builtin := applyconfigurations.NewTypeConverter(scheme.Scheme)
	if _, err := builtin.ObjectToTyped(obj.NewEmptyInstance()); err != nil {
		return managedfields.NewDeducedTypeConverter()
	}
	return builtin
}
