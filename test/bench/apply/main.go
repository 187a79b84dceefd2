// Command apply measures a pass over objects that need no change.
package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/test/bench/objects"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	baseSize = 200
	rounds   = 5
)

// applier is a way to make apps what they say. It returns a pass over them, and,
// if it has a cache, a way to ask it for a Deployment's observed generation.
type applier func(ctx context.Context, config *rest.Config, namespace string, apps []objects.App) (*running, error)

type running struct {
	pass     func() error
	observed func(deployment string) int64
}

type cost struct{ cpuMillis, reads, writes float64 }

func (c cost) requests() float64 { return c.reads + c.writes }

type costs struct{ steady, afterStatus cost }

func main() { report.Main(run) }

func run(ctx context.Context) error {
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()

	var failure error
	measured := func(a applier, size int) costs {
		if failure != nil {
			return costs{}
		}
		var c costs
		c, failure = measure(ctx, cluster, a, size)
		return c
	}
	cached, uncached := measured(oarlock(true), baseSize), measured(oarlock(false), baseSize)
	peers := []struct {
		name     string
		minRatio float64
		costs
	}{
		{"plain server-side apply", 10, measured(plainApply, baseSize)},
		{"controller-runtime CreateOrUpdate, naive", 0, measured(controllerRuntime(assignSpec), baseSize)},
		{"controller-runtime CreateOrUpdate, hand-tuned", 1, measured(controllerRuntime(keepDefaults), baseSize)},
		{"Flux ssa", 0, measured(flux, baseSize)},
	}
	cachedLarge, uncachedLarge := measured(oarlock(true), 10*baseSize), measured(oarlock(false), 10*baseSize)
	if failure != nil {
		return failure
	}

	compare := func(work, unit string, ours costs, figure func(costs) float64, atMost *float64, ratios bool) {
		for _, peer := range peers {
			row := report.Row{Work: work, Against: peer.name, Unit: unit, Ours: figure(ours), Theirs: figure(peer.costs), AtMost: atMost}
			if ratios {
				row.MinRatio = peer.minRatio
			}
			report.Print(row)
		}
	}
	none := new(0.0)
	compare("Unchanged pass, 200 objects, cached", "requests", cached, func(c costs) float64 { return c.steady.requests() }, none, false)
	compare("Unchanged pass, cached: client CPU", "ms", cached, func(c costs) float64 { return c.steady.cpuMillis }, nil, true)
	compare("The same after a status update on every Deployment", "requests", cached, func(c costs) float64 { return c.afterStatus.requests() }, none, false)
	compare("After the status updates: client CPU", "ms", cached, func(c costs) float64 { return c.afterStatus.cpuMillis }, nil, false)
	report.Print(report.Row{Work: "Unchanged pass, uncached", Unit: "reads", Ours: uncached.steady.reads, AtMost: new(float64(baseSize))})
	compare("Unchanged pass, uncached", "writes", uncached, func(c costs) float64 { return c.steady.writes }, none, false)
	compare("Unchanged pass, uncached: client CPU", "ms", uncached, func(c costs) float64 { return c.steady.cpuMillis }, nil, false)
	growth("cached", cached, cachedLarge)
	growth("uncached", uncached, uncachedLarge)
	return nil
}

func growth(mode string, base, large costs) {
	report.Print(report.Row{
		Work: "Growth: unchanged pass, 2,000 objects, " + mode + ": CPU per object", Against: "200 objects", Unit: "µs", MinRatio: report.Flat,
		Ours: large.steady.cpuMillis * 1000 / (10 * baseSize), Theirs: base.steady.cpuMillis * 1000 / baseSize,
	})
}

// measure installs size objects in a namespace of their own, and times further passes.
func measure(ctx context.Context, cluster *controlplane.Cluster, start applier, size int) (costs, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	namespace, err := newNamespace(ctx, cluster)
	if err != nil {
		return costs{}, err
	}
	var apps []objects.App
	for i := range size / 4 {
		apps = append(apps, objects.NewApp(namespace, i))
	}
	config, traffic := controlplane.Metered(cluster.Config, 0)
	r, err := start(ctx, config, namespace, apps)
	if err != nil {
		return costs{}, err
	}
	if err := r.pass(); err != nil {
		return costs{}, fmt.Errorf("install: %w", err)
	}

	var steady, afterStatus []cost
	for round := range rounds {
		if err := updateStatus(ctx, cluster, r, apps, int64(round+1)); err != nil {
			return costs{}, err
		}
		for _, samples := range []*[]cost{&afterStatus, &steady} {
			runtime.GC()
			traffic.Reset()
			before := report.CPU()
			if err := r.pass(); err != nil {
				return costs{}, err
			}
			cpu := float64(report.CPU()-before) / float64(time.Millisecond)
			*samples = append(*samples, cost{cpu, float64(traffic.Reads.Load()), float64(traffic.Writes.Load())})
		}
		if size > baseSize && round == 2 {
			break
		}
	}
	return costs{summarize(steady), summarize(afterStatus)}, nil
}

// summarize gives the median CPU time, and the most requests that any pass made.
func summarize(samples []cost) (c cost) {
	var cpu []float64
	for _, sample := range samples {
		cpu = append(cpu, sample.cpuMillis)
		c.reads, c.writes = max(c.reads, sample.reads), max(c.writes, sample.writes)
	}
	slices.Sort(cpu)
	c.cpuMillis = cpu[len(cpu)/2]
	return c
}

func newNamespace(ctx context.Context, cluster *controlplane.Cluster) (string, error) {
	namespace, err := cluster.Client.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	return namespace.Name, err
}

// updateStatus plays the Deployment controller, and waits until r's cache has seen it.
func updateStatus(ctx context.Context, cluster *controlplane.Cluster, r *running, apps []objects.App, observed int64) error {
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d,"replicas":2,"readyReplicas":2}}`, observed)
	for _, app := range apps {
		_, err := cluster.Client.AppsV1().Deployments(app.Deployment.Namespace).Patch(ctx, app.Deployment.Name,
			types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "controller"}, "status")
		if err != nil {
			return err
		}
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, false, func(context.Context) (bool, error) {
		return r.observed == nil || r.observed(apps[len(apps)-1].Deployment.Name) == observed, nil
	})
}
