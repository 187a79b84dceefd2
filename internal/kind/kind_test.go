package kind_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/internal/kind"
)

type widget struct{ metav1.TypeMeta }

func (w *widget) DeepCopyObject() runtime.Object { return new(*w) }

func TestOfAsksTypeMetaThenTheSchemes(t *testing.T) {
	gvk, err := kind.Of(&appsv1.Deployment{}, nil)
	require.NoError(t, err)
	assert.Equal(t, appsv1.SchemeGroupVersion.WithKind("Deployment"), gvk)

	_, err = kind.Of(&widget{}, nil)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	_, err = kind.Of(&unstructured.Unstructured{}, nil)
	assert.ErrorContains(t, err, "needs an apiVersion")

	v1 := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(v1, &widget{})
	gvk, err = kind.Of(&widget{}, scheme)
	require.NoError(t, err)
	assert.Equal(t, v1, gvk)

	scheme.AddKnownTypeWithName(v1.GroupKind().WithVersion("v2"), &widget{})
	_, err = kind.Of(&widget{}, scheme)
	assert.ErrorContains(t, err, "set its TypeMeta")
}

func TestOfTypeIgnoresTypeMeta(t *testing.T) {
	_, ok := kind.OfType(&widget{metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Widget"}})
	assert.False(t, ok)
}
