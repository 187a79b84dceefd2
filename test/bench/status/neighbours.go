package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// measureNeighbours waits for two small Secrets whose names sort after those of
// many large ones.
func measureNeighbours(ctx context.Context, cluster *controlplane.Cluster) error {
	const size = 500 << 10
	secrets, mapper := cluster.Client.CoreV1().Secrets(metav1.NamespaceDefault), cluster.Mapper()
	var wanted []*corev1.Secret
	for _, name := range []string{"wanted-a", "wanted-b"} {
		s, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		wanted = append(wanted, s)
	}
	var allocatedMiB [3]float64
	neighbours := 0
	for i, n := range []int{0, 30, 300} { // the first only warms up
		for ; neighbours < n; neighbours++ {
			large := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("large-", neighbours)}, Data: map[string][]byte{"a": make([]byte, size)}}
			if _, err := secrets.Create(ctx, large, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		before := used()
		if _, err := rollout.WaitAll(ctx, cluster.Dynamic, mapper, wanted, rollout.WaitAllOptions{}); err != nil {
			return err
		}
		allocatedMiB[i] = float64(used().minus(before).allocated) / (1 << 20)
	}
	report.Print(report.Row{
		Work: "WaitAll on 2 Secrets beside 300 of 500 KiB: allocated", Against: "beside 30", Unit: "MiB",
		Ours: allocatedMiB[2], Theirs: allocatedMiB[1], MinRatio: report.Flat,
	})
	return nil
}
