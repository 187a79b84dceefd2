package informer_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
)

// versionMetrics notes each value of the gauge of a store's resourceVersion.
type versionMetrics struct{ recorder }

type gauge func(float64)

func (g gauge) Set(value float64)     { g(value) }
func (g gauge) Observe(value float64) { g(value) }

func (*versionMetrics) NewQueuedItemMetric(cache.InformerNameAndResource) cache.GaugeMetric {
	return gauge(func(float64) {})
}

func (*versionMetrics) NewProcessingLatencyMetric(cache.InformerNameAndResource) cache.HistogramMetric {
	return gauge(func(float64) {})
}

func (m *versionMetrics) NewStoreResourceVersionMetric(id cache.InformerNameAndResource) cache.GaugeMetric {
	return gauge(func(version float64) {
		m.note(fmt.Sprint(id.Name(), " ", id.GroupVersionResource().Version, " ", id.GroupVersionResource().Resource, " ", version))
	})
}

func TestMetricsReachTheProviderUnderTheInformersName(t *testing.T) {
	for _, packed := range []bool{false, true} {
		inClusters(t, func(t *testing.T, c *cluster) {
			name, err := cache.NewInformerName("shop")
			require.NoError(t, err)
			defer name.Release()
			var metrics versionMetrics
			opts := informer.WatchOptions{InformerName: name, InformerMetricsProvider: &metrics, Packed: packed}
			inf, err := informer.NewInformer(c.client, &corev1.Secret{}, opts)
			require.NoError(t, err)
			m := multiNamespace[*corev1.Secret](t, c, opts, "a", "b")
			start(t, inf, m)
			synctest.Wait()
			require.NoError(t, errors.Join(m.SetNamespaces("b"), m.SetNamespaces("a", "b")))
			metrics.take()

			c.put(secret("a", "x", ""), secret("b", "x", ""))
			assert.Subset(t, metrics.take(), []string{"shop v1 secrets 3", "shop/secrets/a v1 secrets 2", "shop/secrets/b v1 secrets 3"})

			_, err = informer.NewInformer(c.client, &corev1.Secret{}, informer.WatchOptions{InformerMetricsProvider: &metrics})
			assert.ErrorContains(t, err, "needs an InformerName")
		})
	}
}
