package informer_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// packedAndPlain returns a packed informer, and a check that it holds what one with Compact does.
func packedAndPlain[T informer.Object](t *testing.T, opts informer.WatchOptions, open func(informer.WatchOptions) (*informer.Informer[T], error),
) (_ *informer.Informer[T], awaitEqual func(objects int)) {
	t.Helper()
	plainOpts := opts
	plainOpts.Transform = informer.Compact(informer.CompactOptions{})
	plain, err := open(plainOpts)
	require.NoError(t, err)
	opts.Packed = true
	packed, err := open(opts)
	require.NoError(t, err)
	synced(t, plain)
	return synced(t, packed), func(objects int) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Len(t, packed.List(), objects)
			assert.ElementsMatch(t, plain.List(), packed.List())
			assert.NoError(t, packed.Err())
		}, patience, tick)
	}
}

func TestPackedListsAndWatchesEveryKind(t *testing.T) {
	t.Parallel()
	const name = "packed-kind"
	data, err := os.ReadFile("testdata/kinds.yaml")
	require.NoError(t, err)
	var objects []*unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal(data, &objects))
	mapper, namespace := cluster.Mapper(), cluster.Namespace(t)

	for _, obj := range objects {
		t.Run(obj.GetKind(), func(t *testing.T) {
			t.Parallel()
			kind := obj.GroupVersionKind()
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			cluster.SkipUnlessServed(t, resource)
			mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
			require.NoError(t, err)
			if obj.SetName(name); mapping.Scope == meta.RESTScopeNamespace {
				obj.SetNamespace(namespace)
			}
			switch kind.Kind {
			case "Event":
				require.NoError(t, unstructured.SetNestedField(obj.Object, namespace, "involvedObject", "namespace"))
			case "ResourceSlice":
				require.NoError(t, unstructured.SetNestedField(obj.Object, name, "spec", "nodeName")) // the other test selects by it
			}
			c := cluster.Dynamic.Resource(resource).Namespace(obj.GetNamespace())
			_, err = c.Create(t.Context(), obj, metav1.CreateOptions{})
			require.NoError(t, err)

			example, err := scheme.Scheme.New(kind)
			require.NoError(t, err)
			inf, awaitEqual := packedAndPlain(t, informer.WatchOptions{Namespace: obj.GetNamespace(), Name: name},
				func(opts informer.WatchOptions) (*informer.Informer[client.Object], error) {
					return informer.NewInformer(cluster.Client, example.(client.Object), opts)
				})
			awaitEqual(1)

			_, err = c.Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"labels":{"changed":"yes"}}}`), metav1.PatchOptions{})
			require.NoError(t, err)
			changed := labels.SelectorFromSet(labels.Set{"changed": "yes"})
			require.Eventually(t, func() bool { return len(inf.ListMatching(obj.GetNamespace(), changed)) == 1 }, patience, tick)
			awaitEqual(1)
		})
	}
}

func TestPackedScopesHoldForEveryConstructor(t *testing.T) {
	t.Parallel()
	namespace, pods := cluster.Namespace(t), corev1.SchemeGroupVersion.WithResource("pods")
	createPod(t, namespace, "listed", "n1", "web")
	createPod(t, namespace, "other-node", "n2", "web")
	createPod(t, cluster.Namespace(t), "other-namespace", "n1", "web")

	opts := informer.WatchOptions{Namespace: namespace, Node: "n1", Labels: labels.SelectorFromSet(labels.Set{"app": "web"})}
	_, typed := packedAndPlain(t, opts, func(opts informer.WatchOptions) (*informer.Informer[*corev1.Pod], error) {
		return informer.NewInformer(cluster.Client, &corev1.Pod{}, opts)
	})
	_, generated := packedAndPlain(t, opts, func(opts informer.WatchOptions) (*informer.Informer[*corev1.Pod], error) {
		return informer.NewTypedInformer(cluster.Client.CoreV1().Pods, pods, &corev1.Pod{}, opts)
	})
	_, partial := packedAndPlain(t, opts, func(opts informer.WatchOptions) (*informer.Informer[*metav1.PartialObjectMetadata], error) {
		return informer.NewMetadataInformer(metadata.NewForConfigOrDie(cluster.Config), pods, opts)
	})
	_, dynamic := packedAndPlain(t, opts, func(opts informer.WatchOptions) (*informer.Informer[*unstructured.Unstructured], error) {
		return informer.NewDynamicInformer(cluster.Dynamic, pods, opts)
	})
	awaitAll := func(objects int) {
		for _, awaitEqual := range []func(int){typed, generated, partial, dynamic} {
			awaitEqual(objects)
		}
	}
	awaitAll(1)
	createPod(t, namespace, "other-app", "n1", "db")
	createPod(t, namespace, "watched", "n1", "web")
	awaitAll(2)
	_, err := cluster.Client.CoreV1().Pods(namespace).Patch(t.Context(), "listed", types.MergePatchType, []byte(`{"metadata":{"labels":null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	awaitAll(1)
}

type pulley struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Ratio float64 `json:"ratio"`
	} `json:"spec"`
}

