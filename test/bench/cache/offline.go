package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

// This file measures what would take a real server too long. The pods have no managedFields.

func growth(ctx context.Context) error {
	var got []sample
	for _, n := range []int{pods, 10 * pods} {
		if err := withFeed(ctx, n, population(n, each(100)), func(_ *feed, synced sample) error {
			got = append(got, synced)
			return nil
		}); err != nil {
			return err
		}
	}
	small, large := got[0], got[1]
	report.Print(
		report.Row{Work: "100,000 pods, Packed: heap for each", Against: "10,000 pods", Unit: "B",
			Ours: large.bytesPerPod(), Theirs: small.bytesPerPod(), MinRatio: report.Flat},
		report.Row{Work: "100,000 pods, Packed: CPU to sync each", Against: "10,000 pods", Unit: "µs",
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
		for round := range rounds {
			for _, i := range random.Perm(pods) {
				f.send(watch.Deleted, created(round*templates+i/100, i%100))
				f.send(watch.Added, created((round+1)*templates+i/100, i%100))
			}
		}
		after, err := f.sample(pods)
		if err != nil {
			return err
		}
		report.Print(report.Row{Work: fmt.Sprintf("Every pod replaced %d times in random order, Packed: heap for each", rounds),
			Against: "after the sync", Unit: "B", Ours: after.bytesPerPod(), Theirs: synced.bytesPerPod(), MinRatio: report.Flat})
		return nil
	})
}
