package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/rollout"
)

type reconciler struct {
	client  client.Client
	dynamic dynamic.Interface
	memo    apply.Memo
}

func addController(ctx context.Context, manager ctrl.Manager) error {
	dynamicClient, err := dynamic.NewForConfigAndClient(manager.GetConfig(), manager.GetHTTPClient())
	if err != nil {
		return err
	}
	sites, err := manager.GetCache().GetInformer(ctx, &Website{})
	if err != nil {
		return err
	}
	configMaps, err := manager.GetCache().GetInformer(ctx, &corev1.ConfigMap{})
	if err != nil {
		return err
	}

	pages := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		_, err := enqueue.Referrers(ctx, sites, configMaps, enqueue.Reference[*Website, *corev1.ConfigMap]{
			Targets: func(site *Website) []enqueue.Target { return []enqueue.Target{{Name: site.Spec.ConfigMap}} },
		}, func(name types.NamespacedName) { queue.Add(ctrl.Request{NamespacedName: name}) })
		return err
	})
	return ctrl.NewControllerManagedBy(manager).
		For(&Website{}).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		WatchesRawSource(pages).
		Complete(&reconciler{client: manager.GetClient(), dynamic: dynamicClient})
}

// Reconcile makes no request when nothing has changed.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Website
	if err := r.client.Get(ctx, request.NamespacedName, &site); err != nil || site.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector takes the children.
	}

	status, err := r.converge(ctx, &site)
	if err != nil {
		status = rollout.Status{Phase: rollout.Failed, Reason: "ApplyFailed", Message: err.Error()}
	}
	if meta.SetStatusCondition(&site.Status.Conditions, status.Condition("Ready", site.Generation)) {
		// On a conflict a newer Website is on its way to the cache, and will be queued.
		if updateErr := r.client.Status().Update(ctx, &site); !apierrors.IsConflict(updateErr) {
			err = errors.Join(err, updateErr)
		}
	}
	return ctrl.Result{}, err
}

// converge never waits: the next change to the ConfigMap or the Deployment queues the Website again.
func (r *reconciler) converge(ctx context.Context, site *Website) (rollout.Status, error) {
	var pages corev1.ConfigMap
	err := r.client.Get(ctx, client.ObjectKey{Namespace: site.Namespace, Name: site.Spec.ConfigMap}, &pages)
	if apierrors.IsNotFound(err) {
		return rollout.Status{Phase: rollout.Progressing, Reason: "ConfigMapMissing", Message: err.Error()}, nil
	}
	if err != nil {
		return rollout.Status{}, err
	}

	if _, err := applyChild(ctx, r, corev1.SchemeGroupVersion.WithResource("services"), serviceFor(site)); err != nil {
		return rollout.Status{}, err
	}
	deployment, err := applyChild(ctx, r, appsv1.SchemeGroupVersion.WithResource("deployments"), deploymentFor(site, &pages))
	if err != nil {
		return rollout.Status{}, err
	}
	// Judge what apply returned. The cache may still hold the previous, finished rollout.
	return rollout.StatusOf(deployment.Object)
}

// applyChild reads from the manager's cache and writes through the dynamic
// client, so it serves any type in the scheme, custom ones too, without a clientset.
func applyChild[T any, P interface {
	*T
	client.Object
}](ctx context.Context, r *reconciler, resource schema.GroupVersionResource, child P) (apply.Result[P], error) {
	get := func(name string) (P, error) {
		cached := P(new(T))
		return cached, r.client.Get(ctx, client.ObjectKey{Namespace: child.GetNamespace(), Name: name}, cached)
	}
	c := apply.Cached(apply.Dynamic[P](r.dynamic.Resource(resource).Namespace(child.GetNamespace())), get, &r.memo)
	return apply.CreateOrUpdate(ctx, c, child, apply.Options{
		FieldManager: fieldManager,
		Scheme:       r.client.Scheme(),
		IfHasLabels:  child.GetLabels(), // never take over somebody else's object of the same name
	})
}
