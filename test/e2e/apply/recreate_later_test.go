package apply_test

import (
	"net/http"
	goruntime "runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// awaitUpdated waits until the set has three ready pods, of which that many are of its latest revision.
func awaitUpdated(t *testing.T, sets apply.Client[*appsv1.StatefulSet], updated int32) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		set := mustGet(t, sets, "app")
		require.Equal(c, set.Generation, set.Status.ObservedGeneration)
		require.Equal(c, []int32{3, updated}, []int32{set.Status.ReadyReplicas, set.Status.UpdatedReplicas})
	})
}

func TestRecreateDoesNotTakePodsPastAPartition(t *testing.T) {
	t.Parallel()
	sets, desired := cluster.Client.AppsV1().StatefulSets(cluster.Namespace(t)), database()
	desired.Spec.Replicas = new(int32(3))
	desired.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))}
	desired.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
	}
	mustApply(t, sets, desired, ours, apply.Created)
	awaitUpdated(t, sets, 3)
	desired.Spec.ServiceName = "at-rest"
	uid := mustApply(t, sets, desired, recreating, apply.Recreated).Object.UID
	awaitUpdated(t, sets, 3)

	desired.Spec.Template.Spec.Containers[0].Image = "app:2"
	renamed := desired.DeepCopy()
	renamed.Spec.ServiceName = "renamed"
	_, err := apply.CreateOrUpdate(t.Context(), sets, renamed, recreating)
	require.ErrorContains(t, err, "partition", "a canary that begins in the same call")

	mustApply(t, sets, desired, ours, apply.Updated)
	awaitUpdated(t, sets, 1)
	_, err = apply.CreateOrUpdate(t.Context(), sets, renamed, recreating)
	require.ErrorContains(t, err, "partition", "a canary that is under way")
	assert.Equal(t, uid, mustGet(t, sets, "app").UID)

	renamed.Spec.UpdateStrategy.RollingUpdate = nil
	mustApply(t, sets, renamed, recreating, apply.Recreated)
}

