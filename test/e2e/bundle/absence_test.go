package bundle_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestGatewaysAnswerIsNeverTakenForADelete(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		method, path string
		code         int
		stays        string // the kind of a member that must outlive the call
	}{
		"404 to a member's delete":         {http.MethodDelete, "/secrets/s", http.StatusNotFound, "Secret"},
		"a login page to a member's":       {http.MethodDelete, "/secrets/s", http.StatusOK, "Secret"},
		"404 to the inventory's delete":    {http.MethodDelete, "/oarlock-bundle-set", http.StatusNotFound, ""},
		"a login page to the inventory's":  {http.MethodDelete, "/oarlock-bundle-set", http.StatusOK, ""},
		"404 to the inventory's read":      {http.MethodGet, "/oarlock-bundle-set", http.StatusNotFound, "Secret"},
		"405 to the list of members":       {http.MethodGet, "/NS/secrets", http.StatusMethodNotAllowed, "Secret"},
		"404 to the search of a Namespace": {http.MethodGet, "/persistentvolumeclaims", http.StatusNotFound, "Namespace"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			installed := mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, core("Secret", "s"), core("Namespace", ns+"-own")))
			gateway := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
				if req.Method != tc.method || !strings.HasSuffix(req.URL.Path, strings.Replace(tc.path, "NS", ns, 1)) {
					return next.RoundTrip(req)
				}
				return &http.Response{StatusCode: tc.code, Header: http.Header{"Content-Type": {"text/html"}}, Body: io.NopCloser(strings.NewReader("<html>"))}, nil
			})
			report, err := newBundle(t, gateway, ns, "set").Delete(t.Context(), bundle.DeleteOptions{AllowDataLoss: true})
			require.Error(t, err)
			assert.False(t, apierrors.IsNotFound(err), "callers ignore NotFound")
			for _, entry := range report.Entries {
				assert.Equal(t, entry.Action == apply.Deleted, live(t, cluster, entry) == nil, entry.String())
			}
			for _, entry := range installed.Entries {
				if entry.GroupVersionKind.Kind == tc.stays {
					assert.NotNil(t, live(t, cluster, entry))
				}
			}
			_, err = cluster.Client.CoreV1().ConfigMaps(ns).Get(t.Context(), "oarlock-bundle-set", metav1.GetOptions{})
			assert.NoError(t, err)
		})
	}
}

func TestDeleteThatCannotBeConfirmedIsAnError(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		ns, stranger := cluster.Namespace(t), cluster.NewUser(t).Config
		if code == http.StatusUnauthorized {
			stranger = rest.AnonymousClientConfig(cluster.Config)
			stranger.BearerToken = "expired"
		}
		refused, err := rest.TransportFor(stranger)
		require.NoError(t, err)
		mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, core("Secret", "s")))
		var loggedOut atomic.Bool
		gateway := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
			switch {
			case loggedOut.Load():
				req = req.Clone(req.Context())
				req.Header.Del("Authorization")
				return refused.RoundTrip(req)
			case req.Method == http.MethodDelete && strings.HasSuffix(req.URL.Path, "/oarlock-bundle-set"):
				loggedOut.Store(true)
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/html"}}, Body: io.NopCloser(strings.NewReader("<html>"))}, nil
			}
			return next.RoundTrip(req)
		})
		report, err := newBundle(t, gateway, ns, "set").Delete(t.Context(), bundle.DeleteOptions{})
		assert.ErrorContains(t, err, "confirm the delete", code)
		assert.NotEqual(t, apply.Deleted, report.Entries[1].Action, code)
		assert.NotNil(t, live(t, cluster, report.Entries[1]))
	}
}

func TestRestoredMemberIsReportedAndKeepsTheInventory(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	b, set := newBundle(t, cluster.Config, ns, "set"), read(t, core("Secret", "s"))
	member := mustApply(t, b, set).Entries[0]
	secrets, backup := cluster.Dynamic.Resource(member.Resource).Namespace(ns), member.Object.DeepCopy()
	backup.SetManagedFields(nil)
	backup.SetResourceVersion("")
	require.NoError(t, secrets.Delete(t.Context(), "s", metav1.DeleteOptions{}))
	_, err := secrets.Create(t.Context(), backup, metav1.CreateOptions{FieldManager: "restorer"})
	require.NoError(t, err)

	report, err := b.Delete(t.Context(), bundle.DeleteOptions{})
	require.NoError(t, err)
	require.Equal(t, []string{"Secret s Skipped", "ConfigMap oarlock-bundle-set Skipped"}, actions(report))
	assert.NotNil(t, live(t, cluster, report.Entries[1]))

	mustApply(t, b, set) // As the reason advises.
	report, err = b.Delete(t.Context(), bundle.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"Secret s Deleted", "ConfigMap oarlock-bundle-set Deleted"}, actions(report))
}

func TestMemberSurvivesAMoveToAnotherGroupWithTheSameStorage(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	const common = `kind: Event, metadata: {name: e}, eventTime: "2026-01-01T00:00:00.000000Z", reportingInstance: i, action: Test, reason: Test, type: Normal, `
	old := read(t, "{apiVersion: v1, "+common+"reportingComponent: example.com/test, involvedObject: {namespace: "+ns+"}}")
	next := read(t, "{apiVersion: events.k8s.io/v1, "+common+"reportingController: example.com/test, regarding: {namespace: "+ns+"}}")
	b := newBundle(t, cluster.Config, ns, "set")
	first := mustApply(t, b, old).Entries[0]
	for range 2 {
		report := mustApply(t, b, next)
		assert.Equal(t, []string{"Event e Unchanged"}, actions(report))
		assert.Equal(t, first.Object.GetUID(), live(t, cluster, first).GetUID())
	}

	_, err := b.Apply(t.Context(), old, bundle.ApplyOptions{SkipPrune: true}) // Now both kinds are recorded.
	require.NoError(t, err)
	report, err := b.Delete(t.Context(), bundle.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, []string{"Event e Deleted", "ConfigMap oarlock-bundle-set Deleted"}, actions(report))
}
