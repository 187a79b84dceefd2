package stateful_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// replaceUntil calls ReplaceNext as a reconciler would, until the status has that reason and says that. It returns the pods that went.
func (s *site) replaceUntil(c kubernetes.Interface, opts rollout.ReplaceOptions, reason, saying string) (removed []string, last rollout.ReplaceResult) {
	s.t.Helper()
	eventually(s.t, func(collect *assert.CollectT) {
		var err error
		last, err = rollout.ReplaceNext(s.t.Context(), c, s.live(), opts)
		assert.NoError(s.t, err)
		assert.NotEqual(s.t, rollout.Paused, last.Status.Phase)
		if last.Pod != nil {
			removed = append(removed, last.Pod.Name)
		}
		assert.Equal(collect, reason, last.Status.Reason)
		assert.Contains(collect, last.Status.Message, saying)
	})
	return removed, last
}

func (s *site) replaceAll(opts rollout.ReplaceOptions) []string {
	s.t.Helper()
	removed, _ := s.replaceUntil(cluster.Client, opts, rollout.ReasonRolledOut, "")
	return removed
}

// outdatedSite has three ready pods under OnDelete, and wants another image for them.
func outdatedSite(t *testing.T, image string) *site {
	s := newSite(t)
	s.desired.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	s.start()
	s.wantImage(image)
	s.apply(ours, apply.Updated)
	s.awaitImages("db:1", "db:1", "db:1")
	return s
}

func TestPodsGoOneByOneInTheCallersOrder(t *testing.T) {
	t.Parallel()
	s := outdatedSite(t, "db:2")
	user := cluster.NewUser(t, rule("apps", "statefulsets", "get"), rule("", "pods", "list"), rule("", "pods/eviction", "create"))
	client, primary := kubernetes.NewForConfigOrDie(user.Config), "db-2"
	rank := map[bool]int{true: 1}
	opts := rollout.ReplaceOptions{
		Order: func(a, b *corev1.Pod) int { return rank[a.Name == primary] - rank[b.Name == primary] },
		Allow: func(ctx context.Context, pod *corev1.Pod) error {
			for _, name := range []string{"db-0", "db-1", "db-2"} {
				other := get(t, ctx, s.pods, name)
				assert.True(t, other.DeletionTimestamp == nil && other.Status.Phase == corev1.PodRunning, "%s is down", name)
			}
			if pod.Name == primary {
				return errors.New("switching over")
			}
			return nil
		},
	}
	removed, last := s.replaceUntil(client, opts, rollout.ReasonNotAllowed, "pod db-2 may not go yet: switching over")
	assert.Equal(t, []string{"db-1", "db-0"}, removed)
	assert.Positive(t, last.RetryAfter)

	t.Log("a growth in the middle of the rollout disturbs nothing")
	pods := s.awaitImages("db:2", "db:2", "db:1")
	s.wantSize("2Gi")
	s.apply(growing, apply.Recreated)
	assert.Equal(t, pods, s.awaitImages("db:2", "db:2", "db:1"))

	primary = "db-0"
	removed, _ = s.replaceUntil(client, opts, rollout.ReasonRolledOut, "")
	assert.Equal(t, []string{"db-2"}, removed)
}

func TestABudgetHoldsTheRolloutAndNeverTheCall(t *testing.T) {
	t.Parallel()
	s := outdatedSite(t, "db:2")
	budgets := cluster.Client.PolicyV1().PodDisruptionBudgets(s.ns)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: s.desired.Spec.Selector, MinAvailable: new(intstr.FromInt32(3))},
	}
	_, err := apply.CreateOrUpdate(t.Context(), budgets, budget, ours)
	require.NoError(t, err)

	// The server sends this header only until the budget's controller has seen the budget, which is too brief to rely on.
	config, traffic := controlplane.Metered(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err == nil && response.StatusCode == http.StatusTooManyRequests {
			response.Header.Set("Retry-After", "1")
		}
		return response, err
	}), 0)
	removed, last := s.replaceUntil(kubernetes.NewForConfigOrDie(config), rollout.ReplaceOptions{}, rollout.ReasonDisruptionBudget, "pod db-2")
	assert.Empty(t, removed)
	assert.Positive(t, last.RetryAfter)
	assert.EqualValues(t, 1, traffic.Writes.Load())

	budget.Spec.MinAvailable = new(intstr.FromInt32(2))
	_, err = apply.CreateOrUpdate(t.Context(), budgets, budget, ours)
	require.NoError(t, err)
	assert.Equal(t, []string{"db-2", "db-1", "db-0"}, s.replaceAll(rollout.ReplaceOptions{}))
}

