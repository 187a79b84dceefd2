package main

import (
	"context"
	_ "embed"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/oarlock-go/oarlock/apply/bundle"
)

//go:embed install.yaml
var manifests string

func newMapper(config *rest.Config) meta.RESTMapper {
	return restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(config)))
}

func newBundle(config *rest.Config, name string) (*bundle.Bundle, error) {
	return bundle.New(dynamic.NewForConfigOrDie(config), newMapper(config), bundle.Options{Name: name, Namespace: namespace})
}

// keepInstalled applies the controller's own manifests, and from then on applies
// them again every two seconds in a goroutine that joins running.
func keepInstalled(ctx context.Context, config *rest.Config, running *sync.WaitGroup) error {
	objects, err := bundle.Read(strings.NewReader(manifests))
	if err != nil {
		return err
	}
	set, err := newBundle(config, "soak")
	if err != nil {
		return err
	}
	if _, err := set.Apply(ctx, objects, bundle.ApplyOptions{}); err != nil {
		return err
	}
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			_, _ = set.Apply(ctx, objects, bundle.ApplyOptions{}) // the audit judges the outcome
		}, 2*time.Second)
	})
	return nil
}
