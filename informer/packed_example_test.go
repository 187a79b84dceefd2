package informer_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	cachetesting "k8s.io/client-go/tools/cache/testing"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/informer"
)

func ExampleWatchOptions_packed() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0", Labels: map[string]string{"app": "web"}}})

	pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Packed: true})
	if err != nil {
		log.Fatal(err)
	}
	go pods.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, pods); err != nil {
		log.Fatal(err)
	}

	mine, _ := pods.Get("shop", "web-0")
	mine.Labels["app"] = "changed" // each read is a new copy
	cached, _ := pods.Get("shop", "web-0")
	fmt.Println(cached.Labels["app"])
	// Output: web
}

func ExampleInformer_Matching() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0", Labels: map[string]string{"app": "web"}}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db-0", Labels: map[string]string{"app": "db"}}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "blog", Name: "web-1", Labels: map[string]string{"app": "web"}}},
	)
	pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Packed: true})
	if err != nil {
		log.Fatal(err)
	}
	go pods.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, pods); err != nil {
		log.Fatal(err)
	}

	web := labels.SelectorFromSet(labels.Set{"app": "web"})
	for pod := range pods.Matching("shop", web) { // only this pod is decoded
		fmt.Println(pod.Name)
	}
	fmt.Println(len(pods.ListMatching(metav1.NamespaceAll, web)), "in all namespaces")
	// Output:
	// web-0
	// 2 in all namespaces
}

func ExampleNameHandler() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0"}})
	pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Packed: true})
	if err != nil {
		log.Fatal(err)
	}

	queue := workqueue.NewTyped[types.NamespacedName]()
	defer queue.ShutDown()
	if _, err := pods.AddEventHandler(informer.NameHandler{AddFunc: queue.Add, UpdateFunc: queue.Add, DeleteFunc: queue.Add}); err != nil {
		log.Fatal(err)
	}
	go pods.RunWithContext(ctx)

	name, _ := queue.Get()
	fmt.Println(name)
	// Output: shop/web-0
}

func ExamplePacked() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	newInformer := informer.Packed(informer.PackedOptions{KeepManagers: []string{"my-controller"}})

	source := cachetesting.NewFakeControllerSource()
	source.Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-0",
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "my-controller"}, {Manager: "kubelet"}}}})
	pods := newInformer(source, &corev1.Pod{}, 0, cache.Indexers{})
	go pods.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, pods); err != nil {
		log.Fatal(err)
	}

	for _, entry := range pods.GetStore().List()[0].(*corev1.Pod).ManagedFields {
		fmt.Println(entry.Manager)
	}
	// Output:
	// my-controller
	// oarlock-omitted-managers
}
