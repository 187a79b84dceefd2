package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
)

var widgets = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}

// Widget is a custom type with no generated clientset.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              WidgetSpec `json:"spec"`
}

type WidgetSpec struct {
	Size  int    `json:"size"`
	Color string `json:"color,omitempty"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	return &Widget{w.TypeMeta, *w.DeepCopy(), w.Spec}
}

func fakeWidgets() dynamic.ResourceInterface {
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	applytest.Enable(client)
	return client.Resource(widgets).Namespace("ns")
}

func TestDynamicServesACustomType(t *testing.T) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(widgets.GroupVersion(), &Widget{})
	c, opts := apply.Dynamic[*Widget](fakeWidgets()), apply.Options{FieldManager: "ours", Scheme: scheme}

	mustApply(t, c, &Widget{ObjectMeta: meta(), Spec: WidgetSpec{Size: 1, Color: "red"}}, opts, apply.Created)
	result := mustApply(t, c, &Widget{ObjectMeta: meta()}, opts, apply.Updated)
	assert.Equal(t, []string{"spec.color", "spec.size"}, result.Changed)
	mustApply(t, c, result.Object, ours, apply.Unchanged) // its TypeMeta is filled in

	deleted, err := apply.DeleteIfHasLabels(t.Context(), c, "app", mine, apply.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, apply.Deleted, deleted.Action)
}

func TestUnstructuredMayHoldPlainGoValues(t *testing.T) {
	c := apply.Dynamic[*unstructured.Unstructured](fakeWidgets())
	desired := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget",
		"metadata": map[string]any{"name": "app", "labels": mine},
		"spec":     map[string]any{"size": 3, "tags": []string{"a"}},
	}}
	mustApply(t, c, desired, ours, apply.Created)
	mustApply(t, c, desired, ours, apply.Unchanged)

	desired.Object["spec"] = func() {}
	_, err := apply.CreateOrUpdate(t.Context(), c, desired, ours)
	assert.ErrorContains(t, err, "unsupported type")
}

func TestDynamicRefusesAnInterfaceType(t *testing.T) {
	_, err := apply.CreateOrUpdate[apply.Object](t.Context(), apply.Dynamic[apply.Object](fakeWidgets()), configMap(), ours)
	assert.ErrorContains(t, err, "must be a pointer to a struct")
}