func (p *pulley) DeepCopyObject() runtime.Object {
	clone := *p
	p.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

const pulleyCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pulleys.packed.example.com}
spec:
  group: packed.example.com
  scope: Namespaced
  names: {plural: pulleys, kind: Pulley}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestPackedCustomResources(t *testing.T) {
	t.Parallel()
	pulleys, err := cluster.InstallCRD(t.Context(), pulleyCRD)
	require.NoError(t, err)
	opts := informer.WatchOptions{Namespace: cluster.Namespace(t)}
	create := func(name string) {
		_, err := cluster.Dynamic.Resource(pulleys).Namespace(opts.Namespace).Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "packed.example.com/v1", "kind": "Pulley", "metadata": map[string]any{"name": name},
			"spec": map[string]any{"ratio": 0.5, "large": int64(1<<62 + 1), "empty": []any{}},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	create("listed")
	inf, typed := packedAndPlain(t, opts, func(opts informer.WatchOptions) (*informer.Informer[*pulley], error) {
		return informer.NewCustomInformer(cluster.Dynamic, pulleys, &pulley{}, opts)
	})
	_, dynamic := packedAndPlain(t, opts, func(opts informer.WatchOptions) (*informer.Informer[*unstructured.Unstructured], error) {
		return informer.NewDynamicInformer(cluster.Dynamic, pulleys, opts)
	})
	create("watched")
	typed(2)
	dynamic(2)
	assert.InDelta(t, 0.5, inf.List()[0].Spec.Ratio, 0)
}

func TestPackedNamesWhatTheServerRefuses(t *testing.T) {
	t.Parallel()
	only := func(verb string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{""}, Resources: []string{"configmaps"}}
	}
	err := refusal(t, run(t, configMaps(t, cluster.NewUser(t, only("list")).Config, informer.WatchOptions{Packed: true})))
	assert.True(t, apierrors.IsForbidden(err), err)
	assert.ErrorContains(t, err, `cannot watch resource "configmaps"`)

	err = refusal(t, run(t, configMaps(t, cluster.Config, informer.WatchOptions{Packed: true, Fields: fields.OneTermEqualSelector("data.key", "x")})))
	assert.True(t, apierrors.IsBadRequest(err), err)
	assert.ErrorContains(t, err, "data.key")

	synced(t, configMaps(t, cluster.NewUser(t, only("list"), only("watch")).Config, informer.WatchOptions{Packed: true}))
}

