package informer_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const finalizer = "example.com/cleanup"

var configMapResource = corev1.SchemeGroupVersion.WithResource("configmaps")

func keepOurs() informer.CompactOptions {
	return informer.CompactOptions{KeepManagers: []string{"ours"}}
}

func configMap(namespace, name string, keys ...string) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string]string{}}
	for _, key := range keys {
		cm.Data[key] = "set"
	}
	return cm
}

// applyKeys makes these keys the manager's whole share of a ConfigMap.
func applyKeys(t *testing.T, manager, namespace, name string, keys ...string) *corev1.ConfigMap {
	t.Helper()
	result, err := apply.CreateOrUpdate(t.Context(), cluster.Client.CoreV1().ConfigMaps(namespace), configMap(namespace, name, keys...), apply.Options{FieldManager: manager})
	require.NoError(t, err)
	return result.Object
}

func liveConfigMap(t *testing.T, namespace, name string) *corev1.ConfigMap {
	t.Helper()
	live, err := cluster.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return live
}

// A writeBack reads a copy from a cache, and writes it in one way. A nil function is a write that the client lacks.
type writeBack struct {
	copyOf         func(t *testing.T, name string) client.Object
	update, create func(t *testing.T, obj client.Object) error
	patch          func(t *testing.T, obj client.Object, patch []byte) error
}

func copiesFrom[T informer.Object](t *testing.T, namespace string, inf *informer.Informer[T]) func(*testing.T, string) client.Object {
	synced(t, inf)
	return func(t *testing.T, name string) client.Object {
		cached, err := inf.Get(namespace, name)
		require.NoError(t, err)
		return cached.DeepCopyObject().(client.Object)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func writeBacks() map[string]func(t *testing.T, namespace string) writeBack {
	scoped := func(namespace string) informer.WatchOptions {
		return informer.WatchOptions{Namespace: namespace, Transform: informer.Compact(keepOurs())}
	}
	return map[string]func(*testing.T, string) writeBack{
		"client-go typed": func(t *testing.T, namespace string) writeBack {
			c := cluster.Client.CoreV1().ConfigMaps(namespace)
			return writeBack{
				copyOf: copiesFrom(t, namespace, configMaps(t, cluster.Config, scoped(namespace))),
				update: func(t *testing.T, obj client.Object) error {
					return errorOf(c.Update(t.Context(), obj.(*corev1.ConfigMap), metav1.UpdateOptions{}))
				},
				create: func(t *testing.T, obj client.Object) error {
					return errorOf(c.Create(t.Context(), obj.(*corev1.ConfigMap), metav1.CreateOptions{}))
				},
				patch: func(t *testing.T, obj client.Object, patch []byte) error {
					return errorOf(c.Patch(t.Context(), obj.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{}))
				},
			}
		},
		"client-go unstructured": func(t *testing.T, namespace string) writeBack {
			inf, err := informer.NewDynamicInformer(cluster.Dynamic, configMapResource, scoped(namespace))
			require.NoError(t, err)
			c := cluster.Dynamic.Resource(configMapResource).Namespace(namespace)
			return writeBack{
				copyOf: copiesFrom(t, namespace, inf),
				update: func(t *testing.T, obj client.Object) error {
					return errorOf(c.Update(t.Context(), obj.(*unstructured.Unstructured), metav1.UpdateOptions{}))
				},
				create: func(t *testing.T, obj client.Object) error {
					return errorOf(c.Create(t.Context(), obj.(*unstructured.Unstructured), metav1.CreateOptions{}))
				},
				patch: func(t *testing.T, obj client.Object, patch []byte) error {
					return errorOf(c.Patch(t.Context(), obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}))
				},
			}
		},
		"client-go metadata": func(t *testing.T, namespace string) writeBack {
			c := metadata.NewForConfigOrDie(cluster.Config)
			inf, err := informer.NewMetadataInformer(c, configMapResource, scoped(namespace))
			require.NoError(t, err)
			return writeBack{
				copyOf: copiesFrom(t, namespace, inf),
				patch: func(t *testing.T, obj client.Object, patch []byte) error {
					return errorOf(c.Resource(configMapResource).Namespace(namespace).Patch(t.Context(), obj.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}))
				},
			}
		},
		"controller-runtime typed": func(t *testing.T, namespace string) writeBack {
			return throughControllerRuntime(t, namespace, &corev1.ConfigMap{})
		},
		"controller-runtime unstructured": func(t *testing.T, namespace string) writeBack {
			return throughControllerRuntime(t, namespace, &unstructured.Unstructured{})
		},
		"controller-runtime metadata": func(t *testing.T, namespace string) writeBack {
			w := throughControllerRuntime(t, namespace, &metav1.PartialObjectMetadata{})
			w.update, w.create = nil, nil
			return w
		},
	}
}

