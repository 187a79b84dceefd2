package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/rollout"
)

// waves waits for each wave of a run, all within one deadline.
type waves struct {
	cluster
	opts   options
	stdout io.Writer
	// several means that the set has waves or hooks, so each wave gets a line.
	several bool

	deadline    time.Time
	done, total int
}

func (w *waves) await(ctx context.Context, wave []*unstructured.Unstructured) error {
	w.deadline = cmp.Or(w.deadline, time.Now().Add(w.opts.wait))
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	waited, err := rollout.WaitAll(ctx, w.dynamic, w.mapper, wave, rollout.WaitAllOptions{
		Client: w.typed, Explain: true, FailFast: w.opts.failFast, StatusOptional: w.opts.statusOptional, Progress: printChanges(w.stdout),
	})
	done := len(waited.Entries) - len(waited.Outstanding())
	if w.done, w.total = w.done+done, w.total+len(wave); w.several {
		printLine(w.stdout, "-- wave: %d of %d ready", done, len(wave))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not rolled out after %s: %w", w.opts.wait, err)
	}
	return err
}

// annotated reports whether any of the objects has one of the annotations.
func annotated(objects []apply.Object, keys ...string) bool {
	return slices.ContainsFunc(objects, func(obj apply.Object) bool {
		annotations := obj.GetAnnotations()
		return slices.ContainsFunc(keys, func(key string) bool { return annotations[key] != "" })
	})
}

func (c cluster) waitDeleted(ctx context.Context, opts options, report bundle.Report, stdout io.Writer) error {
	deleted := report.Deleted()
	ctx, cancel := context.WithTimeout(ctx, opts.wait)
	defer cancel()
	waited, err := rollout.WaitDeleted(ctx, c.dynamic, c.mapper, deleted, rollout.WaitDeletedOptions{Progress: printChanges(stdout)})
	if len(waited.Entries) > 0 {
		printLine(stdout, "%d of %d gone", len(deleted)-len(waited.Outstanding()), len(deleted))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not gone after %s: %w", opts.wait, err)
	}
	return err
}

// printChanges leaves out the objects that are complete from the start, as most are.
func printChanges(stdout io.Writer) func(rollout.Ref, rollout.Status) {
	shown := map[rollout.Ref]string{}
	return func(ref rollout.Ref, status rollout.Status) {
		if line := status.String(); line != shown[ref] && (shown[ref] != "" || !status.Done()) {
			shown[ref] = line
			printLine(stdout, "%s: %s", ref, line)
		}
	}
}
