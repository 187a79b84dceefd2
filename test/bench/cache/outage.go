package main

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

// outage stops the API server for 30 s. It times from the server's being ready again until the last of ten
// caches has an object that was created at that moment. One alone would measure the luck of its back-off.
func (s *seeder) outage(ctx context.Context) error {
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, klog.Logger{})) // the informers would log the outage
	defer cancel()
	client := s.cluster.Client
	var stores [2][]cache.Store // ours, and client-go's
	for range 10 {
		ours, err := informer.NewInformer(client, &corev1.ConfigMap{}, informer.WatchOptions{})
		if err != nil {
			return err
		}
		theirs := informers.NewSharedInformerFactory(client, 0).Core().V1().ConfigMaps().Informer()
		go ours.RunWithContext(ctx)
		go theirs.RunWithContext(ctx)
		if err := informer.WaitForSync(ctx, ours, theirs); err != nil {
			return err
		}
		stores[0], stores[1] = append(stores[0], ours.GetStore()), append(stores[1], theirs.GetStore())
	}

	time.Sleep(2 * time.Second) // the reflector takes a watch that ends within a second for a fault
	s.cluster.StopAPIServer()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(30 * time.Second):
	}
	if err := s.cluster.StartAPIServer(ctx); err != nil {
		return err
	}
	ready := time.Now()
	if _, err := client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}}, metav1.CreateOptions{}); err != nil {
		return err
	}

	var seconds [2]float64
	stale := func(store cache.Store) bool { return !slices.Contains(store.ListKeys(), "default/fresh") }
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) {
		for i := range stores {
			if seconds[i] == 0 && !slices.ContainsFunc(stores[i], stale) {
				seconds[i] = time.Since(ready).Seconds()
			}
		}
		return min(seconds[0], seconds[1]) > 0, nil
	}); err != nil {
		return err
	}
	report.Print(report.Row{Work: "Last of ten caches fresh, after a 30 s outage has ended", Against: string(clientGo), Unit: "s", Ours: seconds[0], Theirs: seconds[1], AtMost: new(5.0)})
	return nil
}
