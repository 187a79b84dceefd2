package stateful_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// eachWrite calls grow with a larger size and a later write each time, until it reports that there was no such write.
func eachWrite(t *testing.T, atLeast int, grow func(n int, size string) (killed bool)) {
	n := 1
	for ; grow(n, fmt.Sprintf("%dGi", n+1)); n++ {
		require.False(t, t.Failed(), "killed after write %d", n)
		require.Less(t, n, 30)
	}
	require.Greater(t, n, atLeast)
	t.Logf("killed after each of %d writes", n-1)
}

func TestAKillAtAnyWriteOfAGrowthLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, claims := s.startShared()
	eachWrite(t, 12, func(n int, size string) bool {
		s.wantSize(size)
		killed := s.killedAfter(growing, nth(n))
		s.nextCall(growing)
		s.assertShared(size, pods, claims)
		return killed
	})

	t.Log("nothing shapes a later set of that name")
	require.NoError(t, s.sets.Delete(t.Context(), "db", metav1.DeleteOptions{}))
	later := s.apply(growing, apply.Created).Object
	assert.EqualValues(t, 1, *later.Spec.Replicas)
	assert.Empty(t, later.Spec.Template.Annotations)
}

func TestAKillAtAnyWriteOfAGrowthKeepsACanary(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.desired.Spec.Replicas = new(int32(2))
	s.wantPolicy("Delete", "Delete")
	s.apply(ours, apply.Created)
	s.awaitImages("db:1", "db:1")
	claims := s.awaitSizes("1Gi", "1Gi")
	s.wantPartition(1)
	s.wantImage("db:2")
	s.apply(ours, apply.Updated)
	pods := s.awaitImages("db:1", "db:2")
	eachWrite(t, 11, func(n int, size string) bool {
		s.wantSize(size)
		killed := s.killedAfter(growing, nth(n))
		s.nextCall(growing)
		require.Equal(t, pods, s.awaitImages("db:1", "db:2"))
		require.Equal(t, claims, s.awaitSizes(size, size))
		s.assertNoTrace()
		s.deletePod("db-0")
		pods = s.awaitImages("db:1", "db:2")
		return killed
	})
}

func TestTheCallAfterAKillMayWantSomethingElse(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, claims := s.startShared()

	t.Log("a larger size")
	s.wantSize("2Gi")
	require.True(t, s.killedAfter(growing, deletesTheSet))
	s.wantSize("3Gi")
	s.nextCall(growing)
	s.assertShared("3Gi", pods, claims)

	t.Log("a rollback, which the claims cannot follow any more")
	s.wantSize("4Gi")
	require.True(t, s.killedAfter(growing, deletesTheSet))
	s.wantSize("3Gi")
	eventually(t, func(c *assert.CollectT) {
		_, err := s.try(cluster.Client, growing)
		assert.ErrorContains(c, err, "gets smaller, from 4Gi to 3Gi")
	})
	s.wantSize("4Gi")
	s.nextCall(ours)
	s.assertShared("4Gi", pods, claims)

	t.Log("a rollback while the old set is still there")
	s.wantSize("5Gi")
	require.True(t, s.killedAfter(growing, func(*http.Request) bool {
		return s.live().Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == "Retain"
	}))
	s.wantSize("4Gi")
	s.nextCall(ours)
	s.assertNoTrace()
	assert.EqualValues(t, "Delete", s.live().Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted)
	assert.Equal(t, []string{"admin"}, ownersOf(s.live(), "whenDeleted"))
}

func TestReplicasThatGrowAtOnceLoseNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, claims := s.startShared()
	for _, size := range []string{"2Gi", "3Gi", "4Gi", "5Gi"} {
		s.wantSize(size)
		var replicas sync.WaitGroup
		for range 3 {
			replicas.Go(func() { _, _ = s.try(cluster.Client, growing) }) // a work queue would retry
		}
		replicas.Wait()
		s.nextCall(growing)
		s.assertShared(size, pods, claims)
	}
}

func TestASlowReplicaLeavesNoBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, claims := s.startShared()
	s.wantSize("2Gi")
	var fast sync.WaitGroup
	deletedBackup, resume := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	overtake := sync.OnceFunc(func() {
		pause := sync.OnceFunc(func() { close(deletedBackup); <-resume })
		fast.Go(func() {
			_, _ = s.try(afterWrites(func(req *http.Request) {
				if req.Method == http.MethodDelete && strings.Contains(req.URL.Path, "/secrets/") {
					pause()
				}
			}), growing)
			pause()
		})
		<-deletedBackup
	})
	stored := false
	slow := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/secrets/") && !req.URL.Query().Has("dryRun") {
			overtake()
			stored = true
		}
		response, err := next.RoundTrip(req)
		if stored && req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, "/statefulsets/db") {
			release() // the fast replica finishes just after the slow one has seen it at work
			fast.Wait()
		}
		return response, err
	})
	_, _ = s.try(kubernetes.NewForConfigOrDie(slow), growing)
	release()
	fast.Wait()
	require.True(t, stored)
	s.nextCall(growing)
	s.assertShared("2Gi", pods, claims)
}

// admit has a webhook see each such write in the namespace, some time after it returns.
func (s *site) admit(resource string, write registrationv1.OperationType, mutate func(*admissionv1.AdmissionRequest) (jsonPatch string)) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(s.t, json.NewDecoder(req.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if patch := mutate(review.Request); patch != "" {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		assert.NoError(s.t, json.NewEncoder(w).Encode(review))
	}))
	s.t.Cleanup(server.Close)
	_, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(s.t.Context(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.ns},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "policy.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.ns}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{write},
				Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(s.t, err)
}

