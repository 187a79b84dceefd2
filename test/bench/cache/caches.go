package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer"
)

// A cacheName is also how a row names a peer.
type cacheName string

const (
	packed          cacheName = "Packed"
	packedHandler   cacheName = "Packed, with a handler"
	compact         cacheName = "Compact"
	clientGo        cacheName = "client-go"
	clientGoHandler cacheName = "client-go, with the same handler"
	stripped        cacheName = "client-go, managedFields stripped"

	packedMetadata   cacheName = "metadata, Packed"
	compactMetadata  cacheName = "metadata, Compact"
	stockMetadata    cacheName = "client-go metadata informer"
	strippedMetadata cacheName = "client-go metadata informer, managedFields stripped"

	packedDynamic   cacheName = "dynamic, Packed"
	stockDynamic    cacheName = "client-go dynamic informer"
	strippedDynamic cacheName = "client-go dynamic informer, managedFields stripped"

	packedRuntime   cacheName = "controller-runtime, Packed"
	strippedRuntime cacheName = "controller-runtime, managedFields stripped"
)

// A running cache has its informer, and the reads that it offers.
type running struct {
	cache.SharedIndexInformer
	handled informer.Syncer // done when the handler, if there is one, has had the first objects

	get  func(namespace, name string) (*corev1.Pod, error)
	list func(namespace string, selector labels.Selector) (matches int, err error)
}

func start(ctx context.Context, name cacheName, config *rest.Config) (r running, err error) {
	if name == packedRuntime || name == strippedRuntime {
		return startControllerRuntime(ctx, name, config)
	}
	if r, err = open(name, config); err != nil {
		return r, err
	}
	r.handled = r.SharedIndexInformer
	switch name {
	case stripped, strippedMetadata, strippedDynamic:
		err = r.SetTransform(stripManagedFields)
	case packedHandler, clientGoHandler:
		containers := 0
		r.handled, err = r.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(obj any) { containers += len(obj.(*corev1.Pod).Spec.Containers) }})
	}
	if err == nil {
		go r.RunWithContext(ctx)
	}
	return r, err
}

func open(name cacheName, config *rest.Config) (r running, err error) {
	// The peers index by namespace from the start. Ours do so too, or they would be ahead by that index.
	opts := informer.WatchOptions{Indexers: cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}}
	if opts.Packed = name != compact && name != compactMetadata; !opts.Packed {
		opts.Transform = informer.Compact(informer.CompactOptions{})
	}

	switch name {
	case packed, packedHandler, compact:
		inf, err := informer.NewInformer(kubernetes.NewForConfigOrDie(config), &corev1.Pod{}, opts)
		return running{SharedIndexInformer: inf, get: inf.Get, list: func(namespace string, selector labels.Selector) (int, error) {
			return len(inf.ListMatching(namespace, selector)), nil
		}}, err
	case clientGo, clientGoHandler, stripped:
		inf := informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0).Core().V1().Pods()
		return running{SharedIndexInformer: inf.Informer(), list: func(namespace string, selector labels.Selector) (int, error) {
			matches, err := inf.Lister().Pods(namespace).List(selector)
			return len(matches), err
		}}, nil
	case packedMetadata, compactMetadata:
		r.SharedIndexInformer, err = informer.NewMetadataInformer(metadata.NewForConfigOrDie(config), podResource, opts)
	case stockMetadata, strippedMetadata:
		r.SharedIndexInformer = metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(config), 0).ForResource(podResource).Informer()
	case packedDynamic:
		r.SharedIndexInformer, err = informer.NewDynamicInformer(dynamic.NewForConfigOrDie(config), certificates, opts)
	case stockDynamic, strippedDynamic:
		r.SharedIndexInformer = dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(config), 0).ForResource(certificates).Informer()
	default:
		err = fmt.Errorf("unknown cache %q", name)
	}
	return r, err
}

func stripManagedFields(obj any) (any, error) {
	obj.(metav1.Object).SetManagedFields(nil)
	return obj, nil
}

func startControllerRuntime(ctx context.Context, name cacheName, config *rest.Config) (r running, err error) {
	ctrllog.SetLogger(klog.Background())
	newCache, opts := ctrlcache.New, ctrlcache.Options{DefaultTransform: ctrlcache.TransformStripManagedFields()}
	if name == packedRuntime {
		newCache, opts = ctrlruntime.PackedCache(informer.PackedOptions{}), ctrlcache.Options{}
	}
	c, err := newCache(config, opts)
	if err != nil {
		return r, err
	}
	inf, err := c.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return r, err
	}
	go func() { _ = c.Start(ctx) }() // it fails only if it is started twice
	shared := inf.(cache.SharedIndexInformer)
	return running{SharedIndexInformer: shared, handled: shared, list: func(namespace string, selector labels.Selector) (int, error) {
		var list corev1.PodList
		err := c.List(ctx, &list, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
		return len(list.Items), err
	}}, nil
}
