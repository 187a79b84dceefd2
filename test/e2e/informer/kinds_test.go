package informer_test

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/informer"
)

func TestEveryKindSyncsAndSeesACreate(t *testing.T) {
	t.Parallel()
	const name = "every-kind"
	data, err := os.ReadFile("testdata/kinds.yaml")
	require.NoError(t, err)
	var objects []*unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal(data, &objects))
	require.Len(t, objects, 30)
	mapper := cluster.Mapper()

	for _, obj := range objects {
		t.Run(obj.GetKind(), func(t *testing.T) {
			t.Parallel()
			kind := obj.GroupVersionKind()
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			cluster.SkipUnlessServed(t, resource)
			mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
			require.NoError(t, err)

			opts := informer.WatchOptions{Name: name, Transform: informer.Compact(informer.CompactOptions{})}
			switch {
			case slices.Contains([]string{"Node", "CSINode", "ResourceSlice"}, kind.Kind):
				opts.Name, opts.Node = "", name
			case kind.Kind == "Namespace":
				opts.Name, opts.Namespace = "", name
			case mapping.Scope == meta.RESTScopeNamespace:
				opts.Namespace = metav1.NamespaceDefault
				obj.SetNamespace(opts.Namespace)
			}
			example, err := scheme.Scheme.New(kind)
			require.NoError(t, err)
			inf, err := informer.NewInformer(cluster.Client, example.(client.Object), opts)
			require.NoError(t, err)
			require.Empty(t, synced(t, inf).List())

			obj.SetName(name)
			created, err := cluster.Dynamic.Resource(resource).Namespace(obj.GetNamespace()).Create(t.Context(), obj, metav1.CreateOptions{})
			require.NoError(t, err)
			awaitNames(t, inf, name)
			got, err := inf.Get(obj.GetNamespace(), name)
			require.NoError(t, err)
			assert.IsType(t, example, got)
			assert.Equal(t, created.GetUID(), got.GetUID())
		})
	}
}

func TestScopesHoldOnListAndWatchForAllConstructors(t *testing.T) {
	t.Parallel()
	namespace, other := cluster.Namespace(t), cluster.Namespace(t)
	populate := func(prefix string) *corev1.Pod {
		createPod(t, other, prefix+"-other-namespace", "n1", "web")
		createPod(t, namespace, prefix+"-other-node", "n2", "web")
		createPod(t, namespace, prefix+"-other-label", "n1", "db")
		createPod(t, namespace, prefix+"-excluded", "n1", "web")
		return createPod(t, namespace, prefix, "n1", "web")
	}
	listed := populate("listed")

	opts := informer.WatchOptions{Namespace: namespace, Node: "n1", Labels: labels.Set{"app": "web"}.AsSelector(),
		Fields: fields.ParseSelectorOrDie("metadata.name!=listed-excluded,metadata.name!=watched-excluded")}
	resource := corev1.SchemeGroupVersion.WithResource("pods")
	typed, err := informer.NewInformer(cluster.Client, &corev1.Pod{}, opts)
	require.NoError(t, err)
	partial, err := informer.NewMetadataInformer(metadata.NewForConfigOrDie(cluster.Config), resource, opts)
	require.NoError(t, err)
	dynamic, err := informer.NewDynamicInformer(cluster.Dynamic, resource, opts)
	require.NoError(t, err)
	allHold := func(names ...string) {
		awaitNames(t, typed, names...)
		awaitNames(t, partial, names...)
		awaitNames(t, dynamic, names...)
	}

	require.NoError(t, informer.WaitForSync(patiently(t), run(t, typed), run(t, partial), run(t, dynamic)))
	allHold("listed")
	populate("watched")
	allHold("listed", "watched")
	listed.Labels = nil
	_, err = cluster.Client.CoreV1().Pods(namespace).Update(t.Context(), listed, metav1.UpdateOptions{})
	require.NoError(t, err)
	allHold("watched")
}

func TestANameStaysTextAndNothingStaysNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a", "a,b=c"} {
		_, err := cluster.Client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for _, c := range []struct {
		opts informer.WatchOptions
		want []string
	}{
		{informer.WatchOptions{Name: "a,b=c"}, []string{"a,b=c"}},
		{informer.WatchOptions{Name: "a", Fields: fields.OneTermEqualSelector("metadata.name", "a,b=c")}, nil},
		{informer.WatchOptions{Labels: labels.Nothing()}, nil},
		{informer.WatchOptions{Fields: fields.Nothing()}, nil},
	} {
		inf, err := informer.NewInformer(cluster.Client, &rbacv1.ClusterRole{}, c.opts)
		require.NoError(t, err)
		awaitNames(t, synced(t, inf), c.want...)
	}
}
