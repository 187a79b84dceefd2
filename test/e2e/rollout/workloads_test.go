package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/retry"

	"github.com/oarlock-go/oarlock/rollout"
)

// TestEachWorkloadRollsOutSticksAndIsUndone takes twins through the same steps,
// and undoes one with the package and the other with kubectl.
func TestEachWorkloadRollsOutSticksAndIsUndone(t *testing.T) {
	for kind, build := range workloads() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ctx := testContext(t)
			ours, theirs := cluster.Namespace(t), cluster.Namespace(t)
			release := func(image string, pods int32) (written, twin rollout.Object) {
				a, b := build(ours, image, pods), build(theirs, image, pods)
				a.SetAnnotations(map[string]string{"kubernetes.io/change-cause": image})
				b.SetAnnotations(a.GetAnnotations())
				return write(t, a), write(t, b)
			}
			settle := func(image string, pods int32, written, twin rollout.Object) {
				status := mustWait(t, written, rollout.WaitOptions{OldPodsGone: true, Client: cluster.Client})
				assert.Equal(t, []int32{pods, pods, pods}, []int32{status.Desired, status.Updated, status.Available})
				running := podsIn(t, ours)
				require.Len(t, running, int(pods))
				for _, pod := range running {
					assert.Equal(t, image, pod.Spec.Containers[0].Image)
				}
				mustWait(t, twin, rollout.WaitOptions{})
			}
			for _, step := range []struct {
				image string
				pods  int32
			}{{"app:1", 2}, {"app:2", 2}, {"app:2", 1}} {
				written, twin := release(step.image, step.pods)
				settle(step.image, step.pods, written, twin)
			}

			written, twin := release("missing:3", 1)
			status, err := rollout.Wait(ctx, resourceOf(t, written), written, rollout.WaitOptions{FailFast: true, Client: cluster.Client})
			require.ErrorIs(t, err, rollout.ErrFailed)
			assert.ErrorContains(t, err, `cannot pull image "missing:3"`)
			assert.Equal(t, "ImagePull", status.Reason)
			waitUntil(t, twin, saying("cannot pull"))

			undone, err := rollout.Undo(ctx, cluster.Client, written, rollout.UndoOptions{})
			require.NoError(t, err)
			kubectl(t, "rollout", "undo", "-n", theirs, kind+"/web")
			twin = reread(t, twin)
			if kind == "statefulset" {
				for _, set := range []rollout.Object{undone.Object, twin} {
					waitUntil(t, set, saying("pod web-0: stuck on old revision"))
					require.NoError(t, cluster.Client.CoreV1().Pods(set.GetNamespace()).Delete(ctx, "web-0", metav1.DeleteOptions{}))
				}
			}
			settle("app:2", 1, undone.Object, twin)
			assertSame := func() {
				assert.Equal(t, liveContent(t, twin)["spec"], liveContent(t, written)["spec"])
				assert.Equal(t, reread(t, twin).GetAnnotations(), reread(t, written).GetAnnotations())
			}
			assertSame()

			history, err := rollout.History(ctx, cluster.Client, written)
			require.NoError(t, err)
			var listed []string
			for i, revision := range history {
				listed = append(listed, fmt.Sprint(revision.Number), revision.ChangeCause)
				assert.Equal(t, i == len(history)-1, revision.Current)
			}
			_, table, _ := strings.Cut(kubectl(t, "rollout", "history", "-n", theirs, kind+"/web"), "CHANGE-CAUSE")
			assert.Equal(t, strings.Fields(table), listed)

			latest := history[len(history)-1].Number
			undone, err = rollout.Undo(ctx, cluster.Client, written, rollout.UndoOptions{ToRevision: 1})
			require.NoError(t, err)
			kubectl(t, "rollout", "undo", "-n", theirs, kind+"/web", "--to-revision=1")
			mustWait(t, undone.Object, rollout.WaitOptions{Revision: latest + 1, Client: cluster.Client})
			mustWait(t, reread(t, twin), rollout.WaitOptions{Client: cluster.Client}) // kubectl may return after the pod was replaced
			assertSame()
			status, err = rollout.Wait(ctx, resourceOf(t, written), written, rollout.WaitOptions{Revision: latest, Client: cluster.Client})
			assert.ErrorIs(t, err, rollout.ErrFailed)
			assert.Equal(t, "RevisionMismatch", status.Reason)
		})
	}
}

