package main

import (
	"time"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

const mib = 1 << 20

// samples has one sample of each cache, from the same objects.
type samples map[cacheName]sample

func (s samples) heap(work string, ours, peer cacheName, target float64) report.Row {
	return report.Row{Work: work + ": heap for each", Against: string(peer), Unit: "B",
		Ours: s[ours].bytesPerPod(), Theirs: s[peer].bytesPerPod(), MinRatio: target}
}

func (s samples) cpu(work string, ours, peer cacheName, target float64) report.Row {
	return report.Row{Work: work + ": CPU", Against: string(peer), Unit: "s",
		Ours: s[ours].CPU.Seconds(), Theirs: s[peer].CPU.Seconds(), MinRatio: target}
}

func (s samples) peak(work string, ours, peer cacheName, target float64) report.Row {
	return report.Row{Work: work + ": peak RSS above idle", Against: string(peer), Unit: "MiB",
		Ours: s[ours].PeakRSS / mib, Theirs: s[peer].PeakRSS / mib, MinRatio: target}
}

func getRow(work string, s sample) report.Row {
	return report.Row{Work: work + ": CPU", Against: "a DeepCopy of the result", Unit: "µs",
		Ours: micros(s.Reads.Get), Theirs: micros(s.Reads.DeepCopy), MinRatio: 1 / 3.5}
}

func listRow(work string, ours time.Duration, peer cacheName, theirs time.Duration, target float64) report.Row {
	return report.Row{Work: work + ": CPU", Against: string(peer), Unit: "ms", Ours: micros(ours) / 1000, Theirs: micros(theirs) / 1000, MinRatio: target}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func (s sample) bytesPerPod() float64  { return s.Heap / float64(s.Objects) }
func (s sample) microsPerPod() float64 { return micros(s.CPU) / float64(s.Objects) }
