package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/test/bench/objects"
	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// load builds the objects for one namespace.
type load func(namespace string) []objects.App

// applier is a way to make apps what they say.
type applier func(ctx context.Context, config *rest.Config, namespace string, apps []objects.App) (*running, error)

// running is a pass over the apps and, if there is a cache, a way to ask it for a Deployment's observed generation.
type running struct {
	pass     func() error
	observed func(deployment string) int64
}

// contender is an applier with its load, and what measure found.
type contender struct {
	start applier
	load  load

	steady, afterStatus []float64 // the CPU time of each pass, in ms
	requests, writes    float64   // the most that any pass made

	*running
	apps    []objects.App
	traffic *controlplane.Traffic
}

// measure installs each contender's load in a namespace of its own, and times further
// passes. The contenders take turns, so that a busy spell of the machine hits them alike.
func measure(ctx context.Context, cluster *controlplane.Cluster, rounds int64, contenders ...*contender) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, c := range contenders {
		if err := c.install(ctx, cluster); err != nil {
			return fmt.Errorf("install: %w", err)
		}
	}
	for round := range rounds {
		for _, c := range contenders {
			if c.observed != nil {
				if err := c.updateStatus(ctx, cluster, round+1); err != nil {
					return err
				}
				if err := c.timePass(&c.afterStatus); err != nil {
					return err
				}
			}
			if err := c.timePass(&c.steady); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *contender) install(ctx context.Context, cluster *controlplane.Cluster) error {
	namespace, err := cluster.Client.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-"}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	config, traffic := controlplane.Metered(cluster.Config, 0)
	c.apps, c.traffic = c.load(namespace.Name), traffic
	if c.running, err = c.start(ctx, config, namespace.Name, c.apps); err != nil {
		return err
	}
	return c.pass()
}

func (c *contender) timePass(samples *[]float64) error {
	runtime.GC()
	c.traffic.Reset()
	before := report.CPU()
	err := c.pass()
	*samples = append(*samples, float64(report.CPU()-before)/float64(time.Millisecond))
	c.requests, c.writes = max(c.requests, float64(c.traffic.Requests())), max(c.writes, float64(c.traffic.Writes.Load()))
	return err
}

// updateStatus plays the Deployment controller, and waits until the cache has seen it.
func (c *contender) updateStatus(ctx context.Context, cluster *controlplane.Cluster, observed int64) error {
	patch := fmt.Appendf(nil, `{"status":{"observedGeneration":%d,"replicas":2,"readyReplicas":2}}`, observed)
	for _, app := range c.apps {
		_, err := cluster.Client.AppsV1().Deployments(app.Deployment.Namespace).Patch(ctx, app.Deployment.Name,
			types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "controller"}, "status")
		if err != nil {
			return err
		}
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, false, func(context.Context) (bool, error) {
		return c.observed(c.apps[len(c.apps)-1].Deployment.Name) == observed, nil
	})
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
