package oarlock_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
)

// An informer is the cache behind apply.Cached, so an apply that changes nothing makes no request.
func Example_cachedApply() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset()
	desired := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}, Data: map[string]string{"level": "info"}}
	opts := apply.Options{FieldManager: "shop"}
	if _, err := apply.CreateOrUpdate(ctx, client.CoreV1().ConfigMaps("shop"), desired, opts); err != nil {
		log.Fatal(err)
	}

	configMaps, err := informer.NewInformer(client, &corev1.ConfigMap{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go configMaps.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, configMaps); err != nil {
		log.Fatal(err)
	}

	client.ClearActions()
	cached := apply.Cached(client.CoreV1().ConfigMaps("shop"), configMaps.Getter("shop"), &apply.Memo{})
	result, err := apply.CreateOrUpdate(ctx, cached, desired, opts)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Action, "after", len(client.Actions()), "requests")
	// Output: Unchanged after 0 requests
}