func TestARepairedDeploymentReportsNoFalseFailure(t *testing.T) {
	const tries = 10
	for name, c := range map[string]struct {
		strategy appsv1.DeploymentStrategy
		repair   string
	}{
		"Recreate template fix": {appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, "app:3"},
		"back to a scaled-down ReplicaSet": {appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromString("100%")),
		}}, "app:1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			release := func(try int, image string, deadline int32) rollout.Object {
				d := deployment(ns, fmt.Sprint("web-", try), image, 2)
				d.Spec.Strategy, d.Spec.ProgressDeadlineSeconds = c.strategy, &deadline
				return write(t, d)
			}
			var broken []rollout.Object
			for try := range tries {
				healthy := release(try, "app:1", 600)
				mustWait(t, healthy, rollout.WaitOptions{})
				// If the controller loses a race, it leaves the condition Progressing at the last success, and
				// no deadline ever comes. A pause replaces that condition before the rollout starts.
				patch(t, healthy, `{"spec":{"paused":true}}`)
				replay(t, healthy, func(event watch.Event) bool {
					return progressing(typedLike(t, healthy, event.Object.(runtime.Unstructured).UnstructuredContent())).Reason == "DeploymentPaused"
				})
				broken = append(broken, release(try, "missing:2", 2))
				patch(t, healthy, `{"spec":{"paused":false}}`)
			}
			leftOver := 0
			for try, d := range broken {
				replay(t, d, func(event watch.Event) bool {
					s, err := rollout.StatusOf(event.Object)
					require.NoError(t, err)
					return s.Phase == rollout.Failed && s.Updated == 2
				})
				written := release(try, c.repair, 600)
				mustWait(t, written, rollout.WaitOptions{})
				if kubectlFailsDuring(t, written) {
					leftOver++
				}
			}
			t.Logf("kubectl's viewer failed in %d of %d tries", leftOver, tries)
			assert.Positive(t, leftOver, "no try met a deadline that was left over")
		})
	}
}

// progressing points to that condition of a Deployment, or to an empty one.
func progressing(obj rollout.Object) *appsv1.DeploymentCondition {
	conditions := obj.(*appsv1.Deployment).Status.Conditions
	if i := slices.IndexFunc(conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentProgressing }); i >= 0 {
		return &conditions[i]
	}
	return &appsv1.DeploymentCondition{}
}

func TestNewPodsAreExplainedWhileTheConditionNamesTheOldReplicaSet(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	d := deployment(ns, "web", "app:1", 2)
	d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	mustWait(t, write(t, d), rollout.WaitOptions{})
	success := *progressing(reread(t, d))
	require.Equal(t, "NewReplicaSetAvailable", success.Reason)
	d.Spec.Template.Spec.Containers[0].Image = "missing:2"
	waitUntil(t, write(t, d), func(s rollout.Status) bool { return s.Updated == 2 && saying(`2 pods: container "app" cannot pull`)(s) })

	// This is what the controller leaves when it loses a race.
	var stuck *appsv1.Deployment
	require.NoError(t, retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		live := reread(t, d).(*appsv1.Deployment)
		*progressing(live) = success
		stuck, err = cluster.Client.AppsV1().Deployments(ns).UpdateStatus(ctx, live, metav1.UpdateOptions{})
		return err
	}))
	explanation, err := rollout.ExplainPods(stuck, podsIn(t, ns))
	require.NoError(t, err)
	assert.Contains(t, explanation.String(), `2 pods: container "app" cannot pull image "missing:2"`)
	status, err := rollout.Wait(ctx, resourceOf(t, d), stuck, rollout.WaitOptions{FailFast: true, Grace: -1, Client: cluster.Client})
	assert.ErrorIs(t, err, rollout.ErrFailed)
	assert.Equal(t, rollout.ReasonImagePull, status.Reason)
}

func TestAMissedDeadlineFailsWithItsCause(t *testing.T) {
	t.Parallel()
	d := deployment(cluster.Namespace(t), "web", "oom", 2)
	waitUntil(t, write(t, d), saying("2 pods: container"))
	d.Spec.ProgressDeadlineSeconds = new(int32(1))
	written := write(t, d)
	status, err := rollout.Wait(testContext(t), resourceOf(t, d), written, rollout.WaitOptions{Explain: true, Client: cluster.Client})
	assert.ErrorIs(t, err, rollout.ErrFailed)
	assert.ErrorContains(t, err, "OOMKilled")
	assert.Equal(t, "ProgressDeadlineExceeded", status.Reason)
}

