package faults_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/simulated"
)

// applying returns the call that makes the bundle consist of the named ConfigMaps.
func applying(names ...string) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, config *rest.Config) error {
		var objects []apply.Object
		for _, name := range names {
			obj := settings()
			obj.Name = name
			objects = append(objects, obj)
		}
		b, err := newBundle(config)
		if err == nil {
			_, err = b.Apply(ctx, objects, bundle.ApplyOptions{})
		}
		return err
	}
}

func deleting(ctx context.Context, config *rest.Config) error {
	b, err := newBundle(config)
	if err == nil {
		_, err = b.Delete(ctx, bundle.DeleteOptions{})
	}
	return err
}

func configMaps(t *testing.T, s *simulated.Server) (names []string) {
	list, err := kubernetes.NewForConfigOrDie(s.Config()).CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func TestABundleMeetsEachFaultAtEachOfItsRequests(t *testing.T) {
	installed := func(t *testing.T) *simulated.Server {
		s := newServer(t)
		require.NoError(t, applying("old")(t.Context(), s.Config()))
		s.Requests()
		return s
	}
	for _, c := range []call{{name: "upgrade", run: applying("new")}, {name: "delete", run: deleting}} {
		var requests int
		var want []string
		synctest.Test(t, func(t *testing.T) {
			s := installed(t)
			require.NoError(t, c.run(t.Context(), s.Config()))
			requests, want = s.Requests(), configMaps(t, s)
			require.NotContains(t, want, "old")
		})
		for _, f := range faults() {
			// To a client, a 404 says that an object is gone, and so does any 200 for a delete.
			if f.name == "404" || f.name == "garbage" {
				continue
			}
			for n := 1; n < requests; n++ {
				t.Run(fmt.Sprintf("%s/%s/after %d", c.name, f.name, n), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						s := installed(t)
						s.FailAfter(n, f.fault)
						a := start(t, s, c, time.Hour)
						time.Sleep(outage)
						// The run goes on after a failed write of the revision, which client-go may have sent eleven times.
						assert.LessOrEqual(t, s.Requests()-n, f.requests+11)
						// A run succeeds without its last request, which only looks for other runs or warns them.
						returns := slices.Contains([]string{"401", "403", "410"}, f.name) && n < requests-1
						if a.ended() && !returns {
							require.NoError(t, a.err)
						}
						if f.comeBack != nil {
							f.comeBack(s)
						}
						s.Recover()
						recovered := time.Now()
						if returns {
							require.True(t, a.ended())
							require.Error(t, a.err)
							assert.Regexp(t, f.cause, a.err.Error())
							a = start(t, s, c, time.Hour) // its caller tries again
						}
						<-a.done
						require.NoError(t, a.err)
						assert.LessOrEqual(t, time.Since(recovered), f.recovery)
						assert.ElementsMatch(t, want, configMaps(t, s))
					})
				})
			}
		}
	}
}
