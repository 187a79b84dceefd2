package main

import (
	"context"
	"iter"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	mib         = 1 << 20
	tableBudget = 3.5 * mib // as Compact documents it
)

// onServer measures the caches against a real API server. No controller runs, so none acts on the pods.
func onServer(ctx context.Context) error {
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{cluster.EtcdURL}})
	if err != nil {
		return err
	}
	defer etcd.Close()

	s := &seeder{cluster: cluster, etcd: etcd}
	for _, step := range []func(context.Context) error{s.learn, s.manyReplicas, s.fewReplicas, s.randomValues} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *seeder) manyReplicas(ctx context.Context) error {
	if err := s.put(ctx, population(pods, each(100))); err != nil {
		return err
	}
	timed, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 11, oarlock, clientGo)
	if err != nil {
		return err
	}
	others, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 1, stripped, compactFactory, oarlockMetadata, stockMetadata)
	if err != nil {
		return err
	}
	ours, stock, factory := timed[oarlock], timed[clientGo], others[compactFactory]
	report.Print(
		heapRow("Pod cache, 100 replicas per template", ours, clientGo, stock, 4.5),
		heapRow("Pod cache, 100 replicas per template", ours, stripped, others[stripped], 3.5),
		heapRow("Pod metadata cache", others[oarlockMetadata], stockMetadata, others[stockMetadata], 10),
		report.Row{Work: "Sync of 10,000 pods: peak RSS", Against: string(clientGo), Unit: "MiB", Ours: ours.PeakRSS / mib, Theirs: stock.PeakRSS / mib, MinRatio: 2.5},
		report.Row{Work: "Sync of 10,000 pods: peak RSS above the idle program's", Against: string(clientGo), Unit: "MiB",
			Ours: (ours.PeakRSS - ours.IdleRSS) / mib, Theirs: (stock.PeakRSS - stock.IdleRSS) / mib},
		report.Row{Work: "Sync of 10,000 pods: CPU", Against: string(clientGo), Unit: "s", Ours: ours.CPU.Seconds(), Theirs: stock.CPU.Seconds(), MinRatio: 1 / 1.25},
		heapRow("Compact on client-go's factory", factory, clientGo, stock, 0),
		report.Row{Work: "Compact on client-go's factory: peak RSS", Against: string(clientGo), Unit: "MiB", Ours: factory.PeakRSS / mib, Theirs: stock.PeakRSS / mib},
		report.Row{Work: "Compact on client-go's factory: CPU to sync", Against: string(clientGo), Unit: "s", Ours: factory.CPU.Seconds(), Theirs: stock.CPU.Seconds()},
	)

	c, _, err := startChild(ctx, oarlock, s.cluster.Kubeconfig, pods)
	if err != nil {
		return err
	}
	defer c.stop()
	version, err := s.clear(ctx)
	if err != nil {
		return err
	}
	empty, err := c.sampleAt(goal{Version: version})
	if err != nil {
		return err
	}
	report.Print(keptRow("Heap kept after all 10,000 pods are deleted", empty))
	return nil
}

func (s *seeder) fewReplicas(ctx context.Context) error {
	got, err := s.syncOnce(ctx, population(pods, func(template int) int { return 1 + template%10 }), oarlock, clientGo)
	if err != nil {
		return err
	}
	report.Print(heapRow("Pod cache, 1 to 10 replicas per template", got[oarlock], clientGo, got[clientGo], 3))

	if got, err = s.syncOnce(ctx, population(pods, each(1)), oarlock, clientGo); err != nil {
		return err
	}
	report.Print(heapRow("Pod cache, 1 replica per template", got[oarlock], clientGo, got[clientGo], 3))
	return nil
}

func (s *seeder) randomValues(ctx context.Context) error {
	got, err := s.syncOnce(ctx, randomized(population(pods, each(1))), oarlock, stripped)
	if err != nil {
		return err
	}
	heap := heapRow("Pod cache, every value random", got[oarlock], stripped, got[stripped], 0)
	heap.AtMost = new(heap.Theirs + tableBudget/pods)
	report.Print(heap, report.Row{Work: "Sync of 10,000 random pods: CPU", Against: string(stripped), Unit: "s",
		Ours: got[oarlock].CPU.Seconds(), Theirs: got[stripped].CPU.Seconds()})
	return nil
}

func (s *seeder) syncOnce(ctx context.Context, population iter.Seq[*corev1.Pod], names ...cacheName) (map[cacheName]sample, error) {
	if err := s.put(ctx, population); err != nil {
		return nil, err
	}
	got, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 1, names...)
	if err != nil {
		return nil, err
	}
	_, err = s.clear(ctx)
	return got, err
}

func heapRow(work string, ours sample, peer cacheName, theirs sample, target float64) report.Row {
	return report.Row{Work: work + ": live heap per pod", Against: string(peer), Unit: "B", Ours: ours.bytesPerPod(), Theirs: theirs.bytesPerPod(), MinRatio: target}
}

func keptRow(work string, empty sample) report.Row {
	return report.Row{Work: work, Unit: "MB", Ours: empty.Heap / 1e6, AtMost: new(5.0)}
}
