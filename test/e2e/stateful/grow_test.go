package stateful_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
)

const (
	restartedAt  = "kubectl.kubernetes.io/restartedAt"
	deleteClaims = `{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Delete"}}}`
)

// startShared leaves a set that others have given a retention policy, restarted, and scaled down from three pods to two.
func (s *site) startShared() (pods, claims []types.UID) {
	s.desired.Spec.Replicas = nil
	s.apply(ours, apply.Created)
	s.edit("admin", deleteClaims)
	s.edit("kubectl", `{"spec":{"template":{"metadata":{"annotations":{"`+restartedAt+`":"noon"}}},"replicas":2}}`) // the scale subresource records an owner only of a count that had one
	s.scale(3)
	eventually(s.t, func(c *assert.CollectT) {
		assert.EqualValues(c, 3, get(c, s.t.Context(), s.sets, "db").Status.UpdatedReplicas)
	})
	s.awaitImages("db:1", "db:1", "db:1")
	s.scale(2)
	require.Equal(s.t, []string{"autoscaler"}, ownersOf(s.live(), "replicas"))
	return s.awaitImages("db:1", "db:1"), s.awaitSizes("1Gi", "1Gi", "1Gi")
}

// assertShared checks what startShared has left, after a growth to size.
func (s *site) assertShared(size string, pods, claims []types.UID) {
	s.t.Helper()
	require.Equal(s.t, pods, s.awaitImages("db:1", "db:1"))
	require.Equal(s.t, claims, s.awaitSizes(size, size, size))
	live := s.live()
	assert.Equal(s.t, size, live.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String())
	assert.EqualValues(s.t, "Delete", live.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted)
	for field, manager := range map[string]string{"replicas": "autoscaler", restartedAt: "kubectl", "volumeClaimTemplates": "ours", "whenDeleted": "admin"} {
		assert.Equal(s.t, []string{manager}, ownersOf(live, field), field)
	}
	s.assertNoTrace()
	eventually(s.t, func(c *assert.CollectT) {
		for _, name := range []string{"data-db-0", "data-db-1", "data-db-2"} {
			assert.True(c, metav1.IsControlledBy(get(c, s.t.Context(), s.claims, name), live), "%s still goes with the set", name)
		}
	})
}

func TestClaimsGrowAndNothingElseChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.desired.Annotations = map[string]string{"release": "1"}
	pods, claims := s.startShared()

	s.wantSize("2Gi")
	dryRun := growing
	dryRun.DryRun = true
	predicted, err := s.try(afterWrites(func(req *http.Request) { t.Errorf("a dry run wrote %s", req.URL) }), dryRun)
	require.NoError(t, err)
	result := s.apply(growing, apply.Recreated)
	assert.Equal(t, []any{predicted.Action, predicted.Changed}, []any{result.Action, result.Changed})
	assert.Equal(t, []string{"spec.volumeClaimTemplates"}, result.Changed)
	assert.Empty(t, result.Warning)
	s.assertShared("2Gi", pods, claims)

	s.apply(growing, apply.Unchanged)
	s.desired.Annotations = nil
	assert.Empty(t, s.apply(growing, apply.Updated).Object.Annotations, "our own fields still go when we drop them")
}

