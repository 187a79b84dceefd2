package prune

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// removeAll goes stage by stage. A custom resource's finalizers need its
// operator, so the later stages wait for them, and are skipped if one is stuck.
func (p *pruner) removeAll(ctx context.Context, candidates []*candidate) {
	blocked := false
	for stage, batch := range plan.Stages(candidates) {
		waitForFinalizers := stage == plan.Custom && candidates[len(candidates)-1].Stage != plan.Custom
		p.Client.InParallel(len(batch), func(i int) {
			if c := batch[i]; blocked {
				c.Entry = c.Skipped("a custom resource that could not be removed may need it")
			} else {
				c.Entry = p.remove(ctx, c, waitForFinalizers)
			}
		}, func(i int) { p.Report(batch[i].Entry) })
		for _, c := range batch {
			if c.Remains() {
				p.staying = append(p.staying, c.Entry)
			} else {
				p.removed.Insert(c.live.GetUID())
				p.deleted = p.deleted || c.live.GetDeletionTimestamp() == nil
			}
			blocked = blocked || stage == plan.Custom && c.Err != nil && ctx.Err() == nil
		}
	}
}

// remove deletes exactly the version of the object that it has checked. If the
// object has changed since it was listed, it is read and checked again.
func (p *pruner) remove(ctx context.Context, c *candidate, waitForFinalizers bool) plan.Entry {
	entry, live := c.Entry, c.live
	entry.Action = apply.Deleted
	reason, checkErr := p.reasonToKeep(ctx, entry, live)
	stale := false
	err := p.Client.Budget.DoWithContext(ctx, func(attempt context.Context) (err error) {
		if stale {
			if live, err = p.Client.Get(attempt, c.Resource, c.Namespace, c.Name); live == nil {
				return err
			}
			reason, checkErr = p.reasonToKeep(ctx, entry, live)
		}
		stale = true
		switch {
		case checkErr != nil:
			return retry.Final(fmt.Errorf("look for objects that need it: %w", checkErr))
		case reason != "":
			entry = entry.Skipped(reason)
			return nil
		case live.GetDeletionTimestamp() == nil:
			if err := p.sendDelete(attempt, entry, live); err != nil {
				return cluster.IgnoreNotFound(err)
			}
		}
		if finalizers := live.GetFinalizers(); waitForFinalizers && !p.DryRun && len(finalizers) > 0 {
			return retry.Transient(fmt.Errorf("%w: waiting for the finalizers %s", apply.ErrTerminating, strings.Join(finalizers, ", ")))
		}
		return nil
	})
	if err != nil {
		return entry.Failed("delete", err)
	}
	return entry
}

func (p *pruner) sendDelete(ctx context.Context, entry plan.Entry, live *unstructured.Unstructured) error {
	opts := metav1.DeleteOptions{
		Preconditions: cluster.Preconditions(live),
		// A Job's default is to orphan its pods.
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if p.DryRun {
		if !fakes.HonorsWriteOptions(live) {
			return nil
		}
		opts.DryRun = []string{metav1.DryRunAll}
	}
	klog.FromContext(ctx).V(2).Info("Deleting", "kind", live.GetKind(), "object", klog.KObj(live), "dryRun", p.DryRun)
	return p.Client.Resource(entry.Resource).Namespace(entry.Namespace).Delete(ctx, entry.Name, opts)
}
