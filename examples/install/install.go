package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/rollout"
)

func install(ctx context.Context, opts options, stdout, stderr io.Writer) (err error) {
	var objects []apply.Object
	if !opts.delete {
		if objects, err = readManifests(ctx, opts.paths); err != nil {
			return err
		}
		if len(objects) == 0 {
			return errors.New("the manifests hold no object; to remove the set, use -delete")
		}
	}
	c, err := connect(ctx, opts.kubeconfig, stderr)
	if err != nil {
		return err
	}
	return c.install(ctx, opts, objects, stdout)
}

func (c cluster) install(ctx context.Context, opts options, objects []apply.Object, stdout io.Writer) error {
	b, err := bundle.New(c.dynamic, c.mapper, bundle.Options{Name: opts.name, Namespace: opts.namespace})
	if err != nil {
		return err
	}
	progress := func(entry bundle.Entry) {
		if !errors.Is(entry.Err, context.Canceled) {
			printLine(stdout, "%s", entry)
		}
	}
	var report bundle.Report
	if opts.delete {
		report, err = b.Delete(ctx, bundle.DeleteOptions{DryRun: opts.dryRun, AllowDataLoss: opts.allowDataLoss, Progress: progress})
	} else {
		applyOpts := bundle.ApplyOptions{Adopt: opts.adopt, DryRun: opts.dryRun, AllowDataLoss: opts.allowDataLoss, Progress: progress}
		if opts.adopt {
			// What kubectl applied becomes ours, so that a field goes when it leaves the manifest.
			applyOpts.AdoptManagers = []string{"kubectl", "kubectl-client-side-apply"}
		}
		report, err = b.Apply(ctx, objects, applyOpts)
	}
	if len(report.Entries) > 0 {
		printLine(stdout, "%s", summary(report, opts.dryRun))
	}
	switch {
	case err != nil:
		if !opts.delete && failedToApply(report, len(objects)) {
			printLine(stdout, "Nothing was pruned.")
		}
		return unreported(err, report)
	case opts.delete && report.Entries[0].Action == apply.Absent:
		printLine(stdout, "There is no set %s in namespace %s.", opts.name, opts.namespace)
	case opts.wait > 0:
		return c.wait(ctx, opts, report, stdout)
	}
	return nil
}

// failedToApply knows that a report starts with the objects that were given.
func failedToApply(report bundle.Report, given int) bool {
	return slices.ContainsFunc(report.Entries[:min(given, len(report.Entries))], func(e bundle.Entry) bool { return e.Err != nil })
}

// unreported leaves out the errors that have been printed with their objects.
func unreported(err error, report bundle.Report) error {
	var rest []error
	var visit func(error)
	visit = func(err error) {
		if slices.ContainsFunc(report.Entries, func(e bundle.Entry) bool { return e.Err != nil && errors.Is(e.Err, err) }) {
			return
		}
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, part := range joined.Unwrap() {
				visit(part)
			}
			return
		}
		rest = append(rest, err)
	}
	if visit(err); len(rest) > 0 {
		return errors.Join(rest...)
	}
	return errors.New("not every object succeeded")
}

func (c cluster) wait(ctx context.Context, opts options, report bundle.Report, stdout io.Writer) error {
	var objects []*unstructured.Unstructured
	for _, entry := range report.Entries {
		if entry.Object != nil {
			objects = append(objects, entry.Object)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, opts.wait)
	defer cancel()
	shown := map[rollout.Ref]string{}
	waited, err := rollout.WaitAll(ctx, c.dynamic, c.mapper, objects, rollout.WaitAllOptions{
		Client: c.typed, Explain: true,
		Progress: func(ref rollout.Ref, status rollout.Status) {
			// Most objects are complete from the start.
			if line := status.String(); line != shown[ref] && (shown[ref] != "" || !status.Done()) {
				shown[ref] = line
				printLine(stdout, "%s: %s", ref, line)
			}
		},
	})
	if len(waited.Entries) > 0 {
		printLine(stdout, "%d of %d rolled out", len(objects)-len(waited.Outstanding()), len(objects))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("not rolled out after %s: %w", opts.wait, err)
	}
	return err
}
