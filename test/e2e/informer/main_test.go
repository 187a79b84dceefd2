package informer_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	patience = 2 * time.Minute
	tick     = 20 * time.Millisecond
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) {
	controlplane.Main(m, &cluster, controlplane.Options{APIServerOnly: true})
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// run runs inf until the test ends.
func run[T informer.Object](t *testing.T, inf *informer.Informer[T]) *informer.Informer[T] {
	var wg sync.WaitGroup
	wg.Go(func() { inf.RunWithContext(t.Context()) })
	t.Cleanup(wg.Wait)
	return inf
}

func synced[T informer.Object](t *testing.T, inf *informer.Informer[T]) *informer.Informer[T] {
	t.Helper()
	require.NoError(t, informer.WaitForSync(patiently(t), run(t, inf)))
	return inf
}

// awaitNames waits until the cache is fresh and holds exactly these names, which are in order.
func awaitNames[T informer.Object](t *testing.T, inf *informer.Informer[T], want ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var got []string
		for _, obj := range inf.List() {
			got = append(got, obj.GetName())
		}
		slices.Sort(got)
		assert.Equal(t, want, got)
		assert.NoError(t, inf.Err())
	}, patience, tick)
}

func createConfigMap(t *testing.T, namespace, name string) {
	t.Helper()
	_, err := cluster.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func createPod(t *testing.T, namespace, name, node, app string) *corev1.Pod {
	t.Helper()
	pod, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "web"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return pod
}
