package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/simulated"
)

func TestFiftyForbiddenInformersLeaveTheRateLimitToOthers(t *testing.T) {
	ours := unrelatedGets(t, func(t *testing.T, client kubernetes.Interface, namespace string) func(context.Context) {
		inf, err := informer.NewInformer(client, &corev1.ConfigMap{}, informer.WatchOptions{Namespace: namespace})
		require.NoError(t, err)
		return inf.RunWithContext
	})
	clientGos := unrelatedGets(t, func(t *testing.T, client kubernetes.Interface, namespace string) func(context.Context) {
		inf := coreinformers.NewConfigMapInformer(client, namespace, 0, nil)
		require.NoError(t, inf.SetWatchErrorHandler(func(*toolscache.Reflector, error) {}))
		return inf.RunWithContext
	})
	t.Logf("ours: %s; client-go's: %s", ours, clientGos)
	assert.Less(t, ours.total, clientGos.total)
	// The first fifty lists alone use up eight seconds of the limit.
	assert.Less(t, ours.lastSlow, 20*time.Second)
}

// delays sums up how long the rate limiter held a series of requests.
type delays struct {
	total, longest time.Duration
	lastSlow       time.Duration // when the last one began that took over two seconds
}

func (d delays) String() string {
	return fmt.Sprintf("%.1f s in all, %.1f s at most, over 2 s until %.0f s", d.total.Seconds(), d.longest.Seconds(), d.lastSlow.Seconds())
}

// unrelatedGets runs fifty forbidden informers on a default clientset, and beside them a Get every five seconds
// for five minutes.
func unrelatedGets(t *testing.T, newInformer func(*testing.T, kubernetes.Interface, string) func(context.Context)) (d delays) {
	const interval = 5 * time.Second
	took := make([]time.Duration, 60)
	synctest.Test(t, func(t *testing.T) {
		s := simulated.Start(t)
		s.Fail(simulated.Answers(http.StatusForbidden, 0))
		client := kubernetes.NewForConfigOrDie(s.Config())
		var informers, gets sync.WaitGroup
		t.Cleanup(informers.Wait)
		for n := range 50 {
			run := newInformer(t, client, fmt.Sprint("forbidden-", n))
			informers.Go(func() { run(klog.NewContext(t.Context(), klog.Logger{})) })
		}
		for i := range took {
			time.Sleep(interval)
			gets.Go(func() {
				start := time.Now()
				_, err := client.CoreV1().Pods(namespace).Get(klog.NewContext(t.Context(), klog.Logger{}), "unrelated", metav1.GetOptions{})
				assert.ErrorContains(t, err, "simulated 403")
				took[i] = time.Since(start)
			})
		}
		gets.Wait()
	})
	for i, one := range took {
		if d.total += one; one > 2*time.Second {
			d.lastSlow = time.Duration(i+1) * interval
		}
	}
	d.longest = slices.Max(took)
	return d
}