// holdUpAPod makes admission hold up the first such write of a pod that has a controller, until that set is gone or the limit
// has passed. It calls cause, and returns once the write has arrived.
func (s *site) holdUpAPod(write registrationv1.OperationType, limit time.Duration, cause func()) {
	var active, arrived atomic.Bool
	s.admit("pods", write, func(req *admissionv1.AdmissionRequest) (jsonPatch string) {
		active.Store(true)
		var pod corev1.Pod
		assert.NoError(s.t, json.Unmarshal(req.Object.Raw, &pod))
		if owner := metav1.GetControllerOf(&pod); owner != nil && !*req.DryRun && !arrived.Swap(true) {
			for start := time.Now(); time.Since(start) < limit; time.Sleep(20 * time.Millisecond) {
				if set, err := s.sets.Get(s.t.Context(), "db", metav1.GetOptions{}); err != nil || set.UID != owner.UID {
					break
				}
			}
		}
		return ""
	})
	probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: s.desired.Spec.Template.Spec}
	eventually(s.t, func(c *assert.CollectT) {
		_, err := s.pods.Create(s.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(c, err)
		_, err = s.pods.Patch(s.t.Context(), "db-0", types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(c, err == nil && active.Load())
	})
	cause()
	eventually(s.t, func(c *assert.CollectT) { assert.True(c, arrived.Load()) })
}

// After it has created a pod, the controller gives the pod's claims a reference to the set, even if that has gone since.
func TestAPodThatIsBeingCreatedDuringTheDeleteKeepsItsClaim(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]apply.Options{"GrowClaims": growing, "Recreate": recreating} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			_, claims := s.start()
			s.edit("admin", deleteClaims)
			s.awaitImages("db:1", "db:1", "db:1")
			s.holdUpAPod(registrationv1.Create, 2*time.Second, func() { require.NoError(t, s.pods.Delete(t.Context(), "db-0", metav1.DeleteOptions{})) })
			s.wantSize("2Gi")
			require.True(t, s.killedAfter(opts, deletesTheSet))
			assert.Never(t, func() bool {
				claim, err := s.claims.Get(t.Context(), "data-db-0", metav1.GetOptions{})
				return apierrors.IsNotFound(err) || err == nil && claim.DeletionTimestamp != nil
			}, 3*time.Second, 50*time.Millisecond)
			s.nextCall(opts)
			s.awaitImages("db:1", "db:1", "db:1")
			assert.Equal(t, claims[0], get(t, t.Context(), s.claims, "data-db-0").UID)
			assert.EqualValues(t, "Delete", s.live().Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted)
			s.assertNoTrace()
		})
	}
}

func TestAPodThatIsBeingAdoptedOutlivesTheNextReplacement(t *testing.T) {
	t.Parallel()
	for _, readable := range []string{"pods", "configmaps"} {
		t.Run("by a client that may list "+readable, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			user := cluster.NewUser(t, rule("apps", "statefulsets", "get", "create", "patch", "delete"), rule("", readable, "list"))
			pods, _ := s.start()
			s.holdUpAPod(registrationv1.Update, 6*time.Second, func() {
				s.desired.Spec.ServiceName = "first"
				s.apply(recreating, apply.Recreated)
			})
			s.desired.Spec.ServiceName = "second"
			_, err := s.try(kubernetes.NewForConfigOrDie(user.Config), recreating)
			require.NoError(t, err)
			assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
		})
	}
}

func TestAGrowthRestartsNoPodForAPolicyThatActsOnCreates(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, _ := s.start()
	s.admit("statefulsets", registrationv1.Create, func(*admissionv1.AdmissionRequest) string {
		return `[{"op":"add","path":"/spec/template/spec/enableServiceLinks","value":false}]`
	})
	probe := s.desired.DeepCopy()
	probe.Name = "probe"
	eventually(t, func(c *assert.CollectT) {
		admitted, err := s.sets.Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(c, err == nil && admitted.Spec.Template.Spec.EnableServiceLinks != nil)
	})
	s.wantSize("2Gi")
	_, err := s.try(afterWrites(func(req *http.Request) { t.Errorf("wrote %s", req.URL) }), growing)
	require.ErrorContains(t, err, "pod template")
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))

	t.Log("the advice works")
	s.wantSize("1Gi")
	s.desired.Spec.Template.Spec.EnableServiceLinks = new(false)
	s.apply(growing, apply.Updated)
	s.wantSize("2Gi")
	s.apply(growing, apply.Recreated)
}

func TestABackupBringsBackNoOwnerThatHasLetGo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	owners := cluster.Client.CoreV1().ConfigMaps(s.ns)
	owner, err := owners.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.desired.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.Name, UID: owner.UID}}
	s.wantPolicy("Delete", "Retain")
	pods, claims := s.start()
	s.wantSize("2Gi")
	require.True(t, s.killedAfter(growing, deletesTheSet))
	eventually(t, func(c *assert.CollectT) {
		_, err := s.sets.Get(t.Context(), "db", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})
	require.NoError(t, owners.Delete(t.Context(), "owner", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	eventually(t, func(c *assert.CollectT) {
		_, err := owners.Get(t.Context(), "owner", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})

	s.desired.OwnerReferences = nil
	_, err = s.try(afterWrites(func(*http.Request) {
		require.Empty(t, s.live().OwnerReferences, "the garbage collector would take the set, its pods and its claims")
	}), growing)
	require.NoError(t, err)
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	assert.Equal(t, claims, s.awaitSizes("2Gi", "2Gi", "2Gi"))
}
