package rollout_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// waitAllUntil requires that a WaitAll with default options reaches a status, and is then still waiting.
func waitAllUntil(t *testing.T, reached func(rollout.Ref, rollout.Status) bool, objs ...rollout.Object) {
	t.Helper()
	ctx, cancel := context.WithCancel(testContext(t))
	defer cancel()
	_, err := rollout.WaitAll(ctx, cluster.Dynamic, cluster.Mapper(), objs, rollout.WaitAllOptions{Progress: func(ref rollout.Ref, s rollout.Status) {
		if reached(ref, s) {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
}

func TestWaitAllSeesThatACompleteMemberHasRegressed(t *testing.T) {
	t.Parallel()
	web, slow := write(t, deployment(cluster.Namespace(t), "web", "app", 1)), heldBack(t)
	mustWait(t, web, rollout.WaitOptions{})
	waitAllUntil(t, func(ref rollout.Ref, s rollout.Status) bool {
		if ref.Namespace == web.GetNamespace() && s.Done() {
			_, err := cluster.Client.CoreV1().Pods(ref.Namespace).Patch(t.Context(), podsIn(t, ref.Namespace)[0].Name, types.StrategicMergePatchType,
				[]byte(`{"spec":{"containers":[{"name":"app","image":"unready"}]}}`), metav1.PatchOptions{})
			assert.NoError(t, err)
			assert.Eventually(t, func() bool { return reread(t, web).(*appsv1.Deployment).Status.AvailableReplicas == 0 }, patience, 100*time.Millisecond)
			patch(t, slow, `{"spec":{"paused":false}}`)
		}
		return ref.Namespace == web.GetNamespace() && !s.Done()
	}, web, slow)
}

func refuseASecondPod(t *testing.T, ns string) {
	ctx := testContext(t)
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "pods"}}
	quota.Spec.Hard = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	mustWait(t, write(t, quota), rollout.WaitOptions{Check: func(obj runtime.Object) (rollout.Status, error) {
		used, _, err := unstructured.NestedString(obj.(*unstructured.Unstructured).Object, "status", "used", "pods")
		return rollout.Status{Phase: map[string]rollout.Phase{"1": rollout.Complete}[used]}, err
	}})
	require.Eventually(t, func() bool { // admission has a cache of its own
		probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "probe"}, Spec: template("probe", "app").Spec}
		_, err := cluster.Client.CoreV1().Pods(ns).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	}, patience, 100*time.Millisecond)
}

func TestOrdinalsThatMoveToARefusedPodAreNoSuccess(t *testing.T) {
	t.Parallel()
	ctx, set := testContext(t), statefulSet(cluster.Namespace(t), "db", "app", 1)
	mustWait(t, write(t, set), rollout.WaitOptions{})
	refuseASecondPod(t, set.Namespace)
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1}
	moved := write(t, set)
	_, err := rollout.Wait(ctx, resourceOf(t, moved), moved, rollout.WaitOptions{})
	assert.ErrorContains(t, err, "set the option Client")
	waitAllUntil(t, func(_ rollout.Ref, s rollout.Status) bool { return s.Reason == rollout.ReasonOldPodsRemain }, moved)
}

func TestAGeneratedClientIsEnoughToCheckOrdinals(t *testing.T) {
	t.Parallel()
	ctx, set, config := testContext(t), statefulSet(cluster.Namespace(t), "db", "app", 1), rest.CopyConfig(cluster.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	sets := kubernetes.NewForConfigOrDie(config).AppsV1().StatefulSets(set.Namespace)
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1}
	mustWait(t, write(t, set), rollout.WaitOptions{})
	set.Spec.MinReadySeconds = 1
	_, err := rollout.Wait(ctx, sets, write(t, set), rollout.WaitOptions{Grace: patience})
	require.NoError(t, err)

	// One write removes the ordinals while new pods are refused, and the wait follows the next.
	refuseASecondPod(t, set.Namespace)
	set.Spec.Ordinals = nil
	write(t, set)
	set.Spec.MinReadySeconds = 0
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err = rollout.Wait(waiting, sets, write(t, set), rollout.WaitOptions{Progress: func(s rollout.Status) {
		if s.Reason == rollout.ReasonOldPodsRemain {
			cancel()
		}
	}})
	assert.ErrorIs(t, err, context.Canceled)
}

// setsWithoutPods is a client that may only list and watch StatefulSets.
func setsWithoutPods(t *testing.T, ns string) rollout.ListWatcher[*appsv1.StatefulSetList] {
	user := cluster.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"statefulsets"}, Verbs: []string{"list", "watch"}})
	return kubernetes.NewForConfigOrDie(user.Config).AppsV1().StatefulSets(ns)
}

func TestOrdinalsThatAreRemovedWhilePodsAreRefusedAreNoSuccess(t *testing.T) {
	t.Parallel()
	ctx, set := testContext(t), statefulSet(cluster.Namespace(t), "db", "app", 1)
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1}
	mustWait(t, write(t, set), rollout.WaitOptions{})
	refuseASecondPod(t, set.Namespace)
	set.Spec.Ordinals = nil
	moved := write(t, set)
	_, err := rollout.Wait(ctx, resourceOf(t, moved), moved, rollout.WaitOptions{})
	assert.ErrorContains(t, err, "set the option Client")
	_, err = rollout.Wait(ctx, setsWithoutPods(t, set.Namespace), moved, rollout.WaitOptions{})
	assert.ErrorContains(t, err, "grant list on pods")
	assert.Equal(t, "db-1", podsIn(t, set.Namespace)[0].Name)
}

