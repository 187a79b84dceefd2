// Package report prints the rows of the benchmark table, as Markdown.
package report

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// Row compares two costs in one unit: lower is better.
type Row struct {
	Work         string // what was done, and what was measured
	Against      string // the peer; for growth, the smaller size; empty for a figure alone
	Unit         string
	Ours, Theirs float64

	// At most one target is set.
	MinRatio float64  // Theirs/Ours must reach this
	AtMost   *float64 // Ours must not exceed this
}

// Flat is the MinRatio of a growth row, which compares the cost per item at ten
// times the size (Ours) with the cost at the base size (Theirs).
const Flat = 0.67

// Print writes rows to standard output. A missed target is printed, not an error.
func Print(rows ...Row) {
	for _, r := range rows {
		theirs, ratio := "", ""
		if r.Against != "" {
			theirs = number(r.Theirs) + " " + r.Unit
			if r.Ours > 0 {
				ratio = number(r.Theirs/r.Ours) + "×"
			}
		}
		fmt.Printf("| %s | %s %s | %s | %s | %s | %s |\n", r.Work, number(r.Ours), r.Unit, r.Against, theirs, ratio, r.verdict())
	}
}

func (r Row) verdict() string {
	var target string
	var met bool
	switch {
	case r.AtMost != nil:
		target, met = "≤ "+number(*r.AtMost), r.Ours <= *r.AtMost
	case r.MinRatio > 0:
		target, met = "≥ "+number(r.MinRatio)+"×", r.Theirs >= r.MinRatio*r.Ours
	default:
		return ""
	}
	if met {
		return target + " met"
	}
	return target + " **missed**"
}

func number(f float64) string {
	if f >= 100 {
		return strconv.FormatFloat(f, 'f', 0, 64)
	}
	return strconv.FormatFloat(f, 'g', 3, 64)
}

// CPU returns the processor time that this process has used, user and system.
func CPU() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Main runs a suite until it ends or is interrupted, and exits on its error.
func Main(suite func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := suite(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
