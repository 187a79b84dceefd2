package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/rollout"
)

const bundleSize = 200

// restart kills the API server in the middle of a bundle, and begins a wait while it is down. Both must succeed.
func (s *soak) restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, convergeWithin)
	defer cancel()
	s.restarts++
	release := fmt.Sprint(s.restarts)

	// minReadySeconds keeps this rollout from ending before the restart.
	canary := (&app{ObjectMeta: metav1.ObjectMeta{Name: "canary"}, Spec: appSpec{Image: "canary"}}).deployment(release)
	canary.Namespace = metav1.NamespaceDefault
	canary.Spec.MinReadySeconds = 3
	options := apply.Options{FieldManager: "canary"}
	written, err := apply.CreateOrUpdate(ctx, s.cluster.Client.AppsV1().Deployments(canary.Namespace), canary, options)
	if err != nil {
		return err
	}

	underWay, applied := make(chan struct{}, bundleSize), make(chan error, 1)
	go func() {
		applied <- s.applyRelease(ctx, release, func(bundle.Entry) { underWay <- struct{}{} })
	}()
	select {
	case <-underWay:
	case err := <-applied:
		return fmt.Errorf("the bundle ended before the restart: %w", err)
	}
	s.cluster.StopAPIServer()

	waited := make(chan error, 1)
	go func() {
		deployments := kubernetes.NewForConfigOrDie(s.network.config).AppsV1().Deployments(canary.Namespace)
		_, err := rollout.Wait(ctx, deployments, written.Object, rollout.WaitOptions{})
		waited <- err
	}()
	if err := errors.Join(s.cluster.StartAPIServer(ctx), <-applied, <-waited); err != nil {
		return fmt.Errorf("across a restart: %w", err)
	}

	stored, err := s.cluster.Client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: "release=" + release})
	if err == nil && len(stored.Items) != bundleSize {
		err = fmt.Errorf("the bundle succeeded, but wrote %d of %d objects", len(stored.Items), bundleSize)
	}
	return err
}

func (s *soak) applyRelease(ctx context.Context, release string, progress func(bundle.Entry)) error {
	set, err := newBundle(s.network.config, "release")
	if err != nil {
		return err
	}
	var objects []apply.Object
	for i := range bundleSize {
		objects = append(objects, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("part-", i), Labels: map[string]string{"release": release}}})
	}
	_, err = set.Apply(ctx, objects, bundle.ApplyOptions{Progress: progress})
	return err
}
