package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// A goal is a state of the cache at which the parent wants a sample.
type goal struct {
	Objects int
	Version int64 // the least resourceVersion

	TimeGets, TimeLists bool
}

// A sample is what a cache has cost since just before it was made.
type sample struct {
	Objects int
	Heap    float64       // bytes that are live after a collection
	PeakRSS float64       // bytes, above what the program had before
	CPU     time.Duration // only since the last sample
	Reads   reads
}

// runChild prints one sample when the cache has synced, and one for each goal on standard input.
func runChild(ctx context.Context, name cacheName, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	idle, err := peakRSS()
	if err != nil {
		return err
	}
	heap, cpu := liveHeap(), report.CPU()
	inf, err := start(ctx, name, config)
	if err != nil {
		return err
	}
	if err := informer.WaitForSync(ctx, inf.SharedIndexInformer, inf.handled); err != nil {
		return err
	}

	goals, out, store := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout), inf.GetStore()
	for next := (goal{}); ; {
		s := sample{CPU: report.CPU() - cpu, Objects: len(store.ListKeys())}
		if s.PeakRSS, err = peakRSS(); err != nil {
			return err
		}
		s.PeakRSS -= idle
		if next.TimeGets {
			err = inf.timeGets(&s.Reads)
		}
		if next.TimeLists {
			err = errors.Join(err, inf.timeLists(&s.Reads))
		}
		s.Heap = liveHeap() - heap
		cpu = report.CPU()
		if err := errors.Join(err, out.Encode(s)); err != nil {
			return err
		}

		if err := goals.Decode(&next); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) {
			version, err := strconv.ParseInt(store.LastStoreSyncResourceVersion(), 10, 64)
			return version >= next.Version && len(store.ListKeys()) == next.Objects, err
		}); err != nil {
			return fmt.Errorf("wait for %+v: %w", next, err)
		}
	}
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // the second empties every sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// peakRSS does not ask getrusage, whose figure starts at the parent's.
func peakRSS() (float64, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib * 1024, err
}
