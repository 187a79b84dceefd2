package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/rollout"
)

func (c cluster) wait(ctx context.Context, opts options, report bundle.Report, stdout io.Writer) error {
	objects := report.Objects()
	ctx, cancel := context.WithTimeout(ctx, opts.wait)
	defer cancel()
	waited, err := rollout.WaitAll(ctx, c.dynamic, c.mapper, objects, rollout.WaitAllOptions{
		Client: c.typed, Explain: true, FailFast: opts.failFast, Progress: printChanges(stdout),
	})
	if len(waited.Entries) > 0 {
		printLine(stdout, "%d of %d rolled out", len(objects)-len(waited.Outstanding()), len(objects))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not rolled out after %s: %w", opts.wait, err)
	}
	return err
}

func (c cluster) waitDeleted(ctx context.Context, opts options, report bundle.Report, stdout io.Writer) error {
	var deleted []*unstructured.Unstructured
	for _, entry := range report.Entries {
		if entry.Action == apply.Deleted {
			obj := &unstructured.Unstructured{}
			obj.SetGroupVersionKind(entry.GroupVersionKind)
			obj.SetNamespace(entry.Namespace)
			obj.SetName(entry.Name)
			deleted = append(deleted, obj)
		}
	}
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
