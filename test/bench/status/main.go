// Command status measures rollout.StatusOf against kstatus and kubectl, for cost
// and for truth, and how rollout.WaitAll grows with its set and with its neighbours.
package main

import (
	"context"

	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func main() { report.Main(run) }

func run(ctx context.Context) error {
	if err := measureScore(); err != nil {
		return err
	}
	// The stand-in kubelet runs in this process and would count as our CPU
	// time, so there is none, and no controller: the benchmark writes statuses.
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := measureVerdicts(ctx, cluster); err != nil {
		return err
	}
	if err := measureGrowth(ctx, cluster); err != nil {
		return err
	}
	return measureNeighbours(ctx, cluster)
}