func TestRecreateRefusesASelectorThatOnlyTheTemplateMatches(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	sets, desired := cluster.Client.AppsV1().StatefulSets(ns), database()
	desired.Spec.Replicas, desired.Spec.UpdateStrategy.Type = new(int32(3)), appsv1.OnDeleteStatefulSetStrategyType
	mustApply(t, sets, desired, ours, apply.Created)
	awaitUpdated(t, sets, 3)
	desired.Spec.Template.Labels["tier"] = "db"
	mustApply(t, sets, desired, ours, apply.Updated)

	desired.Spec.Selector.MatchLabels["tier"] = "db"
	_, err := apply.CreateOrUpdate(t.Context(), sets, desired, recreating)
	require.ErrorContains(t, err, "selector does not match")

	awaitUpdated(t, sets, 0)
	require.NoError(t, cluster.Client.CoreV1().Pods(ns).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	before := settledUIDs(t, ns)
	mustApply(t, sets, desired, recreating, apply.Recreated)
	assert.Equal(t, before, settledUIDs(t, ns))
}

func TestASlowReplicaDoesNotUndoWhatFollowedTheRecreate(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	sets, desired := cluster.Client.AppsV1().StatefulSets(ns), database()
	mustApply(t, sets, desired, ours, apply.Created)
	scaleAndRestart(t, ns)
	desired.Spec.ServiceName = "renamed"
	slow := afterWrite(5, func() { // the delete
		nextCall(t, sets, desired, recreating)
		_, err := sets.Patch(t.Context(), "app", types.MergePatchType, []byte(`{"spec":{"replicas":5}}`), metav1.PatchOptions{FieldManager: "autoscaler"}, "scale")
		require.NoError(t, err)
	})
	mustApply(t, slow.AppsV1().StatefulSets(ns), desired, recreating, apply.Recreated)
	live := mustGet(t, sets, "app")
	assert.EqualValues(t, 5, *live.Spec.Replicas)
	assertNoTrace(t, live)
}

// madeByHandAfterAKill leaves a backup with the password "generated", and a Secret that someone else has made in the old one's place.
func madeByHandAfterAKill(t *testing.T, password string) apply.Client[*corev1.Secret] {
	ns := cluster.Namespace(t)
	secrets := cluster.Client.CoreV1().Secrets(ns)
	mustApply(t, secrets, sealed("old", "generated"), keepingPassword, apply.Created)
	require.True(t, killedAfterWrite(4, func(c kubernetes.Interface) {
		_, _ = apply.CreateOrUpdate(t.Context(), c.CoreV1().Secrets(ns), sealed("new", "second"), keepingPassword)
	}))
	eventually(t, func(c *assert.CollectT) {
		_, err := secrets.Create(t.Context(), sealed("new", password), metav1.CreateOptions{FieldManager: "kubectl"})
		assert.NoError(c, err)
	})
	return secrets
}

func TestAnObjectRestoredByHandAfterAKillEndsItsBackup(t *testing.T) {
	t.Parallel()
	secrets := madeByHandAfterAKill(t, "generated")
	assert.Equal(t, "generated", string(nextCall(t, secrets, sealed("new", "third"), keepingPassword).Data["password"]))

	require.NoError(t, secrets.Delete(t.Context(), "app", metav1.DeleteOptions{}))
	assert.Equal(t, "fourth", string(nextCall(t, secrets, sealed("new", "fourth"), keepingPassword).Data["password"]))
}

func TestAnotherPasswordMadeAfterAKillCostsNeither(t *testing.T) {
	t.Parallel()
	secrets := madeByHandAfterAKill(t, "by hand")
	_, err := apply.CreateOrUpdate(t.Context(), secrets, sealed("new", "third"), keepingPassword)
	assert.ErrorContains(t, err, "delete it to get the earlier values back, or the Secret oarlock-backup-v1-")
	assert.Equal(t, "by hand", string(mustGet(t, secrets, "app").Data["password"]))

	require.NoError(t, secrets.Delete(t.Context(), "app", metav1.DeleteOptions{}))
	assert.Equal(t, "generated", string(nextCall(t, secrets, sealed("new", "fourth"), keepingPassword).Data["password"]))
}

// The garbage collector learns of a new kind only after up to 30 s, and until then the old object stays.
func TestRecreateOfAKindThatWasJustInstalledLosesNothing(t *testing.T) {
	t.Parallel()
	installKind(t, "Newcomer", `spec: {type: object, properties: {note: {type: string},
		engine: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: Value is immutable}]}}}`)
	ns, from, to := cluster.Namespace(t), customObject(t, "Newcomer", "spec: {engine: a}"), customObject(t, "Newcomer", "spec: {engine: b}")
	c, claims := clientFor(t, ns, from, to), cluster.Client.CoreV1().PersistentVolumeClaims(ns)
	owner := mustApply(t, c, from, ours, apply.Created).Object
	jsonPatch(t, c, `{op: add, path: /spec/note, value: theirs}`)
	claim := claimTemplate("data")
	claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	mustApply(t, claims, &claim, apply.Options{FieldManager: "its-operator"}, apply.Created)

	assert.Equal(t, map[string]any{"engine": "b", "note": "theirs"}, specOf(nextCall(t, c, to, recreating)))
	kept := mustGet(t, claims, "data")
	assert.Nil(t, kept.DeletionTimestamp)
	assert.Empty(t, kept.OwnerReferences)
}

// futureGizmo is a Go type with a struct that its CRD does not have yet.
type futureGizmo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Engine string `json:"engine"`
		Future struct {
			Mode string `json:"mode,omitempty"`
		} `json:"future,omitempty"` //nolint:modernize // as kubebuilder wrote it for years
	} `json:"spec"`
}

func (g *futureGizmo) DeepCopyObject() runtime.Object {
	out := *g
	g.DeepCopyInto(&out.ObjectMeta)
	return &out
}