func TestOnlyTheSetsOwnSmallerClaimsGrow(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.desired.Spec.Replicas = new(int32(2))
	s.desired.Spec.VolumeClaimTemplates = append(s.desired.Spec.VolumeClaimTemplates, s.template("logs"))
	for name, size := range map[string]string{"data-db-0": "1Gi", "data-db-1": "5Gi", "data-db-2024": "1Gi", "data-db-old-0": "1Gi"} {
		claim := s.template(name)
		claim.Spec.Resources.Requests["storage"] = resource.MustParse(size)
		_, err := s.claims.Create(t.Context(), &claim, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	s.apply(ours, apply.Created)
	s.awaitSizes("1Gi", "5Gi", "1Gi", "1Gi", "1Gi", "1Gi")
	s.wantSize("2Gi")
	s.apply(growing, apply.Recreated)
	s.awaitSizes("2Gi", "5Gi", "1Gi", "1Gi", "1Gi", "1Gi")
}

func TestANewImageAndMorePodsInTheSameRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	s.wantSize("2Gi")
	s.wantImage("db:2")
	s.desired.Spec.Replicas = new(int32(4))
	opts := growing
	opts.Diff = true
	assert.Regexp(t, "(?s)replicas.*db:2.*2Gi", s.apply(opts, apply.Recreated).Diff.String())
	s.awaitImages("db:2", "db:2", "db:2", "db:2")
	s.awaitSizes("2Gi", "2Gi", "2Gi", "2Gi")
	s.assertNoTrace()
}

func TestASetThatEarlierCodeMadeGrowsInTheCallThatTakesItOver(t *testing.T) {
	t.Parallel()
	for name, adopt := range map[string][]string{"shared": nil, "adopted": {"manager"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.desired.Spec.Replicas, s.desired.Annotations = new(int32(1)), map[string]string{"earlier": "yes"}
			_, err := s.sets.Create(t.Context(), s.desired, metav1.CreateOptions{FieldManager: "manager"})
			require.NoError(t, err)
			pods := s.awaitImages("db:1")
			s.awaitSizes("1Gi")

			s.wantSize("2Gi")
			s.desired.Annotations = nil
			live := s.apply(apply.Options{FieldManager: "ours", GrowClaims: true, AdoptOnce: adopt}, apply.Recreated).Object
			assert.Equal(t, adopt == nil, live.Annotations["earlier"] == "yes")
			assert.Equal(t, []string{"ours"}, ownersOf(live, "volumeClaimTemplates"))
			assert.Equal(t, pods, s.awaitImages("db:1"))
			s.awaitSizes("2Gi")
			s.assertNoTrace()
		})
	}
}

func TestAPartitionHoldsThroughAGrowth(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	before, _ := s.start()
	s.wantPartition(2)
	s.wantImage("db:2")
	for _, size := range []string{"2Gi", "3Gi"} { // the canary begins with the first growth, and is under way in the second
		s.wantSize(size)
		s.apply(growing, apply.Recreated)
		assert.Equal(t, before[:2], s.awaitImages("db:1", "db:1", "db:2")[:2])
		s.deletePod("db-0")
		before = s.awaitImages("db:1", "db:1", "db:2")
		s.awaitSizes(size, size, size)
		s.assertNoTrace()
	}
}

// lateBinding makes claims wait for [site.bind], as they would for a pod that is not scheduled yet.
func lateBinding(class *storagev1.StorageClass) {
	class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
}

func (s *site) bind(names ...string) {
	for _, name := range names {
		eventually(s.t, func(c *assert.CollectT) {
			patch := `{"metadata":{"annotations":{"volume.kubernetes.io/selected-node":"node-0"}}}`
			claim, err := s.claims.Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			require.NoError(c, err)
			assert.Equal(c, corev1.ClaimBound, claim.Status.Phase)
		})
	}
}

func TestAScaleUpDuringAGrowthEndsRight(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"/persistentvolumeclaims/", "/secrets/"} {
		t.Run("after a write to "+strings.Trim(moment, "/"), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lateBinding)
			s.desired.Spec.Replicas = nil
			s.apply(ours, apply.Created)
			s.bind("data-db-0")
			first := s.awaitImages("db:1")

			s.wantSize("2Gi")
			scaleUp := sync.OnceFunc(func() {
				s.scale(2)
				s.awaitImages("db:1", "db:1")
			})
			_, err := s.try(afterWrites(func(req *http.Request) {
				if strings.Contains(req.URL.Path, moment) {
					scaleUp()
				}
			}), growing)
			require.ErrorContains(t, err, `data-db-1 of the template "data" cannot grow to 2Gi: it is not bound`)
			s.assertNoTrace()

			s.bind("data-db-1")
			s.apply(growing, apply.Recreated)
			s.awaitSizes("2Gi", "2Gi")
			assert.Equal(t, first[0], s.awaitImages("db:1", "db:1")[0])
		})
	}
}

// A set that is still scaling up makes claims without any change to its spec, so no precondition notices.
func TestAClaimThatTheOldSetMakesAtTheLastMomentGrowsToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, lateBinding)
	s.desired.Spec.Replicas = new(int32(2))
	late := s.template("data-db-1")
	s.wantImage("unready:1") // so that the controller stops at the first pod
	s.apply(ours, apply.Created)
	s.bind("data-db-0")

	s.wantSize("2Gi")
	_, err := s.try(afterWrites(func(req *http.Request) {
		if deletesTheSet(req) {
			_, err := s.claims.Create(t.Context(), &late, metav1.CreateOptions{})
			require.NoError(t, err)
		}
	}), growing)
	require.ErrorContains(t, err, "left for the next call")

	s.wantImage("db:2")
	_, err = s.try(cluster.Client, growing)
	require.ErrorContains(t, err, "data-db-1")
	assert.Equal(t, "db:2", s.live().Spec.Template.Spec.Containers[0].Image, "the claim holds up no update")

	s.bind("data-db-1")
	cached := apply.Cached(s.sets, func(string) (*appsv1.StatefulSet, error) { return s.live(), nil }, &apply.Memo{TrustCache: true})
	_, err = apply.CreateOrUpdate(t.Context(), cached, s.desired, growing)
	require.NoError(t, err)
	s.awaitSizes("2Gi", "2Gi")
	s.assertNoTrace()
}

