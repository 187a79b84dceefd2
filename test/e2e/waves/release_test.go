package waves_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestKilledInstallWithoutHooksIsStillAnInstall(t *testing.T) {
	t.Parallel()
	first := []string{version(1), core("Secret", "s", "", "")}
	next := []string{first[0], first[1], core("ConfigMap", "init", hook("pre-install"), ""), core("ConfigMap", "migrate", hook("pre-upgrade"), "")}
	for _, opts := range []bundle.ApplyOptions{plain, {AdoptObjects: true}} {
		for point, completed := range map[int]bool{1: false, 2: false, 3: false, 4: true} { // the inventory, two members, and the end
			s := newSet(t)
			ctx, cancel := context.WithCancel(t.Context())
			_, _ = s.killedAt(point, cancel, nil).try(ctx, opts, first...)
			cancel()
			s.apply(opts, next...)
			assert.Equal(t, !completed, s.has("configmaps", "init"), "write %d, adopting %t", point, opts.AdoptObjects)
			assert.Equal(t, completed, s.has("configmaps", "migrate"), "write %d, adopting %t", point, opts.AdoptObjects)
		}
	}
}

func TestInstallMayEndWithAWebhookThatGuardsTheInventory(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	s.apply(bundle.ApplyOptions{Progress: func(e bundle.Entry) {
		if e.Name != "app" {
			s.awaitRefused("any")
		}
	}}, version(1), s.deadWebhook("secrets, configmaps"))
	inventory, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Get(t.Context(), "oarlock-bundle-set", metav1.GetOptions{})
	require.NoError(t, err)
	assert.NotContains(t, inventory.Annotations, "oarlock-go.github.io/release")
}

func TestInstallWithoutHooksCostsThreeRequestsBesideItsMembers(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	var mu sync.Mutex
	var methods []string
	s.config = controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		methods = append(methods, req.Method)
		mu.Unlock()
		return next.RoundTrip(req)
	})
	s.apply(plain, version(1), core("Secret", "s", "", ""), core("Service", "web", "", "spec: {ports: [{port: 80}]}"), deployment("web", "", "web:1", "app"))
	assert.Len(t, methods, 4+3, strings.Join(methods, " "))
}

func TestNewValueIsAnUpgradeWhateverBecameOfTheLiveSecret(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	secrets := cluster.Client.CoreV1().Secrets(s.ns)
	release := func(v int) []string {
		return []string{core("ConfigMap", "migrate", hook("pre-upgrade"), ""), core("Secret", "db", "", fmt.Sprintf("stringData: {password: v%d}", v))}
	}
	remove := func() { require.NoError(t, secrets.Delete(t.Context(), "db", metav1.DeleteOptions{})) }
	edit := func() {
		_, err := secrets.Patch(t.Context(), "db", types.MergePatchType, []byte(`{"stringData":{"password":"edited"}}`), metav1.PatchOptions{FieldManager: "someone"})
		require.NoError(t, err)
	}
	s.apply(plain, release(0)...)
	for v, drift := range []func(){remove, edit} {
		drift()
		assert.Contains(t, s.apply(plain, release(v)...), "migrate:Skipped", "a repair is no upgrade")
		drift()
		assert.NotContains(t, s.apply(plain, release(v+1)...), "migrate:Skipped")
	}
	_, err := s.bundle().Delete(t.Context(), bundle.DeleteOptions{})
	require.NoError(t, err)
	left, err := secrets.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, left.Items)
}
