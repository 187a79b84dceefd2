package stateful_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestAGrowthUnderReadYourWritesWatchesNoPodsOrClaims(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantOwner()
	pods, _ := s.start()
	config := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Has("watch") {
			assert.Contains(t, req.URL.Path, "statefulsets")
		}
		return next.RoundTrip(req)
	})
	m, err := manager.New(config, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Client:  client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}},
	})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, m.Start(ctx)) })
	defer running.Wait()
	defer stop()
	require.True(t, m.GetCache().WaitForCacheSync(ctx))

	s.wantSize("2Gi")
	_, err = apply.CreateOrUpdate(ctx, apply.ClientFor(ctx, ctrlruntime.FromManager(m), s.desired, nil), s.desired, growing)
	require.NoError(t, err)
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	s.awaitSizes("2Gi", "2Gi", "2Gi")
}
