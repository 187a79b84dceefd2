package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// restart stops a real API server for 30 s. It counts the requests until the server is ready again, and
// times from then until the caches have an object that was created at that moment.
func restart(ctx context.Context) error {
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	var fleets [2]*fleet
	var traffic [2]*controlplane.Traffic
	for i, open := range []newInformer{ours, theirs} {
		config, metered := controlplane.Metered(cluster.Config, 0)
		traffic[i] = metered
		fleets[i], err = startFleet(ctx, config, open)
		defer fleets[i].stop()
		if err != nil {
			return err
		}
		metered.Reset()
	}

	retry.Sleep(ctx, 2*time.Second) // the reflector takes a watch that ends within a second for a fault
	cluster.StopAPIServer()
	retry.Sleep(ctx, 30*time.Second)
	if err := cluster.StartAPIServer(ctx); err != nil {
		return err
	}
	ready := time.Now()
	if _, err := cluster.Client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}}, metav1.CreateOptions{}); err != nil {
		return err
	}

	var results [2]result
	var group errgroup.Group
	for i, f := range fleets {
		results[i].requestsEach = float64(traffic[i].Requests()) / fleetSize
		group.Go(func() (err error) {
			results[i].seconds, err = f.secondsUntilFresh(ctx, ready)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	printRows("A real server stopped for 30 s", results[0], results[1], nil, new(5.0))
	return nil
}
