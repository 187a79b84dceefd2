package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

type controller struct {
	client     kubernetes.Interface
	siteClient dynamic.NamespaceableResourceInterface

	sites       *informer.Informer[*unstructured.Unstructured]
	configMaps  *informer.Informer[*corev1.ConfigMap]
	deployments *informer.Informer[*appsv1.Deployment]
	services    *informer.Informer[*corev1.Service]

	queue workqueue.TypedRateLimitingInterface[types.NamespacedName]
	memo  apply.Memo
}

func newController(config *rest.Config, namespace string) (*controller, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	websites := groupVersion.WithResource("websites")
	c := &controller{
		client:     client,
		siteClient: dynamicClient.Resource(websites),
		queue:      workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName]()),
	}

	// apply.Cached needs this manager's managedFields to see that nothing would change.
	all := informer.WatchOptions{
		Namespace: namespace,
		Transform: informer.Compact(informer.CompactOptions{KeepManagers: []string{fieldManager}}),
	}
	ours := all
	ours.Labels = labels.SelectorFromSet(labels.Set{managedBy: fieldManager})

	var errs [4]error
	c.sites, errs[0] = informer.NewDynamicInformer(dynamicClient, websites, all)
	c.configMaps, errs[1] = informer.NewInformer(client, &corev1.ConfigMap{}, all)
	c.deployments, errs[2] = informer.NewInformer(client, &appsv1.Deployment{}, ours)
	c.services, errs[3] = informer.NewInformer(client, &corev1.Service{}, ours)
	return c, errors.Join(errs[:]...)
}

func (c *controller) run(ctx context.Context) error {
	context.AfterFunc(ctx, c.queue.ShutDown)
	if err := c.watch(ctx); err != nil {
		return err
	}
	go c.sites.RunWithContext(ctx)
	go c.configMaps.RunWithContext(ctx)
	go c.deployments.RunWithContext(ctx)
	go c.services.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, c.sites, c.configMaps, c.deployments, c.services); err != nil {
		return err
	}

	for name, stop := c.queue.Get(); !stop && ctx.Err() == nil; name, stop = c.queue.Get() {
		if err := c.reconcile(ctx, name); err != nil {
			klog.FromContext(ctx).Error(err, "Will retry", "website", name)
			c.queue.AddRateLimited(name)
		} else {
			c.queue.Forget(name)
		}
		c.queue.Done(name)
	}
	return nil
}

// watch queues a Website when it, its ConfigMap or one of its children changes.
func (c *controller) watch(ctx context.Context) error {
	add := func(site *unstructured.Unstructured) { c.queue.Add(cache.MetaObjectToName(site).AsNamespacedName()) }
	_, err := c.sites.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*unstructured.Unstructured]{
		AddFunc:    add,
		UpdateFunc: func(_, site *unstructured.Unstructured) { add(site) },
	})
	return errors.Join(err,
		c.follow(ctx, c.configMaps, "spec", "configMap"),
		c.follow(ctx, c.deployments, "metadata", "name"),
		c.follow(ctx, c.services, "metadata", "name"))
}

// follow declares that a field of each Website names one of the targets.
func (c *controller) follow(ctx context.Context, targets enqueue.Source, field ...string) error {
	_, err := enqueue.Referrers(ctx, c.sites, targets, enqueue.Reference[*unstructured.Unstructured, metav1.Object]{
		Targets: func(site *unstructured.Unstructured) []enqueue.Target {
			name, _, _ := unstructured.NestedString(site.Object, field...)
			return []enqueue.Target{{Name: name}}
		},
	}, c.queue.Add)
	return err
}
