package enqueue_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// A controller runs until the test ends, and calls woke for each node that it
// reconciles. It has no handler but Referrers, so each call is one of its wake-ups.
type controller func(t *testing.T, config *rest.Config, namespaces []string, woke func(types.NamespacedName))

func onWorkQueue(t *testing.T, config *rest.Config, _ []string, woke func(types.NamespacedName)) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", new(meshVersion())
	config.NegotiatedSerializer = serializer.NewCodecFactory(meshScheme()).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	require.NoError(t, err)
	run := func(resource string, obj runtime.Object) cache.SharedInformer {
		informer := cache.NewSharedInformer(cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()), obj, 0)
		go informer.RunWithContext(t.Context())
		return informer
	}

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName]())
	t.Cleanup(queue.ShutDown)
	synced, err := enqueue.Referrers(t.Context(), run("virtualnodes", &VirtualNode{}), run("backendgroups", &BackendGroup{}),
		backendGroupsOfNodes(), queue.Add)
	require.NoError(t, err)
	require.True(t, cache.WaitFor(t.Context(), "", synced))
	go func() {
		for name, stop := queue.Get(); !stop; name, stop = queue.Get() {
			woke(name)
			queue.Done(name)
		}
	}()
}

func underManager(t *testing.T, config *rest.Config, _ []string, woke func(types.NamespacedName)) {
	runManager(t, config, ctrlcache.Options{}, woke)
}

// A cache for several namespaces runs an informer for each, which all call the same handler.
func underMultiNamespaceManager(t *testing.T, config *rest.Config, namespaces []string, woke func(types.NamespacedName)) {
	options := ctrlcache.Options{DefaultNamespaces: map[string]ctrlcache.Config{}}
	for _, namespace := range namespaces {
		options.DefaultNamespaces[namespace] = ctrlcache.Config{}
	}
	runManager(t, config, options, woke)
}

func runManager(t *testing.T, restConfig *rest.Config, options ctrlcache.Options, woke func(types.NamespacedName)) {
	manager, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme: meshScheme(), Cache: options,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	require.NoError(t, err)

	registered := make(chan cache.DoneChecker, 1)
	references := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		nodes, err := manager.GetCache().GetInformer(ctx, &VirtualNode{})
		if err != nil {
			return err
		}
		groups, err := manager.GetCache().GetInformer(ctx, &BackendGroup{})
		if err != nil {
			return err
		}
		synced, err := enqueue.Referrers(ctx, nodes, groups, backendGroupsOfNodes(), func(name types.NamespacedName) {
			queue.Add(reconcile.Request{NamespacedName: name})
		})
		registered <- synced
		return err
	})
	require.NoError(t, ctrl.NewControllerManagedBy(manager).Named("virtualnode").WatchesRawSource(references).
		Complete(reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			woke(request.NamespacedName)
			return reconcile.Result{}, nil
		})))

	stopped := make(chan error, 1)
	go func() { stopped <- manager.Start(t.Context()) }()
	select {
	case synced := <-registered:
		t.Cleanup(func() { assert.NoError(t, <-stopped) })
		require.True(t, cache.WaitFor(t.Context(), "", synced))
	case err := <-stopped:
		require.FailNow(t, "the manager stopped", "%v", err)
	}
}
