package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/selector"
)

// controller is the subject of the soak. It never resyncs, so a lost event or a
// write that was wrongly skipped leaves an owner wrong for good.
type controller struct {
	client    kubernetes.Interface
	appClient dynamic.ResourceInterface

	apps        *informer.Informer[*unstructured.Unstructured]
	configMaps  *informer.Informer[*corev1.ConfigMap]
	deployments *informer.Informer[*appsv1.Deployment]
	services    *informer.Informer[*corev1.Service]

	queue workqueue.TypedRateLimitingInterface[types.NamespacedName]
	memo  apply.Memo

	reconciles atomic.Int64
	lastError  atomic.Pointer[error]
}

// startController returns once the caches have synced. Its goroutines join running.
func startController(ctx context.Context, config *rest.Config, running *sync.WaitGroup) (*controller, error) {
	client, dynamicClient := kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)
	c := &controller{
		client:    client,
		appClient: dynamicClient.Resource(appResource()).Namespace(namespace),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](20*time.Millisecond, 3*time.Second)),
	}
	context.AfterFunc(ctx, c.queue.ShutDown)

	managed, err := selector.Parse("manager="+fieldManager, "")
	if err != nil {
		return nil, err
	}
	all := informer.WatchOptions{Namespace: namespace, Transform: informer.Compact(informer.CompactOptions{KeepManagers: []string{fieldManager}})}
	ours := all
	ours.Labels = managed.Labels
	var errs [4]error
	c.apps, errs[0] = informer.NewDynamicInformer(dynamicClient, appResource(), all)
	c.configMaps, errs[1] = informer.NewInformer(client, &corev1.ConfigMap{}, all)
	c.deployments, errs[2] = informer.NewInformer(client, &appsv1.Deployment{}, ours)
	c.services, errs[3] = informer.NewInformer(client, &corev1.Service{}, ours)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if err := c.watch(ctx); err != nil {
		return nil, err
	}

	for _, i := range []cache.SharedInformer{c.apps, c.configMaps, c.deployments, c.services} {
		running.Go(func() { i.RunWithContext(ctx) })
	}
	if err := informer.WaitForSync(ctx, c.apps, c.configMaps, c.deployments, c.services); err != nil {
		return nil, err
	}
	for range 4 {
		running.Go(func() { c.work(ctx) })
	}
	return c, nil
}

func (c *controller) watch(ctx context.Context) error {
	type owner = *unstructured.Unstructured
	var errs [4]error
	_, errs[0] = c.apps.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[owner]{
		AddFunc:    c.add,
		UpdateFunc: func(_, o owner) { c.add(o) },
	})
	_, errs[1] = enqueue.Referrers(ctx, c.apps, c.configMaps, enqueue.Reference[owner, *corev1.ConfigMap]{
		Targets: func(o owner) []enqueue.Target {
			name, _, _ := unstructured.NestedString(o.Object, "spec", "config")
			return []enqueue.Target{{Name: name}}
		},
		Changed: func(old, updated *corev1.ConfigMap) bool { return old.Data["value"] != updated.Data["value"] },
	}, c.queue.Add)
	children := enqueue.Reference[owner, metav1.Object]{
		Targets: func(o owner) []enqueue.Target {
			return []enqueue.Target{{Labels: labels.SelectorFromSet(labels.Set{"app": o.GetName()})}}
		},
	}
	_, errs[2] = enqueue.Referrers(ctx, c.apps, c.deployments, children, c.queue.Add)
	_, errs[3] = enqueue.Referrers(ctx, c.apps, c.services, children, c.queue.Add)
	return errors.Join(errs[:]...)
}

func (c *controller) add(owner *unstructured.Unstructured) {
	c.queue.Add(cache.MetaObjectToName(owner).AsNamespacedName())
}

// stale says why a cache is not fresh.
func (c *controller) stale() error {
	return errors.Join(c.apps.Err(), c.configMaps.Err(), c.deployments.Err(), c.services.Err())
}

func (c *controller) work(ctx context.Context) {
	for name, stop := c.queue.Get(); !stop; name, stop = c.queue.Get() {
		if err := c.reconcile(ctx, name); err != nil {
			c.lastError.Store(&err)
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.queue.Done(name)
		c.reconciles.Add(1)
	}
}

func (c *controller) reconcile(ctx context.Context, name types.NamespacedName) error {
	cached, err := c.apps.Get(namespace, name.Name)
	if err != nil {
		return nil // gone
	}
	owner, err := decode(cached)
	if err != nil {
		return err
	}
	config, err := c.configMaps.Get(namespace, owner.Spec.Config)
	if err != nil {
		return nil // Its return wakes the owner.
	}

	options := apply.Options{FieldManager: fieldManager, IfHasLabels: owner.childLabels()}
	services := apply.Cached(c.client.CoreV1().Services(namespace),
		func(name string) (*corev1.Service, error) { return c.services.Get(namespace, name) }, &c.memo)
	if owner.Spec.Exposed {
		_, err = apply.CreateOrUpdate(ctx, services, owner.service(), options)
	} else {
		_, err = apply.DeleteIfHasLabels(ctx, services, owner.Name, owner.childLabels(), apply.DeleteOptions{})
	}
	if err != nil {
		return err
	}
	deployments := apply.Cached(c.client.AppsV1().Deployments(namespace),
		func(name string) (*appsv1.Deployment, error) { return c.deployments.Get(namespace, name) }, &c.memo)
	deployment, err := apply.CreateOrUpdate(ctx, deployments, owner.deployment(config.Data["value"]), options)
	if err != nil {
		return err
	}

	status, err := rollout.StatusOf(deployment.Object)
	if err == nil && meta.SetStatusCondition(&owner.Status.Conditions, status.Condition("Ready", owner.Generation)) {
		_, err = c.appClient.UpdateStatus(ctx, owner.encode(), metav1.UpdateOptions{})
	}
	return err
}
