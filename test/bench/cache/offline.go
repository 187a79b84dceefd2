package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

// offline measures what would take a real server too long. The pods have no managedFields.
func offline(ctx context.Context) error {
	for _, step := range []func(context.Context) error{growth, churn, largePods} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func growth(ctx context.Context) error {
	var samples []sample
	for _, n := range []int{pods, 10 * pods} {
		if err := withFeed(ctx, n, population(n, each(100)), func(_ *feed, synced sample) error {
			samples = append(samples, synced)
			return nil
		}); err != nil {
			return err
		}
	}
	small, large := samples[0], samples[1]
	report.Print(
		report.Row{Work: "100,000 pods fed offline: live heap per pod", Against: "10,000 pods", Unit: "B",
			Ours: large.bytesPerPod(), Theirs: small.bytesPerPod(), MinRatio: report.Flat},
		report.Row{Work: "100,000 pods fed offline: CPU per pod", Against: "10,000 pods", Unit: "µs",
			Ours: large.microsPerPod(), Theirs: small.microsPerPod(), MinRatio: report.Flat},
	)
	return nil
}

// churn replaces every pod by one of a new template, round after round. It does so in random order, so
// that replicas no longer arrive side by side, as they do in a list.
func churn(ctx context.Context) error {
	const rounds, templates = 4, pods / 100
	return withFeed(ctx, pods, population(pods, each(100)), func(f *feed, synced sample) error {
		random := rand.New(rand.NewPCG(3, 4))
		var after []sample
		for round := range rounds {
			for _, i := range random.Perm(pods) {
				f.send(watch.Deleted, created(round*templates+i/100, i%100))
				f.send(watch.Added, created((round+1)*templates+i/100, i%100))
			}
			s, err := f.sample(pods)
			if err != nil {
				return err
			}
			after = append(after, s)
		}
		report.Print(
			report.Row{Work: "Every pod replaced once, in random order: live heap per pod", Against: "after the sync", Unit: "B",
				Ours: after[0].bytesPerPod(), Theirs: synced.bytesPerPod()},
			report.Row{Work: fmt.Sprintf("Every pod replaced %d times: live heap per pod", rounds), Against: "once", Unit: "B",
				Ours: after[rounds-1].bytesPerPod(), Theirs: after[0].bytesPerPod(), MinRatio: 0.95},
		)
		return nil
	})
}

// largePods are of 200 KB each, half in one value and half in values small enough to be shared.
func largePods(ctx context.Context) error {
	const n = 1000
	large := func(yield func(*corev1.Pod) bool) {
		for pod := range population(n, each(1)) {
			pod.Annotations["large"] = pod.Name + strings.Repeat("x", 100_000)
			for i := range 100 {
				pod.Annotations[fmt.Sprint("small-", i)] = fmt.Sprint(pod.Name, i, strings.Repeat("x", 1000))
			}
			if !yield(pod) {
				return
			}
		}
	}
	return withFeed(ctx, n, large, func(f *feed, _ sample) error {
		for pod := range large {
			f.send(watch.Deleted, pod)
		}
		empty, err := f.sample(0)
		if err != nil {
			return err
		}
		report.Print(keptRow("Heap kept after 1,000 pods of 200 KB are deleted", empty))
		return nil
	})
}
