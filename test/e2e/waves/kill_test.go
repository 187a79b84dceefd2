package waves_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// killedAt lets n writes reach the server, the last without its answer, and nothing after. If n is negative it lets all through.
// It counts the Jobs that are created.
func (s set) killedAt(n int, cancel func(), runs map[string]int) set {
	var mu sync.Mutex
	s.config = controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if n == 0 {
			return nil, context.Canceled
		}
		resp, err := next.RoundTrip(req)
		if req.Method == http.MethodGet || err != nil || req.URL.Query().Has("dryRun") || resp.StatusCode == http.StatusNotFound {
			return resp, err
		}
		if _, name, isJob := strings.Cut(req.URL.Path, "/jobs/"); isJob && resp.StatusCode == http.StatusCreated {
			runs[name]++
		}
		if n--; n == 0 {
			cancel()
			resp.Body.Close()
			return nil, context.Canceled
		}
		return resp, err
	})
	return s
}

var keyedDigest = regexp.MustCompile(`"secrets":"\w+"`)

// state gives the set's objects and its inventory, without what differs between any two namespaces.
func (s set) state() (all []string) {
	for _, resource := range []schema.GroupVersionResource{{Version: "v1", Resource: "configmaps"}, {Version: "v1", Resource: "secrets"}, {Group: "batch", Version: "v1", Resource: "jobs"}} {
		list, err := cluster.Dynamic.Resource(resource).Namespace(s.ns).List(s.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name!=kube-root-ca.crt"})
		require.NoError(s.t, err)
		for _, obj := range list.Items {
			annotations := obj.GetAnnotations()
			delete(annotations, "oarlock-go.github.io/revision")
			if obj.GetName() == "oarlock-bundle-set" { // The key is random.
				delete(obj.Object, "data")
			}
			containers, _, _ := unstructured.NestedSlice(obj.Object, "spec", "template", "spec", "containers")
			succeeded, _, _ := unstructured.NestedInt64(obj.Object, "status", "succeeded")
			all = append(all, keyedDigest.ReplaceAllString(fmt.Sprint(obj.GetName(), annotations, obj.Object["data"], containers, succeeded), "secrets"))
		}
	}
	return all
}

func TestRunKilledAtEachWriteEndsWhereACleanOneDoes(t *testing.T) {
	t.Parallel()
	const spent = ", helm.sh/hook-delete-policy: hook-succeeded"
	release := func(v int) []string {
		return []string{
			core("Secret", "password", hook("pre-install"), fmt.Sprintf("stringData: {k: v%d}", v)), core("Secret", "token", hook("pre-install,pre-upgrade")+spent, ""),
			job("migrate", hook("pre-install,pre-upgrade"), "ok", ""), version(v), core("ConfigMap", fmt.Sprint("config-", v), wave(1), ""),
			job("greet", hook("post-install")+spent, "ok", ""),
		}
	}
	opts := bundle.ApplyOptions{Await: func(ctx context.Context, _ []*unstructured.Unstructured) error { return ctx.Err() }}
	// life installs and upgrades, each time with a run that is killed and one that is not.
	life := func(t *testing.T, point int) (states [][]string, runs map[string]int, killed bool) {
		s, runs := newSet(t), map[string]int{}
		for v := 1; v <= 2; v++ {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := s.killedAt(point, cancel, runs).try(ctx, opts, release(v)...)
			require.True(t, err == nil || ctx.Err() != nil, err)
			killed = killed || ctx.Err() != nil
			cancel()
			s.killedAt(-1, nil, runs).apply(opts, release(v)...)
			states = append(states, s.state())
		}
		return states, runs, killed
	}
	want, runs, _ := life(t, -1)
	require.Equal(t, map[string]int{"migrate": 2, "greet": 1}, runs)

	var next atomic.Int64
	var workers sync.WaitGroup
	for range 8 { // They mostly wait for the Job controller.
		workers.Go(func() {
			for killed := true; killed; {
				point := int(next.Add(1))
				killed = false
				t.Run(fmt.Sprint("write ", point), func(t *testing.T) {
					require.Less(t, point, 40)
					got, gotRuns, wasKilled := life(t, point)
					assert.Equal(t, want, got)
					assert.Equal(t, runs, gotRuns)
					killed = wasKilled
					assert.True(t, killed || point > 12, "an install has more writes")
				})
			}
		})
	}
	workers.Wait()
}