func TestABadImageCostsOnePodAndItsRepairGoesThrough(t *testing.T) {
	t.Parallel()
	s := outdatedSite(t, "crash:2")
	removed, _ := s.replaceUntil(cluster.Client, rollout.ReplaceOptions{}, rollout.ReasonUpdating, "waiting for pod db-2 to be ready: container")
	assert.Equal(t, []string{"db-2"}, removed)

	s.wantImage("db:3")
	s.apply(ours, apply.Updated)
	assert.Equal(t, []string{"db-2", "db-1", "db-0"}, s.replaceAll(rollout.ReplaceOptions{}))
	s.awaitImages("db:3", "db:3", "db:3")
}

func TestAStuckRollingUpdateIsFreed(t *testing.T) {
	t.Parallel()
	t.Run("after a bad first revision", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		s.wantImage("missing:1")
		s.apply(ours, apply.Created)
		eventually(t, func(c *assert.CollectT) { get(c, t.Context(), s.pods, "db-0") })
		s.wantImage("db:2")
		s.apply(ours, apply.Updated)
		assert.Equal(t, []string{"db-0"}, s.replaceAll(rollout.ReplaceOptions{}))
	})
	t.Run("but not below a partition", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		pods, _ := s.start()
		s.wantImage("missing:2")
		s.apply(ours, apply.Updated)
		eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, "missing:2", get(c, t.Context(), s.pods, "db-2").Spec.Containers[0].Image)
		})
		s.wantImage("db:3")
		s.wantPartition(3)
		s.apply(ours, apply.Updated)
		removed, _ := s.replaceUntil(cluster.Client, rollout.ReplaceOptions{}, rollout.ReasonUnavailable, "")
		assert.Empty(t, removed)

		s.wantPartition(2)
		s.apply(ours, apply.Updated)
		removed, _ = s.replaceUntil(cluster.Client, rollout.ReplaceOptions{}, rollout.ReasonPartitionReached, "")
		assert.Equal(t, []string{"db-2"}, removed)
		assert.Equal(t, pods[:2], s.awaitImages("db:1", "db:1", "db:3")[:2])
	})
}

func TestNoPodGoesOnAnOldRead(t *testing.T) {
	t.Parallel()
	s := outdatedSite(t, "db:2")
	try := func(set *appsv1.StatefulSet, c kubernetes.Interface, opts rollout.ReplaceOptions) {
		t.Helper()
		result, err := rollout.ReplaceNext(t.Context(), c, set, opts)
		require.NoError(t, err)
		assert.Nil(t, result.Pod)
	}

	t.Log("the release is rolled back while Allow runs")
	stale, pods := s.live(), s.awaitImages("db:1", "db:1", "db:1")
	try(stale, cluster.Client, rollout.ReplaceOptions{Allow: func(context.Context, *corev1.Pod) error {
		s.wantImage("db:1")
		s.apply(ours, apply.Updated)
		return nil
	}})
	t.Log("the copy is of an earlier release")
	s.wantImage("db:3")
	s.apply(ours, apply.Updated)
	s.awaitImages("db:1", "db:1", "db:1")
	try(stale, cluster.Client, rollout.ReplaceOptions{})
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))

	t.Log("someone else replaces the pod just before the eviction")
	try(s.live(), kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPost {
			s.deletePod("db-2")
			pods = s.awaitImages("db:1", "db:1", "db:3")
		}
		return next.RoundTrip(req)
	})), rollout.ReplaceOptions{})
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:3"))
}

