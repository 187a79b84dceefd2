package informer_test

import (
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestOneCompactServesEverySortOfCache(t *testing.T) {
	t.Parallel()
	namespace, compact := cluster.Namespace(t), informer.Compact(informer.CompactOptions{})
	want := createPod(t, namespace, "a", "n1", "web")
	require.NotEmpty(t, want.ManagedFields)
	want.ManagedFields = nil
	// Compact keeps its table from one sync to the next only if other objects pay for it.
	others := make([]any, 1000)
	for n := range others {
		other := want.DeepCopy()
		other.Name, other.Annotations = fmt.Sprint("other-", n), map[string]string{}
		for i := range 12 {
			other.Annotations[fmt.Sprint("note-", i)] = strings.Repeat(fmt.Sprint(i%10), 1000+i)
		}
		others[n], _ = compact(other)
	}
	defer runtime.KeepAlive(others)

	ours, err := informer.NewInformer(cluster.Client, &corev1.Pod{}, informer.WatchOptions{Namespace: namespace, Transform: compact})
	require.NoError(t, err)
	awaitNames(t, run(t, ours), "a")
	first := ours.List()[0]
	assert.Equal(t, want, first)
	runtime.GC() // which would take a table that is not paid for
	sharesLabels := func(t assert.TestingT, obj metav1.Object) {
		assert.Equal(t, reflect.ValueOf(first.Labels).Pointer(), reflect.ValueOf(obj.GetLabels()).Pointer())
	}

	t.Run("client-go", func(t *testing.T) {
		factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace), informers.WithTransform(compact))
		pods := factory.Core().V1().Pods().Lister().Pods(namespace)
		factory.Start(t.Context().Done())
		t.Cleanup(factory.Shutdown)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			got, err := pods.Get("a")
			require.NoError(t, err)
			assert.Equal(t, want, got)
			sharesLabels(t, got)
		}, patience, tick)
	})

	t.Run("controller-runtime", func(t *testing.T) {
		setControllerRuntimeLogger()
		c, err := ctrlcache.New(cluster.Config, ctrlcache.Options{
			DefaultNamespaces: map[string]ctrlcache.Config{namespace: {}}, DefaultTransform: compact, DefaultUnsafeDisableDeepCopy: new(true)})
		require.NoError(t, err)
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, c.Start(t.Context())) })
		t.Cleanup(wg.Wait)

		kind, key := corev1.SchemeGroupVersion.WithKind("Pod"), client.ObjectKeyFromObject(want)
		typed, partial, dynamic := &corev1.Pod{}, &metav1.PartialObjectMetadata{}, &unstructured.Unstructured{}
		for _, got := range []client.Object{typed, partial, dynamic} {
			got.GetObjectKind().SetGroupVersionKind(kind)
			require.Eventually(t, func() bool { return c.Get(t.Context(), key, got) == nil }, patience, tick)
		}
		assert.Equal(t, want.Spec, typed.Spec)
		assert.Equal(t, want.ObjectMeta, partial.ObjectMeta)
		sharesLabels(t, typed)
		sharesLabels(t, partial)

		live, err := cluster.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace).Get(t.Context(), "a", metav1.GetOptions{})
		require.NoError(t, err)
		live.SetManagedFields(nil)
		assert.Equal(t, live, dynamic)
	})
}

func TestKeepManagersIsWhatACachedApplyNeeds(t *testing.T) {
	t.Parallel()
	opts := apply.Options{FieldManager: "ours"}
	labels := map[string]string{"app": "web"}
	for name, keep := range map[string][]string{"kept": {"ours"}, "dropped": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := cluster.Namespace(t)
			desired := &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web", Annotations: map[string]string{"note": "goes later"}},
				Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
					ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}}},
			}
			inf, err := informer.NewInformer(cluster.Client, desired, informer.WatchOptions{
				Namespace: namespace, Transform: informer.Compact(informer.CompactOptions{KeepManagers: keep})})
			require.NoError(t, err)
			synced(t, inf)
			config, traffic := controlplane.Metered(cluster.Config, 0)
			deployments := kubernetes.NewForConfigOrDie(config).AppsV1().Deployments(namespace)
			// pass uses a new Memo, as a restarted controller would, so that only the cache can tell what is ours.
			pass := func() apply.Result[*appsv1.Deployment] {
				traffic.Reset()
				cached := apply.Cached(deployments, func(name string) (*appsv1.Deployment, error) { return inf.Get(namespace, name) }, &apply.Memo{})
				result, err := apply.CreateOrUpdate(t.Context(), cached, desired, opts)
				require.NoError(t, err)
				return result
			}

			created := pass()
			require.Equal(t, apply.Created, created.Action)
			created.Object.Spec.Replicas = new(int32(5))
			scaled, err := deployments.Update(t.Context(), created.Object, metav1.UpdateOptions{FieldManager: "autoscaler"})
			require.NoError(t, err)
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				got, err := inf.Get(namespace, "web")
				require.NoError(t, err)
				assert.Equal(t, scaled.ResourceVersion, got.ResourceVersion)
				assert.Equal(t, keep == nil, got.ManagedFields == nil)
			}, patience, tick)

			assert.Equal(t, apply.Unchanged, pass().Action)
			assert.Equal(t, keep != nil, traffic.Requests() == 0, "%d requests", traffic.Requests())

			desired.Annotations = nil
			updated := pass()
			assert.Equal(t, apply.Updated, updated.Action)
			assert.Empty(t, updated.Object.Annotations)
			assert.EqualValues(t, 5, *updated.Object.Spec.Replicas)
		})
	}
}
