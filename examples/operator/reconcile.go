package main

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/rollout"
)

// reconcile makes no request when nothing has changed.
func (c *controller) reconcile(ctx context.Context, name types.NamespacedName) error {
	site, err := c.sites.Get(name.Namespace, name.Name)
	if err != nil || site.DeletionTimestamp != nil {
		return nil // It is gone or going, and the garbage collector takes its children.
	}

	set := c.children.For(site)
	status, err := c.converge(ctx, set, site)
	if err != nil {
		status = rollout.Status{Phase: rollout.Failed, Reason: "ApplyFailed", Message: err.Error()}
	}
	ready := WebsiteStatus{Conditions: []metav1.Condition{status.Condition("Ready", site.Generation)}}
	_, statusErr := children.UpdateStatus(ctx, set, &Website{Status: ready}, apply.Options{})
	return errors.Join(err, statusErr)
}

// converge never waits: the next change to the ConfigMap or a child queues the Website again.
func (c *controller) converge(ctx context.Context, set *children.Set, site *Website) (rollout.Status, error) {
	pages, err := c.configMaps.Get(ctx, site.Namespace, site.Spec.ConfigMap)
	if apierrors.IsNotFound(err) {
		return rollout.Status{Phase: rollout.Progressing, Reason: "ConfigMapMissing", Message: err.Error()}, nil
	}
	if err != nil {
		return rollout.Status{}, err
	}
	pagesDigest, err := informer.DigestOf(pages)
	if err != nil {
		return rollout.Status{}, err
	}

	for _, child := range []apply.Object{serviceFor(site), deploymentFor(site, pagesDigest)} {
		_, _ = children.Apply(ctx, set, child, apply.Options{}) // If one fails, Prune says so and deletes nothing.
	}
	// Prune's error is fit for the status. Apply's may differ in each try, and each new status starts a pass.
	report, err := set.Prune(ctx)
	if err != nil {
		return rollout.Status{}, err
	}
	// The report has what the writes returned. A cache may still hold the previous, finished rollout.
	return rollout.StatusOfAll(report.Objects(), rollout.StatusOptions{})
}
