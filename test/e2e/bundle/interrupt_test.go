package bundle_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// killedAt lets n writes reach the server, the last without its answer, and nothing after.
func killedAt(n int, cancel func()) *rest.Config {
	var mu sync.Mutex
	return controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if n == 0 {
			return nil, context.Canceled
		}
		resp, err := next.RoundTrip(req)
		if req.Method != http.MethodGet && err == nil {
			if n--; n == 0 {
				cancel()
				resp.Body.Close()
				return nil, context.Canceled
			}
		}
		return resp, err
	})
}

// world is a home namespace, two others and an API group, with two versions of a set that share little.
type world struct{ home, east, west, group string }

func newWorld(t *testing.T) world {
	home := cluster.Namespace(t)
	return world{home, cluster.Namespace(t), cluster.Namespace(t), home + ".example.com"}
}

func (w world) versions(t *testing.T) [2][]apply.Object {
	role := func(kind, name string) string {
		return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s}}", kind, name)
	}
	return [2][]apply.Object{
		read(t, core("ConfigMap", "shared", "data: {v: one}"), core("Secret", "a", "  namespace: "+w.east), core("Secret", "b"),
			role("ClusterRole", w.home), crd(w.group), widget(w.group, "a", ""), widget(w.group, "b", "")),
		read(t, core("ConfigMap", "shared", "data: {v: two}"), core("ConfigMap", "a", "  namespace: "+w.west), role("Role", "a"),
			core("Service", "a", "  namespace: "+w.west, "spec: {ports: [{port: 80}]}"), core("ServiceAccount", "a"), crd(w.group), core("LimitRange", "a")),
	}
}

// labelled finds what carries the set's label without asking its inventory.
func (w world) labelled(t *testing.T, id string) []string {
	resources := []schema.GroupVersionResource{
		{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "roles"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"},
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: w.group, Version: "v1", Resource: "widgets"},
	}
	for _, resource := range []string{"configmaps", "secrets", "services", "serviceaccounts", "limitranges"} {
		resources = append(resources, schema.GroupVersionResource{Version: "v1", Resource: resource})
	}
	var found []string
	for _, resource := range resources {
		list, err := cluster.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{LabelSelector: partOf + "=" + id})
		require.NoError(t, err)
		for _, obj := range list.Items {
			found = append(found, obj.GetKind()+" "+obj.GetNamespace()+"/"+obj.GetName())
		}
	}
	return found
}

// converge applies objects, and checks that the cluster then holds them and nothing else of the set.
func (w world) converge(t *testing.T, objects []apply.Object) {
	t.Helper()
	report := mustApply(t, newBundle(t, cluster.Config, w.home, "set"), objects)
	var want []string
	for _, e := range report.Entries[:len(objects)] {
		want = append(want, e.GroupVersionKind.Kind+" "+e.Namespace+"/"+e.Name)
	}
	require.ElementsMatch(t, want, w.labelled(t, report.Entries[0].Object.GetLabels()[partOf]))
	again := mustApply(t, newBundle(t, cluster.Config, w.home, "set"), objects)
	require.False(t, slices.ContainsFunc(again.Entries, func(e bundle.Entry) bool { return e.Action != apply.Unchanged }), lines(again))
}

func TestRunKilledAtRandomPointsIsCompletedByTheNext(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 7))
	var w world
	installed := 0
	for round := range 20 {
		// A first install makes 8 writes, a Delete at least 7, and an upgrade at least 14.
		first, deleting, writes := round%5 == 0, round%5 == 4, 14
		if first {
			w = newWorld(t)
		}
		if first || deleting {
			writes = 7
		}
		versions, point := w.versions(t), 1+random.IntN(writes)
		t.Logf("round %d: killed at write %d", round, point)

		ctx, cancel := context.WithCancel(t.Context())
		b := newBundle(t, killedAt(point, cancel), w.home, "set")
		var err error
		if deleting {
			_, err = b.Delete(ctx, bundle.DeleteOptions{})
		} else {
			_, err = b.Apply(ctx, versions[1-installed], bundle.ApplyOptions{})
		}
		cancel()
		require.ErrorIs(t, err, context.Canceled)

		installed = random.IntN(2) // The next run may go on, or go back.
		w.converge(t, versions[installed])
	}
}

func TestRunThatLosesItsServer(t *testing.T) {
	w := newWorld(t)
	versions := w.versions(t)

	t.Run("for good is completed by the next", func(t *testing.T) {
		b, err := bundle.New(cluster.Dynamic, cluster.Mapper(), bundle.Options{Name: "set", Namespace: w.home, RetryFor: 10 * tick})
		require.NoError(t, err)
		stop := sync.OnceFunc(cluster.StopAPIServer)
		report, err := b.Apply(t.Context(), versions[0], bundle.ApplyOptions{Progress: func(e bundle.Entry) {
			if e.GroupVersionKind.Kind == "Secret" {
				stop()
			}
		}})
		require.NoError(t, cluster.StartAPIServer(t.Context()))
		require.Error(t, err)
		assert.Len(t, report.Entries, len(versions[0]))
		w.converge(t, versions[1])
	})

	t.Run("for a while carries on", func(t *testing.T) {
		restarted := make(chan error, 1)
		config := before(http.MethodPatch, "shared", func() {
			cluster.StopAPIServer()
			go func() { restarted <- cluster.StartAPIServer(t.Context()) }()
		})
		_, err := newBundle(t, config, w.home, "set").Apply(t.Context(), versions[0], bundle.ApplyOptions{})
		require.NoError(t, <-restarted)
		require.NoError(t, err)
		w.converge(t, versions[0])
	})
}
