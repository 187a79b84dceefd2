package stateful_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
)

var recreating = apply.Options{FieldManager: "ours", Recreate: true}

// killedWithoutTheSet kills a call after its delete, and then deletes those pods. It returns a watch of the pods from then on.
func (s *site) killedWithoutTheSet(opts apply.Options, pods ...string) watch.Interface {
	s.t.Helper()
	require.True(s.t, s.killedAfter(opts, deletesTheSet))
	eventually(s.t, func(c *assert.CollectT) {
		_, err := s.sets.Get(s.t.Context(), "db", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})
	for _, name := range pods {
		require.NoError(s.t, s.pods.Delete(s.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	}
	list, err := s.pods.List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	events, err := s.pods.Watch(s.t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	require.NoError(s.t, err)
	s.t.Cleanup(events.Stop)
	return events
}

// nextCreated returns the name and image of the next pod that is created.
func nextCreated(events watch.Interface) string {
	for event := range events.ResultChan() {
		if pod, ok := event.Object.(*corev1.Pod); ok && event.Type == watch.Added {
			return pod.Name + " " + pod.Spec.Containers[0].Image
		}
	}
	return ""
}

// startCanary leaves the pod db-2 at the image db:2, and two pods below the partition at db:1.
func (s *site) startCanary() {
	s.start()
	s.wantPartition(2)
	s.wantImage("db:2")
	s.apply(ours, apply.Updated)
	s.awaitImages("db:1", "db:1", "db:2")
}

func TestAPodThatGoesWhileTheSetIsAbsentComesBackOnItsSideOfThePartition(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"db-0": "db:1", "db-1": "db:1", "db-2": "db:2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.startCanary()
			before := s.live().Spec
			s.wantSize("2Gi")
			events := s.killedWithoutTheSet(growing, name)

			t.Log("the next process dies too, so the controller has all the time to act on the set as it is created")
			require.True(t, s.killedAfter(growing, nth(1)))
			eventually(t, func(c *assert.CollectT) {
				assert.Positive(c, get(c, t.Context(), s.sets, "db").Status.ObservedGeneration)
			})
			s.edit("kubectl", `{"metadata":{"labels":{"meanwhile":"set"}}}`)
			s.nextCall(growing)
			require.Equal(t, name+" "+image, nextCreated(events))
			s.awaitImages("db:1", "db:1", "db:2")
			live := s.live()
			before.VolumeClaimTemplates = live.Spec.VolumeClaimTemplates
			assert.Equal(t, before, live.Spec)
			assert.Equal(t, []string{"kubectl"}, ownersOf(live, "meanwhile"))
			assert.Equal(t, []string{"ours"}, ownersOf(live, "image"))
			s.assertNoTrace()
			revisions, err := cluster.Client.AppsV1().ControllerRevisions(s.ns).List(t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			assert.Len(t, revisions.Items, 2, "an undo still finds the earlier release")
		})
	}
}

func TestUnderParallelAGrowthWaitsForTheCanaryToEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.desired.Spec.PodManagementPolicy = appsv1.ParallelPodManagement
	s.startCanary()
	s.wantSize("2Gi")
	_, err := s.try(afterWrites(func(req *http.Request) { t.Errorf("wrote %s", req.URL) }), growing)
	require.ErrorContains(t, err, "first finish or undo that rollout")

	t.Log("a partition that holds every pod has only one side")
	s.wantSize("1Gi")
	s.wantPartition(3)
	s.apply(ours, apply.Updated)
	s.wantSize("2Gi")
	events := s.killedWithoutTheSet(growing, "db-1")
	s.nextCall(growing)
	assert.Equal(t, "db-1 db:1", nextCreated(events))
	s.awaitImages("db:1", "db:1", "db:2")
}

func TestAChangeThatThePodsCannotFollowIsRefusedAfterAKillToo(t *testing.T) {
	t.Parallel()
	for refusal, change := range map[string]func(*site){
		"partition": func(s *site) { s.wantImage("db:2") },
		"wal": func(s *site) {
			s.desired.Spec.VolumeClaimTemplates = append(s.desired.Spec.VolumeClaimTemplates, s.template("wal"))
		},
	} {
		t.Run(refusal, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.wantPartition(2)
			pods, _ := s.start()
			s.desired.Spec.ServiceName = "renamed"
			events := s.killedWithoutTheSet(recreating, "db-0")
			change(s)
			_, err := s.try(cluster.Client, recreating)
			require.ErrorContains(t, err, refusal)
			require.Equal(t, "db-0 db:1", nextCreated(events))
			assert.Equal(t, pods[1:], s.awaitImages("db:1", "db:1", "db:1")[1:])
			s.assertNoTrace()
		})
	}
}

func TestRecreateLeavesNoClaimBehindThatWentWithTheOldSet(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startShared()
	s.desired.Spec.ServiceName = "first"
	user := cluster.NewUser(t, rule("apps", "statefulsets", "get", "create", "patch", "delete"), rule("", "secrets", "get", "create", "patch", "delete"))
	client, uid := kubernetes.NewForConfigOrDie(user.Config), s.live().UID
	for _, missing := range []rbacv1.PolicyRule{rule("", "persistentvolumeclaims", "list"), rule("", "persistentvolumeclaims", "patch")} {
		_, err := s.try(client, recreating)
		require.True(t, apierrors.IsForbidden(err), "%v", err)
		require.Equal(t, uid, s.live().UID)
		user.Grant(t, missing)
	}
	_, err := s.try(client, recreating)
	require.NoError(t, err)
	s.awaitImages("db:1", "db:1")

	s.desired.Spec.ServiceName = "second"
	s.killedWithoutTheSet(recreating)
	s.nextCall(ours)
	s.awaitImages("db:1", "db:1")
	eventually(t, func(c *assert.CollectT) {
		assert.True(c, metav1.IsControlledBy(get(c, t.Context(), s.claims, "data-db-1"), s.live()))
	})
	require.NoError(t, s.sets.Delete(t.Context(), "db", metav1.DeleteOptions{}))
	eventually(t, func(c *assert.CollectT) {
		claim, err := s.claims.Get(t.Context(), "data-db-2", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err) || err == nil && claim.DeletionTimestamp != nil)
	})
}

func TestANewSetThatRetainsItsClaimsOwnsNone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startShared()
	s.desired.Spec.ServiceName = "renamed"
	s.killedWithoutTheSet(recreating)
	s.wantPolicy("Retain", "Retain")
	_, err := s.try(afterWrites(func(req *http.Request) { assert.NotContains(t, req.URL.Path, "persistentvolumeclaims") }), recreating)
	require.NoError(t, err)
	assert.Empty(t, get(t, t.Context(), s.claims, "data-db-2").OwnerReferences)
}
