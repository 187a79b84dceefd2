package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"time"
)

// What the last round may use beyond the first. Without any leak the heap swings
// by over 1 MiB, with Compact's table, the caches and the connections' buffers.
const (
	heapSlack      = 2 // MiB
	goroutineSlack = 5
)

// usage is that of the whole process, which also runs the stand-in kubelet.
type usage struct {
	heap       float64 // live, in MiB
	goroutines int
}

// measureUsage takes the least of a few samples, which leaves out work in flight.
func measureUsage() usage {
	u := usage{heap: math.Inf(1), goroutines: math.MaxInt}
	for range 5 {
		time.Sleep(300 * time.Millisecond)
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		u = usage{heap: min(u.heap, float64(stats.HeapAlloc)/(1<<20)), goroutines: min(u.goroutines, runtime.NumGoroutine())}
	}
	return u
}

func (u usage) String() string {
	return fmt.Sprintf("%.1f MiB live, %d goroutines", u.heap, u.goroutines)
}

// flat compares the last round with the first.
func flat(rounds []usage) error {
	first, last := rounds[0], rounds[len(rounds)-1]
	if last.heap > first.heap+heapSlack || last.goroutines > first.goroutines+goroutineSlack {
		return fmt.Errorf("grew from %v to %v; -profiles shows where", first, last)
	}
	return nil
}

func saveHeapProfile(folder string, round int) error {
	if folder == "" {
		return nil
	}
	file, err := os.Create(filepath.Join(folder, fmt.Sprintf("heap-%d.pprof", round)))
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(file), file.Close())
}
