package object_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/internal/object"
)

func TestIsNilSeesATypedNil(t *testing.T) {
	assert.True(t, object.IsNil(nil))
	assert.True(t, object.IsNil((*corev1.Pod)(nil)))
	assert.False(t, object.IsNil(&corev1.Pod{}))
	assert.False(t, object.IsNil(corev1.Pod{}))
}

func TestEveryGroupOfClientGoIsBuiltIn(t *testing.T) {
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		assert.True(t, object.IsBuiltInGroup(version.Group), version.Group)
	}
	assert.False(t, object.IsBuiltInGroup("gateway.networking.k8s.io"))
}

func TestIsBuiltInType(t *testing.T) {
	assert.True(t, object.IsBuiltInType(reflect.TypeFor[*corev1.Pod]()))
	assert.True(t, object.IsBuiltInType(reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]()))
	assert.False(t, object.IsBuiltInType(reflect.TypeFor[*unstructured.Unstructured]()))
}

func TestDescribeIsSafeToPrint(t *testing.T) {
	assert.Equal(t, "Deployment shop/web", object.Describe("Deployment", "shop", "web"))
	assert.Equal(t, "Node", object.Describe("Node", "", ""))
	assert.Equal(t, `Role "é"\n\x1b[2J\u202e\xff`, object.Describe("Role", "", "\"é\"\n\x1b[2J\u202e\xff"))
}
