package ctrlruntime_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// reconcileOnce runs a controller until its first reconcile. In an operator, this is
//
//	ctrl.NewControllerManagedBy(mgr).For(...).WatchesRawSource(s).Complete(reconciler)
func reconcileOnce(s source.Source, reconciler func(context.Context, reconcile.Request)) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c, err := controller.NewUnmanaged("example", controller.Options{
		SkipNameValidation: new(true),
		Reconciler: reconcile.Func(func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
			if ctx.Err() == nil {
				reconciler(ctx, request)
			}
			stop()
			return reconcile.Result{}, nil
		}),
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := c.Watch(s); err != nil {
		log.Fatal(err)
	}
	if err := c.Start(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExampleSource() {
	clientset := kubefake.NewClientset(secretNamed("shop", "registry"))
	secrets, err := informer.NewInformer(clientset, &corev1.Secret{}, informer.WatchOptions{Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}

	reconcileOnce(ctrlruntime.Source(secrets, &handler.EnqueueRequestForObject{}), func(_ context.Context, request reconcile.Request) {
		fmt.Println(request, "with a synced cache:", secrets.HasSynced())
	})
	// Output: shop/registry with a synced cache: true
}

func ExampleReferrers() {
	mgr := cacheOnlyManager{client: kubefake.NewClientset(accountUsing("shop", "registry"))}

	references := ctrlruntime.Referrers(mgr, enqueue.Reference[*corev1.ServiceAccount, *corev1.Secret]{
		Targets: func(account *corev1.ServiceAccount) (targets []enqueue.Target) {
			for _, secret := range account.ImagePullSecrets {
				targets = append(targets, enqueue.Target{Name: secret.Name})
			}
			return targets
		},
	}, ctrlruntime.ReferrersOptions{})

	reconcileOnce(references, func(_ context.Context, request reconcile.Request) { fmt.Println(request) })
	// Output: shop/web
}

func ExampleNewReferenced() {
	clientset := kubefake.NewClientset(accountUsing("shop", "registry"), secretNamed("shop", "registry"))
	mgr := cacheOnlyManager{client: clientset}

	// With a real manager, leave Client out.
	secrets, err := ctrlruntime.NewReferenced(mgr, pullSecrets, ctrlruntime.ReferencedOptions{Client: clientset})
	if err != nil {
		log.Fatal(err)
	}

	reconcileOnce(secrets, func(ctx context.Context, request reconcile.Request) {
		var secret corev1.Secret
		err := secrets.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: "registry"}, &secret)
		fmt.Println(request, "reads", secret.Name, err)
	})
	// Output: shop/web reads registry <nil>
}

func ExampleWhenServedChanges() {
	clientset := kubefake.NewClientset(accountUsing("shop", "registry"))
	mgr := cacheOnlyManager{client: clientset}

	// Usually this is a dynamic informer for another project's custom resource.
	optional, err := informer.NewInformer(clientset, &corev1.ResourceQuota{}, informer.WatchOptions{Optional: true})
	if err != nil {
		log.Fatal(err)
	}

	reconcileOnce(ctrlruntime.WhenServedChanges(mgr, optional, &corev1.ServiceAccount{}), func(_ context.Context, request reconcile.Request) {
		fmt.Println(request, "may have a", optional.Kind()+":", optional.Served())
	})
	// Output: shop/web may have a ResourceQuota: true
}
