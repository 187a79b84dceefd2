package informer_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/selector/selectortest"
)

type object interface {
	metav1.Object
	runtime.Object
}

// A constructor makes an informer on a fake and syncs it. It returns the requests that were sent.
type constructor func(t *testing.T, kind object, resource schema.GroupVersionResource, opts informer.WatchOptions) ([]clienttesting.Action, error)

func constructors() map[string]constructor {
	return map[string]constructor{
		"typed": func(t *testing.T, kind object, _ schema.GroupVersionResource, opts informer.WatchOptions) ([]clienttesting.Action, error) {
			client := fake.NewClientset()
			inf, err := informer.NewInformer(client, kind, opts)
			if err == nil {
				synced(t, inf)
			}
			return client.Actions(), err
		},
		"metadata": func(t *testing.T, _ object, resource schema.GroupVersionResource, opts informer.WatchOptions) ([]clienttesting.Action, error) {
			client := metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme())
			inf, err := informer.NewMetadataInformer(client, resource, opts)
			if err == nil {
				synced(t, inf)
			}
			return client.Actions(), err
		},
		"dynamic": func(t *testing.T, _ object, resource schema.GroupVersionResource, opts informer.WatchOptions) ([]clienttesting.Action, error) {
			client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{resource: "SomeList"})
			inf, err := informer.NewDynamicInformer(client, resource, opts)
			if err == nil {
				synced(t, inf)
			}
			return client.Actions(), err
		},
	}
}

func TestScopesAreSentOnListAndWatchOrRefused(t *testing.T) {
	type options = informer.WatchOptions
	core := corev1.SchemeGroupVersion.WithResource
	for name, c := range map[string]struct {
		kind                      object
		resource                  schema.GroupVersionResource
		opts                      options
		namespace, labels, fields string
		refusal                   string
	}{
		"none": {kind: &corev1.Pod{}, resource: core("pods")},
		"all at once": {kind: &corev1.Pod{}, resource: core("pods"),
			opts: options{Namespace: "shop", Node: "n1", Name: "web", Labels: labels.SelectorFromSet(labels.Set{"app": "web"}),
				Fields: fields.OneTermNotEqualSelector("status.phase", "Failed")},
			namespace: "shop", labels: "app=web", fields: "metadata.name=web,spec.nodeName=n1,status.phase!=Failed"},
		"a name is escaped": {kind: &rbacv1.ClusterRole{}, resource: rbacv1.SchemeGroupVersion.WithResource("clusterroles"),
			opts: options{Name: "a,b=c"}, fields: `metadata.name=a\,b\=c`},
		"a namespace is a Namespace's name": {kind: &corev1.Namespace{}, resource: core("namespaces"),
			opts: options{Namespace: "shop"}, fields: "metadata.name=shop"},
		"a node is a Node's name": {kind: &corev1.Node{}, resource: core("nodes"),
			opts: options{Node: "n1", Name: "n2"}, fields: "metadata.name=n1,metadata.name=n2"},
		"a node is a CSINode's name": {kind: &storagev1.CSINode{}, resource: storagev1.SchemeGroupVersion.WithResource("csinodes"),
			opts: options{Node: "n1"}, fields: "metadata.name=n1"},
		"a ResourceSlice has a node": {kind: &resourcev1.ResourceSlice{}, resource: resourcev1.SchemeGroupVersion.WithResource("resourceslices"),
			opts: options{Node: "n1"}, fields: "spec.nodeName=n1"},

		"a Secret has no node":    {kind: &corev1.Secret{}, resource: core("secrets"), opts: options{Node: "n1"}, refusal: "use Name, Labels or Fields instead of Node"},
		"a Node has no namespace": {kind: &corev1.Node{}, resource: core("nodes"), opts: options{Namespace: "shop"}, refusal: "cluster-scoped"},
		"a path as namespace":     {kind: &corev1.Pod{}, resource: core("pods"), opts: options{Namespace: "a/../b"}, refusal: `invalid namespace "a/../b"`},
		"a node with its newline": {kind: &corev1.Pod{}, resource: core("pods"), opts: options{Node: "n1\n"}, refusal: `invalid node name "n1\n"`},
		"a negative resync":       {kind: &corev1.Pod{}, resource: core("pods"), opts: options{ResyncPeriod: -time.Second}, refusal: "negative"},
		"a nil indexer":           {kind: &corev1.Pod{}, resource: core("pods"), opts: options{Indexers: cache.Indexers{"x": nil}}, refusal: `"x" is nil`},
		"a label that adds a term": {kind: &corev1.Pod{}, resource: core("pods"),
			opts: options{Labels: labels.Set{"a": "b,c=d"}.AsSelectorPreValidated()}, refusal: "b,c=d"},
	} {
		for how, construct := range constructors() {
			t.Run(name+"/"+how, func(t *testing.T) {
				actions, err := construct(t, c.kind, c.resource, c.opts)
				if c.refusal != "" {
					assert.ErrorContains(t, err, c.refusal)
					assert.ErrorContains(t, err, c.resource.Resource)
					return
				}
				require.NoError(t, err)
				require.Len(t, actions, 2)
				listed, watched := actions[0].(clienttesting.ListAction).GetListRestrictions(), actions[1].(clienttesting.WatchAction).GetWatchRestrictions()
				assert.Equal(t, []string{c.namespace, c.labels, c.fields}, []string{actions[0].GetNamespace(), listed.Labels.String(), listed.Fields.String()})
				assert.Equal(t, []string{c.namespace, c.labels, c.fields}, []string{actions[1].GetNamespace(), watched.Labels.String(), watched.Fields.String()})
			})
		}
	}
}

