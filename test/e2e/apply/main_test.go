package apply_test

import (
	"context"
	_ "embed"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

var (
	cluster *controlplane.Cluster
	ours    = apply.Options{FieldManager: "ours"}
	mine    = map[string]string{"owner": "me"}

	//go:embed testdata/widgets.yaml
	widgetDefinition string
)

func TestMain(m *testing.M) { controlplane.Main(m, &cluster, controlplane.Options{}) }

// with returns ours, changed.
func with(change func(*apply.Options)) apply.Options {
	opts := ours
	change(&opts)
	return opts
}

// metered returns a namespace, and a clientset whose requests are counted.
func metered(t *testing.T) (string, kubernetes.Interface, *controlplane.Traffic) {
	config, traffic := controlplane.Metered(cluster.Config, 0)
	return cluster.Namespace(t), kubernetes.NewForConfigOrDie(config), traffic
}

func configMap(data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine}, Data: data}
}

func template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}},
	}
}

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
}

func deployment() *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine},
		Spec:       appsv1.DeploymentSpec{Selector: selector(), Template: template()},
	}
}

func statefulSet() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine},
		Spec:       appsv1.StatefulSetSpec{ServiceName: "web", Selector: selector(), Template: template()},
	}
}

func service(ports ...corev1.ServicePort) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine}, Spec: corev1.ServiceSpec{Ports: ports}}
}

func fromYAML(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), u))
	return u
}

func resourceFor(t *testing.T, c *controlplane.Cluster, mapper meta.RESTMapper, namespace string, u *unstructured.Unstructured) dynamic.ResourceInterface {
	t.Helper()
	mapping, err := mapper.RESTMapping(u.GroupVersionKind().GroupKind(), u.GroupVersionKind().Version)
	require.NoError(t, err)
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.Dynamic.Resource(mapping.Resource)
	}
	return c.Dynamic.Resource(mapping.Resource).Namespace(namespace)
}

func mustApply[T apply.Object](t *testing.T, c apply.Client[T], desired T, opts apply.Options, want apply.Action) apply.Result[T] {
	t.Helper()
	result, err := apply.CreateOrUpdate(t.Context(), c, desired, opts)
	require.NoError(t, err)
	require.Equal(t, want, result.Action, "changed: %v", result.Changed)
	return result
}

func mustGet[T apply.Object](t *testing.T, c apply.Client[T], name string) T {
	t.Helper()
	obj, err := c.Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return obj
}

// edit is a write by the manager "other".
func edit[T apply.Object](t *testing.T, c apply.Client[T], name, strategicMergePatch string) T {
	t.Helper()
	obj, err := c.Patch(t.Context(), name, types.StrategicMergePatchType, []byte(strategicMergePatch), metav1.PatchOptions{FieldManager: "other"})
	require.NoError(t, err)
	return obj
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 50*time.Millisecond)
}

// afterRead runs interfere once, between the first read and whatever follows it.
func afterRead[T apply.Object](c apply.Client[T], interfere func()) apply.Client[T] {
	return interfering[T]{c, sync.OnceFunc(interfere)}
}

type interfering[T apply.Object] struct {
	apply.Client[T]
	interfere func()
}

func (c interfering[T]) Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error) {
	defer c.interfere()
	return c.Client.Get(ctx, name, opts)
}

func dynamicFor(t *testing.T, namespace string, u *unstructured.Unstructured) apply.Client[*unstructured.Unstructured] {
	t.Helper()
	return apply.Dynamic[*unstructured.Unstructured](resourceFor(t, cluster, cluster.Mapper(), namespace, u))
}
