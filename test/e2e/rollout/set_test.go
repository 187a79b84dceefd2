package rollout_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/restmapper"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestWaitsThatBeginWhileTheServerIsDown(t *testing.T) {
	ctx, web := testContext(t), write(t, deployment(cluster.Namespace(t), "web", "app", 1))
	mustWait(t, web, rollout.WaitOptions{})
	config := cluster.NewUser(t, deploymentRule("list", "watch")).Config
	cluster.StopAPIServer()

	var waits sync.WaitGroup
	waits.Go(func() {
		_, err := rollout.Wait(ctx, kubernetes.NewForConfigOrDie(config).AppsV1().Deployments(web.GetNamespace()), web, rollout.WaitOptions{})
		assert.NoError(t, err)
	})
	waits.Go(func() {
		mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(config)))
		_, err := rollout.WaitAll(ctx, dynamic.NewForConfigOrDie(config), mapper, []rollout.Object{web}, rollout.WaitAllOptions{})
		assert.NoError(t, err)
	})
	assert.NoError(t, cluster.StartAPIServer(ctx))
	waits.Wait()
}

func configMap(ns, name, state string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}, Data: map[string]string{"state": state}}
}

func TestWaitAllReadsFewUnrelatedObjects(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	for i := range 80 {
		write(t, configMap(ns, fmt.Sprint("other-", i), "unrelated"))
	}
	a, b := write(t, configMap(ns, "wanted-a", "pending")), write(t, configMap(ns, "wanted-b", "pending"))

	// Between the first page and the reads by name, a is done for a moment. The
	// watch starts at the first page, and must not take that for news.
	var lists atomic.Int32
	client := dynamic.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if isWatch(req) {
			patch(t, b, `{"data":{"state":"done"}}`)
			patch(t, a, `{"data":{"state":"done at last"}}`)
			return next.RoundTrip(req)
		}
		assert.True(t, req.URL.Query().Get("limit") == "18" || req.URL.Query().Has("fieldSelector"), req.URL)
		if lists.Add(1) == 2 {
			patch(t, a, `{"data":{"state":"done"}}`)
			patch(t, a, `{"data":{"state":"pending"}}`)
		}
		return next.RoundTrip(req)
	}))
	report, err := rollout.WaitAll(ctx, client, cluster.Mapper(), []rollout.Object{a, b}, rollout.WaitAllOptions{
		Check: func(obj runtime.Object) (rollout.Status, error) {
			state, _, err := unstructured.NestedString(obj.(*unstructured.Unstructured).Object, "data", "state")
			if state == "pending" {
				return rollout.Status{}, err
			}
			return rollout.Status{Phase: rollout.Complete, Message: state}, err
		},
	})
	require.NoError(t, err)
	assert.Equal(t, "done at last", report.Entries[0].Status.Message)
	assert.Equal(t, int32(3), lists.Load(), "one page, and two reads by name")
}

func TestWaitDeletedNamesTheFinalizerInsideANamespace(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	held := configMap(ns, "held", "")
	held.Finalizers = []string{"example.com/hold"}
	objs := []runtime.Object{
		write(t, held), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}},
		&unstructured.Unstructured{Object: map[string]any{"apiVersion": "gone.example/v1", "kind": "Gadget", "metadata": map[string]any{"name": "a"}}},
	}
	require.NoError(t, cluster.Client.CoreV1().Namespaces().Delete(ctx, ns, metav1.DeleteOptions{}))
	named := map[string]bool{}
	_, err := rollout.WaitDeleted(ctx, cluster.Dynamic, cluster.Mapper(), objs, rollout.WaitDeletedOptions{Progress: func(ref rollout.Ref, s rollout.Status) {
		if saying("example.com/hold")(s) && len(named) < 2 {
			if named[ref.Kind] = true; len(named) == 2 {
				patch(t, held, `{"metadata":{"finalizers":null}}`)
			}
		}
	}})
	require.NoError(t, err)
	assert.Equal(t, map[string]bool{"ConfigMap": true, "Namespace": true}, named)
}

func TestRequireStatusAsksDiscovery(t *testing.T) {
	t.Parallel()
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.%s.example.com},
  spec: {group: %[1]s.example.com, scope: Cluster, names: {plural: things, kind: Thing},
    versions: [{name: v1, served: true, storage: true, subresources: {%s}, schema: {openAPIV3Schema: {type: object}}}]}}`
	for group, c := range map[string]struct {
		subresources string
		patience     time.Duration
		err          error
	}{"plain": {"", patience, nil}, "reporting": {"status: {}", 2 * time.Second, context.DeadlineExceeded}} {
		resource, err := cluster.InstallCRD(testContext(t), fmt.Sprintf(crd, group, c.subresources))
		require.NoError(t, err)
		things := cluster.Dynamic.Resource(resource)
		thing, err := things.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": resource.GroupVersion().String(), "kind": "Thing", "metadata": map[string]any{"name": "a"},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), c.patience)
		_, err = rollout.Wait(ctx, things, thing, rollout.WaitOptions{RequireStatus: true, Grace: -1, Client: cluster.Client})
		cancel()
		assert.ErrorIs(t, err, c.err, group)
	}
}

func TestExplainPodsAgreesWithExplain(t *testing.T) {
	for kind, workload := range workloads() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			mustWait(t, write(t, workload(ns, "app", 2)), rollout.WaitOptions{})
			stuck := write(t, workload(ns, "missing", 2))
			waitUntil(t, stuck, saying("cannot pull"))
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				want, err := rollout.Explain(t.Context(), cluster.Client, stuck)
				require.NoError(c, err)
				got, err := rollout.ExplainPods(reread(t, stuck), podsIn(t, ns))
				require.NoError(c, err)
				assert.Contains(c, got.String(), "cannot pull")
				assert.Equal(c, want, got)
			}, patience, 100*time.Millisecond)
		})
	}
}

func TestAnAutoscalerWithoutATargetIsNotDone(t *testing.T) {
	t.Parallel()
	scaler := write(t, &autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace(t), Name: "web"},
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			MaxReplicas: 2, ScaleTargetRef: autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: "absent"},
		},
	})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		s, err := rollout.StatusOf(reread(t, scaler))
		require.NoError(c, err)
		assert.Contains(c, s.String(), "Progressing: AbleToScale is False")
	}, patience, 500*time.Millisecond)
}
