package watches_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer"
)

func startManager(t *testing.T, opts ctrl.Options) ctrl.Manager {
	ctrl.SetLogger(klog.Logger{})
	opts.Metrics = metrics.Options{BindAddress: "0"}
	mgr, err := ctrl.NewManager(cluster.Config, opts)
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, mgr.Start(t.Context())) })
	t.Cleanup(wg.Wait)
	require.True(t, mgr.GetCache().WaitForCacheSync(patiently(t)))
	return mgr
}

func putLabelled(t *testing.T, namespace, name, app string) {
	t.Helper()
	put(t, corev1.SchemeGroupVersion.WithResource("configmaps"), "ConfigMap", namespace, name,
		map[string]any{"metadata": map[string]any{"labels": map[string]any{"app": app, "test": namespace}}, "data": map[string]any{"key": name}})
}

// layouts has the ways in which a cache can be made of informers. Each sees the same ConfigMaps of two namespaces.
func layouts(t *testing.T, a, b string) map[string]func() cache.Options {
	ours, err := labels.Parse(fmt.Sprintf("test in (%s,%s)", a, b))
	require.NoError(t, err)
	return map[string]func() cache.Options{
		"one informer": func() cache.Options { return cache.Options{DefaultLabelSelector: ours} },
		"one for each namespace": func() cache.Options {
			return cache.Options{DefaultLabelSelector: ours, DefaultNamespaces: map[string]cache.Config{a: {}, b: {}}}
		},
		"by object": func() cache.Options {
			return cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Label: ours, Namespaces: map[string]cache.Config{a: {}, b: {}}}}}
		},
	}
}

func TestAPackedCacheListsWhatControllerRuntimesOwnDoes(t *testing.T) {
	t.Parallel()
	a, b := cluster.Namespace(t), cluster.Namespace(t)
	for _, ns := range []string{a, b} {
		putLabelled(t, ns, "web-0", "web")
		putLabelled(t, ns, "web-1", "web")
		putLabelled(t, ns, "db", "db")
	}
	web, kind := client.MatchingLabels{"app": "web"}, corev1.SchemeGroupVersion.WithKind("ConfigMapList")
	for name, layout := range layouts(t, a, b) {
		t.Run(name, func(t *testing.T) {
			stripped := layout()
			stripped.DefaultTransform = cache.TransformStripManagedFields()
			plain := startManager(t, ctrl.Options{Cache: stripped}).GetCache()
			packed := startManager(t, ctrl.Options{Cache: layout(), NewCache: ctrlruntime.PackedCache(informer.PackedOptions{})}).GetCache()
			for _, c := range []cache.Cache{plain, packed} {
				require.NoError(t, c.IndexField(t.Context(), &corev1.ConfigMap{}, "name", func(obj client.Object) []string { return []string{obj.GetName()} }))
			}
			for _, empty := range []client.ObjectList{&corev1.ConfigMapList{}, &metav1.PartialObjectMetadataList{}, &unstructured.UnstructuredList{}} {
				empty.GetObjectKind().SetGroupVersionKind(kind)
				for i, opts := range [][]client.ListOption{
					nil, {web}, {web, client.InNamespace(a)}, {client.InNamespace(b)}, {client.HasLabels{"absent"}},
					{client.MatchingLabelsSelector{Selector: labels.Nothing()}}, {client.MatchingLabels{"app": "web,test=" + a}},
					{web, client.MatchingFields{"name": "web-0"}}, {web, client.InNamespace("uncached")}, {web, client.Continue("token")},
				} {
					want, got := empty.DeepCopyObject().(client.ObjectList), empty.DeepCopyObject().(client.ObjectList)
					require.Equal(t, plain.List(patiently(t), want, opts...), packed.List(patiently(t), got, opts...), "%T, case %d", empty, i)
					wanted, _ := meta.ExtractList(want) // both are lists
					found, _ := meta.ExtractList(got)
					assert.ElementsMatch(t, wanted, found, "%T, case %d", empty, i)
				}
			}
			var list corev1.ConfigMapList
			require.NoError(t, packed.List(t.Context(), &list, web, client.Limit(3)))
			require.Len(t, list.Items, 3)
			list.Items[0].Labels["app"] = "changed by a reader"
			require.NoError(t, packed.List(t.Context(), &list, web))
			assert.Len(t, list.Items, 4)
		})
	}
}

func TestAPackedCacheGivesATransformsFailureAndNeverNotFound(t *testing.T) {
	t.Parallel()
	a, b := cluster.Namespace(t), cluster.Namespace(t)
	errPoison := errors.New("poison")
	byTest := apply.Index{Name: "test", Values: func(obj apply.Object) []string { return []string{obj.GetLabels()["test"]} }}
	for name, layout := range layouts(t, a, b) {
		t.Run(name, func(t *testing.T) {
			putLabelled(t, a, "good", "web")
			putLabelled(t, a, "bad", "poison")
			opts := layout()
			opts.DefaultTransform = func(obj any) (any, error) {
				if obj.(client.Object).GetLabels()["app"] == "poison" {
					return nil, errPoison
				}
				return obj, nil
			}
			mgr := startManager(t, ctrl.Options{Cache: opts, NewCache: ctrlruntime.PackedCache(informer.PackedOptions{})})
			ctx, cached := patiently(t), ctrlruntime.FromManager(mgr)
			get := func(name string) error {
				return mgr.GetClient().Get(ctx, client.ObjectKey{Namespace: a, Name: name}, &corev1.ConfigMap{})
			}
			require.ErrorIs(t, get("bad"), errPoison)
			require.NoError(t, get("good"))
			var list corev1.ConfigMapList
			require.NoError(t, mgr.GetClient().List(ctx, &list))
			assert.Len(t, list.Items, 1)
			_, err := cached.ListCached(ctx, &corev1.ConfigMap{}, byTest, a)
			assert.ErrorIs(t, err, errPoison, "an owner's children must be listed from the server")

			putLabelled(t, a, "good", "poison")
			eventually(t, func(t *assert.CollectT) { assert.ErrorIs(t, get("good"), errPoison) })
			require.NoError(t, cluster.Client.CoreV1().ConfigMaps(a).Delete(ctx, "good", metav1.DeleteOptions{}))
			putLabelled(t, a, "bad", "web")
			eventually(t, func(t *assert.CollectT) {
				assert.True(t, apierrors.IsNotFound(get("good")))
				assert.NoError(t, get("bad"))
				found, err := cached.ListCached(ctx, &corev1.ConfigMap{}, byTest, a)
				require.NoError(t, err)
				assert.Equal(t, a+"/bad", keys(found))
			})
		})
	}
}
