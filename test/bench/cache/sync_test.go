package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	goruntime "runtime"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// BenchmarkSync is for comparing two commits: it gives the CPU time and the allocations of a sync of 2,000 pods,
// from a recorded stream.
func BenchmarkSync(b *testing.B) {
	config := recordedServer(b, 2000)
	for _, name := range []cacheName{packed, packedHandler, clientGoHandler, packedRuntime, strippedRuntime} {
		b.Run(string(name), func(b *testing.B) {
			b.ReportAllocs()
			began := report.CPU()
			for b.Loop() {
				ctx, cancel := context.WithCancel(b.Context())
				r, err := start(ctx, name, config)
				require.NoError(b, err)
				require.NoError(b, informer.WaitForSync(ctx, r.handled))
				cancel()
			}
			b.ReportMetric(micros(report.CPU()-began)/1000/float64(b.N), "cpu-ms/op")
		})
	}
}

// BenchmarkList gives the heap of controller-runtime's cache and the CPU time of its lists, without a control plane.
func BenchmarkList(b *testing.B) {
	config := recordedServer(b, pods)
	heap := func() float64 {
		var stats goruntime.MemStats
		goruntime.GC()
		goruntime.GC() // the second empties every sync.Pool
		goruntime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, name := range []cacheName{packedRuntime, strippedRuntime} {
		b.Run(string(name), func(b *testing.B) {
			before := heap()
			r, err := start(b.Context(), name, config)
			require.NoError(b, err)
			require.NoError(b, informer.WaitForSync(b.Context(), r.handled))
			size := heap() - before
			var took reads
			for b.Loop() {
				require.NoError(b, r.timeLists(&took))
			}
			b.ReportMetric(size/pods, "heap-B/pod")
			b.ReportMetric(micros(took.ListInNamespace), "cpu-µs/namespace")
			b.ReportMetric(micros(took.ListAll), "cpu-µs/all")
		})
	}
}

// recordedServer serves discovery, and a streamed list of n pods.
func recordedServer(b *testing.B, n int) *rest.Config {
	stream, err := os.Create(filepath.Join(b.TempDir(), "stream")) // in the heap, it would make collections rare
	require.NoError(b, err)
	b.Cleanup(func() { _ = stream.Close() })
	f := &feed{frames: protobuf.LengthDelimitedFramer.NewFrameWriter(stream)}
	for pod := range population(n, each(100)) {
		f.send(watch.Added, pod)
	}
	f.send(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}})
	require.NoError(b, f.err)

	discovery := map[string]string{
		"/api": `{"kind":"APIVersions","versions":["v1"]}`, "/apis": `{"kind":"APIGroupList"}`,
		"/api/v1": `{"kind":"APIResourceList","groupVersion":"v1","resources":[{"name":"pods","kind":"Pod","namespaced":true}]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := discovery[r.URL.Path]; ok {
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			fmt.Fprint(w, answer)
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
		_, _ = io.Copy(flushing{w}, io.NewSectionReader(stream, 0, math.MaxInt64)) // the client may have gone
		<-r.Context().Done()
	}))
	b.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}