func TestAnObjectLeavesTheCacheWhenItLeavesTheScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		on := func(name, node, app string) *corev1.Pod {
			p := pod(name)
			p.Spec.NodeName, p.Labels = node, map[string]string{"app": app}
			return p
		}
		client := fake.NewClientset(on("here", "n1", "web"), on("elsewhere", "n2", "web"))
		selectortest.Enforce(client)
		inf, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Node: "n1", Labels: labels.Set{"app": "web"}.AsSelector()})
		require.NoError(t, err)
		assert.Equal(t, []string{"here"}, names(synced(t, inf)))

		pods := client.CoreV1().Pods("shop")
		_, err1 := pods.Update(t.Context(), on("here", "n1", "db"), metav1.UpdateOptions{})
		_, err2 := pods.Create(t.Context(), on("new", "n1", "web"), metav1.CreateOptions{})
		_, err3 := pods.Create(t.Context(), on("new-elsewhere", "n2", "web"), metav1.CreateOptions{})
		require.NoError(t, errors.Join(err1, err2, err3))
		synctest.Wait()
		assert.Equal(t, []string{"new"}, names(inf))
	})
}

func TestASelectorOfNothingSelectsNothing(t *testing.T) {
	for _, opts := range []informer.WatchOptions{{Labels: labels.Nothing()}, {Fields: fields.Nothing()}} {
		client := fake.NewClientset(pod("a"))
		selectortest.Enforce(client)
		inf, err := informer.NewInformer(client, &corev1.Pod{}, opts)
		require.NoError(t, err)
		assert.Empty(t, synced(t, inf).List())
	}
}

func TestIndexersCanBeAddedAndTheCallersMapIsLeftAlone(t *testing.T) {
	for _, given := range []cache.Indexers{nil, {"first": cache.MetaNamespaceIndexFunc}} {
		before := len(given)
		inf, err := informer.NewInformer(fake.NewClientset(pod("a")), &corev1.Pod{}, informer.WatchOptions{Indexers: given})
		require.NoError(t, err)
		require.NoError(t, inf.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
		found, err := synced(t, inf).GetTypedIndexer().ByTypedIndex(cache.NamespaceIndex, "shop")
		require.NoError(t, err)
		assert.Len(t, found, 1)
		assert.Len(t, given, before)
		assert.Len(t, inf.GetIndexer().GetIndexers(), before+1)
	}
}

func TestHandlersAreResynced(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		s.send(watch.Added, pod("a"))
		inf, updates := s.informer(t, informer.WatchOptions{ResyncPeriod: time.Minute}), make(chan string, 10)
		_, err := inf.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{UpdateFunc: func(_, p *corev1.Pod) { updates <- p.Name }})
		require.NoError(t, err)
		synced(t, inf)
		pass(150 * time.Second)
		assert.Len(t, updates, 2)
	})
}