func TestExplainNamesAnAddedClaimTemplate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.desired.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	s.start()
	explain := func() rollout.Explanation {
		e, err := rollout.Explain(t.Context(), cluster.Client, s.live())
		require.NoError(t, err)
		return e
	}
	assert.Empty(t, explain().Causes)

	require.NoError(t, s.sets.Delete(t.Context(), "db", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	s.desired.Spec.VolumeClaimTemplates = append(s.desired.Spec.VolumeClaimTemplates, s.template("logs"))
	s.nextCall(ours)
	s.awaitImages("db:1", "db:1", "db:1")
	e := explain()
	require.Len(t, e.Causes, 1)
	assert.Equal(t, rollout.ReasonClaimTemplateAdded, e.Causes[0].Reason)
	assert.Regexp(t, `^3 pods: .*"logs".*lowest ordinal first`, e.String())

	s.wantImage("db:2")
	s.apply(ours, apply.Updated)
	removed, _ := s.replaceUntil(cluster.Client, rollout.ReplaceOptions{}, rollout.ReasonUpdating, `"logs"`)
	assert.Empty(t, removed, "the highest pod would not come back")

	for _, name := range e.Causes[0].Pods {
		s.deletePod(name)
	}
	s.awaitImages("db:2", "db:2", "db:2")
	assert.Empty(t, explain().Causes)
}

// unreadySince waits until the pod runs and is not ready, and then dates its start and its last transition back.
func (s *site) unreadySince(name string, started, unready time.Duration) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		pod := get(c, s.t.Context(), s.pods, name)
		at := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse
		})
		require.GreaterOrEqual(c, at, 0)
		pod.Status.StartTime, pod.Status.Conditions[at].LastTransitionTime = &metav1.Time{Time: time.Now().Add(-started)}, metav1.NewTime(time.Now().Add(-unready))
		_, err := s.pods.UpdateStatus(s.t.Context(), pod, metav1.UpdateOptions{})
		require.NoError(c, err)
	})
}

func TestARevisionThatRunsButWasNeverReadyIsReplacedByItsFix(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	s.wantImage("unready:2")
	s.apply(ours, apply.Updated)
	s.unreadySince("db-2", time.Hour, time.Hour)
	s.wantImage("db:3")
	s.apply(ours, apply.Updated)
	assert.Equal(t, []string{"db-2"}, s.replaceAll(rollout.ReplaceOptions{}))
	s.awaitImages("db:3", "db:3", "db:3")
}

func TestAPodThatMayBeRecoveringGoesOnlyIfAllowSaysSo(t *testing.T) {
	t.Parallel()
	s := outdatedSite(t, "db:2")
	_, err := s.pods.Patch(t.Context(), "db-1", types.JSONPatchType, []byte(`[{"op":"replace","path":"/spec/containers/0/image","value":"unready:1"}]`), metav1.PatchOptions{})
	require.NoError(t, err)
	s.unreadySince("db-1", 2*time.Hour, time.Hour)
	replaying := rollout.ReplaceOptions{Allow: func(context.Context, *corev1.Pod) error { return errors.New("replaying") }}
	for saying, opts := range map[string]rollout.ReplaceOptions{"may be recovering: if it is not, delete it": {}, "pod db-1 may not go yet: replaying": replaying} {
		result, err := rollout.ReplaceNext(t.Context(), cluster.Client, s.live(), opts)
		require.NoError(t, err)
		require.Nil(t, result.Pod)
		assert.Contains(t, result.Status.Message, saying)
	}
	assert.Equal(t, []string{"db-1", "db-2", "db-0"}, s.replaceAll(rollout.ReplaceOptions{Allow: func(context.Context, *corev1.Pod) error { return nil }}))
}
