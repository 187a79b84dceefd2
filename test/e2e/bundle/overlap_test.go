package bundle_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/bundle"
)

func TestOverlappingRunsOrphanNothing(t *testing.T) {
	t.Parallel()
	var secrets []string
	for i := range 50 {
		secrets = append(secrets, core("Secret", fmt.Sprintf("s%02d", i)))
	}
	applySecrets := func(t *testing.T, b *bundle.Bundle) error {
		_, err := b.Apply(t.Context(), read(t, secrets...), bundle.ApplyOptions{})
		return err
	}
	applyOther := func(t *testing.T, b *bundle.Bundle) error {
		_, err := b.Apply(t.Context(), read(t, core("ConfigMap", "other")), bundle.ApplyOptions{})
		return err
	}
	remove := func(t *testing.T, b *bundle.Bundle) error {
		_, err := b.Delete(t.Context(), bundle.DeleteOptions{})
		return err
	}
	// The inner run takes place just before the outer one's request.
	for name, tc := range map[string]struct {
		installed    bool
		outer, inner func(*testing.T, *bundle.Bundle) error
		method, at   string
	}{
		"an apply within a first install": {false, applySecrets, applyOther, http.MethodPatch, "s40"},
		"an apply within an upgrade":      {true, applySecrets, applyOther, http.MethodPatch, "s40"},
		"a delete within an upgrade":      {true, applySecrets, remove, http.MethodPatch, "s40"},
		"an upgrade within a prune":       {true, applyOther, applySecrets, http.MethodDelete, "old"},
		"an upgrade within a delete":      {true, remove, applySecrets, http.MethodDelete, "old"},
	} {
		t.Run(name, func(t *testing.T) {
			ns := cluster.Namespace(t)
			plain := newBundle(t, cluster.Config, ns, "set")
			if tc.installed {
				mustApply(t, plain, read(t, core("Secret", "old")))
			}
			outer := newBundle(t, before(tc.method, tc.at, func() {
				// The outer run's other requests go on, so the inner one may notice it too.
				if err := tc.inner(t, plain); err != nil {
					assert.ErrorIs(t, err, bundle.ErrConcurrentRun)
				}
			}), ns, "set")
			assert.ErrorIs(t, tc.outer(t, outer), bundle.ErrConcurrentRun)

			require.NoError(t, remove(t, plain))
			left, err := cluster.Client.CoreV1().Secrets(ns).List(t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			assert.Empty(t, left.Items)
		})
	}
}
