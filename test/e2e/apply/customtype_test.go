package apply_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply"
)

// Widget is a type as kubebuilder would scaffold it.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"` //nolint:modernize // as kubebuilder wrote it for years

	Spec struct {
		Size int      `json:"size"`
		Tags []string `json:"tags,omitempty"`
	} `json:"spec,omitempty"` //nolint:modernize // the scaffold's tag is what is under test
	Status struct {
		Ready bool `json:"ready"`
	} `json:"status"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Tags = slices.Clone(w.Spec.Tags)
	return &out
}

func TestCustomTypeWithNoClientset(t *testing.T) {
	t.Parallel()
	gvr, err := cluster.InstallCRD(t.Context(), widgetDefinition)
	require.NoError(t, err)
	widgets := apply.Dynamic[*Widget](cluster.Dynamic.Resource(gvr).Namespace(cluster.Namespace(t)))
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(gvr.GroupVersion(), &Widget{})
	opts := with(func(o *apply.Options) { o.Scheme = scheme })

	desired := &Widget{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine}}
	desired.Spec.Size, desired.Spec.Tags = 3, []string{"a"}
	mustApply(t, widgets, desired, opts, apply.Created)
	mustApply(t, widgets, desired, opts, apply.Unchanged)

	desired.Spec.Size, desired.Spec.Tags = 0, nil
	result := predictThenApply(t, widgets, desired, opts, apply.Updated)
	assert.Equal(t, []string{"spec.size", "spec.tags"}, result.Changed)
	assert.Equal(t, desired.Spec, result.Object.Spec, "a required zero is set, not defaulted")

	deleted, err := apply.DeleteIfHasLabels(t.Context(), widgets, "app", mine, apply.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, apply.Deleted, deleted.Action)
}

//nolint:modernize // omitempty on structs, as kubebuilder wrote it for years, is what is under test
type Gizmo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec struct {
		Size    int       `json:"size,omitempty"`
		TLS     *gizmoTLS `json:"tls,omitempty"`
		Storage struct {
			Class string `json:"class,omitempty"`
		} `json:"storage,omitempty"`
		Values *runtime.RawExtension `json:"values,omitempty"`
	} `json:"spec,omitempty"`
}

type gizmoTLS struct {
	Enabled bool `json:"enabled,omitempty"`
}

func (g *Gizmo) DeepCopyObject() runtime.Object {
	out := *g
	g.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Values = g.Spec.Values.DeepCopy()
	if g.Spec.TLS != nil {
		out.Spec.TLS = new(*g.Spec.TLS)
	}
	return &out
}

var gizmoType = metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Gizmo"}

func TestACustomTypeIsStoredAsCreateWouldStoreIt(t *testing.T) {
	t.Parallel()
	gizmos := apply.Dynamic[*Gizmo](cluster.Dynamic.Resource(installGizmos(t)).Namespace(cluster.Namespace(t)))
	desired := &Gizmo{TypeMeta: gizmoType, ObjectMeta: metav1.ObjectMeta{Name: "app"}}
	created := mustApply(t, gizmos, desired, ours, apply.Created).Object
	assert.Equal(t, 1, created.Spec.Size)
	assert.Equal(t, "standard", created.Spec.Storage.Class)
	mustApply(t, gizmos, desired, ours, apply.Unchanged)

	desired.Spec.TLS, desired.Spec.Storage.Class = &gizmoTLS{Enabled: true}, "fast"
	desired.Spec.Values = &runtime.RawExtension{Raw: []byte(`{"limits":{"cpu":null}}`)}
	assert.Equal(t, desired.Spec.Values, predictThenApply(t, gizmos, desired, ours, apply.Updated).Object.Spec.Values)

	desired.Spec.TLS, desired.Spec.Storage.Class = &gizmoTLS{}, ""
	emptied := predictThenApply(t, gizmos, desired, ours, apply.Updated).Object
	assert.Equal(t, &gizmoTLS{}, emptied.Spec.TLS)
	assert.Equal(t, "standard", emptied.Spec.Storage.Class)

	desired.Spec.TLS, desired.Spec.Values = nil, nil
	assert.Equal(t, created.Spec, predictThenApply(t, gizmos, desired, ours, apply.Updated).Object.Spec)
}

// GizmoWithBackup has an empty struct that the definition does not accept as {}.
type GizmoWithBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec struct {
		Size   int `json:"size"`
		Backup struct {
			Bucket string `json:"bucket,omitempty"`
		} `json:"backup,omitempty"` //nolint:modernize // the tag is what is under test
	} `json:"spec"`
}

func (g *GizmoWithBackup) DeepCopyObject() runtime.Object {
	return &GizmoWithBackup{g.TypeMeta, *g.DeepCopy(), g.Spec}
}

func TestAnEmptyStructThatLacksARequiredFieldIsLeftOut(t *testing.T) {
	t.Parallel()
	gizmos := apply.Dynamic[*GizmoWithBackup](cluster.Dynamic.Resource(installGizmos(t)).Namespace(cluster.Namespace(t)))
	desired := &GizmoWithBackup{TypeMeta: gizmoType, ObjectMeta: metav1.ObjectMeta{Name: "app"}}
	mustApply(t, gizmos, desired, ours, apply.Created)
	for i, bucket := range []string{"", "b", ""} {
		desired.Spec.Size, desired.Spec.Backup.Bucket = i+1, bucket
		assert.Equal(t, desired.Spec, predictThenApply(t, gizmos, desired, ours, apply.Updated).Object.Spec)
	}
}
