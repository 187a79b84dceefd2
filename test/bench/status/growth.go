package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// cost is that of one WaitAll. All but requests is per Deployment.
type cost struct{ milliseconds, allocatedKiB, requests float64 }

func measureGrowth(ctx context.Context, cluster *controlplane.Cluster) error {
	var costs [3]cost
	for i, n := range []int{10, 50, 500} { // the first only warms up
		var err error
		if costs[i], err = waitForAll(ctx, cluster, n); err != nil {
			return err
		}
	}
	small, large := costs[1], costs[2]
	const work, against = "WaitAll on 500 Deployments: ", "50 Deployments"
	report.Print(
		report.Row{Work: work + "CPU for each", Against: against, Unit: "ms", Ours: large.milliseconds, Theirs: small.milliseconds, MinRatio: report.Flat},
		report.Row{Work: work + "allocated for each", Against: against, Unit: "KiB", Ours: large.allocatedKiB, Theirs: small.allocatedKiB, MinRatio: report.Flat},
		report.Row{Work: work + "requests in all", Against: against, Unit: "requests", Ours: large.requests, Theirs: small.requests, AtMost: new(2.0)},
	)
	return nil
}

// waitForAll waits for n Deployments, each of which takes three status updates
// to complete. The updates are made first and held back in the watch, so that
// writing them is no part of the cost.
func waitForAll(ctx context.Context, cluster *controlplane.Cluster, n int) (cost, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	written, err := create(ctx, cluster.Client, n)
	if err != nil {
		return cost{}, err
	}
	mapper := cluster.Mapper()
	if _, err := mapper.KindFor(appsv1.SchemeGroupVersion.WithResource("deployments")); err != nil {
		return cost{}, err
	}

	var excluded usage
	var writeErr error
	rollOut := sync.OnceFunc(func() {
		before := used()
		writeErr = complete(ctx, cluster, written)
		excluded = used().minus(before)
	})
	config, traffic := controlplane.Metered(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Get("watch") == "true" {
			rollOut()
		}
		return next.RoundTrip(req)
	}), 0)
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return cost{}, err
	}

	reports := 0
	runtime.GC()
	before := used()
	_, err = rollout.WaitAll(ctx, client, mapper, written, rollout.WaitAllOptions{Progress: func(rollout.Ref, rollout.Status) { reports++ }})
	spent := used().minus(before).minus(excluded)
	if err := errors.Join(writeErr, err); err != nil {
		return cost{}, err
	}
	if want := n * (1 + replicas); reports != want {
		return cost{}, fmt.Errorf("the wait reported %d statuses, not %d", reports, want)
	}
	return cost{spent.cpu.Seconds() * 1000 / float64(n), float64(spent.allocated) / 1024 / float64(n), float64(traffic.Requests())}, nil
}

func complete(ctx context.Context, cluster *controlplane.Cluster, all []*appsv1.Deployment) error {
	var g errgroup.Group
	g.SetLimit(4)
	for _, d := range all {
		g.Go(func() error {
			for available := 1; available <= replicas; available++ {
				if _, err := advance(ctx, cluster.Client, d, available); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

type usage struct {
	cpu       time.Duration
	allocated uint64
}

func used() usage {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return usage{report.CPU(), stats.TotalAlloc}
}

func (u usage) minus(v usage) usage { return usage{u.cpu - v.cpu, u.allocated - v.allocated} }
