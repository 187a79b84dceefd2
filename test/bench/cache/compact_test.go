package main

import (
	"iter"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/oarlock-go/oarlock/informer"
)

// BenchmarkCompact is for profiling: it decodes pods as an informer does, with and without the transform.
func BenchmarkCompact(b *testing.B) {
	compact := informer.Compact(informer.CompactOptions{})
	for _, bench := range []struct {
		name      string
		pods      iter.Seq[*corev1.Pod]
		transform func(any) (any, error)
	}{
		{"decode only", population(2000, each(100)), func(obj any) (any, error) { return obj, nil }},
		{"100 replicas", population(2000, each(100)), compact},
		{"1 replica", population(2000, each(1)), compact},
		{"random", randomized(population(2000, each(1))), compact},
	} {
		b.Run(bench.name, func(b *testing.B) {
			var encoded [][]byte
			for pod := range bench.pods {
				data, err := pod.Marshal()
				require.NoError(b, err)
				encoded = append(encoded, data)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				pod := &corev1.Pod{}
				require.NoError(b, pod.Unmarshal(encoded[i%len(encoded)]))
				_, err := bench.transform(pod)
				require.NoError(b, err)
			}
		})
	}
}
