package main

import (
	"context"
	"errors"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

// workers is the default concurrency of a bundle.
const workers = 32

// An installer starts as a new process would: it makes its clients and runs discovery.
type installer func(ctx context.Context, config *rest.Config, namespace string, objects []*unstructured.Unstructured) error

func connect(config *rest.Config) (dynamic.Interface, meta.RESTMapper, error) {
	discoverer, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, nil, err
	}
	dyn, err := dynamic.NewForConfig(config)
	return dyn, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discoverer)), err
}

func oarlock(ctx context.Context, config *rest.Config, namespace string, objects []*unstructured.Unstructured) error {
	dyn, mapper, err := connect(config)
	if err != nil {
		return err
	}
	b, err := bundle.New(dyn, mapper, bundle.Options{Name: "bench", Namespace: namespace})
	if err != nil {
		return err
	}
	set := make([]apply.Object, len(objects))
	for i, obj := range objects {
		set[i] = obj
	}
	_, err = b.Apply(ctx, set, bundle.ApplyOptions{})
	return err
}

// flux follows kustomize-controller: normalize, then apply in stages.
func flux(concurrency int) installer {
	log.SetLogger(logr.Discard())
	return func(ctx context.Context, config *rest.Config, _ string, objects []*unstructured.Unstructured) error {
		c, err := client.New(config, client.Options{})
		if err != nil {
			return err
		}
		manager := ssa.NewResourceManager(c, polling.NewStatusPoller(c, c.RESTMapper(), polling.Options{}), ssa.Owner{Field: "flux", Group: "example.com"})
		manager.SetConcurrency(concurrency)
		if err := normalize.UnstructuredList(objects); err != nil {
			return err
		}
		_, err = manager.ApplyAllStaged(ctx, objects, ssa.DefaultApplyOptions())
		return err
	}
}

// plain is a loop of server-side applies, with no ordering, inventory or ownership check.
func plain(concurrency int) installer {
	return func(ctx context.Context, config *rest.Config, _ string, objects []*unstructured.Unstructured) error {
		dyn, mapper, err := connect(config)
		if err != nil {
			return err
		}
		errs := make([]error, len(objects))
		workqueue.ParallelizeUntil(ctx, concurrency, len(objects), func(i int) {
			obj, gvk := objects[i], objects[i].GroupVersionKind()
			mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
			if err == nil {
				resource := dyn.Resource(mapping.Resource).Namespace(obj.GetNamespace())
				_, err = resource.Apply(ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "plain", Force: true})
			}
			errs[i] = err
		})
		return errors.Join(append(errs, ctx.Err())...)
	}
}