func TestExplainOnRealControllers(t *testing.T) {
	t.Run("pods", func(t *testing.T) {
		t.Parallel()
		ns := cluster.Namespace(t)
		nowhere := deployment(ns, "nowhere", "app", 2)
		nowhere.Spec.Template.Spec.NodeSelector = map[string]string{"disk": "none"}
		waitUntil(t, write(t, nowhere), saying("2 pods: cannot be scheduled: 0/2 nodes"))
		waitUntil(t, write(t, daemonSet(ns, "crash", "crash", 2)), saying("exit code 1"))
		waitUntil(t, write(t, statefulSet(ns, "unready", "unready", 2)), saying(`pod unready-0: container "app" is not passing its readiness probe`))
	})
	for kind, build := range workloads() {
		t.Run("admission refuses a "+kind, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			patch(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}}, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
			waitUntil(t, write(t, build(ns, "app", 2)), saying("violates PodSecurity"))
		})
		t.Run("a quota refuses a "+kind, func(t *testing.T) {
			t.Parallel()
			waitUntil(t, write(t, build(limited(t, corev1.ResourcePods, "1"), "app", 2)), saying("exceeded quota"))
		})
	}
	t.Run("a quota refuses the ReplicaSet", func(t *testing.T) {
		t.Parallel()
		web := write(t, deployment(limited(t, "count/replicasets.apps", "0"), "web", "app", 1))
		waitUntil(t, web, saying("exceeded quota"))
		explanation, err := rollout.Explain(testContext(t), cluster.Client, web)
		require.NoError(t, err)
		require.Len(t, explanation.Causes, 1)
		assert.Equal(t, "QuotaExceeded", explanation.Causes[0].Reason)
	})
}

// limited makes a namespace with a quota that is in force.
func limited(t *testing.T, name corev1.ResourceName, limit string) string {
	ns := cluster.Namespace(t)
	quota := write(t, &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "limit"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse(limit)}},
	})
	_, err := rollout.Wait(testContext(t), cluster.Client.CoreV1().ResourceQuotas(ns), quota, rollout.WaitOptions{
		Check: func(obj runtime.Object) (rollout.Status, error) {
			if len(obj.(*corev1.ResourceQuota).Status.Used) == 0 {
				return rollout.Status{Phase: rollout.Progressing}, nil
			}
			return rollout.Status{Phase: rollout.Complete}, nil
		},
	})
	require.NoError(t, err)
	return ns
}

func TestStrategiesThatHoldPodsBack(t *testing.T) {
	isPaused := func(s rollout.Status) bool { return s.Phase == rollout.Paused }
	t.Run("OnDelete", func(t *testing.T) {
		t.Parallel()
		ns := cluster.Namespace(t)
		release := func(image string) []rollout.Object {
			stateful, daemons := statefulSet(ns, "db", image, 2), daemonSet(ns, "agent", image, 2)
			stateful.Spec.UpdateStrategy.Type, daemons.Spec.UpdateStrategy.Type = "OnDelete", "OnDelete"
			return []rollout.Object{write(t, stateful), write(t, daemons)}
		}
		for _, set := range release("app:1") {
			mustWait(t, set, rollout.WaitOptions{})
		}
		sets := release("app:2")
		for _, set := range sets {
			assert.Contains(t, waitUntil(t, set, isPaused).Message, "2 old pods")
		}
		require.NoError(t, cluster.Client.CoreV1().Pods(ns).DeleteCollection(testContext(t), metav1.DeleteOptions{}, metav1.ListOptions{}))
		for _, set := range sets {
			assert.Equal(t, int32(2), mustWait(t, set, rollout.WaitOptions{}).Updated)
		}
	})
	t.Run("partition", func(t *testing.T) {
		t.Parallel()
		set := statefulSet(cluster.Namespace(t), "db", "app:1", 3)
		set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{
			Type: "RollingUpdate", RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))},
		}
		mustWait(t, write(t, set), rollout.WaitOptions{})
		set.Spec.Template = template("db", "app:2")
		status := mustWait(t, write(t, set), rollout.WaitOptions{OldPodsGone: true, Client: cluster.Client})
		assert.Equal(t, "PartitionReached", status.Reason)
		assert.Equal(t, int32(1), status.Updated)

		undone, err := rollout.Undo(testContext(t), cluster.Client, set, rollout.UndoOptions{})
		require.NoError(t, err)
		// Every state counts here, since a wait can meet any of them.
		replay(t, undone.Object, func(event watch.Event) bool {
			status, err = rollout.StatusOf(event.Object)
			require.NoError(t, err)
			return status.Done()
		})
		assert.Equal(t, int32(3), status.Updated, "the canary is still counted")
	})
	t.Run("no node", func(t *testing.T) {
		t.Parallel()
		set := daemonSet(cluster.Namespace(t), "agent", "app", 2)
		set.Spec.Template.Spec.NodeSelector = map[string]string{"disk": "none"}
		assert.Equal(t, "NoNodes", mustWait(t, write(t, set), rollout.WaitOptions{}).Reason)
	})
}
