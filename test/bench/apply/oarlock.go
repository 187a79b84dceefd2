package main

import (
	"context"
	"errors"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/bench/objects"
)

const manager = "bench"

func oarlock(cached bool) applier {
	return func(ctx context.Context, config *rest.Config, namespace string, apps []objects.App) (*running, error) {
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return nil, err
		}
		factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace),
			informers.WithTransform(informer.Compact(informer.CompactOptions{KeepManagers: []string{manager}})))
		core, deploymentLister := factory.Core().V1(), factory.Apps().V1().Deployments().Lister().Deployments(namespace)

		var memo *apply.Memo
		r := &running{}
		if cached {
			memo = &apply.Memo{}
			r.observed = func(name string) int64 {
				if d, err := deploymentLister.Get(name); err == nil {
					return d.Status.ObservedGeneration
				}
				return 0
			}
		}
		configMap := applyTo(ctx, client.CoreV1().ConfigMaps(namespace), core.ConfigMaps().Lister().ConfigMaps(namespace).Get, memo)
		secret := applyTo(ctx, client.CoreV1().Secrets(namespace), core.Secrets().Lister().Secrets(namespace).Get, memo)
		service := applyTo(ctx, client.CoreV1().Services(namespace), core.Services().Lister().Services(namespace).Get, memo)
		deployment := applyTo(ctx, client.AppsV1().Deployments(namespace), deploymentLister.Get, memo)
		if cached {
			factory.Start(ctx.Done())
			factory.WaitForCacheSync(ctx.Done())
		}

		r.pass = each(apps, func(app objects.App) error {
			return errors.Join(configMap(app.ConfigMap), secret(app.Secret), service(app.Service), deployment(app.Deployment))
		})
		return r, nil
	}
}

func applyTo[T apply.Object](ctx context.Context, c apply.Client[T], get func(string) (T, error), memo *apply.Memo) func(T) error {
	return func(desired T) error {
		c := c
		if memo != nil {
			c = apply.Cached(c, get, memo)
		}
		_, err := apply.CreateOrUpdate(ctx, c, desired, apply.Options{FieldManager: manager})
		return err
	}
}

func each[T any](items []T, do func(T) error) func() error {
	return func() error {
		for _, item := range items {
			if err := do(item); err != nil {
				return err
			}
		}
		return nil
	}
}
