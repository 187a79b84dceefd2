package main

import (
	"context"
	"runtime"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// indexed is enqueue.Referrers with all its referrers recorded.
type indexed struct {
	event       contender
	cpu, memory float64 // of recording one referrer, in microseconds and bytes
}

func index[From, To metav1.Object](ctx context.Context, referrers []From, targets []To, ref enqueue.Reference[From, To]) (indexed, error) {
	var from, to source
	var woken int
	if _, err := enqueue.Referrers(ctx, &from, &to, ref, func(types.NamespacedName) { woken++ }); err != nil {
		return indexed{}, err
	}

	heap := liveHeap()
	start := report.CPU()
	for _, referrer := range referrers {
		from.handler.OnAdd(referrer, true)
	}
	cpu := report.CPU() - start
	memory := liveHeap() - heap
	runtime.KeepAlive(referrers)

	n := float64(len(referrers))
	return indexed{cpu: microseconds(cpu) / n, memory: memory / n, event: func(i int) int {
		woken = 0
		to.handler.OnAdd(targets[i%len(targets)], false)
		return woken
	}}, nil
}

func liveHeap() float64 {
	var stats runtime.MemStats
	for range 3 { // what a sync.Pool refers to outlives two collections
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// source hands its handler to the benchmark, which plays the informer.
type source struct{ handler cache.ResourceEventHandler }

func (s *source) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	s.handler = h
	return s, nil
}

func (*source) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error { return nil }
func (*source) HasSynced() bool                                                 { return false }
func (s *source) HasSyncedChecker() cache.DoneChecker                           { return s }
func (*source) Name() string                                                    { return "benchmark" }
func (*source) Done() <-chan struct{}                                           { return nil }
