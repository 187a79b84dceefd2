package enqueue_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

var databaseKind = schema.GroupKind{Group: "example.com", Kind: "Database"}

func serviceOf(database string) *corev1.Service {
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", OwnerReferences: []metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "Database", Name: database, Controller: new(true)},
	}}}
}

func ExampleOwners() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(serviceOf("orders"))
	queue := workqueue.NewTyped[types.NamespacedName]()
	defer queue.ShutDown()
	services, err := informer.NewInformer(client, &corev1.Service{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}

	database := schema.GroupKind{Group: "example.com", Kind: "Database"}
	handler, err := enqueue.Owners(ctx, services, enqueue.ControlledBy(database, meta.RESTScopeNamespace), queue.Add)
	if err != nil {
		log.Fatal(err)
	}
	go services.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, services, handler); err != nil {
		log.Fatal(err)
	}
	owner, _ := queue.Get()
	fmt.Println(owner)
	// Output: shop/orders
}

func TestOwnersWakeForEachChangeOfAChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset(serviceOf("orders"))
		services, err := informer.NewInformer(client, &corev1.Service{}, informer.WatchOptions{ResyncPeriod: time.Minute})
		require.NoError(t, err)
		go services.RunWithContext(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		woken := make(chan string, 10)
		_, err = enqueue.Owners(ctx, services, enqueue.ControlledBy(databaseKind, meta.RESTScopeNamespace), func(owner types.NamespacedName) { woken <- owner.String() })
		require.NoError(t, err)
		after := func(_ any, err error) (owners []string) {
			require.NoError(t, err)
			time.Sleep(time.Hour) // with its resyncs
			for len(woken) > 0 {
				owners = append(owners, <-woken)
			}
			return owners
		}
		api, edited := client.CoreV1().Services("shop"), serviceOf("orders")
		edited.Spec.ClusterIP = corev1.ClusterIPNone

		assert.Equal(t, []string{"shop/orders"}, after(nil, nil))
		assert.Equal(t, []string{"shop/orders"}, after(api.Update(ctx, edited, metav1.UpdateOptions{})))
		assert.Equal(t, []string{"shop/orders", "shop/users"}, after(api.Update(ctx, serviceOf("users"), metav1.UpdateOptions{})))
		assert.Equal(t, []string{"shop/users"}, after(nil, api.Delete(ctx, "db", metav1.DeleteOptions{})))
		cancel()
		assert.Empty(t, after(api.Create(t.Context(), serviceOf("orders"), metav1.CreateOptions{})))

		_, err = enqueue.Owners(t.Context(), services, nil, func(types.NamespacedName) {})
		assert.ErrorContains(t, err, "ownerOf function is nil")
	})
}

func TestControlledByFindsOnlyAControllerOfItsKind(t *testing.T) {
	for name, test := range map[string]struct {
		edit  func(*corev1.Service)
		scope meta.RESTScope
		want  string
	}{
		"another version":        {func(s *corev1.Service) { s.OwnerReferences[0].APIVersion = "example.com/v2" }, meta.RESTScopeNamespace, "shop/orders"},
		"a cluster-scoped owner": {func(*corev1.Service) {}, meta.RESTScopeRoot, "/orders"},
		"another group":          {func(s *corev1.Service) { s.OwnerReferences[0].APIVersion = "other.io/v1" }, meta.RESTScopeNamespace, ""},
		"not the controller":     {func(s *corev1.Service) { s.OwnerReferences[0].Controller = nil }, meta.RESTScopeNamespace, ""},
		"a cluster-scoped child": {func(s *corev1.Service) { s.Namespace = "" }, meta.RESTScopeNamespace, ""},
	} {
		child := serviceOf("orders")
		test.edit(child)
		owner, ok := enqueue.ControlledBy(databaseKind, test.scope)(child)
		if assert.Equal(t, test.want != "", ok, name) && ok {
			assert.Equal(t, test.want, owner.String(), name)
		}
	}
}

func ExampleControlledBy() {
	ownerOf := enqueue.ControlledBy(schema.GroupKind{Group: "example.com", Kind: "Database"}, meta.RESTScopeNamespace)
	fmt.Println(ownerOf(serviceOf("orders")))
	// Output: shop/orders true
}
