package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/rollout"
)

// reconcile makes no request when nothing has changed.
func (c *controller) reconcile(ctx context.Context, name types.NamespacedName) error {
	cached, err := c.sites.Get(name.Namespace, name.Name)
	if err != nil || cached.GetDeletionTimestamp() != nil {
		return nil // It is gone or going, and the garbage collector takes its children.
	}
	var site Website
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(cached.Object, &site); err != nil {
		return err
	}

	status, err := c.converge(ctx, &site)
	if err != nil {
		status = rollout.Status{Phase: rollout.Failed, Reason: "ApplyFailed", Message: err.Error()}
	}
	if meta.SetStatusCondition(&site.Status.Conditions, status.Condition("Ready", site.Generation)) {
		err = errors.Join(err, c.updateStatus(ctx, &site))
	}
	return err
}

// converge never waits: the next change to the ConfigMap or the Deployment queues the Website again.
func (c *controller) converge(ctx context.Context, site *Website) (rollout.Status, error) {
	ns := site.Namespace
	pages, err := c.configMaps.Get(ns, site.Spec.ConfigMap)
	if err != nil { // always NotFound
		return rollout.Status{Phase: rollout.Progressing, Reason: "ConfigMapMissing", Message: err.Error()}, nil
	}

	services := apply.Cached(c.client.CoreV1().Services(ns),
		func(name string) (*corev1.Service, error) { return c.services.Get(ns, name) }, &c.memo)
	deployments := apply.Cached(c.client.AppsV1().Deployments(ns),
		func(name string) (*appsv1.Deployment, error) { return c.deployments.Get(ns, name) }, &c.memo)
	// IfHasLabels keeps a Website from taking over somebody else's object of the same name.
	options := apply.Options{FieldManager: fieldManager, IfHasLabels: labelsOf(site)}

	if _, err := apply.CreateOrUpdate(ctx, services, serviceFor(site), options); err != nil {
		return rollout.Status{}, err
	}
	deployment, err := apply.CreateOrUpdate(ctx, deployments, deploymentFor(site, pages), options)
	if err != nil {
		return rollout.Status{}, err
	}
	// Judge what apply returned. The cache may still hold the previous, finished rollout.
	return rollout.StatusOf(deployment.Object)
}

func (c *controller) updateStatus(ctx context.Context, site *Website) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(site)
	if err != nil {
		return err
	}
	_, err = c.siteClient.Namespace(site.Namespace).UpdateStatus(ctx, &unstructured.Unstructured{Object: content}, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) {
		return nil // A newer Website is on its way to the cache, and will be queued.
	}
	return err
}
