package informer_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
)

func configMaps(t *testing.T, config *rest.Config, opts informer.WatchOptions) *informer.Informer[*corev1.ConfigMap] {
	inf, err := informer.NewInformer(kubernetes.NewForConfigOrDie(config), &corev1.ConfigMap{}, opts)
	require.NoError(t, err)
	return inf
}

// refusal returns an error of WaitForSync that did not come from a timeout.
func refusal(t *testing.T, inf informer.Syncer) error {
	t.Helper()
	err := informer.WaitForSync(patiently(t), inf)
	require.Error(t, err)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	return err
}

func TestAMissingPermissionIsNamedAndItsArrivalMendsTheCache(t *testing.T) {
	t.Parallel()
	rule := func(verb string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{verb}}
	}
	for missing, granted := range map[string][]rbacv1.PolicyRule{"list": nil, "watch": {rule("list")}} {
		t.Run(missing, func(t *testing.T) {
			t.Parallel()
			namespace, user := cluster.Namespace(t), cluster.NewUser(t, granted...)
			inf := run(t, configMaps(t, user.Config, informer.WatchOptions{Namespace: namespace}))

			err := refusal(t, inf)
			assert.True(t, apierrors.IsForbidden(err), err)
			assert.ErrorContains(t, err, missing+" configmaps in namespace "+namespace+": ")
			assert.ErrorContains(t, err, "cannot "+missing+` resource "configmaps"`)
			assert.True(t, apierrors.IsForbidden(inf.Err()))

			createConfigMap(t, namespace, "before")
			user.Grant(t, rule("list"))
			user.Grant(t, rule("watch"))
			createConfigMap(t, namespace, "after")
			awaitNames(t, inf, "after", "before")
			require.NoError(t, informer.WaitForSync(patiently(t), inf))
		})
	}
}

func TestANameScopeNeedsPermissionForThatNameOnly(t *testing.T) {
	t.Parallel()
	namespace := cluster.Namespace(t)
	createConfigMap(t, namespace, "mine")
	user := cluster.NewUser(t)
	role := metav1.ObjectMeta{Name: "one-name"}
	_, err := cluster.Client.RbacV1().Roles(namespace).Create(t.Context(), &rbacv1.Role{ObjectMeta: role, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{"mine"}, Verbs: []string{"list", "watch"}}}}, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = cluster.Client.RbacV1().RoleBindings(namespace).Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: role,
		RoleRef:  rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects: []rbacv1.Subject{{Kind: "Group", Name: "system:serviceaccounts"}}}, metav1.CreateOptions{})
	require.NoError(t, err)

	awaitNames(t, run(t, configMaps(t, user.Config, informer.WatchOptions{Namespace: namespace, Name: "mine"})), "mine")
}

func TestAnExpiredLoginIsUnauthorized(t *testing.T) {
	t.Parallel()
	config := rest.CopyConfig(cluster.Config)
	config.BearerToken = "expired"
	err := refusal(t, run(t, configMaps(t, config, informer.WatchOptions{})))
	assert.True(t, apierrors.IsUnauthorized(err), err)
	assert.ErrorContains(t, err, "configmaps")
}

func TestARefusedSelectorIsReturned(t *testing.T) {
	t.Parallel()
	err := refusal(t, run(t, configMaps(t, cluster.Config, informer.WatchOptions{Fields: fields.OneTermEqualSelector("spec.size", "1")})))
	assert.True(t, apierrors.IsBadRequest(err), err)
	assert.ErrorContains(t, err, `configmaps matching "spec.size=1"`)
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
`

func TestACRDMayComeLateAndGoAndComeAgain(t *testing.T) {
	t.Parallel()
	namespace, widgets := cluster.Namespace(t), schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
	inf, err := informer.NewDynamicInformer(cluster.Dynamic, widgets, informer.WatchOptions{Transform: informer.Compact(informer.CompactOptions{})})
	require.NoError(t, err)
	err = refusal(t, run(t, inf))
	assert.True(t, apierrors.IsNotFound(err), err)
	assert.ErrorContains(t, err, "widgets.example.com")

	for _, name := range []string{"first", "second"} {
		_, err = cluster.InstallCRD(t.Context(), widgetCRD)
		require.NoError(t, err)
		_, err = cluster.Dynamic.Resource(widgets).Namespace(namespace).Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": name}}}, metav1.CreateOptions{})
		require.NoError(t, err)
		awaitNames(t, inf, name)

		_, err = cluster.Kubectl(t.Context(), "delete", "crd", "widgets.example.com")
		require.NoError(t, err)
		require.Eventually(t, func() bool { return apierrors.IsNotFound(inf.Err()) }, patience, tick)
	}
}

// The bound on the time to recover is tested on a fake clock, and measured by the benchmark.
func TestAnOutageShowsAndNoDeleteIsMissed(t *testing.T) {
	namespace := cluster.Namespace(t)
	createConfigMap(t, namespace, "stays")
	createConfigMap(t, namespace, "goes")
	inf := configMaps(t, cluster.Config, informer.WatchOptions{Namespace: namespace, Transform: informer.Compact(informer.CompactOptions{})})
	var deleted atomic.Pointer[string]
	_, err := inf.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.ConfigMap]{
		DeleteFunc: func(gone cache.DeletedObject[*corev1.ConfigMap]) { deleted.Store(new(gone.GetName())) }})
	require.NoError(t, err)
	awaitNames(t, synced(t, inf), "goes", "stays")

	cluster.StopAPIServer()
	restart := sync.OnceValue(func() error { return cluster.StartAPIServer(context.Background()) })
	defer restart() //nolint:errcheck // this is for the other tests, should this one fail early
	require.Eventually(t, func() bool { return errors.Is(inf.Err(), syscall.ECONNREFUSED) }, patience, tick)

	// Another API server could do this meanwhile.
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{cluster.EtcdURL}})
	require.NoError(t, err)
	defer etcd.Close()
	gone, err := etcd.Delete(t.Context(), "/registry/configmaps/"+namespace+"/goes")
	require.NoError(t, err)
	require.EqualValues(t, 1, gone.Deleted)

	t.Run("a new informer times out with the cause, and stops", func(t *testing.T) {
		late := run(t, configMaps(t, cluster.Config, informer.WatchOptions{}))
		require.Eventually(t, func() bool { return errors.Is(late.Err(), syscall.ECONNREFUSED) }, patience, tick)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := informer.WaitForSync(ctx, late)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
	})
	require.Never(t, func() bool { return inf.Err() == nil }, 30*time.Second, tick)

	require.NoError(t, restart())
	ready := time.Now()
	createConfigMap(t, namespace, "new")
	awaitNames(t, inf, "new", "stays")
	t.Logf("fresh %s after the server was ready", time.Since(ready))
	require.Eventually(t, func() bool { return deleted.Load() != nil }, patience, tick)
	assert.Equal(t, "goes", *deleted.Load())
}