var setControllerRuntimeLogger = sync.OnceFunc(func() { ctrllog.SetLogger(klog.Background()) })

func controllerRuntimeClient(t *testing.T, namespace string) client.Client {
	setControllerRuntimeLogger()
	cache, err := ctrlcache.New(cluster.Config, ctrlcache.Options{
		DefaultNamespaces: map[string]ctrlcache.Config{namespace: {}}, DefaultTransform: informer.Compact(keepOurs())})
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, cache.Start(t.Context())) })
	t.Cleanup(wg.Wait)
	require.True(t, cache.WaitForCacheSync(patiently(t)))
	c, err := client.New(cluster.Config, client.Options{Cache: &client.CacheOptions{Reader: cache, Unstructured: true}})
	require.NoError(t, err)
	return c
}

func throughControllerRuntime(t *testing.T, namespace string, example client.Object) writeBack {
	c := controllerRuntimeClient(t, namespace)
	example.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	return writeBack{
		copyOf: func(t *testing.T, name string) client.Object {
			obj := example.DeepCopyObject().(client.Object)
			require.NoError(t, c.Get(patiently(t), client.ObjectKey{Namespace: namespace, Name: name}, obj))
			return obj
		},
		update: func(t *testing.T, obj client.Object) error { return c.Update(t.Context(), obj) },
		create: func(t *testing.T, obj client.Object) error { return c.Create(t.Context(), obj) },
		patch: func(t *testing.T, obj client.Object, patch []byte) error {
			return c.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, patch))
		},
	}
}

func TestWritingBackACachedCopyKeepsEveryManager(t *testing.T) {
	t.Parallel()
	for name, open := range writeBacks() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace, before := cluster.Namespace(t), map[string]*corev1.ConfigMap{}
			for _, name := range []string{"update", "patch-whole", "patch-difference", "create"} {
				applyKeys(t, "theirs", namespace, name, "kept", "dropped")
				before[name] = applyKeys(t, "ours", namespace, name, "mine")
			}
			w := open(t, namespace)
			changed := func(name string) client.Object {
				obj := w.copyOf(t, name)
				obj.SetFinalizers([]string{finalizer})
				return obj
			}
			assertIntact := func(name string) {
				after := liveConfigMap(t, namespace, name)
				assert.Equal(t, []string{finalizer}, after.Finalizers, name)
				assert.Subset(t, after.ManagedFields, before[name].ManagedFields, name)
				assert.Len(t, after.ManagedFields, 3, "%s: theirs, ours and the finalizer's", name)
				assert.Equal(t, configMap("", "", "kept", "mine").Data, applyKeys(t, "theirs", namespace, name, "kept").Data, name)
			}

			whole, err := json.Marshal(map[string]any{"metadata": metadataOf(t, changed("patch-whole"))})
			require.NoError(t, err)
			require.NoError(t, w.patch(t, changed("patch-whole"), whole))
			assertIntact("patch-whole")

			difference, err := client.MergeFrom(w.copyOf(t, "patch-difference")).Data(changed("patch-difference"))
			require.NoError(t, err)
			require.NoError(t, w.patch(t, changed("patch-difference"), difference))
			assertIntact("patch-difference")

			if w.update == nil {
				return
			}
			require.NoError(t, w.update(t, changed("update")))
			assertIntact("update")

			clone := changed("create")
			clone.SetName("clone")
			clone.SetResourceVersion("")
			require.NoError(t, w.create(t, clone))
			created := liveConfigMap(t, namespace, "clone")
			assert.Equal(t, before["create"].Data, created.Data)
			require.Len(t, created.ManagedFields, 1, "only its creator manages a new object")
			assert.Equal(t, metav1.ManagedFieldsOperationUpdate, created.ManagedFields[0].Operation)
		})
	}
}

func metadataOf(t *testing.T, obj client.Object) json.RawMessage {
	data, err := json.Marshal(obj)
	require.NoError(t, err)
	var parts struct{ Metadata json.RawMessage }
	require.NoError(t, json.Unmarshal(data, &parts))
	require.Contains(t, string(parts.Metadata), "managedFields")
	return parts.Metadata
}

const gadgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