func TestWhatClaimsCannotFollowIsRefusedBeforeTheFirstWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fixed := newSite(t, func(class *storagev1.StorageClass) { class.AllowVolumeExpansion = nil })
	logs := s.template("logs")
	logs.Spec.StorageClassName = &fixed.ns
	s.desired.Spec.Replicas, s.desired.Spec.VolumeClaimTemplates = new(int32(1)), append(s.desired.Spec.VolumeClaimTemplates, logs)
	s.apply(ours, apply.Created)
	s.awaitSizes("1Gi", "1Gi")

	s.wantSize("2Gi") // which alone would be fine
	s.wantImage("db:2")
	base := s.desired
	sized := func(size string) func(*appsv1.StatefulSetSpec) {
		return func(spec *appsv1.StatefulSetSpec) {
			spec.VolumeClaimTemplates[1].Spec.Resources.Requests["storage"] = resource.MustParse(size)
		}
	}
	for message, change := range map[string]func(*appsv1.StatefulSetSpec){
		`"logs" gets smaller, from 1Gi to 512Mi`:    sized("512Mi"),
		`"logs" cannot grow to 2Gi.*support resize`: sized("2Gi"),
		`"logs" gets another storage class`:         func(spec *appsv1.StatefulSetSpec) { spec.VolumeClaimTemplates[1].Spec.StorageClassName = nil },
		`"logs" is removed`:                         func(spec *appsv1.StatefulSetSpec) { spec.VolumeClaimTemplates = spec.VolumeClaimTemplates[:1] },
		`"wal" is added`: func(spec *appsv1.StatefulSetSpec) {
			spec.VolumeClaimTemplates = append(spec.VolumeClaimTemplates, s.template("wal"))
		},
		`"logs" changes in more than its size`: func(spec *appsv1.StatefulSetSpec) {
			spec.VolumeClaimTemplates[1].Spec.AccessModes[0] = corev1.ReadWriteMany
		},
		`spec.serviceName.*more than the sizes`:      func(spec *appsv1.StatefulSetSpec) { spec.ServiceName = "other" },
		`volumeClaimTemplates.*more than the sizes`:  func(spec *appsv1.StatefulSetSpec) { spec.VolumeClaimTemplates[1].Labels = map[string]string{"a": "b"} },
		`could not be validated.*spec.replicas: Inv`: func(spec *appsv1.StatefulSetSpec) { spec.Replicas = new(int32(-1)) },
	} {
		s.desired = base.DeepCopy()
		change(&s.desired.Spec)
		_, err := s.try(afterWrites(func(req *http.Request) { t.Errorf("%s: wrote %s", message, req.URL) }), growing)
		require.Error(t, err, message)
		assert.Regexp(t, message, err.Error())
	}
}

func TestWithoutGrowClaims(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, _ := s.start()
	s.wantSize("2Gi")
	_, err := s.try(cluster.Client, ours)
	assert.ErrorAs(t, err, new(*apply.ImmutableError))
	assert.ErrorContains(t, err, "Options.GrowClaims")

	recreating := recreating
	result := s.apply(recreating, apply.Recreated)
	assert.Equal(t, []string{"spec.volumeClaimTemplates"}, result.Changed)
	assert.Contains(t, result.Warning, "only new claims get the new size")
	s.awaitSizes("1Gi", "1Gi", "1Gi")

	s.desired.Spec.ServiceName = "renamed"
	result = s.apply(recreating, apply.Recreated)
	assert.Equal(t, []string{"spec.serviceName"}, result.Changed)
	assert.Empty(t, result.Warning)

	t.Log("the two options together")
	s.desired.Spec.ServiceName, recreating.GrowClaims = "again", true
	s.wantSize("3Gi")
	assert.Equal(t, "again", s.apply(recreating, apply.Recreated).Object.Spec.ServiceName)
	s.awaitSizes("3Gi", "3Gi", "3Gi")
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	s.assertNoTrace()

	s.desired.Spec.VolumeClaimTemplates[0].Spec.StorageClassName, recreating.GrowClaims = new("absent"), false
	assert.Contains(t, s.apply(recreating, apply.Recreated).Warning, `"data" gets another storage class`)
}

