package apply_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
)

func ExampleNewCluster() {
	// In a controller: dynamic.NewForConfig, a discovery mapper, and your informers in the options.
	client, mapper := dynamicfake.NewSimpleDynamicClient(scheme.Scheme), testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)
	cluster, err := apply.NewCluster(client, mapper, apply.ClusterOptions{})
	if err != nil {
		log.Fatal(err)
	}

	// Pass it to ClientFor or children.New, which find each kind's resource and scope through it.
	fmt.Println(cluster.IsNamespaced(context.Background(), corev1.SchemeGroupVersion.WithKind("ConfigMap")))
	// Output: true <nil>
}

func ExampleClientFor() {
	ctx := context.Background()
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	applytest.Enable(client)
	cluster, err := apply.NewCluster(client, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), apply.ClusterOptions{})
	if err != nil {
		log.Fatal(err)
	}

	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "config"}}
	result, err := apply.CreateOrUpdate(ctx, apply.ClientFor(ctx, cluster, config, nil), config, apply.Options{FieldManager: "my-operator"})
	fmt.Println(result.Action, err)
	// Output: Created <nil>
}

func ExampleWithInformers() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "config"}}
	factory := informers.NewSharedInformerFactory(fake.NewClientset(config), 0)
	configMaps := factory.Core().V1().ConfigMaps().Informer()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	// Under a manager, this would be ctrlruntime.FromManager.
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	cluster, err := apply.NewCluster(client, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), apply.ClusterOptions{})
	if err == nil {
		cluster, err = apply.WithInformers(cluster, map[apply.Object]apply.Informer{&corev1.ConfigMap{}: configMaps})
	}
	if err != nil {
		log.Fatal(err)
	}

	result, err := apply.CreateIfAbsent(ctx, apply.ClientFor(ctx, cluster, config, new(apply.Memo)), config, apply.Options{FieldManager: "my-operator"})
	fmt.Println(result.Action, err, "after", len(client.Actions()), "requests")
	// Output: Skipped <nil> after 0 requests
}

func ExampleOptions_owner() {
	configMaps := fake.NewClientset().CoreV1().ConfigMaps("shop")
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "config"}}
	for _, name := range []string{"web", "db"} {
		owner := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
		_, err := apply.CreateOrUpdate(context.Background(), configMaps, config, apply.Options{FieldManager: "my-operator", Owner: owner})
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// apply ConfigMap shop/config: the object is not ours: it is controlled by Service web
}

type indexerAsInformer struct{ cache.Indexer }

func (indexerAsInformer) HasSynced() bool             { return true }
func (i indexerAsInformer) GetIndexer() cache.Indexer { return i.Indexer }

func TestTrustCacheSavesTheLastRequestsOfAQuietReconcile(t *testing.T) {
	for trust, want := range map[bool]int{false: 3, true: 0} {
		synctest.Test(t, func(t *testing.T) {
			client, store := dynamicfake.NewSimpleDynamicClient(scheme.Scheme), cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)
			applytest.Enable(client)
			cluster, err := apply.NewCluster(client, testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme), apply.ClusterOptions{
				Informers: map[apply.Object]apply.Informer{&corev1.ConfigMap{}: indexerAsInformer{store}},
			})
			require.NoError(t, err)
			ours, opts := labels.Set{"app": "db"}, apply.Options{FieldManager: "ours"}
			named := func(name string) *corev1.ConfigMap {
				return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: ours}}
			}
			c := apply.ClientFor(t.Context(), cluster, named(""), &apply.Memo{TrustCache: trust})
			remove := func() apply.Action {
				result, err := apply.DeleteIfHasLabels(t.Context(), c, "optional", ours, apply.DeleteOptions{})
				require.NoError(t, err)
				return result.Action
			}
			_, err = apply.CreateOrUpdate(t.Context(), c, named("optional"), opts)
			require.NoError(t, err)
			assert.Equal(t, apply.Deleted, remove(), "though the cache never showed it")

			result, err := apply.CreateOrUpdate(t.Context(), c, named("config"), opts)
			require.NoError(t, errors.Join(err, store.Add(result.Object)))
			client.ClearActions()
			time.Sleep(10 * time.Hour)
			_, err = apply.CreateOrUpdate(t.Context(), c, named("config"), opts)
			require.NoError(t, err)
			assert.Equal(t, apply.Absent, remove())
			assert.Len(t, client.Actions(), want, "TrustCache: %v", trust)
		})
	}
}

func TestClusterRefusesBadParts(t *testing.T) {
	client, mapper := dynamicfake.NewSimpleDynamicClient(scheme.Scheme), testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme)
	_, err := apply.NewCluster(nil, mapper, apply.ClusterOptions{})
	assert.Error(t, err)
	for _, informers := range []map[apply.Object]apply.Informer{
		{nil: indexerAsInformer{}}, {&corev1.Pod{}: nil}, {&corev1.Pod{}: indexerAsInformer{}, &corev1.Pod{}: indexerAsInformer{}},
	} {
		_, err := apply.NewCluster(client, mapper, apply.ClusterOptions{Informers: informers})
		assert.Error(t, err)
	}
	_, err = apply.ClientFor(t.Context(), nil, &corev1.Pod{}, nil).Get(t.Context(), "a", metav1.GetOptions{})
	assert.ErrorContains(t, err, "the cluster is nil")
}
