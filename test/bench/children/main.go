// Command children measures a reconcile of an owner whose children need no change.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/test/bench/objects"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const rounds = 5

var baseSize = flag.Int("owners", 1000, "the smaller number of owners; the larger is ten times that")

func main() {
	flag.Parse()
	report.Main(run)
}

// cost is that of one reconcile, but for requests, which are those of all passes.
type cost struct{ firstMicros, micros, requests float64 }

func run(ctx context.Context) error {
	log.SetLogger(logr.Discard())
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := restarts(ctx, cluster); err != nil {
		return err
	}
	original, err := install(ctx, cluster)
	if err != nil {
		return fmt.Errorf("install: %w", err)
	}

	var perOwner []float64
	for _, size := range []int{*baseSize, 10 * *baseSize} {
		costs, err := measure(ctx, cluster, original, size, oarlock, handTuned(createOrUpdate), handTuned(compareInPlace))
		if err != nil {
			return err
		}
		ours, tuned, inPlace := costs[0], costs[1], costs[2]
		work := fmt.Sprintf("Quiet reconcile, %d owners of four children", size)
		const peer = "controller-runtime CreateOrUpdate, hand-tuned, with pruning"
		report.Print(
			report.Row{Work: work, Against: peer, Unit: "requests", Ours: ours.requests, Theirs: tuned.requests, AtMost: new(0.0)},
			report.Row{Work: work + ": CPU for each", Against: peer, Unit: "µs", Ours: ours.micros, Theirs: tuned.micros, MinRatio: 2.5},
			report.Row{Work: work + ": CPU for each", Against: "DeepDerivative on uncopied cache objects, with pruning", Unit: "µs", Ours: ours.micros, Theirs: inPlace.micros},
			report.Row{Work: work + ": CPU for each, first pass after a restart", Against: peer, Unit: "µs", Ours: ours.firstMicros, Theirs: tuned.firstMicros, MinRatio: 0.67},
		)
		perOwner = append(perOwner, ours.micros)
	}
	report.Print(report.Row{
		Work: fmt.Sprintf("Quiet reconcile: CPU for each of %d owners", 10**baseSize), Against: fmt.Sprintf("%d owners", *baseSize),
		Unit: "µs", Ours: perOwner[1], Theirs: perOwner[0], MinRatio: report.Flat,
	})
	return nil
}

// measure lets the reconcilers take turns on one manager, so that they share a heap and the machine's moods.
func measure(ctx context.Context, cluster *controlplane.Cluster, original *installed, size int, operators ...operator) ([]cost, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config, traffic := controlplane.Metered(cluster.Config, 0)
	m, err := startManager(ctx, config, original.copies(size))
	if err != nil {
		return nil, err
	}
	reconcilers := make([]reconciler, len(operators))
	for i, start := range operators {
		if reconcilers[i], err = start(ctx, m); err != nil {
			return nil, err
		}
		// Discovery and the indexes are paid for once.
		if err := reconcilers[i](ctx, objects.NewApp(namespace, 0)); err != nil {
			return nil, err
		}
	}

	costs, samples := make([]cost, len(operators)), make([][]float64, len(operators))
	for round := range rounds + 1 {
		for i, reconcile := range reconcilers {
			runtime.GC()
			traffic.Reset()
			before := report.CPU()
			for owner := range size {
				if err := errors.Join(reconcile(ctx, objects.NewApp(namespace, owner)), ctx.Err()); err != nil {
					return nil, err
				}
			}
			micros := float64(report.CPU()-before) / float64(time.Microsecond) / float64(size)
			if costs[i].requests += float64(traffic.Requests()); round == 0 {
				costs[i].firstMicros = micros
			} else {
				samples[i] = append(samples[i], micros)
			}
		}
	}
	for i := range costs {
		slices.Sort(samples[i])
		costs[i].micros = samples[i][rounds/2]
	}
	return costs, nil
}
