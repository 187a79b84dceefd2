// Command outage measures what informers cost an API server that is failing, and how soon they are fresh
// once it is well again: oarlock's against client-go's.
package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// One informer alone would measure the luck of its jitter.
const fleetSize = 10

func main() {
	report.Main(func(ctx context.Context) error {
		if err := longFaults(ctx); err != nil {
			return err
		}
		return restart(ctx)
	})
}

// longFaults measures in simulated time, which only a test can have.
func longFaults(ctx context.Context) error {
	out, err := exec.CommandContext(ctx, "go", "test", "-count=1", "-v", "github.com/oarlock-go/oarlock/test/bench/outage").CombinedOutput()
	if err != nil {
		return fmt.Errorf("simulate long faults: %w: %s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		if strings.HasPrefix(line, "|") {
			fmt.Print(line)
		}
	}
	return nil
}

type newInformer func(kubernetes.Interface) (cache.SharedIndexInformer, error)

func ours(client kubernetes.Interface) (cache.SharedIndexInformer, error) {
	return informer.NewInformer(client, &corev1.ConfigMap{}, informer.WatchOptions{})
}

func theirs(client kubernetes.Interface) (cache.SharedIndexInformer, error) {
	return informers.NewSharedInformerFactory(client, 0).Core().V1().ConfigMaps().Informer(), nil
}

// A fleet is one informer in each of several programs, so each has a clientset of its own.
type fleet struct {
	stores []cache.Store
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

// startFleet returns once all have synced. The caller must call stop, even after an error.
func startFleet(ctx context.Context, config *rest.Config, open newInformer) (*fleet, error) {
	f := &fleet{}
	ctx, f.cancel = context.WithCancel(klog.NewContext(ctx, klog.Logger{})) // the informers would log the outage
	for range fleetSize {
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return f, err
		}
		inf, err := open(client)
		if err != nil {
			return f, err
		}
		f.wg.Go(func() { inf.RunWithContext(ctx) })
		if err := informer.WaitForSync(ctx, inf); err != nil {
			return f, err
		}
		f.stores = append(f.stores, inf.GetStore())
	}
	return f, nil
}

func (f *fleet) stop() {
	f.cancel()
	f.wg.Wait()
}

// secondsUntilFresh returns how long after start the last cache has the ConfigMap default/fresh.
func (f *fleet) secondsUntilFresh(ctx context.Context, start time.Time) (float64, error) {
	stale := func(store cache.Store) bool { return !slices.Contains(store.ListKeys(), "default/fresh") }
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(f.stores, stale), nil
	})
	return time.Since(start).Seconds(), err
}

type result struct{ requestsEach, seconds float64 }

func printRows(outage string, ours, theirs result, maxRequests, maxSeconds *float64) {
	report.Print(
		report.Row{Work: outage + ": requests by one informer", Against: "client-go", Unit: "requests", Ours: ours.requestsEach, Theirs: theirs.requestsEach, AtMost: maxRequests},
		report.Row{Work: outage + ": last of ten caches fresh after its end", Against: "client-go", Unit: "s", Ours: ours.seconds, Theirs: theirs.seconds, AtMost: maxSeconds},
	)
}
