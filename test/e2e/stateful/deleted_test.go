package stateful_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
)

// wantOwner makes the desired set depend on a new ConfigMap, "owner".
func (s *site) wantOwner() {
	owner, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Create(s.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	require.NoError(s.t, err)
	s.desired.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
}

func (s *site) awaitNoSet() {
	eventually(s.t, func(c *assert.CollectT) {
		_, err := s.sets.Get(s.t.Context(), "db", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})
}

func (s *site) awaitRefusal(text string) {
	eventually(s.t, func(c *assert.CollectT) {
		_, err := s.try(cluster.Client, growing)
		assert.ErrorContains(c, err, text)
	})
}

func TestAKillAtAnyWriteLeavesThePodsOfAnOwnedSetAsTheyWere(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantOwner()
	s.desired.Spec.Replicas = new(int32(2))
	s.apply(ours, apply.Created)
	pods, claims := s.awaitImages("db:1", "db:1"), s.awaitSizes("1Gi", "1Gi")
	eachWrite(t, 12, func(n int, size string) bool {
		s.wantSize(size)
		killed := s.killedAfter(growing, nth(n))
		s.nextCall(growing)
		require.Equal(t, pods, s.awaitImages("db:1", "db:1"))
		require.Equal(t, claims, s.awaitSizes(size, size))
		s.assertNoTrace()
		return killed
	})
}

func TestPodsGoWithAnOwnerThatIsDeletedWhileTheSetIsAbsent(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]apply.Options{"GrowClaims": growing, "Recreate": recreating} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.wantOwner()
			_, claims := s.start()
			s.wantSize("2Gi")
			require.True(t, s.killedAfter(opts, deletesTheSet))
			s.awaitNoSet()
			require.NoError(t, cluster.Client.CoreV1().ConfigMaps(s.ns).Delete(t.Context(), "owner", metav1.DeleteOptions{}))
			eventually(t, func(c *assert.CollectT) {
				pods, err := s.pods.List(t.Context(), metav1.ListOptions{})
				require.NoError(c, err)
				secrets, err := cluster.Client.CoreV1().Secrets(s.ns).List(t.Context(), metav1.ListOptions{})
				require.NoError(c, err)
				assert.Zero(c, len(pods.Items)+len(secrets.Items))
			})
			assert.Equal(t, claims[0], get(t, t.Context(), s.claims, "data-db-0").UID)
		})
	}
}

func TestASetThatIsDeletedAfterAKillShapesNoLaterOne(t *testing.T) {
	t.Parallel()
	patches := func(path string) func(*site, *http.Request) bool {
		return func(_ *site, req *http.Request) bool {
			return req.Method == http.MethodPatch && strings.Contains(req.URL.Path, path)
		}
	}
	creates := func(s *site, req *http.Request) bool {
		return patches("/statefulsets/")(s, req) && s.live().Annotations["oarlock-go.github.io/recreate"] == "v1:created"
	}
	for name, test := range map[string]struct {
		owned bool
		last  func(*site, *http.Request) bool
	}{
		"the old set":                {false, patches("/secrets/")},
		"the new set":                {false, creates},
		"the old set, with an owner": {true, patches("/pods/db-1")},
		"the new set, with an owner": {true, creates},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			if test.owned {
				s.wantOwner()
			}
			s.desired.Spec.Replicas = nil
			s.apply(ours, apply.Created)
			s.scale(3)
			pods, claims := s.awaitImages("db:1", "db:1", "db:1"), s.awaitSizes("1Gi", "1Gi", "1Gi")
			s.wantSize("2Gi")
			require.True(t, s.killedAfter(growing, func(req *http.Request) bool { return test.last(s, req) }))
			s.awaitImages("db:1", "db:1", "db:1")
			require.NoError(t, s.sets.Delete(t.Context(), "db", metav1.DeleteOptions{}))

			s.wantSize("1Gi")
			s.wantPolicy("Retain", "Delete") // an old pod that it adopted would take its claim with it
			if test.owned {
				s.awaitRefusal("delete them to start afresh")
				require.NoError(t, s.pods.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			}
			var later apply.Result[*appsv1.StatefulSet]
			eventually(t, func(c *assert.CollectT) { // as a work queue would, while the garbage collector is behind
				var err error
				later, err = s.try(cluster.Client, growing)
				assert.NoError(c, err)
			})
			assert.Equal(t, apply.Created, later.Action)
			assert.Contains(t, later.Warning, "was deleted")
			assert.EqualValues(t, 1, *later.Object.Spec.Replicas)
			assert.NotEqual(t, pods[0], s.awaitImages("db:1")[0])
			assert.Equal(t, claims, s.awaitSizes("2Gi", "2Gi", "2Gi"))
			s.assertNoTrace()
		})
	}
}

func TestAnOwnedSetGrowsWithoutRightsOnPodsOrRevisions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.wantOwner()
	pods, _ := s.start()
	user := cluster.NewUser(t, rule("apps", "statefulsets", "get", "create", "patch", "delete"),
		rule("", "persistentvolumeclaims", "list", "patch"), rule("", "secrets", "get", "create", "patch", "delete"))
	for _, size := range []string{"2Gi", "3Gi"} {
		s.wantSize(size)
		_, err := s.try(kubernetes.NewForConfigOrDie(user.Config), growing)
		require.NoError(t, err)
		require.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
		s.awaitSizes(size, size, size)
		s.assertNoTrace()
		user.Grant(t, rule("", "pods", "list"))
	}
}
