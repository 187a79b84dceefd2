package watches_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// The reconciler notes, for each ConfigMap, what it can see of four other things. It has no resync, so each
// note changes only if the source for that thing wakes it.
func TestEachSourceWakesAReconcilerUnderAManager(t *testing.T) {
	t.Parallel()
	ctrl.SetLogger(klog.Logger{})
	ns, other, forbidden, backups := cluster.Namespace(t), cluster.Namespace(t), cluster.Namespace(t), backupsIn("manager")
	user := cluster.NewUser(t)
	for _, resource := range []string{"configmaps", "serviceaccounts"} {
		giveRole(t, user.Config, ns, listAndWatch("", resource))
	}
	giveRole(t, user.Config, ns, listAndWatch("", "secrets", "db"))
	giveRole(t, user.Config, ns, listAndWatch(backups.Group, backups.Resource))
	giveRole(t, user.Config, other, listAndWatch("", "configmaps"))
	putReferrer(t, ns, "app", "db")
	putReferrer(t, ns, "intruder", "private")

	mgr, err := ctrl.NewManager(user.Config, ctrl.Options{
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{ns: {}}},
		Metrics:    metrics.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	require.NoError(t, err)
	secrets, err := ctrlruntime.NewReferenced(mgr, toSecret, ctrlruntime.ReferencedOptions{})
	require.NoError(t, err)
	optional, err := informer.NewDynamicInformer(dynamic.NewForConfigOrDie(user.Config), backups, informer.WatchOptions{Namespace: ns, Optional: true})
	require.NoError(t, err)
	elsewhere := configMapsIn(t, user.Config, informer.WatchOptions{}, other, forbidden)

	var seen lastSeen
	require.NoError(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.ConfigMap{}).
		WatchesRawSource(secrets).
		WatchesRawSource(ctrlruntime.WhenServedChanges(mgr, optional, &corev1.ConfigMap{})).
		WatchesRawSource(ctrlruntime.Referrers(mgr, enqueue.Reference[*corev1.ConfigMap, *corev1.ServiceAccount]{
			Targets: func(from *corev1.ConfigMap) []enqueue.Target { return []enqueue.Target{{Name: from.Name}} },
		}, ctrlruntime.ReferrersOptions{})).
		WatchesRawSource(ctrlruntime.Source(elsewhere, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: ns, Name: obj.GetName()}}}
		}))).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var secret corev1.Secret
			err := client.IgnoreNotFound(secrets.Get(ctx, client.ObjectKey{Namespace: ns, Name: "db"}, &secret))
			hasAccount := mgr.GetClient().Get(ctx, request.NamespacedName, &corev1.ServiceAccount{}) == nil
			seen.Store(request.Name, fmt.Sprintf("%q %t %d %t", secret.Data["password"], hasAccount, len(elsewhere.List()), optional.Served()))
			return reconcile.Result{}, err
		})))
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, mgr.Start(t.Context())) })
	t.Cleanup(wg.Wait)

	seen.await(t, "app", `"" false 0 false`)
	putSecret(t, ns, "db", "p")
	seen.await(t, "app", `"p" false 0 false`)
	put(t, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), "ServiceAccount", ns, "app", map[string]any{})
	seen.await(t, "app", `"p" true 0 false`)
	putReferrer(t, other, "app", "")
	seen.await(t, "app", `"p" true 1 false`)
	installCRD(t, backups)
	seen.await(t, "app", `"p" true 1 true`)
}
