package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

func init() { scheme.Scheme.AddKnownTypes(groupVersion, &Website{}) }

type controller struct {
	sites       *informer.Informer[*Website]
	deployments *informer.Informer[*appsv1.Deployment]
	services    *informer.Informer[*corev1.Service]
	configMaps  *informer.Referenced[*corev1.ConfigMap] // only those that a Website names

	children *children.Applier
	queue    workqueue.TypedRateLimitingInterface[types.NamespacedName]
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
	c := &controller{queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[types.NamespacedName]())}

	// With this manager's managedFields, a cached object shows whether an apply would change it.
	all := informer.WatchOptions{
		Namespace: namespace,
		Transform: informer.Compact(informer.CompactOptions{KeepManagers: []string{fieldManager}}),
	}
	ours := all
	ours.Labels = labels.SelectorFromSet(labels.Set{managedBy: fieldManager})

	var errs [4]error
	c.sites, errs[0] = informer.NewCustomInformer(dynamicClient, groupVersion.WithResource("websites"), &Website{}, all)
	c.deployments, errs[1] = informer.NewInformer(client, &appsv1.Deployment{}, ours)
	c.services, errs[2] = informer.NewInformer(client, &corev1.Service{}, ours)
	c.configMaps, errs[3] = informer.NewReferenced(client, c.sites, enqueue.Reference[*Website, *corev1.ConfigMap]{
		Targets: func(site *Website) []enqueue.Target { return []enqueue.Target{{Name: site.Spec.ConfigMap}} },
	}, c.queue.Add, informer.ReferencedOptions{})
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}

	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	cluster, err := apply.NewCluster(dynamicClient, mapper, apply.ClusterOptions{
		Informers: map[apply.Object]apply.Informer{&Website{}: c.sites, &appsv1.Deployment{}: c.deployments, &corev1.Service{}: c.services},
	})
	if err != nil {
		return nil, err
	}
	c.children, err = children.New(cluster, children.Options{FieldManager: fieldManager, Kinds: []apply.Object{&appsv1.Deployment{}, &corev1.Service{}}})
	return c, err
}

func (c *controller) run(ctx context.Context) error {
	context.AfterFunc(ctx, c.queue.ShutDown)

	// Queue a Website when it or one of its children changes. c.configMaps does so by itself.
	var errs [3]error
	ownerOf := children.OwnerOf(groupVersion.WithKind("Website").GroupKind())
	_, errs[0] = c.sites.AddEventHandler(informer.NameHandler{AddFunc: c.queue.Add, UpdateFunc: c.queue.Add})
	_, errs[1] = enqueue.Owners(ctx, c.deployments, ownerOf, c.queue.Add)
	_, errs[2] = enqueue.Owners(ctx, c.services, ownerOf, c.queue.Add)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}

	go c.sites.RunWithContext(ctx)
	go c.deployments.RunWithContext(ctx)
	go c.services.RunWithContext(ctx)
	go c.configMaps.RunWithContext(ctx)
	// A read of c.configMaps is right at any time, so one Website's bad reference need not hold up the rest.
	if err := informer.WaitForSync(ctx, c.sites, c.deployments, c.services); err != nil {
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
