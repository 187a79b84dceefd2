package encode_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
)

func fromYAML(t *testing.T, text string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), u))
	return u
}

func TestObjectKeepsOnlyWhatWasMeant(t *testing.T) {
	pod := corev1.PodSpec{
		Containers: []corev1.Container{
			{Name: "a", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{}}},
			{Name: "b", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.Quantity{}}}},
		},
		Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}
	for want, obj := range map[string]runtime.Object{
		`{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, template: {spec: {
			containers: [{name: a}, {name: b, resources: {limits: {cpu: "0"}}}], volumes: [{name: v, emptyDir: {}}]}}}}`: &appsv1.Deployment{
			Spec:   appsv1.DeploymentSpec{Replicas: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: pod}},
			Status: appsv1.DeploymentStatus{Replicas: 1},
		},
		`{apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}}`: &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
		`{apiVersion: v1, kind: Namespace, metadata: {name: a}}`: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: "a", UID: "u", ResourceVersion: "1", Generation: 1, CreationTimestamp: metav1.Now(),
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "m"}}, Annotations: map[string]string{"deployment.kubernetes.io/revision": "1"},
		}},
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, aggregationRule: {}}`: &rbacv1.ClusterRole{
			AggregationRule: &rbacv1.AggregationRule{}, Rules: []rbacv1.PolicyRule{},
		},
		`{apiVersion: v1, kind: Secret, data: {a: Yg==, c: ZA==}}`: &corev1.Secret{
			Data: map[string][]byte{"a": []byte("x"), "c": []byte("d")}, StringData: map[string]string{"a": "b"},
		},
		`{apiVersion: apps/v1, kind: Deployment, spec: {future: 0, strategy: {}}}`: fromYAML(t,
			`{apiVersion: apps/v1, kind: Deployment, spec: {future: 0, strategy: {}, paused: null}, status: {replicas: 1}}`),
	} {
		before := obj.DeepCopyObject()
		got, err := encode.Object(obj, nil)
		require.NoError(t, err)
		assert.Equal(t, fromYAML(t, want), got)
		assert.Equal(t, before, obj)
	}
}

func TestKindOfATypeRegisteredTwiceIsAmbiguous(t *testing.T) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{})
	scheme.AddKnownTypes(appsv1.SchemeGroupVersion, &corev1.Pod{})
	_, err := encode.Object(&corev1.Pod{}, scheme)
	assert.ErrorContains(t, err, "set its TypeMeta")
}
