package children_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// The controller has only the documented verbs, and caches only labelled ConfigMaps.
func TestChildrenWakeTheirOwnerUnderAManager(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainClient)
	verbs := []string{"get", "list", "watch", "create", "patch", "delete"}
	user := cluster.NewUser(t,
		rbacv1.PolicyRule{APIGroups: []string{"", rbacv1.GroupName}, Resources: []string{"configmaps", "clusterroles"}, Verbs: verbs},
		rbacv1.PolicyRule{APIGroups: []string{version.Group}, Resources: []string{"databases"}, Verbs: verbs[:3]},
		rbacv1.PolicyRule{APIGroups: []string{version.Group}, Resources: []string{"databases/status"}, Verbs: []string{"patch"}})
	m := w.newManager(user.Config, manager.Options{Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
		&corev1.ConfigMap{}: {Label: must(labels.Parse(children.OwnerLabel))},
	}}})
	applier := must(children.New(ctrlruntime.FromManager(m), children.Options{
		FieldManager: fieldManager, Kinds: []apply.Object{&corev1.ConfigMap{}, &rbacv1.ClusterRole{}},
	}))
	desired := []client.Object{w.configMap("near"), w.elsewhere("far"), w.role("reader")}
	toOwner := ctrlruntime.EnqueueOwner(version.WithKind("Database").GroupKind())
	require.NoError(t, builder.ControllerManagedBy(m).For(&Database{}).Watches(&corev1.ConfigMap{}, toOwner).Watches(&rbacv1.ClusterRole{}, toOwner).
		Complete(reconcile.AsReconciler(m.GetClient(), reconcile.ObjectReconciler[*Database](reconciler(func(ctx context.Context, db *Database) error {
			if db.UID != w.db.UID {
				return nil
			}
			set := applier.For(db)
			for _, child := range desired[:len(desired)-db.Spec.Size] {
				if _, err := children.Apply(ctx, set, child, apply.Options{}); err != nil {
					return err
				}
			}
			if _, err := set.Prune(ctx); err != nil {
				return err
			}
			_, err := children.UpdateStatus(ctx, set, &Database{Status: DatabaseStatus{Address: "db.shop"}}, apply.Options{})
			return err
		})))))
	go func() { _ = m.Start(t.Context()) }()

	eventually := func(ok func() bool) { require.Eventually(t, ok, patience, 10*time.Millisecond) }
	eventually(func() bool { return get(w, w.db).Status.Address != "" })
	for _, child := range desired {
		require.NoError(t, w.admin.Delete(t.Context(), get(w, child)))
		eventually(func() bool { return w.exists(child) })
	}
	edit(w, w.db, func(db *Database) { db.Spec.Size = 2 })
	eventually(func() bool { return !w.exists(desired[1]) && !w.exists(desired[2]) })
}

type reconciler func(context.Context, *Database) error

func (r reconciler) Reconcile(ctx context.Context, db *Database) (reconcile.Result, error) {
	return reconcile.Result{}, r(ctx, db)
}

func TestControllerWithOnlyARoleCanDelete(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainClient)
	w.create(&corev1.ServiceAccount{ObjectMeta: w.meta("operator")},
		&rbacv1.Role{ObjectMeta: w.meta("operator"), Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{"", version.Group}, Resources: []string{"configmaps", "databases"}, Verbs: []string{"get", "list", "watch", "create", "patch", "delete"},
		}}},
		&rbacv1.RoleBinding{ObjectMeta: w.meta("operator"), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "operator"}, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "operator"}}})
	config, traffic := controlplane.Metered(cluster.ServiceAccountConfig(t, w.namespace, "operator"), 0)
	m := w.manager(config, manager.Options{Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{w.namespace: {}}}})
	require.Eventually(t, func() bool {
		return m.GetAPIReader().Get(t.Context(), client.ObjectKeyFromObject(w.db), &Database{}) == nil
	}, patience, 10*time.Millisecond, "the authorizer has yet to see the Role")
	w.cluster = ctrlruntime.FromManager(m)
	onlyConfigMaps := func(opts *children.Options) { opts.Kinds = opts.Kinds[:1] }
	w.restart(onlyConfigMaps)
	w.pass(w.configMap("a"), w.configMap("b"))
	assert.Equal(t, []string{"Deleted ConfigMap"}, w.pass(w.configMap("a")))
	w.traffic = traffic
	require.Eventually(t, func() bool { return w.requests(func() { w.pass(w.configMap("a")) }) == 0 }, patience, 10*time.Millisecond)
	w.restart(onlyConfigMaps)
	assert.Equal(t, []string{"Deleted ConfigMap"}, changes(must(w.applier.For(w.db).Delete(t.Context()))))
}

func TestManagersClientReadsOurWrites(t *testing.T) {
	t.Parallel()
	w := newWorld(t, plainClient)
	m := w.manager(cluster.Config, manager.Options{Client: client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}}})
	w.cluster = ctrlruntime.FromManager(m)
	w.restart()
	for _, mode := range []string{"a", "b", "c", "d", "e"} {
		cm, cached := w.configMap("config"), &corev1.ConfigMap{}
		cm.Data["mode"] = mode
		must(children.Apply(t.Context(), w.applier.For(w.db), cm, apply.Options{}))
		require.NoError(t, m.GetClient().Get(t.Context(), client.ObjectKeyFromObject(cm), cached))
		assert.Equal(t, mode, cached.Data["mode"])
	}
}
