// Command references measures how quickly a changed object finds those that
// refer to it. It needs no server: the caches are filled from memory, and each
// figure is the processor time from a target's event to its last wake-up.
package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

const (
	base  = 10_000
	grown = 10 * base
)

func main() {
	report.Main(func(ctx context.Context) error {
		if err := byLabel(ctx, "", 0, 300); err != nil {
			return err
		}
		if err := byLabel(ctx, ", 1% only negative", 100, 100); err != nil {
			return err
		}
		return byName(ctx)
	})
}

// A contender handles an event for the i-th target, and returns how many referrers it woke.
type contender func(i int) int

// costs are the figures of one workload at one size.
type costs struct {
	ours, hot, scan, woken float64 // per event
	cpu, memory            float64 // per reference
}

// measure returns the best of five rounds, in microseconds per event. The rounds
// cycle through all the targets, so no contender works from one hot cache line.
func measure(c contender) float64 {
	var best float64
	runtime.GC()
	for i, round := 0, 0; round < 5; round++ {
		start, first := report.CPU(), i
		for batch := 1; report.CPU()-start < 200*time.Millisecond; batch *= 2 {
			for range batch {
				c(i)
				i++
			}
		}
		if cost := microseconds(report.CPU()-start) / float64(i-first); round == 0 || cost < best {
			best = cost
		}
	}
	return best
}

// hot limits events to as many targets as the base size has. That separates the
// growth of the work from the growth in misses of the processor's cache.
func hot(c contender) contender {
	return func(i int) int { return c(i % (base / 10)) }
}

// agree checks that a peer does the same work as oarlock, and that there is some.
func agree(ours, peer contender) error {
	for i := range 20 {
		if a, b := ours(i), peer(i); a != b || a == 0 {
			return fmt.Errorf("target %d: oarlock woke %d referrers and the peer %d", i, a, b)
		}
	}
	return nil
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func growth(work, unit string, atBase, atGrown float64) report.Row {
	return report.Row{Work: work, Against: "the same at 10,000", Unit: unit, Ours: atGrown, Theirs: atBase, MinRatio: report.Flat}
}