// packedClient is the client of a manager whose cache is packed.
func packedClient(t *testing.T, namespace string) (client.Client, ctrlcache.Cache) {
	setControllerRuntimeLogger()
	c, err := ctrlcache.New(cluster.Config, ctrlcache.Options{
		DefaultNamespaces: map[string]ctrlcache.Config{namespace: {}},
		NewInformer:       informer.Packed(informer.PackedOptions{KeepManagers: []string{"ours"}}),
	})
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, c.Start(t.Context())) })
	t.Cleanup(wg.Wait)
	require.True(t, c.WaitForCacheSync(patiently(t)))
	cached, err := client.New(cluster.Config, client.Options{Cache: &client.CacheOptions{Reader: c, Unstructured: true}})
	require.NoError(t, err)
	return cached, c
}

func TestPackedUnderControllerRuntime(t *testing.T) {
	t.Parallel()
	namespace, kind := cluster.Namespace(t), corev1.SchemeGroupVersion.WithKind("Pod")
	web := createPod(t, namespace, "web", "n1", "web")
	createPod(t, namespace, "db", "n2", "db")
	packed, packedCache := packedClient(t, namespace)
	plain := controllerRuntimeClient(t, namespace)

	for _, example := range []client.Object{&corev1.Pod{}, &metav1.PartialObjectMetadata{}, &unstructured.Unstructured{}} {
		example.GetObjectKind().SetGroupVersionKind(kind)
		want, got := example.DeepCopyObject().(client.Object), example.DeepCopyObject().(client.Object)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			require.NoError(c, plain.Get(t.Context(), client.ObjectKeyFromObject(web), want))
			require.NoError(c, packed.Get(t.Context(), client.ObjectKeyFromObject(web), got))
		}, patience, tick)
		assert.Equal(t, want, got)
	}

	require.NoError(t, packedCache.IndexField(t.Context(), &corev1.Pod{}, "node", func(obj client.Object) []string {
		return []string{obj.(*corev1.Pod).Spec.NodeName}
	}))
	createPod(t, namespace, "web-2", "n2", "web")
	for want, opt := range map[string]client.ListOption{"web": client.MatchingLabels{"app": "web"}, "db": client.MatchingFields{"node": "n2"}} {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			var list corev1.PodList
			require.NoError(c, packed.List(t.Context(), &list, client.InNamespace(namespace), opt))
			require.Len(c, list.Items, 2)
			assert.ElementsMatch(c, []string{want, "web-2"}, []string{list.Items[0].Name, list.Items[1].Name})
		}, patience, tick)
	}

	// A handler of a metadata informer relies on the kind that controller-runtime has set.
	partial, err := packedCache.GetInformer(t.Context(), &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}})
	require.NoError(t, err)
	kinds := make(chan schema.GroupVersionKind, 3)
	_, err = partial.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { kinds <- obj.(client.Object).GetObjectKind().GroupVersionKind() }})
	require.NoError(t, err)
	assert.Equal(t, kind, <-kinds)
}

func TestPackedBacksACachedApplyAndCanBeWrittenBack(t *testing.T) {
	t.Parallel()
	for name, getter := range map[string]func(t *testing.T, namespace string) func(string) (*corev1.ConfigMap, error){
		"oarlock": func(t *testing.T, namespace string) func(string) (*corev1.ConfigMap, error) {
			opts := informer.WatchOptions{Namespace: namespace, Packed: true, KeepManagers: []string{"ours"}}
			return synced(t, configMaps(t, cluster.Config, opts)).Getter(namespace)
		},
		"controller-runtime": func(t *testing.T, namespace string) func(string) (*corev1.ConfigMap, error) {
			c, _ := packedClient(t, namespace)
			return func(name string) (*corev1.ConfigMap, error) {
				cm := &corev1.ConfigMap{}
				return cm, c.Get(patiently(t), client.ObjectKey{Namespace: namespace, Name: name}, cm)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := cluster.Namespace(t)
			applyKeys(t, "theirs", namespace, "a", "kept")
			before := applyKeys(t, "ours", namespace, "a", "mine")
			get := getter(t, namespace)
			var cached *corev1.ConfigMap
			require.Eventually(t, func() bool {
				cached, _ = get("a")
				return cached != nil && cached.ResourceVersion == before.ResourceVersion
			}, patience, tick)

			config, traffic := controlplane.Metered(cluster.Config, 0)
			c := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(namespace)
			result, err := apply.CreateOrUpdate(t.Context(), apply.Cached(c, get, &apply.Memo{}), configMap(namespace, "a", "mine"), apply.Options{FieldManager: "ours"})
			require.NoError(t, err)
			assert.Equal(t, apply.Unchanged, result.Action)
			assert.Zero(t, traffic.Requests())

			cached.Finalizers = []string{finalizer} // no copy is needed
			after, err := c.Update(t.Context(), cached, metav1.UpdateOptions{})
			require.NoError(t, err)
			assert.Subset(t, after.ManagedFields, before.ManagedFields)
		})
	}
}

