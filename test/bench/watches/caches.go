package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

type cacheName string

const (
	referenced          cacheName = "referenced"
	defaultCache        cacheName = "default-cache"
	informerEach        cacheName = "informer-each"
	multiNamespace      cacheName = "multi-namespace"
	multiNamespaceCache cacheName = "multi-namespace-cache"
)

// A starter is the measured part: it returns a cache that has a handler, has synced, and was seen to hold
// the right number of objects.
type starter func() (cache any, err error)

var caches = map[cacheName]func(ctx context.Context, config *rest.Config, size int) (starter, error){
	referenced:     prepareReferenced,
	informerEach:   prepareInformerEach,
	multiNamespace: prepareMultiNamespace,
	defaultCache: func(ctx context.Context, config *rest.Config, _ int) (starter, error) {
		return prepareControllerRuntime(ctx, config, cache.Options{}, &corev1.Secret{}, secrets)
	},
	multiNamespaceCache: func(ctx context.Context, config *rest.Config, size int) (starter, error) {
		opts := cache.Options{DefaultNamespaces: map[string]cache.Config{}}
		for n := range size {
			opts.DefaultNamespaces[namespaceName(n)] = cache.Config{}
		}
		return prepareControllerRuntime(ctx, config, opts, &corev1.ConfigMap{}, size)
	},
}

// connect opens a connection first, as a controller has done by the time that it knows what to watch.
func connect(config *rest.Config) (kubernetes.Interface, error) {
	c, err := kubernetes.NewForConfig(config)
	if err == nil {
		_, err = c.Discovery().ServerVersion()
	}
	return c, err
}

func prepareReferenced(ctx context.Context, config *rest.Config, size int) (starter, error) {
	c, err := connect(config)
	if err != nil {
		return nil, err
	}
	// Each referrer has the name of its Secret. Their own cache is not measured, as every controller has it.
	local := fake.NewClientset()
	for n := range size {
		name := secretName(n)
		if err := local.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}); err != nil {
			return nil, err
		}
	}
	referrers, err := informer.NewInformer(local, &corev1.Pod{}, informer.WatchOptions{})
	if err != nil {
		return nil, err
	}
	go referrers.RunWithContext(ctx)
	return func() (any, error) {
		targets, err := informer.NewReferenced(c, referrers, enqueue.Reference[*corev1.Pod, *corev1.Secret]{
			Targets: func(pod *corev1.Pod) []enqueue.Target { return []enqueue.Target{{Name: pod.Name}} },
		}, func(types.NamespacedName) {}, informer.ReferencedOptions{})
		if err != nil {
			return nil, err
		}
		go targets.RunWithContext(ctx)
		if err := informer.WaitForSync(ctx, targets); err != nil {
			return nil, err
		}
		return targets, expect(len(targets.List()), size)
	}, informer.WaitForSync(ctx, referrers)
}

func prepareInformerEach(ctx context.Context, config *rest.Config, size int) (starter, error) {
	c, err := connect(config)
	return func() (any, error) {
		informers := make([]toolscache.SharedIndexInformer, size)
		for n := range informers {
			name := secretName(n)
			informers[n] = coreinformers.NewFilteredSecretInformer(c, name.Namespace, 0, nil,
				func(opts *metav1.ListOptions) { opts.FieldSelector = "metadata.name=" + name.Name })
			if _, err := informers[n].AddEventHandler(toolscache.ResourceEventHandlerFuncs{}); err != nil {
				return nil, err
			}
			go informers[n].RunWithContext(ctx)
		}
		cached := 0
		for _, inf := range informers {
			toolscache.WaitFor(ctx, "", inf.HasSyncedChecker())
			cached += len(inf.GetStore().ListKeys())
		}
		return informers, expect(cached, size)
	}, err
}

func prepareMultiNamespace(ctx context.Context, config *rest.Config, size int) (starter, error) {
	c, err := connect(config)
	return func() (any, error) {
		configMaps, err := informer.NewMultiNamespace(func(opts informer.WatchOptions) (*informer.Informer[*corev1.ConfigMap], error) {
			return informer.NewInformer(c, &corev1.ConfigMap{}, opts)
		}, informer.WatchOptions{})
		if err != nil {
			return nil, err
		}
		names := make([]string, size)
		for n := range names {
			names[n] = namespaceName(n)
		}
		handler, err := configMaps.AddEventHandler(toolscache.ResourceEventHandlerFuncs{})
		if err := errors.Join(err, configMaps.SetNamespaces(names...)); err != nil {
			return nil, err
		}
		go configMaps.RunWithContext(ctx)
		if err := informer.WaitForSync(ctx, configMaps, handler); err != nil {
			return nil, err
		}
		return configMaps, expect(len(configMaps.List()), size)
	}, err
}

func prepareControllerRuntime(ctx context.Context, config *rest.Config, opts cache.Options, kind client.Object, want int) (_ starter, err error) {
	ctrllog.SetLogger(logr.Discard())
	if opts.HTTPClient, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	// Discovery is done here, so that it is not measured.
	direct, err := client.New(config, client.Options{HTTPClient: opts.HTTPClient})
	if err != nil {
		return nil, err
	}
	opts.Mapper = direct.RESTMapper()
	_, err = direct.IsObjectNamespaced(kind)
	return func() (any, error) {
		c, err := cache.New(config, opts)
		if err != nil {
			return nil, err
		}
		inf, err := c.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		var cached atomic.Int64
		handler, err := inf.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: func(any) { cached.Add(1) }})
		if err != nil {
			return nil, err
		}
		go func() { _ = c.Start(ctx) }() // it fails only if it is started twice
		toolscache.WaitFor(ctx, "", handler.HasSyncedChecker())
		return c, expect(int(cached.Load()), want)
	}, err
}

func expect(cached, want int) error {
	if cached != want {
		return fmt.Errorf("the cache has %d objects, not %d", cached, want)
	}
	return nil
}
