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
