package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

func (s *seeder) realPods(ctx context.Context) error {
	dir := os.Getenv("OARLOCK_PODS")
	if dir == "" {
		fmt.Fprintln(os.Stderr, "OARLOCK_PODS is not set: the rows on real pods are skipped (see CONTRIBUTING.md).")
		return nil
	}
	data, err := os.ReadFile(filepath.Join(dir, "pods.json"))
	if err != nil {
		return err
	}
	var list corev1.PodList
	if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	n := len(list.Items)
	if _, err := s.put(ctx, func(yield func(*corev1.Pod) bool) {
		for i := range list.Items {
			if !yield(&list.Items[i]) {
				return
			}
		}
	}); err != nil {
		return err
	}

	got, err := syncEach(ctx, s.cluster.Kubeconfig, n, 1, packed, compact, clientGo, stripped, packedMetadata, compactMetadata, stockMetadata, strippedMetadata)
	if err != nil {
		return err
	}
	work := fmt.Sprint(n, " real pods, ")
	report.Print(
		got.heap(work+"Packed", packed, clientGo, 7), got.heap(work+"Packed", packed, stripped, 0),
		got.heap(work+"Compact", compact, clientGo, 0), got.heap(work+"Compact", compact, stripped, 1),
		got.heap(work+"metadata only, Packed", packedMetadata, stockMetadata, 0), got.heap(work+"metadata only, Packed", packedMetadata, strippedMetadata, 0),
		got.heap(work+"metadata only, Compact", compactMetadata, strippedMetadata, 1),
	)

	c, _, err := startChild(ctx, packed, s.cluster.Kubeconfig, n)
	if err != nil {
		return err
	}
	defer c.stop()
	read, err := c.sampleAt(goal{Objects: n, TimeGets: true})
	if err != nil {
		return err
	}
	report.Print(getRow("Get of a real pod, Packed", read))
	_, err = s.clear(ctx)
	return err
}

func (s *seeder) manyReplicas(ctx context.Context) error {
	if _, err := s.put(ctx, population(pods, each(100))); err != nil {
		return err
	}
	got, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 3, packed, clientGo, packedHandler, clientGoHandler, compact)
	if err != nil {
		return err
	}
	others, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 1, stripped, packedMetadata, strippedMetadata)
	if err != nil {
		return err
	}
	maps.Copy(got, others)
	const work, sync = "10,000 pods, 100 replicas per template, ", "Sync of these pods, "
	report.Print(
		got.heap(work+"Packed", packed, clientGo, 30), got.heap(work+"Packed", packed, stripped, 0),
		got.heap(work+"Compact", compact, clientGo, 4.5), got.heap(work+"Compact", compact, stripped, 3.5),
		got.heap(work+"metadata only, Packed", packedMetadata, strippedMetadata, 0),
		got.cpu(sync+"Packed", packed, clientGo, 2),
		got.cpu(sync+"Packed, with a handler that reads each", packedHandler, clientGoHandler, 1),
		got.cpu(sync+"Compact", compact, clientGo, 0),
		got.peak(sync+"Packed", packed, clientGo, 10), got.peak(sync+"Packed", packed, stripped, 0),
	)
	if err := s.controllerRuntime(ctx); err != nil {
		return err
	}
	return s.readsAndUpdates(ctx)
}

func (s *seeder) controllerRuntime(ctx context.Context) error {
	synced, read := samples{}, samples{}
	for _, name := range []cacheName{packedRuntime, strippedRuntime} {
		c, first, err := startChild(ctx, name, s.cluster.Kubeconfig, pods)
		if err != nil {
			return err
		}
		synced[name] = first
		read[name], err = c.sampleAt(goal{Objects: pods, TimeLists: true})
		if c.stop(); err != nil {
			return err
		}
	}
	const work = "These pods in controller-runtime's cache, Packed"
	ours, theirs := read[packedRuntime].Reads, read[strippedRuntime].Reads
	report.Print(
		synced.heap(work, packedRuntime, strippedRuntime, 0), synced.cpu(work+", sync", packedRuntime, strippedRuntime, 0),
		listRow(work+", List of 100 by label in a namespace of 1,000", ours.ListInNamespace, strippedRuntime, theirs.ListInNamespace, 1),
		listRow(work+", List of 100 by label among all", ours.ListAll, strippedRuntime, theirs.ListAll, 1),
	)
	return nil
}

