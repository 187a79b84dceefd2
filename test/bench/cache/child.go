package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

type cacheName string

const (
	oarlock         cacheName = "oarlock"
	oarlockMetadata cacheName = "oarlock metadata"
	compactFactory  cacheName = "client-go with Compact"
	clientGo        cacheName = "client-go"
	stockMetadata   cacheName = "client-go metadata informer"
	stripped        cacheName = "controller-runtime, managedFields stripped"
)

// A goal is a state of the cache at which the parent wants a sample.
type goal struct {
	Objects int
	Version int64 // the least resourceVersion
}

// A sample is what a cache has cost since just before it was made.
type sample struct {
	Objects       int
	Heap, PeakRSS float64 // bytes; the heap is what is live after a collection
	IdleRSS       float64 // the part of PeakRSS that the program had before it made the cache
	CPU           time.Duration
}

// runChild prints one sample when the cache has synced, and one for each goal on standard input.
func runChild(ctx context.Context, name cacheName, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	idle, err := peakRSS()
	if err != nil {
		return err
	}
	heap, cpu := liveHeap(), report.CPU()
	inf, err := start(ctx, name, config)
	if err != nil {
		return err
	}
	if err := informer.WaitForSync(ctx, inf); err != nil {
		return err
	}

	goals, samples, store := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout), inf.GetStore()
	for {
		s := sample{CPU: report.CPU() - cpu, IdleRSS: idle}
		if s.PeakRSS, err = peakRSS(); err != nil {
			return err
		}
		s.Objects = len(store.ListKeys())
		s.Heap = liveHeap() - heap
		if err := samples.Encode(s); err != nil {
			return err
		}

		var next goal
		if err := goals.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
			version, err := strconv.ParseInt(store.LastStoreSyncResourceVersion(), 10, 64)
			return version >= next.Version && len(store.ListKeys()) == next.Objects, err
		}); err != nil {
			return fmt.Errorf("wait for %+v: %w", next, err)
		}
	}
}

func start(ctx context.Context, name cacheName, config *rest.Config) (inf cache.SharedIndexInformer, err error) {
	resource, compact := corev1.SchemeGroupVersion.WithResource("pods"), informer.Compact(informer.CompactOptions{})
	switch name {
	case oarlock:
		inf, err = informer.NewInformer(kubernetes.NewForConfigOrDie(config), &corev1.Pod{}, informer.WatchOptions{Transform: compact})
	case oarlockMetadata:
		inf, err = informer.NewMetadataInformer(metadata.NewForConfigOrDie(config), resource, informer.WatchOptions{Transform: compact})
	case compactFactory:
		inf = informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, informers.WithTransform(compact)).Core().V1().Pods().Informer()
	case clientGo:
		inf = informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(config), 0).Core().V1().Pods().Informer()
	case stockMetadata:
		inf = metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(config), 0).ForResource(resource).Informer()
	case stripped:
		return startControllerRuntime(ctx, config)
	default:
		err = fmt.Errorf("unknown cache %q", name)
	}
	if err != nil {
		return nil, err
	}
	// The peers index by namespace from the start. Ours does so too, or it would be ahead by that index.
	if _, indexed := inf.GetIndexer().GetIndexers()[cache.NamespaceIndex]; !indexed {
		err = inf.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	}
	go inf.RunWithContext(ctx)
	return inf, err
}

func startControllerRuntime(ctx context.Context, config *rest.Config) (cache.SharedIndexInformer, error) {
	ctrllog.SetLogger(klog.Background())
	c, err := ctrlcache.New(config, ctrlcache.Options{DefaultTransform: ctrlcache.TransformStripManagedFields()})
	if err != nil {
		return nil, err
	}
	inf, err := c.GetInformer(ctx, &corev1.Pod{})
	if err != nil {
		return nil, err
	}
	go func() { _ = c.Start(ctx) }() // it fails only if it is started twice
	return inf.(cache.SharedIndexInformer), nil
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// peakRSS does not ask getrusage, whose figure starts at the parent's.
func peakRSS() (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib * 1024, err
}
