package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/test/bench/objects"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	size    = 200
	latency = 20 * time.Millisecond
	rounds  = 3
)

type cost struct{ seconds, cpuSeconds, bytes, requests float64 }

// pass applies n objects to a namespace.
func pass(ctx context.Context, cluster *controlplane.Cluster, install installer, namespace string, n int) (cost, error) {
	set, err := objects.Unstructured(namespace, n)
	if err != nil {
		return cost{}, err
	}
	config, traffic := controlplane.Metered(cluster.Config, latency)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start, cpu := time.Now(), report.CPU()
	err = install(ctx, config, namespace, set)
	elapsed, cpu := time.Since(start), report.CPU()-cpu
	runtime.ReadMemStats(&after)
	return cost{elapsed.Seconds(), cpu.Seconds(), float64(after.TotalAlloc - before.TotalAlloc), float64(traffic.Requests())}, err
}

// firstPass applies n objects to a new namespace, which it returns.
func firstPass(ctx context.Context, cluster *controlplane.Cluster, install installer, n int) (cost, string, error) {
	ns, err := cluster.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	if err != nil {
		return cost{}, "", err
	}
	c, err := pass(ctx, cluster, install, ns.Name, n)
	if err != nil {
		return cost{}, "", err
	}
	deployments, err := cluster.Client.AppsV1().Deployments(ns.Name).List(ctx, metav1.ListOptions{})
	if err == nil && len(deployments.Items) != n/4 {
		err = fmt.Errorf("%d of %d Deployments were installed", len(deployments.Items), n/4)
	}
	return c, ns.Name, err
}

func median(costs []cost) cost {
	slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.seconds, b.seconds) })
	return costs[len(costs)/2]
}

// cold lets the installers take turns, so that all meet the same server.
func cold(ctx context.Context, cluster *controlplane.Cluster) error {
	if _, _, err := firstPass(ctx, cluster, plain(1), 20); err != nil { // The server loads its schemas on first use.
		return err
	}
	installers := []installer{oarlock, flux(1), flux(workers), plain(1), plain(workers)}
	costs, repeats := make([][]cost, len(installers)), make([][]cost, len(installers))
	for range rounds {
		for i, install := range installers {
			c, namespace, err := firstPass(ctx, cluster, install, size)
			if err != nil {
				return err
			}
			costs[i] = append(costs[i], c)
			if i == 0 || i == len(installers)-1 {
				if c, err = pass(ctx, cluster, install, namespace, size); err != nil {
					return err
				}
				repeats[i] = append(repeats[i], c)
			}
		}
	}
	work := fmt.Sprintf("Cold bundle, %d objects, %d ms added per request", size, latency.Milliseconds())
	ours, defaultFlux := median(costs[0]), median(costs[1])
	row := func(against string, theirs cost, target float64) report.Row {
		return report.Row{Work: work + ": time", Against: against, Unit: "s", Ours: ours.seconds, Theirs: theirs.seconds, MinRatio: target}
	}
	concurrent := fmt.Sprintf("plain server-side apply, concurrency %d", workers)
	repeat := fmt.Sprintf("Unchanged bundle, %d objects, %d ms added per request, new process", size, latency.Milliseconds())
	ourRepeat, plainRepeat := median(repeats[0]), median(repeats[4])
	report.Print(
		row(concurrent, median(costs[4]), 0),
		row("Flux ssa, default", defaultFlux, 10),
		row(fmt.Sprintf("Flux ssa, concurrency %d", workers), median(costs[2]), 4),
		row("sequential server-side apply", median(costs[3]), 4),
		report.Row{Work: work + ": requests", Against: "Flux ssa, default", Unit: "requests", Ours: ours.requests, Theirs: defaultFlux.requests},
		report.Row{Work: repeat + ": time", Against: concurrent, Unit: "s", Ours: ourRepeat.seconds, Theirs: plainRepeat.seconds},
		report.Row{Work: repeat + ": requests", Against: concurrent, Unit: "requests", Ours: ourRepeat.requests, Theirs: plainRepeat.requests},
	)
	return nil
}

func growth(ctx context.Context, cluster *controlplane.Cluster) error {
	sizes := [2]int{size, 10 * size}
	var first, second [2][]cost
	for range rounds {
		for i, n := range sizes {
			c, namespace, err := firstPass(ctx, cluster, oarlock, n)
			if err != nil {
				return err
			}
			again, err := pass(ctx, cluster, oarlock, namespace, n)
			if err != nil {
				return err
			}
			first[i], second[i] = append(first[i], c), append(second[i], again)
		}
	}
	printGrowth("Cold bundle", median(first[0]), median(first[1]))
	printGrowth("Unchanged bundle", median(second[0]), median(second[1]))
	return nil
}

func printGrowth(work string, small, large cost) {
	row := func(what, unit string, small, large float64) report.Row {
		return report.Row{
			Work: fmt.Sprintf("%s, %d objects: %s per object", work, 10*size, what), Against: fmt.Sprintf("%d objects", size),
			Unit: unit, Ours: large / (10 * size), Theirs: small / size, MinRatio: report.Flat,
		}
	}
	report.Print(
		row("time", "ms", small.seconds*1e3, large.seconds*1e3),
		row("client CPU", "ms", small.cpuSeconds*1e3, large.cpuSeconds*1e3),
		row("allocation", "KiB", small.bytes/1024, large.bytes/1024),
	)
}