func TestWritingBackACachedCustomResourceKeepsEveryManager(t *testing.T) {
	t.Parallel()
	resource, err := cluster.InstallCRD(t.Context(), gadgetCRD)
	require.NoError(t, err)
	namespace := cluster.Namespace(t)
	gadgets := cluster.Dynamic.Resource(resource).Namespace(namespace)
	var before *unstructured.Unstructured
	for _, name := range []string{"update", "status"} {
		for _, manager := range []string{"theirs", "ours"} {
			before, err = gadgets.Apply(t.Context(), name, &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Gadget",
				"metadata": map[string]any{"name": name}, "spec": map[string]any{manager: true}}}, metav1.ApplyOptions{FieldManager: manager})
			require.NoError(t, err)
		}
		inf, err := informer.NewDynamicInformer(cluster.Dynamic, resource, informer.WatchOptions{Namespace: namespace, Transform: informer.Compact(keepOurs())})
		require.NoError(t, err)
		changed := copiesFrom(t, namespace, inf)(t, name).(*unstructured.Unstructured)
		changed.SetFinalizers([]string{finalizer})
		changed.Object["status"] = map[string]any{"ready": true}

		var after *unstructured.Unstructured
		if name == "status" {
			after, err = gadgets.UpdateStatus(t.Context(), changed, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
		} else {
			after, err = gadgets.Update(t.Context(), changed, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
		}
		require.NoError(t, err)
		assert.Subset(t, after.GetManagedFields(), before.GetManagedFields(), name)
		assert.Len(t, after.GetManagedFields(), 3, name)
	}
}

func TestACachedApplyMakesNoRequestAndItsResultCanBeWrittenBack(t *testing.T) {
	t.Parallel()
	for name, getter := range map[string]func(t *testing.T, namespace string) func(string) (*corev1.ConfigMap, error){
		"client-go": func(t *testing.T, namespace string) func(string) (*corev1.ConfigMap, error) {
			inf := synced(t, configMaps(t, cluster.Config, informer.WatchOptions{Namespace: namespace, Transform: informer.Compact(keepOurs())}))
			return func(name string) (*corev1.ConfigMap, error) { return inf.Get(namespace, name) }
		},
		"controller-runtime": func(t *testing.T, namespace string) func(string) (*corev1.ConfigMap, error) {
			c := controllerRuntimeClient(t, namespace)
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
			config, traffic := controlplane.Metered(cluster.Config, 0)
			c := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(namespace)

			result, err := apply.CreateOrUpdate(t.Context(), apply.Cached(c, getter(t, namespace), &apply.Memo{}),
				configMap(namespace, "a", "mine"), apply.Options{FieldManager: "ours"})
			require.NoError(t, err)
			assert.Equal(t, apply.Unchanged, result.Action)
			assert.Zero(t, traffic.Requests())

			result.Object.Finalizers = []string{finalizer}
			after, err := c.Update(t.Context(), result.Object, metav1.UpdateOptions{})
			require.NoError(t, err)
			assert.Subset(t, after.ManagedFields, before.ManagedFields)
		})
	}
}

func TestTheDocumentedRepairRestoresErasedManagers(t *testing.T) {
	t.Parallel()
	namespace := cluster.Namespace(t)
	install := func(objects ...apply.Object) {
		t.Helper()
		b, err := bundle.New(cluster.Dynamic, cluster.Mapper(), bundle.Options{Name: "app", Namespace: namespace})
		require.NoError(t, err)
		_, err = b.Apply(t.Context(), objects, bundle.ApplyOptions{})
		require.NoError(t, err)
	}
	older := []apply.Object{configMap(namespace, "stays", "kept", "dropped"), configMap(namespace, "goes", "kept")}
	present := configMap(namespace, "stays", "kept")
	install(older...)
	for _, name := range []string{"stays", "goes"} {
		damaged := applyKeys(t, "ours", namespace, name, "mine")
		damaged.ManagedFields = slices.DeleteFunc(damaged.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager != "ours" })
		_, err := cluster.Client.CoreV1().ConfigMaps(namespace).Update(t.Context(), damaged, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	page, err := os.ReadFile("../../../docs/informer.md")
	require.NoError(t, err)
	command := regexp.MustCompile(`kubectl (get .*)`).FindSubmatch(page)
	require.NotNil(t, command)
	find := func() string {
		out, err := cluster.Kubectl(t.Context(), strings.Fields(strings.ReplaceAll(string(command[1]), "'", ""))...)
		require.NoError(t, err)
		return out
	}
	assert.Regexp(t, namespace+` +stays +ours\n`, find())

	install(present)
	require.Contains(t, liveConfigMap(t, namespace, "stays").Data, "dropped", "the damage leaves a field behind")
	liveConfigMap(t, namespace, "goes") // and an object
	assert.Regexp(t, namespace+` +stays +\S+,\S+\n`, find(), "one more apply brings the manager back")

	install(older...)
	install(present)
	assert.Equal(t, configMap("", "", "kept", "mine").Data, liveConfigMap(t, namespace, "stays").Data)
	_, err = cluster.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "goes", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)
}