func TestOnlyAChangeToPodsNeedsNoRightToListThem(t *testing.T) {
	t.Parallel()
	set := statefulSet(cluster.Namespace(t), "db", "app", 1)
	sets := setsWithoutPods(t, set.Namespace)
	release := func() error {
		_, err := rollout.Wait(testContext(t), sets, write(t, set), rollout.WaitOptions{})
		return err
	}
	require.NoError(t, release(), "a new set")
	set.Spec.Replicas = new(int32(3))
	require.NoError(t, release(), "a scale-up")
	set.Spec.Template = template("db", "app:2")
	require.NoError(t, release(), "a new image")
	set.Spec.Replicas = new(int32(2))
	require.NoError(t, release(), "a scale-down")
	set.Spec.Template = template("db", "app:3")
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
		Type: "RollingUpdate", RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))},
	}
	require.NoError(t, release(), "a canary")
	set.Spec.RevisionHistoryLimit = new(int32(3))
	assert.ErrorContains(t, release(), "grant list on pods", "its statuses are those of a set whose ordinals were removed")
}

func TestACustomResourceWhoseCRDPrintsItsStatusIsWaitedFor(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	gauges, err := cluster.InstallCRD(ctx, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gauges.printing.example.com},
  spec: {group: printing.example.com, scope: Namespaced, names: {plural: gauges, kind: Gauge},
    versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, additionalPrinterColumns: [{name: Level, type: integer, jsonPath: .status.level}],
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	require.NoError(t, err)
	manifest := filepath.Join(t.TempDir(), "gauge.yaml")
	require.NoError(t, os.WriteFile(manifest, []byte("{apiVersion: printing.example.com/v1, kind: Gauge, metadata: {name: a}}"), 0o600))
	program := controlplane.BuildExample(t, "install")
	install := func(args ...string) (string, error) {
		args = append(args, "-kubeconfig", cluster.Kubeconfig, "-name", "gauges", "-namespace", ns, manifest)
		out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
		return string(out), err
	}
	out, err := install("-wait", patience.String(), "-status-optional", "Gauge.printing.example.com")
	require.NoError(t, err, out)
	ctx = testContext(t) // the build may have been slow
	client := cluster.Dynamic.Resource(gauges).Namespace(ns)
	gauge, err := client.Get(ctx, "a", metav1.GetOptions{})
	require.NoError(t, err)
	waitAllUntil(t, func(_ rollout.Ref, s rollout.Status) bool { return s.Message == "no controller has written a status" }, gauge)

	user := cluster.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{gauges.Group}, Resources: []string{"gauges"}, Verbs: []string{"list", "watch"}})
	_, err = rollout.WaitAll(ctx, dynamic.NewForConfigOrDie(user.Config), cluster.Mapper(), []rollout.Object{gauge}, rollout.WaitAllOptions{Grace: -1})
	assert.NoError(t, err, "the CRD may not be read")

	awaited := false
	_, err = rollout.Wait(ctx, client, gauge, rollout.WaitOptions{Client: cluster.Client, Grace: -1, Progress: func(s rollout.Status) {
		if !s.Done() {
			_, err := client.Patch(ctx, "a", types.MergePatchType, []byte(`{"status":{"level":0}}`), metav1.PatchOptions{}, "status")
			awaited = assert.NoError(t, err)
		}
	}})
	assert.NoError(t, err)
	assert.True(t, awaited)
}

// It is not parallel, since an APIService that is down makes discovery fail in part.
func TestAnAPIServiceThatKeepsItsOldStatusIsNoSuccess(t *testing.T) {
	const name = "v1.moved.example.com"
	ctx, services := testContext(t), cluster.Dynamic.Resource(apiregistrationv1.SchemeGroupVersion.WithResource("apiservices"))
	local, err := services.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": name},
		"spec": map[string]any{"group": "moved.example.com", "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100)},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, services.Delete(ctx, name, metav1.DeleteOptions{})) }()
	_, err = rollout.Wait(ctx, services, local, rollout.WaitOptions{Grace: -1})
	require.NoError(t, err)

	silent, err := net.Listen("tcp", "127.0.0.1:0") // it never accepts, so a handshake hangs
	require.NoError(t, err)
	defer silent.Close()
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace(t), Name: "silent"}}
	service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, "127.0.0.1"
	write(t, service)
	move := fmt.Appendf(nil, `{"spec":{"service":{"namespace":%q,"name":"silent","port":%d}}}`, service.Namespace, silent.Addr().(*net.TCPAddr).Port)

	// The write comes once the wait has read the old status, which is the worst that a race can do.
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	status, err := rollout.Wait(waiting, services, local, rollout.WaitOptions{Progress: func(s rollout.Status) {
		if s.Reason == rollout.ReasonUnavailable {
			cancel()
			return
		}
		_, err := services.Patch(ctx, name, types.MergePatchType, move, metav1.PatchOptions{})
		assert.NoError(t, err)
	}})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, rollout.ReasonUnavailable, status.Reason)
	t.Log(status)
}
