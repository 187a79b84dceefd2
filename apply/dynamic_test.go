package apply_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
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

// Gadget has the fields and tags that encoding/json allows and generated types do not use.
type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec              GadgetSpec `json:"spec"`
}

type GadgetSpec struct {
	corev1.Container
	Resources string     `json:"resources"` // hides the container's
	Count     int64      `json:"count,string"`
	Address   netip.Addr `json:"address"`
	Untagged  bool
	Local     string `json:"-"`
	private   int
}

func (g *Gadget) DeepCopyObject() runtime.Object {
	spec := g.Spec
	spec.Container = *spec.DeepCopy()
	return &Gadget{g.TypeMeta, *g.DeepCopy(), spec}
}

func TestDynamicFollowsEncodingJSON(t *testing.T) {
	c := apply.Dynamic[*Gadget](fakeWidgets())
	spec := GadgetSpec{Container: corev1.Container{Name: "a"}, Resources: "large", Count: 3, Address: netip.IPv6Loopback(), Untagged: true}
	desired := &Gadget{metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Widget"}, meta(), spec}
	desired.Spec.Local, desired.Spec.private = "not sent", 1
	assert.Equal(t, spec, mustApply(t, c, desired, ours, apply.Created).Object.Spec)
	mustApply(t, c, desired, ours, apply.Unchanged)
	desired.Spec.Resources = "small"
	assert.Equal(t, []string{"spec.resources"}, mustApply(t, c, desired, ours, apply.Updated).Changed)
}

func TestATypeThatInheritsDeepCopyObjectIsRefused(t *testing.T) {
	type extended struct {
		Widget
		Extra string `json:"extra"`
	}
	desired := &extended{Widget{metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Widget"}, meta(), WidgetSpec{}}, "x"}
	var shown *extended
	c := apply.Cached(apply.Dynamic[*extended](fakeWidgets()), func(string) (*extended, error) { return shown, nil }, &apply.Memo{})
	for _, shown = range []*extended{nil, desired} {
		_, err := apply.CreateOrUpdate(t.Context(), c, desired, ours)
		assert.ErrorContains(t, err, "DeepCopyObject")
		_, err = apply.CreateIfAbsent(t.Context(), c, desired, ours)
		assert.ErrorContains(t, err, "DeepCopyObject")
	}
}