func TestAGoTypeThatIsNewerThanItsCRDIsRecreated(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	gizmos := apply.Dynamic[*futureGizmo](cluster.Dynamic.Resource(installCollectedGizmos(t)).Namespace(ns))
	desired := &futureGizmo{TypeMeta: gizmoType, ObjectMeta: metav1.ObjectMeta{Name: "app"}}
	desired.Spec.Engine = "a"
	mustApply(t, gizmos, desired, ours, apply.Created)
	desired.Spec.Engine = "b"
	mustApply(t, gizmos, desired, recreating, apply.Recreated)

	desired.Spec.Engine, desired.Spec.Future.Mode = "c", "set"
	uid := mustGet(t, gizmos, "app").UID
	_, err := apply.CreateOrUpdate(t.Context(), gizmos, desired, recreating)
	assert.ErrorContains(t, err, "future")
	assert.Equal(t, uid, mustGet(t, gizmos, "app").UID)
}

// killedInTheGap ends call's goroutine once the server has said that the object at that path is gone.
func killedInTheGap(t *testing.T, path string, call func(kubernetes.Interface) error) {
	client := kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if err == nil && response.StatusCode == http.StatusNotFound && strings.HasSuffix(req.URL.Path, path) {
			_ = response.Body.Close()
			goruntime.Goexit()
		}
		return response, err
	}))
	var process sync.WaitGroup
	process.Go(func() { assert.Fail(t, "the process was not killed", "%v", call(client)) })
	process.Wait()
}

func TestARecreateThatIsKilledKeepsAnotherWritersAnnotation(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	configMaps, desired := cluster.Client.CoreV1().ConfigMaps(ns), configMap(map[string]string{"v": "1"})
	desired.Immutable = new(true)
	mustApply(t, configMaps, desired, ours, apply.Created)
	edit(t, configMaps, "app", `{"metadata":{"annotations":{"note":"theirs"}}}`)
	desired.Data["v"] = "2"
	killedInTheGap(t, "/configmaps/app", func(c kubernetes.Interface) error {
		_, err := apply.CreateOrUpdate(t.Context(), c.CoreV1().ConfigMaps(ns), desired, recreating)
		return err
	})
	assert.Equal(t, map[string]string{"note": "theirs"}, nextCall(t, configMaps, desired, recreating).Annotations)
}

func TestAnOrdinaryCreateReadsNoSecret(t *testing.T) {
	t.Parallel()
	client := kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		assert.NotContains(t, req.URL.Path, "/secrets")
		return next.RoundTrip(req)
	}))
	mustApply(t, client.CoreV1().Services(cluster.Namespace(t)), service(corev1.ServicePort{Port: 80}), ours, apply.Created)
}

func TestAServiceKeepsItsNodePortThroughAKill(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	services, desired := cluster.Client.CoreV1().Services(ns), service(corev1.ServicePort{Port: 80})
	desired.Spec.Type = corev1.ServiceTypeNodePort
	port := mustApply(t, services, desired, ours, apply.Created).Object.Spec.Ports[0].NodePort
	desired.Spec.ClusterIP = "127.96.0.43"
	killedInTheGap(t, "/services/app", func(c kubernetes.Interface) error {
		_, err := apply.CreateOrUpdate(t.Context(), c.CoreV1().Services(ns), desired, recreating)
		return err
	})
	assert.Equal(t, port, nextCall(t, services, desired, recreating).Spec.Ports[0].NodePort)
	assert.Equal(t, port, mustApply(t, services, desired, recreating, apply.Unchanged).Object.Spec.Ports[0].NodePort)
}

func TestAWorkloadThatMountsAClaimIsNotRecreatedOnADoubt(t *testing.T) {
	t.Parallel()
	user := cluster.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: []string{"get", "create", "patch", "delete"}})
	jobs := kubernetes.NewForConfigOrDie(user.Config).BatchV1().Jobs(cluster.Namespace(t))
	desired := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: batchv1.JobSpec{Suspend: new(true), Template: template()}}
	pod := &desired.Spec.Template.Spec
	pod.RestartPolicy = corev1.RestartPolicyNever
	mustApply(t, jobs, desired, recreating, apply.Created)
	pod.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	mustApply(t, jobs, desired, recreating, apply.Recreated)

	pod.Containers[0].Image = "app:2"
	_, err := apply.CreateOrUpdate(t.Context(), jobs, desired, recreating)
	require.ErrorContains(t, err, "the claims that it may own could not be listed")
	user.Grant(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: []string{"list"}})
	mustApply(t, jobs, desired, recreating, apply.Recreated)
}
