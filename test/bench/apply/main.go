// Command apply measures a pass over objects that need no change.
package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/test/bench/objects"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	handTuned = "controller-runtime, hand-tuned"
	plain     = "plain server-side apply"
)

func main() { report.Main(run) }

func run(ctx context.Context) error {
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := manyObjects(ctx, cluster); err != nil {
		return err
	}
	if err := longList(ctx, cluster); err != nil {
		return err
	}
	return longStatus(ctx, cluster)
}

func manyObjects(ctx context.Context, cluster *controlplane.Cluster) error {
	const size = 200
	cached, cachedPeer := &contender{start: oarlock(true), load: apps(size)}, &contender{start: controllerRuntime(true), load: apps(size)}
	uncached, uncachedPeer := &contender{start: oarlock(false), load: apps(size)}, &contender{start: controllerRuntime(false), load: apps(size)}
	ssa, large := &contender{start: plainApply, load: apps(size)}, &contender{start: oarlock(true), load: apps(10 * size)}
	if err := measure(ctx, cluster, 9, cached, cachedPeer, uncached, uncachedPeer, ssa); err != nil {
		return err
	}
	if err := measure(ctx, cluster, 3, large); err != nil {
		return err
	}

	const withCache, withoutCache = "Unchanged pass, 200 objects, cached", "Unchanged pass, 200 objects, no cache"
	report.Print(
		report.Row{Work: withCache, Against: handTuned, Unit: "requests", Ours: cached.requests, Theirs: cachedPeer.requests, AtMost: new(0.0)},
		cpuRow(withCache, cached.steady, handTuned, cachedPeer.steady, 1),
		cpuRow("The same after a status update on every Deployment", cached.afterStatus, handTuned, cachedPeer.afterStatus, 1),
		report.Row{Work: withoutCache, Against: plain, Unit: "writes", Ours: uncached.writes, Theirs: ssa.writes, AtMost: new(0.0)},
		cpuRow(withoutCache, uncached.steady, handTuned+", no cache", uncachedPeer.steady, 1),
		cpuRow(withoutCache, uncached.steady, plain, ssa.steady, 1),
		report.Row{
			Work: "Growth: cached pass, 2,000 objects: CPU per object", Against: "200 objects", Unit: "µs", MinRatio: report.Flat,
			Ours: median(large.steady) * 1000 / (10 * size), Theirs: median(cached.steady) * 1000 / size,
		},
	)
	return nil
}

func longList(ctx context.Context, cluster *controlplane.Cluster) error {
	const size = 500
	short, long := &contender{start: oarlock(false), load: variables(size)}, &contender{start: oarlock(false), load: variables(10 * size)}
	ssa := &contender{start: plainApply, load: variables(10 * size)}
	if err := measure(ctx, cluster, 5, short, long, ssa); err != nil {
		return err
	}
	report.Print(
		cpuRow("Unchanged app with 5,000 variables, no cache", long.steady, plain, ssa.steady, 0),
		report.Row{
			Work: "Growth: the same, CPU per variable", Against: "500 variables", Unit: "µs", MinRatio: report.Flat,
			Ours: median(long.steady) * 1000 / (10 * size), Theirs: median(short.steady) * 1000 / size,
		},
	)
	return nil
}

func cpuRow(work string, ours []float64, peer string, theirs []float64, minRatio float64) report.Row {
	return report.Row{Work: work + ": client CPU", Against: peer, Unit: "ms", Ours: median(ours), Theirs: median(theirs), MinRatio: minRatio}
}

// apps is a load of that many objects.
func apps(size int) load {
	return func(namespace string) (all []objects.App) {
		for i := range size / 4 {
			all = append(all, objects.NewApp(namespace, i))
		}
		return all
	}
}

// variables is a load of one app, whose container has that many environment variables.
func variables(size int) load {
	return func(namespace string) []objects.App {
		app := objects.NewApp(namespace, 0)
		container := &app.Deployment.Spec.Template.Spec.Containers[0]
		for i := len(container.Env); i < size; i++ {
			container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: fmt.Sprint("value-", i)})
		}
		return []objects.App{app}
	}
}
