package bundle_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// A fault takes the place of one request. send passes that on to the server, and drops the answer.
type fault func(send, cancel func()) (*http.Response, error)

func statusResponse(code int, reason metav1.StatusReason) *http.Response {
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","message":"injected","code":%d,"reason":%q}`, code, reason)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

var faults = []struct {
	name   string
	inject fault
}{
	{"429", func(_, _ func()) (*http.Response, error) {
		return statusResponse(http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests), nil
	}},
	{"500", func(_, _ func()) (*http.Response, error) {
		return statusResponse(http.StatusInternalServerError, metav1.StatusReasonInternalError), nil
	}},
	{"504 after the write", func(send, _ func()) (*http.Response, error) {
		send()
		return statusResponse(http.StatusGatewayTimeout, metav1.StatusReasonTimeout), nil
	}},
	{"reset", func(_, _ func()) (*http.Response, error) {
		return nil, &net.OpError{Op: "write", Err: syscall.ECONNRESET}
	}},
	{"lost answer", func(send, _ func()) (*http.Response, error) {
		send()
		return nil, io.ErrUnexpectedEOF
	}},
	{"cancel before", func(_, cancel func()) (*http.Response, error) {
		cancel()
		return nil, context.Canceled
	}},
	{"cancel after", func(send, cancel func()) (*http.Response, error) {
		send()
		cancel()
		return nil, context.Canceled
	}},
}

// faultyClient injects a fault at its nth request, and reports whether it came to that.
func faultyClient(n int, inject fault, cancel func()) (dynamic.Interface, func() bool) {
	var requests atomic.Int64
	config := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if requests.Add(1) != int64(n) {
			return next.RoundTrip(req)
		}
		return inject(func() {
			if resp, err := next.RoundTrip(req); err == nil {
				resp.Body.Close()
			}
		}, cancel)
	})
	return dynamic.NewForConfigOrDie(config), func() bool { return requests.Load() >= int64(n) }
}

func password(secret *unstructured.Unstructured) string {
	value, _, _ := unstructured.NestedString(secret.Object, "data", "password")
	return value
}

func TestRecreateSurvivesEachFaultAtEachRequest(t *testing.T) {
	t.Parallel()
	mapper := cluster.Mapper()
	for i, f := range faults {
		for kind, version := range map[string]func(n int) string{
			"Secret": func(n int) string {
				return core("Secret", "member", "  annotations: {"+bundle.InitialAnnotation+": data.password}",
					"immutable: true", fmt.Sprintf("stringData: {version: v%d, password: p%[1]d}", n))
			},
			"Service": func(n int) string {
				return core("Service", "member", fmt.Sprintf("spec: {clusterIP: 127.96.0.%d, ports: [{port: 80}]}", 100+2*i+n%2))
			},
		} {
			t.Run(kind+"/"+f.name, func(t *testing.T) {
				t.Parallel()
				ns := cluster.Namespace(t)
				run := func(ctx context.Context, client dynamic.Interface, n int) (bundle.Report, error) {
					b, err := bundle.New(client, mapper, bundle.Options{Name: "set", Namespace: ns, RetryFor: patience})
					require.NoError(t, err)
					return b.Apply(ctx, read(t, version(n)), bundle.ApplyOptions{Recreate: true})
				}
				first, err := run(t.Context(), cluster.Dynamic, 0)
				require.NoError(t, err)
				member := first.Entries[0]

				for n := 1; ; n++ {
					require.Less(t, n, 40)
					before := live(t, cluster, member)
					ctx, cancel := context.WithCancel(t.Context())
					client, injected := faultyClient(n, f.inject, cancel)
					_, err := run(ctx, client, n)
					if ctx.Err() == nil {
						require.NoError(t, err, "request %d", n)
					}
					cancel()
					all, err := cluster.Dynamic.Resource(member.Resource).Namespace(ns).List(t.Context(), metav1.ListOptions{})
					require.NoError(t, err)
					require.Len(t, all.Items, 1, "request %d: the member exists, and nothing else", n)
					require.Equal(t, "member", all.Items[0].GetName())

					next, err := run(t.Context(), cluster.Dynamic, n)
					require.NoError(t, err, "request %d", n)
					require.NotEqual(t, before.GetUID(), next.Entries[0].Object.GetUID(), "request %d", n)
					require.Equal(t, password(member.Object), password(next.Entries[0].Object), "request %d", n)
					if !injected() {
						assert.Greater(t, n, 6, "the sequence has a read, a list, an apply, a dry run, a delete and a create")
						return
					}
				}
			})
		}
	}
}

func TestCancelledRunFinishesItsRecreations(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	version := func(v string) []apply.Object {
		var set []string
		for i := range 100 {
			set = append(set, core("Secret", fmt.Sprint("s", i), "immutable: true", "stringData: {version: "+v+"}"))
		}
		return read(t, set...)
	}
	mustApply(t, newBundle(t, cluster.Config, ns, "set"), version("one"))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var deletes atomic.Int64
	config := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if req.Method == http.MethodDelete && deletes.Add(1) == 20 {
			cancel()
		}
		return resp, err
	})
	_, err := newBundle(t, config, ns, "set").Apply(ctx, version("two"), bundle.ApplyOptions{Recreate: true})
	require.ErrorIs(t, err, context.Canceled)
	secrets, err := cluster.Client.CoreV1().Secrets(ns).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, secrets.Items, 100)
}

func TestSnapshotIsRecreatedOnlyWithAllowDataLoss(t *testing.T) {
	t.Parallel()
	gvr, err := cluster.InstallCRD(t.Context(), `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: volumesnapshots.snapshot.storage.k8s.io, annotations: {api-approved.kubernetes.io: "unapproved, for a test"}},
  spec: {group: snapshot.storage.k8s.io, scope: Namespaced, names: {kind: VolumeSnapshot, plural: volumesnapshots}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
    source: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: field is immutable}]}}}}}}}]}}`)
	require.NoError(t, err)
	snapshot := func(source string) []apply.Object {
		return read(t, "{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: s}, spec: {source: "+source+"}}")
	}
	// A delete that orphans waits for the garbage collector, which looks for new kinds only every 30 s.
	ns := cluster.Namespace(t)
	b, snapshots := newBundle(t, cluster.Config, ns, "set"), cluster.Dynamic.Resource(gvr).Namespace(ns)
	mustApply(t, b, snapshot("a"))
	require.NoError(t, snapshots.Delete(t.Context(), "s", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	require.Eventually(t, func() bool {
		_, err := snapshots.Get(t.Context(), "s", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, 3*time.Minute, 100*time.Millisecond)

	first := mustApply(t, b, snapshot("a")).Entries[0]
	_, err = b.Apply(t.Context(), snapshot("b"), bundle.ApplyOptions{Recreate: true})
	assert.ErrorIs(t, err, apply.ErrImmutable)
	assert.Equal(t, first.Object.GetUID(), live(t, cluster, first).GetUID())

	report, err := b.Apply(t.Context(), snapshot("b"), bundle.ApplyOptions{Recreate: true, AllowDataLoss: true})
	require.NoError(t, err)
	assert.Equal(t, apply.Recreated, report.Entries[0].Action)
}