func TestPackedWakesReferrers(t *testing.T) {
	t.Parallel()
	namespace := cluster.Namespace(t)
	opts := informer.WatchOptions{Namespace: namespace, Packed: true}
	pods, err := informer.NewInformer(cluster.Client, &corev1.Pod{}, opts)
	require.NoError(t, err)
	secrets, err := informer.NewInformer(cluster.Client, &corev1.Secret{}, opts)
	require.NoError(t, err)
	woken := make(chan types.NamespacedName, 10)
	_, err = enqueue.Referrers(t.Context(), synced(t, pods), synced(t, secrets), enqueue.Reference[*corev1.Pod, *corev1.Secret]{
		Targets: func(pod *corev1.Pod) []enqueue.Target { return []enqueue.Target{{Name: pod.Labels["app"]}} },
	}, func(name types.NamespacedName) { woken <- name })
	require.NoError(t, err)
	awaitWake := func() {
		select {
		case name := <-woken:
			assert.Equal(t, types.NamespacedName{Namespace: namespace, Name: "referrer"}, name)
		case <-patiently(t).Done():
			t.Fatal("the pod was not woken")
		}
	}

	createPod(t, namespace, "referrer", "n1", "password")
	awaitWake()
	want := map[string][]byte{"key": make([]byte, 900_000)}
	_, err = cluster.Client.CoreV1().Secrets(namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "password"}, Data: want}, metav1.CreateOptions{})
	require.NoError(t, err)
	awaitWake()
	secret, err := secrets.Get(namespace, "password")
	require.NoError(t, err)
	assert.Equal(t, want, secret.Data)
}

// It restarts the API server, so it is not parallel.
func TestPackedRecoversFromARestart(t *testing.T) {
	namespace := cluster.Namespace(t)
	createConfigMap(t, namespace, "stays")
	createConfigMap(t, namespace, "goes")
	inf := configMaps(t, cluster.Config, informer.WatchOptions{Namespace: namespace, Packed: true})
	deleted := make(chan string, 1)
	_, err := inf.AddEventHandler(informer.NameHandler{DeleteFunc: func(name types.NamespacedName) { deleted <- name.Name }})
	require.NoError(t, err)
	awaitNames(t, synced(t, inf), "goes", "stays")

	cluster.StopAPIServer()
	restart := sync.OnceValue(func() error { return cluster.StartAPIServer(context.Background()) })
	defer restart() //nolint:errcheck // this is for the other tests, should this one fail early
	require.Eventually(t, func() bool { return errors.Is(inf.Err(), syscall.ECONNREFUSED) }, patience, tick)
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{cluster.EtcdURL}})
	require.NoError(t, err)
	defer etcd.Close()
	_, err = etcd.Delete(t.Context(), "/registry/configmaps/"+namespace+"/goes")
	require.NoError(t, err)

	require.NoError(t, restart())
	createConfigMap(t, namespace, "new")
	awaitNames(t, inf, "new", "stays")
	assert.Equal(t, "goes", <-deleted)
}