// readsAndUpdates has three caches follow one update of each pod, and then the deletion of all.
func (s *seeder) readsAndUpdates(ctx context.Context) error {
	children, read, updated := map[cacheName]*child{}, samples{}, samples{}
	for _, name := range []cacheName{packed, compact, clientGo} {
		c, _, err := startChild(ctx, name, s.cluster.Kubeconfig, pods)
		if err != nil {
			return err
		}
		defer c.stop()
		children[name] = c
		if read[name], err = c.sampleAt(goal{Objects: pods, TimeGets: name != clientGo, TimeLists: name != compact}); err != nil {
			return err
		}
	}

	version, err := s.update(ctx, func(pod *corev1.Pod) {
		ready := &pod.Status.Conditions[2]
		ready.Status, ready.Reason, ready.LastTransitionTime = corev1.ConditionFalse, "ContainersNotReady", metav1.NewTime(ready.LastTransitionTime.Add(time.Hour))
		pod.Status.ContainerStatuses[0].Ready = false
	})
	if err != nil {
		return err
	}
	for name, c := range children {
		if updated[name], err = c.sampleAt(goal{Objects: pods, Version: version}); err != nil {
			return err
		}
	}
	children[clientGo].stop()
	eventRow := func(ours cacheName) report.Row {
		return report.Row{Work: "Update of one of these pods, " + string(ours) + ": CPU", Against: string(clientGo), Unit: "µs",
			Ours: updated[ours].microsPerPod(), Theirs: updated[clientGo].microsPerPod()}
	}
	saved, spent := updated[compact].microsPerPod()-updated[packed].microsPerPod(), micros(read[packed].Reads.Get-read[compact].Reads.Get)
	report.Print(
		eventRow(packed), eventRow(compact),
		getRow("Get of one of these pods, Packed", read[packed]),
		listRow("ListMatching of 100 by label among all, Packed", read[packed].Reads.ListAll, "client-go lister, which copies nothing", read[clientGo].Reads.ListAll, 0),
		report.Row{Work: "Reads for each update above which Compact takes less CPU than Packed", Unit: "reads", Ours: saved / spent},
	)

	if version, err = s.clear(ctx); err != nil {
		return err
	}
	for _, name := range []cacheName{packed, compact} {
		empty, err := children[name].sampleAt(goal{Version: version})
		if err != nil {
			return err
		}
		report.Print(report.Row{Work: "Heap kept after all these pods are deleted, " + string(name), Unit: "MB", Ours: empty.Heap / 1e6, AtMost: new(5.0)})
	}
	return nil
}

func (s *seeder) singleReplicas(ctx context.Context) error {
	return s.comparePopulation(ctx, "10,000 pods, 1 replica per template, ", population(pods, each(1)), 15)
}

func (s *seeder) randomValues(ctx context.Context) error {
	return s.comparePopulation(ctx, "10,000 pods, every value random, ", randomized(population(pods, each(1))), 4.5)
}

func (s *seeder) comparePopulation(ctx context.Context, work string, population iter.Seq[*corev1.Pod], target float64) error {
	if _, err := s.put(ctx, population); err != nil {
		return err
	}
	got, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 1, packed, compact, clientGo, stripped)
	if err != nil {
		return err
	}
	report.Print(got.heap(work+"Packed", packed, clientGo, target), got.heap(work+"Packed", packed, stripped, 0), got.heap(work+"Compact", compact, stripped, 1))
	_, err = s.clear(ctx)
	return err
}
