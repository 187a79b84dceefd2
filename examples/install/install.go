package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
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
		if opts.wait == 0 && !opts.dryRun && annotated(objects, bundle.WaveAnnotation) {
			return errors.New("the manifests have the annotation " + bundle.WaveAnnotation + ", which needs -wait")
		}
	}
	c, err := connect(ctx, opts.kubeconfig, stderr)
	if err != nil {
		return err
	}
	return c.install(ctx, opts, objects, stdout)
}

func (c cluster) install(ctx context.Context, opts options, objects []apply.Object, stdout io.Writer) error {
	opts.namespace = cmp.Or(opts.namespace, c.namespace)
	b, err := bundle.New(c.dynamic, c.mapper, bundle.Options{Name: opts.name, Namespace: opts.namespace})
	if err != nil {
		return err
	}
	progress := func(entry bundle.Entry) {
		if !errors.Is(entry.Err, context.Canceled) {
			printLine(stdout, "%s", entry)
		}
		for _, change := range entry.Diff {
			printLine(stdout, "  %s", change)
		}
	}
	waves := &waves{cluster: c, opts: opts, stdout: stdout}
	waves.several = annotated(objects, bundle.WaveAnnotation, "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/hook", "helm.sh/hook")
	var report bundle.Report
	if opts.delete {
		report, err = b.Delete(ctx, bundle.DeleteOptions{DryRun: opts.dryRun, AllowDataLoss: opts.allowDataLoss, Progress: progress})
	} else {
		applyOpts := bundle.ApplyOptions{
			AdoptObjects: opts.adopt, Recreate: opts.recreate, GrowClaims: opts.growClaims, AllowDataLoss: opts.allowDataLoss,
			DryRun: opts.dryRun, Diff: opts.diff, Progress: progress,
		}
		if opts.adopt {
			// What kubectl applied becomes ours, so that a field is removed when it leaves the manifest.
			applyOpts.AdoptManagers = []string{"kubectl", "kubectl-client-side-apply"}
		}
		if opts.wait > 0 || annotated(objects, bundle.WaveAnnotation) { // Without -wait this is a dry run, which waits for no wave.
			applyOpts.Await, applyOpts.HookTimeout = waves.awaitAndUnstick, opts.wait
		}
		report, err = b.Apply(ctx, objects, applyOpts)
	}
	if len(report.Entries) > 0 {
		printLine(stdout, "%s", summary(report, opts.dryRun))
	}
	if waves.total > 0 {
		printLine(stdout, "%d of %d rolled out", waves.done, waves.total)
	}
	switch {
	case err != nil:
		if !opts.delete && len(report.Entries) > 0 && !slices.ContainsFunc(report.Entries, wasPruned) {
			printLine(stdout, "Nothing was pruned.")
		}
		return unreported(err, report)
	case opts.delete && report.Entries[0].Action == apply.Absent:
		printLine(stdout, "There is no set %s in namespace %s.", opts.name, opts.namespace)
	case opts.wait > 0 && opts.delete:
		return c.waitDeleted(ctx, opts, report, stdout)
	}
	return nil
}

func wasPruned(e bundle.Entry) bool {
	return e.Action == apply.Deleted && e.Reason != apply.ReasonDeletePolicy
}

// unreported leaves out the errors that have been printed with their objects.
func unreported(err error, report bundle.Report) error {
	printed := map[string]bool{}
	for _, entry := range report.Entries {
		if entry.Err != nil {
			printed[entry.Err.Error()] = true
		}
	}
	var rest []error
	var visit func(error)
	visit = func(err error) {
		if printed[err.Error()] {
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
