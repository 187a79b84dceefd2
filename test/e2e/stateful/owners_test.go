package stateful_test

import (
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func patchesPod(name string) func(*http.Request) bool {
	return func(req *http.Request) bool {
		return req.Method == http.MethodPatch && strings.HasSuffix(req.URL.Path, "/pods/"+name)
	}
}

// grower may grow a set, and has those verbs on pods.
func grower(t *testing.T, onPods ...string) *controlplane.User {
	return cluster.NewUser(t, rule("apps", "statefulsets", "get", "create", "patch", "delete"), rule("", "pods", onPods...),
		rule("", "persistentvolumeclaims", "list", "patch"), rule("", "secrets", "get", "create", "patch", "delete"))
}

func TestALostRevisionAloneDoesNotVoidTheBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantPolicy("Retain", "Delete")
	s.desired.Spec.Replicas = nil
	s.apply(ours, apply.Created)
	s.scale(3)
	pods, claims := s.awaitImages("db:1", "db:1", "db:1"), s.awaitSizes("1Gi", "1Gi", "1Gi")
	revision := s.live().Status.UpdateRevision
	s.wantSize("2Gi")
	s.killedWithoutTheSet(growing)
	require.NoError(t, cluster.Client.AppsV1().ControllerRevisions(s.ns).Delete(t.Context(), revision, metav1.DeleteOptions{}))
	s.nextCall(growing)
	require.EqualValues(t, 3, *s.live().Spec.Replicas)
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	assert.Equal(t, claims, s.awaitSizes("2Gi", "2Gi", "2Gi"))
	s.assertNoTrace()
}

func TestARevisionThatTheControllerPrunesCostsNoPod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantOwner()
	s.desired.Spec.RevisionHistoryLimit, s.desired.Spec.UpdateStrategy.Type = new(int32(0)), appsv1.OnDeleteStatefulSetStrategyType
	pods, _ := s.start()
	s.wantImage("db:2")
	s.apply(ours, apply.Updated)
	s.awaitImages("db:1", "db:1", "db:1")
	unused := s.live().Status.UpdateRevision

	s.wantImage("db:3")
	s.desired.Spec.ServiceName = "renamed"
	s.killedWithoutTheSet(recreating)
	require.True(t, s.killedAfter(recreating, nth(1)))
	s.awaitImages("db:1", "db:1", "db:1")
	eventually(t, func(c *assert.CollectT) {
		_, err := cluster.Client.AppsV1().ControllerRevisions(s.ns).Get(t.Context(), unused, metav1.GetOptions{})
		assert.Error(c, err)
	})
	require.NoError(t, s.sets.Delete(t.Context(), "db", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	s.nextCall(recreating)
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	s.assertNoTrace()
}

func TestALostRevisionCostsAnOwnedSetNoPod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantOwner()
	s.desired.Spec.Replicas = nil
	s.apply(ours, apply.Created)
	s.scale(3)
	pods := s.awaitImages("db:1", "db:1", "db:1")
	s.awaitSizes("1Gi", "1Gi", "1Gi")
	revision := s.live().Status.UpdateRevision
	s.wantSize("2Gi")
	s.killedWithoutTheSet(growing)
	require.NoError(t, cluster.Client.AppsV1().ControllerRevisions(s.ns).Delete(t.Context(), revision, metav1.DeleteOptions{}))
	s.awaitRefusal("remove their owner references to get that set back")
	for _, name := range []string{"db-0", "db-1", "db-2"} {
		_, err := s.pods.Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"ownerReferences":null}}`), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	s.nextCall(growing)
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	s.assertNoTrace()
}

func TestAnAbsentSetComesBackForACallerThatMayNotGetItsRevision(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantOwner()
	pods, _ := s.start()
	s.wantSize("2Gi")
	s.killedWithoutTheSet(growing)
	_, err := s.try(kubernetes.NewForConfigOrDie(grower(t, "list", "patch").Config), growing)
	require.NoError(t, err)
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	s.assertNoTrace()
}

func TestPodsKeepNoReferenceToTheSetsOwner(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*site){
		"the owner lets go of the set": func(s *site) {
			require.True(s.t, s.killedAfter(growing, patchesPod("db-2")))
			s.desired.OwnerReferences = nil
			s.edit("admin", `{"metadata":{"ownerReferences":null}}`)
			s.killedWithoutTheSet(growing)
			assert.Empty(s.t, get(s.t, s.t.Context(), s.pods, "db-0").OwnerReferences, "it would go with the former owner")
		},
		"the backup is deleted": func(s *site) {
			s.killedWithoutTheSet(growing)
			require.True(s.t, s.killedAfter(growing, nth(1)))
			require.NoError(s.t, cluster.Client.CoreV1().Secrets(s.ns).DeleteCollection(s.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		},
		"its removal is refused": func(s *site) {
			s.killedWithoutTheSet(growing)
			user := grower(s.t, "list")
			user.Grant(s.t, rule("apps", "controllerrevisions", "get"))
			_, err := s.try(kubernetes.NewForConfigOrDie(user.Config), growing)
			assert.ErrorContains(s.t, err, "remove its owners from its pods")
		},
		"a slow replica is killed": func(s *site) {
			overtake := sync.OnceFunc(func() { s.nextCall(growing) })
			slow := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
				if !patchesPod("db-0")(req) {
					return next.RoundTrip(req)
				}
				overtake()
				_, _ = next.RoundTrip(req)
				runtime.Goexit()
				return nil, nil
			})
			var process sync.WaitGroup
			process.Go(func() { _, _ = s.try(kubernetes.NewForConfigOrDie(slow), growing) })
			process.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.wantOwner()
			pods, _ := s.start()
			s.wantSize("2Gi")
			interrupt(s)
			s.nextCall(growing)
			assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
			for _, name := range []string{"db-0", "db-1", "db-2"} {
				assert.Len(t, get(t, t.Context(), s.pods, name).OwnerReferences, 1, name)
			}
		})
	}
}
