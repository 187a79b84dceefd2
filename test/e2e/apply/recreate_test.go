package apply_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply"
)

// A fault handles one request. send passes it on to the server, and cancel ends the caller's context.
type fault func(req *http.Request, send func(), cancel func()) (*http.Response, error)

func answer(req *http.Request, code int) (*http.Response, error) {
	return &http.Response{StatusCode: code, Request: req, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("injected"))}, nil
}

var faults = map[string]fault{
	"429": func(req *http.Request, _, _ func()) (*http.Response, error) { return answer(req, 429) },
	"500": func(req *http.Request, _, _ func()) (*http.Response, error) { return answer(req, 500) },
	"504 after the write": func(req *http.Request, send, _ func()) (*http.Response, error) {
		send()
		return answer(req, 504)
	},
	"reset": func(*http.Request, func(), func()) (*http.Response, error) {
		return nil, &net.OpError{Op: "write", Err: syscall.ECONNRESET}
	},
	"lost answer": func(_ *http.Request, send, _ func()) (*http.Response, error) {
		send()
		return nil, io.ErrUnexpectedEOF
	},
	"cancel": func(_ *http.Request, _, cancel func()) (*http.Response, error) {
		cancel()
		return nil, context.Canceled
	},
	"cancel after the write": func(_ *http.Request, send, cancel func()) (*http.Response, error) {
		send()
		cancel()
		return nil, context.Canceled
	},
}

// faultyTransport injects a fault at one request of a sequential caller.
type faultyTransport struct {
	next     http.RoundTripper
	fault    fault
	cancel   func()
	at, seen int
}

func (f *faultyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if f.seen++; f.seen != f.at {
		return f.next.RoundTrip(req)
	}
	return f.fault(req, func() {
		if response, err := f.next.RoundTrip(req); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}, f.cancel)
}

// atEachRequest runs scenario with each fault at its first request, then at its
// second, and so on until it makes no more. It must make at least minRequests.
func atEachRequest(t *testing.T, minRequests int, scenario func(t *testing.T, ctx context.Context, faulty kubernetes.Interface, name string)) {
	runs := 0
	for name, fault := range faults {
		for at, reached := 1, true; reached; at++ {
			require.Less(t, at, 50)
			reached = false
			t.Run(fmt.Sprintf("%s at request %d", name, at), func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				transport := &faultyTransport{fault: fault, cancel: cancel, at: at}
				config := rest.CopyConfig(cluster.Config)
				config.Wrap(func(next http.RoundTripper) http.RoundTripper {
					transport.next = next
					return transport
				})
				runs++
				scenario(t, ctx, kubernetes.NewForConfigOrDie(config), fmt.Sprint("run-", runs))
				reached = transport.seen >= at
				assert.True(t, reached || at > minRequests, "only %d requests", transport.seen)
			})
		}
	}
}

func TestNoFaultDuringRecreateLosesAPassword(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	secrets := cluster.Client.CoreV1().Secrets(ns)
	opts := recreating
	opts.Initial = []string{"data.password"}
	atEachRequest(t, 6, func(t *testing.T, ctx context.Context, faulty kubernetes.Interface, name string) {
		version := func(user, password string) *corev1.Secret {
			return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Immutable: new(true), StringData: map[string]string{"user": user, "password": password}}
		}
		uid := mustApply(t, secrets, version("old-user", "generated"), opts, apply.Created).Object.UID

		result, err := apply.CreateOrUpdate(ctx, faulty.CoreV1().Secrets(ns), version("new-user", "regenerated"), opts)
		live := mustGet(t, secrets, name)
		assert.Equal(t, "generated", string(live.Data["password"]))
		if err != nil {
			assert.Equal(t, uid, live.UID, "a call that fails has not begun to delete: %v", err)
			return
		}
		assert.Equal(t, apply.Recreated, result.Action)
		assert.Equal(t, live.UID, result.Object.UID)
		assert.Equal(t, "new-user", string(live.Data["user"]))
	})
}

func TestNoFaultDuringRecreateLosesAServiceOrLeavesAProbe(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	services := cluster.Client.CoreV1().Services(ns)
	atEachRequest(t, 8, func(t *testing.T, ctx context.Context, faulty kubernetes.Interface, _ string) {
		desired := service(corev1.ServicePort{Port: 80})
		mustApply(t, services, desired, ours, apply.Created)
		defer func() { require.NoError(t, services.Delete(t.Context(), "app", metav1.DeleteOptions{})) }()

		desired.Spec.ClusterIP = "127.96.0.30"
		_, applyErr := apply.CreateOrUpdate(ctx, faulty.CoreV1().Services(ns), desired, recreating)
		list, err := services.List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, list.Items, 1, "%v", applyErr)
		assert.Equal(t, "app", list.Items[0].Name)
		assert.Equal(t, applyErr == nil, list.Items[0].Spec.ClusterIP == desired.Spec.ClusterIP, "%v", applyErr)
	})
}

func TestAValueThatAdmissionExtendedIsNoReasonToRecreate(t *testing.T) {
	t.Parallel()
	_, err := cluster.Client.NodeV1().RuntimeClasses().Create(t.Context(), &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox"}, Handler: "sandbox",
		Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{"sandbox": "yes"}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	pods := cluster.Client.CoreV1().Pods(cluster.Namespace(t))
	desired := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: template().Spec}
	desired.Spec.RuntimeClassName, desired.Spec.NodeSelector = new("sandbox"), map[string]string{"disk": "ssd"}
	created := mustApply(t, pods, desired, recreating, apply.Created).Object
	require.Len(t, created.Spec.NodeSelector, 2)

	mustApply(t, pods, desired, recreating, apply.Unchanged)
	mustApply(t, pods, desired, ours, apply.Unchanged)
	desired.Spec.Containers[0].Image = "app:2"
	assert.Equal(t, created.UID, predictThenApply(t, pods, desired, recreating, apply.Updated).Object.UID)

	desired.Spec.NodeSelector["disk"] = "hdd"
	assert.NotEqual(t, created.UID, predictThenApply(t, pods, desired, recreating, apply.Recreated).Object.UID)
}
