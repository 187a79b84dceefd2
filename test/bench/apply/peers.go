package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/test/bench/objects"
)

// plainApply sends client-go's apply configurations, built ahead like everyone's input.
func plainApply(ctx context.Context, config *rest.Config, namespace string, apps []objects.App) (*running, error) {
	c, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	opts := metav1.ApplyOptions{FieldManager: manager, Force: true}
	var requests []func() error
	for _, app := range apps {
		name := app.Deployment.Name
		deployment, service := appsv1ac.Deployment(name, namespace), corev1ac.Service(name, namespace)
		err = errors.Join(err,
			prepare(ctx, &requests, app.ConfigMap, corev1ac.ConfigMap(name, namespace), c.CoreV1().ConfigMaps(namespace).Apply, opts),
			prepare(ctx, &requests, app.Secret, corev1ac.Secret(name, namespace), c.CoreV1().Secrets(namespace).Apply, opts),
			prepare(ctx, &requests, app.Service, service, c.CoreV1().Services(namespace).Apply, opts),
			prepare(ctx, &requests, app.Deployment, deployment, c.AppsV1().Deployments(namespace).Apply, opts))
		deployment.Status, service.Status = nil, nil
	}
	return &running{pass: each(requests, func(send func() error) error { return send() })}, err
}

func prepare[T, C any](ctx context.Context, requests *[]func() error, obj T, configuration C,
	send func(context.Context, C, metav1.ApplyOptions) (T, error), opts metav1.ApplyOptions,
) error {
	data, err := json.Marshal(obj)
	*requests = append(*requests, func() error {
		_, err := send(ctx, configuration, opts)
		return err
	})
	return errors.Join(err, json.Unmarshal(data, configuration))
}

// controllerRuntime is CreateOrUpdate with a mutate function that leaves an unchanged object alone.
func controllerRuntime(cached bool) applier {
	return func(ctx context.Context, config *rest.Config, namespace string, apps []objects.App) (*running, error) {
		log.SetLogger(logr.Discard())
		var options client.Options
		if cached {
			informers, err := cache.New(config, cache.Options{
				DefaultNamespaces: map[string]cache.Config{namespace: {}},
				DefaultTransform:  cache.TransformStripManagedFields(),
			})
			if err != nil {
				return nil, err
			}
			go func() { _ = informers.Start(ctx) }()
			informers.WaitForCacheSync(ctx)
			options.Cache = &client.CacheOptions{Reader: informers}
		}
		c, err := client.New(config, options)

		var all []client.Object
		for _, app := range apps {
			all = append(all, app.ConfigMap, app.Secret, app.Service, app.Deployment)
		}
		r := &running{pass: each(all, func(desired client.Object) error {
			live := reflect.New(reflect.TypeOf(desired).Elem()).Interface().(client.Object)
			live.SetNamespace(namespace)
			live.SetName(desired.GetName())
			_, err := controllerutil.CreateOrUpdate(ctx, c, live, func() error {
				live.SetLabels(maps.Clone(desired.GetLabels()))
				objects.KeepDefaults(live, desired)
				return nil
			})
			return err
		})}
		if cached {
			r.observed = func(name string) int64 {
				var d appsv1.Deployment
				_ = c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &d)
				return d.Status.ObservedGeneration
			}
		}
		return r, err
	}
}
