package ctrlruntime_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer"
)

// startOnPods runs a cache until ctx ends, on a server that has so many pods, of which the first is the leader.
func startOnPods(ctx context.Context, newCache cache.NewCacheFunc, n int) (cache.Cache, error) {
	pods := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "1"}}
	for i := range n {
		pods.Items = append(pods.Items, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("web-", i), Labels: map[string]string{"leader": fmt.Sprint(i == 0)}},
		})
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest)
		case query.Has("watch"):
			w.(http.Flusher).Flush()
			<-ctx.Done()
		default:
			_ = json.NewEncoder(w).Encode(pods)
		}
	}))
	context.AfterFunc(ctx, server.Close)

	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	c, err := newCache(&rest.Config{Host: server.URL}, cache.Options{Mapper: mapper})
	if err != nil {
		return nil, err
	}
	go func() { _ = c.Start(ctx) }() // it fails only if it is started twice
	c.WaitForCacheSync(ctx)
	return c, nil
}

func ExamplePackedCache() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// For a manager, this is all: manager.Options{NewCache: newCache}.
	newCache := ctrlruntime.PackedCache(informer.PackedOptions{KeepManagers: []string{"my-controller"}})

	c, err := startOnPods(ctx, newCache, 3)
	if err != nil {
		log.Fatal(err)
	}
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace("shop"), client.MatchingLabels{"leader": "true"}); err != nil {
		log.Fatal(err)
	}
	for _, pod := range pods.Items {
		fmt.Println(pod.Kind, pod.Name)
	}
	// Output: Pod web-0
}

func TestAPackedCacheDecodesOnlyWhatAListReturns(t *testing.T) {
	const pods = 2000
	c, err := startOnPods(t.Context(), ctrlruntime.PackedCache(informer.PackedOptions{}), pods)
	require.NoError(t, err)
	for _, opt := range []client.ListOption{client.MatchingLabels{"leader": "true"}, client.Limit(1)} {
		allocations := testing.AllocsPerRun(5, func() {
			var list corev1.PodList
			require.NoError(t, c.List(t.Context(), &list, opt))
			require.Len(t, list.Items, 1)
		})
		assert.Less(t, int(allocations), pods, "to decode a pod takes several")
	}
}

func TestAPackedCacheRefusesAnotherNewInformer(t *testing.T) {
	_, err := ctrlruntime.PackedCache(informer.PackedOptions{})(&rest.Config{}, cache.Options{NewInformer: informer.Packed(informer.PackedOptions{})})
	assert.ErrorContains(t, err, "remove cache.Options.NewInformer")
}

func TestAPackedCacheThatIsAddedToAManagerDoesNotWaitForLeadership(t *testing.T) {
	c, err := startOnPods(t.Context(), ctrlruntime.PackedCache(informer.PackedOptions{}), 0)
	require.NoError(t, err)
	runnable, ok := c.(manager.LeaderElectionRunnable)
	require.True(t, ok, "a manager starts any other runnable only on the leader")
	assert.False(t, runnable.NeedLeaderElection())
}
