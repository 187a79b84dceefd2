package enqueue_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// An Ingress wakes when its TLS Secret arrives, changes or goes.
func ExampleReferrers() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "front"},
		Spec:       networkingv1.IngressSpec{TLS: []networkingv1.IngressTLS{{SecretName: "cert"}}},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	ingresses := factory.Networking().V1().Ingresses().Informer()
	secrets := factory.Core().V1().Secrets().Informer()
	queue := workqueue.NewTyped[types.NamespacedName]()
	defer queue.ShutDown()

	synced, err := enqueue.Referrers(ctx, ingresses, secrets,
		enqueue.Reference[*networkingv1.Ingress, *corev1.Secret]{
			Targets: func(ingress *networkingv1.Ingress) (targets []enqueue.Target) {
				for _, tls := range ingress.Spec.TLS {
					targets = append(targets, enqueue.Target{Name: tls.SecretName})
				}
				return targets
			},
		}, queue.Add)
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())
	cache.WaitFor(ctx, "", synced)

	name, _ := queue.Get()
	queue.Done(name)
	fmt.Println("first seen:", name)

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "cert"}}
	if _, err := client.CoreV1().Secrets("shop").Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		panic(err)
	}
	name, _ = queue.Get()
	queue.Done(name)
	fmt.Println("its Secret arrived:", name)
	// Output:
	// first seen: shop/front
	// its Secret arrived: shop/front
}

// A Service wakes for the Pods that it selects, and ignores most of their updates.
func ExampleReferrers_labels() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	service := func(app string) *corev1.Service {
		return &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: app},
			Spec:       corev1.ServiceSpec{Selector: labels.Set{"app": app}},
		}
	}
	client := fake.NewClientset(service("web"), service("db"))
	factory := informers.NewSharedInformerFactory(client, 0)
	woken := make(chan types.NamespacedName, 10)

	synced, err := enqueue.Referrers(ctx, factory.Core().V1().Services().Informer(), factory.Core().V1().Pods().Informer(),
		enqueue.Reference[*corev1.Service, *corev1.Pod]{
			Targets: func(service *corev1.Service) []enqueue.Target {
				if len(service.Spec.Selector) == 0 {
					return nil // an empty labels.Selector would match every Pod
				}
				return []enqueue.Target{{Labels: labels.SelectorFromSet(service.Spec.Selector)}}
			},
			Changed: func(old, updated *corev1.Pod) bool { return old.Status.PodIP != updated.Status.PodIP },
		}, func(name types.NamespacedName) { woken <- name })
	if err != nil {
		panic(err)
	}
	factory.Start(ctx.Done())
	cache.WaitFor(ctx, "", synced)
	<-woken // Each Service wakes when it is first seen.
	<-woken

	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-0", Labels: labels.Set{"app": "db"}}}
	if _, err := client.CoreV1().Pods("shop").Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		panic(err)
	}
	fmt.Println(<-woken)
	// Output: shop/db
}
