package ctrlruntime_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
)

func ExampleFromClient() {
	ctx := context.Background()
	db := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}} // yours would be a custom resource
	c := fake.NewClientBuilder().WithObjects(db).Build()

	// In main, pass ctrlruntime.FromManager(manager) instead.
	applier, err := children.New(ctrlruntime.FromClient(c), children.Options{FieldManager: "db-operator", Kinds: []apply.Object{&corev1.Service{}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"db", "db-primary"} {
		set := applier.For(db)
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
		if _, err := children.Apply(ctx, set, service, apply.Options{}); err != nil {
			log.Fatal(err)
		}
		report, err := set.Prune(ctx)
		fmt.Println(report.Changes(), err)
	}
	// Output:
	// [Service shop/db: created] <nil>
	// [Service shop/db-primary: created Service shop/db: deleted] <nil>
}

func ExampleEnqueueOwner() {
	// On a builder: Watches(&rbacv1.ClusterRole{}, toOwner)
	toOwner := ctrlruntime.EnqueueOwner(schema.GroupKind{Group: "example.com", Kind: "Database"})

	child := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader", Annotations: map[string]string{
		"oarlock-go.github.io/owner": "v1/Database.example.com/shop/db/ClusterRole.rbac.authorization.k8s.io//reader/db-operator",
	}}}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	toOwner.Delete(context.Background(), event.DeleteEvent{Object: child}, queue)
	request, _ := queue.Get()
	fmt.Println(request)
	// Output: shop/db
}

// fakeBuilder has a scheme of its own, since the fake adds unstructured kinds to it.
func fakeBuilder(t *testing.T) *fake.ClientBuilder {
	scheme := runtime.NewScheme()
	require.NoError(t, clientgoscheme.AddToScheme(scheme))
	return fake.NewClientBuilder().WithScheme(scheme)
}

func unstructuredMonitor() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Monitor", "metadata": map[string]any{"namespace": "shop", "name": "db"},
	}}
}

func TestChildrenOnTheFakeWriteThroughItsInterceptorsAndOnlyWhenNeeded(t *testing.T) {
	for name, configure := range map[string]func(*fake.ClientBuilder) *fake.ClientBuilder{
		"default":            func(b *fake.ClientBuilder) *fake.ClientBuilder { return b },
		"with managedFields": (*fake.ClientBuilder).WithReturnManagedFields,
	} {
		for _, uid := range []string{"", "db-1"} {
			t.Run(name+"/UID "+uid, func(t *testing.T) {
				db := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", Finalizers: []string{"example.com/children"}}}
				db.SetUID(types.UID(uid))
				var writes []string
				c := configure(fakeBuilder(t)).WithObjects(db).WithInterceptorFuncs(interceptor.Funcs{
					Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
						writes = append(writes, "patch "+obj.GetName())
						return c.Patch(ctx, obj, patch, opts...)
					},
					Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
						writes = append(writes, "delete "+obj.GetName())
						return c.Delete(ctx, obj, opts...)
					},
					SubResourcePatch: func(ctx context.Context, c client.Client, name string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
						writes = append(writes, name)
						return c.SubResource(name).Patch(ctx, obj, patch, opts...)
					},
				}).Build()
				applier, err := children.New(ctrlruntime.FromClient(c), children.Options{
					FieldManager: "operator", Kinds: []apply.Object{&corev1.ConfigMap{}, &rbacv1.ClusterRole{}, unstructuredMonitor()},
				})
				require.NoError(t, err)
				pass := func(wanted ...client.Object) []string {
					writes = nil
					require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(db), db))
					set := applier.For(db)
					for _, child := range wanted {
						_, err := children.Apply(t.Context(), set, child, apply.Options{})
						require.NoError(t, err)
					}
					_, pruneErr := set.Prune(t.Context())
					_, statusErr := children.UpdateStatus(t.Context(), set, &appsv1.StatefulSet{Status: appsv1.StatefulSetStatus{ReadyReplicas: int32(len(wanted))}}, apply.Options{})
					require.NoError(t, errors.Join(pruneErr, statusErr))
					return writes
				}
				config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "config"}, Data: map[string]string{"a": "1", "b": "2"}}
				reader := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader"}}

				assert.Equal(t, []string{"patch config", "patch reader", "patch db", "status"}, pass(config, reader, unstructuredMonitor()))
				assert.Empty(t, pass(config, reader, unstructuredMonitor()))
				delete(config.Data, "b")
				assert.Equal(t, []string{"patch config", "delete db", "delete reader", "status"}, pass(config))
				assert.Empty(t, pass(config))
				var live corev1.ConfigMap
				require.NoError(t, c.Get(t.Context(), client.ObjectKeyFromObject(config), &live))
				assert.Equal(t, config.Data, live.Data)
			})
		}
	}
}

func TestFakeWithAMapperKnowsWhichKindsAreAbsent(t *testing.T) {
	c := fakeBuilder(t).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(clientgoscheme.Scheme)).Build()
	applier, err := children.New(ctrlruntime.FromClient(c), children.Options{FieldManager: "operator", Kinds: []apply.Object{unstructuredMonitor()}})
	require.NoError(t, err)
	set := applier.For(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}})
	_, err = children.Apply(t.Context(), set, unstructuredMonitor(), apply.Options{})
	assert.True(t, meta.IsNoMatchError(err), err)
	set.Keep(unstructuredMonitor())
	_, err = set.Prune(t.Context())
	assert.NoError(t, err)
}

func TestNilManagerAndClientAreRefusedByNew(t *testing.T) {
	type wrappedClient struct{ client.Client }
	type wrappedManager struct{ manager.Manager }
	for _, cluster := range []apply.Cluster{
		ctrlruntime.FromManager(nil), ctrlruntime.FromManager((*wrappedManager)(nil)), ctrlruntime.FromClient(nil), ctrlruntime.FromClient((*wrappedClient)(nil)),
	} {
		_, err := children.New(cluster, children.Options{FieldManager: "operator", Kinds: []apply.Object{&corev1.Service{}}})
		assert.ErrorContains(t, err, "the cluster is nil")
	}
}

func ExampleFromManager() {
	// No request is made before the manager starts, so an empty server will do.
	empty := httptest.NewServer(http.NotFoundHandler())
	defer empty.Close()
	m, err := manager.New(&rest.Config{Host: empty.URL}, manager.Options{Metrics: server.Options{BindAddress: "0"}})
	if err != nil {
		log.Fatal(err)
	}
	_, err = children.New(ctrlruntime.FromManager(m), children.Options{
		FieldManager: "db-operator",
		Kinds:        []apply.Object{&appsv1.StatefulSet{}, &corev1.Service{}},
	})
	fmt.Println(err)
	// Output: <nil>
}