func TestAQuotaThatEndsHalfWayLeavesTheRestToTheNextCall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pods, _ := s.start()
	quotas := cluster.Client.CoreV1().ResourceQuotas(s.ns)
	limit := func(size string) {
		hard := corev1.ResourceList{corev1.ResourceRequestsStorage: resource.MustParse(size)}
		_, err := apply.CreateOrUpdate(t.Context(), quotas, &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "disk"}, Spec: corev1.ResourceQuotaSpec{Hard: hard}}, ours)
		require.NoError(t, err)
		eventually(t, func(c *assert.CollectT) {
			status := get(c, t.Context(), quotas, "disk").Status
			assert.True(c, len(status.Used) > 0 && status.Hard.Name(corev1.ResourceRequestsStorage, "").String() == size)
		})
	}
	limit("4Gi")
	s.wantSize("2Gi")
	_, err := s.try(cluster.Client, growing)
	require.ErrorContains(t, err, "exceeded quota")
	s.assertNoTrace()

	limit("6Gi")
	eventually(t, func(c *assert.CollectT) { // admission has a cache of its own
		_, err := s.try(cluster.Client, growing)
		assert.NoError(c, err)
	})
	s.awaitSizes("2Gi", "2Gi", "2Gi")
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

func TestAGrowthNeedsTheDocumentedRightsAndAsksForThemFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startCanary()
	s.wantSize("2Gi")
	user := cluster.NewUser(t, rule("apps", "statefulsets", "get", "create", "patch"))
	client := kubernetes.NewForConfigOrDie(user.Config)
	for _, missing := range []rbacv1.PolicyRule{
		rule("", "persistentvolumeclaims", "list"), rule("", "persistentvolumeclaims", "patch"), rule("apps", "controllerrevisions", "get"),
		rule("", "secrets", "get", "create", "patch", "delete"), rule("apps", "statefulsets", "delete"),
	} {
		_, err := s.try(client, growing)
		require.True(t, apierrors.IsForbidden(err), "%v", err)
		assert.ErrorContains(t, err, missing.Resources[0])
		s.awaitSizes("1Gi", "1Gi", "1Gi")
		user.Grant(t, missing)
	}
	_, err := s.try(client, growing)
	require.NoError(t, err)
	s.awaitSizes("2Gi", "2Gi", "2Gi")
}

func TestAChildsClaimsGrow(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	owner, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	c, err := apply.NewCluster(cluster.Dynamic, cluster.Mapper(), apply.ClusterOptions{})
	require.NoError(t, err)
	applier, err := children.New(c, children.Options{FieldManager: "ours", Kinds: []apply.Object{&appsv1.StatefulSet{}, &corev1.Secret{}}})
	require.NoError(t, err)
	pass := func() (string, error) {
		set := applier.For(owner)
		if _, err := children.Apply(t.Context(), set, s.desired, apply.Options{GrowClaims: true}); err != nil {
			return "", err
		}
		report, err := set.Prune(t.Context())
		return fmt.Sprint(report.Changes()), err
	}
	_, err = pass()
	require.NoError(t, err)
	pods := s.awaitImages("db:1", "db:1", "db:1")
	s.awaitSizes("1Gi", "1Gi", "1Gi")

	s.wantSize("2Gi")
	changes, err := pass()
	require.NoError(t, err)
	assert.Contains(t, changes, "recreated (spec.volumeClaimTemplates)")
	s.awaitSizes("2Gi", "2Gi", "2Gi")
	assert.Equal(t, pods, s.awaitImages("db:1", "db:1", "db:1"))
	assert.True(t, metav1.IsControlledBy(s.live(), owner))
	s.assertNoTrace()

	s.edit("admin", `{"metadata":{"annotations":{"oarlock-go.github.io/keep":"true"}}}`)
	s.wantSize("3Gi")
	_, err = pass()
	assert.ErrorContains(t, err, "keep annotation")
	s.awaitSizes("2Gi", "2Gi", "2Gi")
}
