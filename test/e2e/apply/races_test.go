package apply_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/oarlock-go/oarlock/apply"
)

var guarded = with(func(o *apply.Options) { o.IfHasLabels = mine })

type interference func(*testing.T, typedcorev1.ConfigMapInterface)

func createForeign(t *testing.T, c typedcorev1.ConfigMapInterface) {
	foreign := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Data: map[string]string{"v": "theirs"}}
	_, err := c.Create(t.Context(), foreign, metav1.CreateOptions{})
	require.NoError(t, err)
}

func remove(t *testing.T, c typedcorev1.ConfigMapInterface) {
	require.NoError(t, c.Delete(t.Context(), "app", metav1.DeleteOptions{}))
}

func replace(t *testing.T, c typedcorev1.ConfigMapInterface) {
	remove(t, c)
	createForeign(t, c)
}

func relabel(t *testing.T, c typedcorev1.ConfigMapInterface) {
	edit(t, c, "app", `{"metadata":{"labels":{"owner":"them"}},"data":{"v":"theirs"}}`)
}

// racing returns a client on which interfere strikes after the first read.
func racing(t *testing.T, exists bool, interfere interference) (direct, raced apply.Client[*corev1.ConfigMap]) {
	c := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	if exists {
		mustApply(t, c, configMap(map[string]string{"v": "old"}), ours, apply.Created)
	}
	return c, afterRead(c, func() { interfere(t, c) })
}

func TestIfHasLabelsHoldsBetweenReadAndWrite(t *testing.T) {
	t.Parallel()
	for name, interfere := range map[string]interference{"relabelled": relabel, "replaced": replace, "appeared": createForeign} {
		t.Run(name, func(t *testing.T) {
			direct, raced := racing(t, name != "appeared", interfere)
			_, err := apply.CreateOrUpdate(t.Context(), raced, configMap(map[string]string{"v": "new"}), guarded)
			assert.ErrorIs(t, err, apply.ErrNotOwned)
			assert.Equal(t, "theirs", mustGet(t, direct, "app").Data["v"])
		})
	}
}

func TestActionIsRightWhenTheObjectChangesAfterTheRead(t *testing.T) {
	t.Parallel()
	desired := configMap(map[string]string{"v": "new"})
	_, raced := racing(t, true, remove)
	mustApply(t, raced, desired, ours, apply.Created)

	_, raced = racing(t, true, replace)
	assert.Equal(t, []string{"data.v", "metadata.labels.owner"}, mustApply(t, raced, desired, ours, apply.Updated).Changed)

	_, raced = racing(t, true, func(t *testing.T, c typedcorev1.ConfigMapInterface) { edit(t, c, "app", `{"data":{"theirs":"x"}}`) })
	assert.Equal(t, []string{"data.v"}, mustApply(t, raced, desired, ours, apply.Updated).Changed, "their edit is not ours to report")
}

func TestCreateIfAbsentLeavesAnObjectThatAppears(t *testing.T) {
	t.Parallel()
	direct, raced := racing(t, false, createForeign)
	result, err := apply.CreateIfAbsent(t.Context(), raced, configMap(map[string]string{"v": "new"}), ours)
	require.NoError(t, err)
	assert.Equal(t, apply.Skipped, result.Action)
	assert.Equal(t, "theirs", mustGet(t, direct, "app").Data["v"])
}

func TestDeleteLooksAtTheLabelsAgain(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		interfere interference
		want      apply.Action
	}{
		"relabelled": {relabel, apply.Skipped},
		"replaced":   {replace, apply.Skipped},
		"removed":    {remove, apply.Absent},
		"edited":     {func(t *testing.T, c typedcorev1.ConfigMapInterface) { edit(t, c, "app", `{"data":{"x":"y"}}`) }, apply.Deleted},
	} {
		t.Run(name, func(t *testing.T) {
			direct, raced := racing(t, true, tc.interfere)
			result, err := apply.DeleteIfHasLabels(t.Context(), raced, "app", mine, apply.DeleteOptions{})
			require.NoError(t, err)
			assert.Equal(t, tc.want, result.Action)
			_, err = direct.Get(t.Context(), "app", metav1.GetOptions{})
			assert.Equal(t, tc.want == apply.Skipped, err == nil)
		})
	}
}

func TestTerminatingObject(t *testing.T) {
	t.Parallel()
	direct, raced := racing(t, true, func(t *testing.T, c typedcorev1.ConfigMapInterface) {
		edit(t, c, "app", `{"metadata":{"finalizers":["example.com/keep"]}}`)
		remove(t, c)
	})
	_, err := apply.CreateOrUpdate(t.Context(), raced, configMap(nil), ours)
	assert.ErrorIs(t, err, apply.ErrTerminating, "deleted after the read")
	_, err = apply.CreateOrUpdate(t.Context(), direct, configMap(nil), ours)
	assert.ErrorIs(t, err, apply.ErrTerminating, "looks unchanged")
	assert.ErrorContains(t, err, "example.com/keep")

	result, err := apply.DeleteIfHasLabels(t.Context(), direct, "app", mine, apply.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, apply.Deleted, result.Action)
}

func TestDeletingAJobTakesItsPods(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	jobs := cluster.Client.BatchV1().Jobs(ns)
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine}, Spec: batchv1.JobSpec{Template: template()}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	mustApply(t, jobs, job, ours, apply.Created)
	awaitPods(t, ns, 1)

	for _, dryRun := range []bool{true, false} {
		result, err := apply.DeleteIfHasLabels(t.Context(), jobs, "app", mine, apply.DeleteOptions{DryRun: dryRun})
		require.NoError(t, err)
		require.Equal(t, apply.Deleted, result.Action)
	}
	awaitPods(t, ns, 0)
}

func awaitPods(t *testing.T, namespace string, want int) (pods []corev1.Pod) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		list, err := cluster.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		require.Len(c, list.Items, want)
		pods = list.Items
	})
	return pods
}

// The Makefile also runs this test under the race detector.
func TestTwentyGoroutinesConverge(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	direct := cluster.Client.CoreV1().ConfigMaps(ns)
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(ns))
	cached := apply.Cached(direct, factory.Core().V1().ConfigMaps().Lister().ConfigMaps(ns).Get, &apply.Memo{})
	factory.Start(t.Context().Done())

	for _, c := range []apply.Client[*corev1.ConfigMap]{direct, cached} {
		var writers sync.WaitGroup
		for i := range 20 {
			writers.Go(func() {
				for round := range 15 {
					var err error
					if (i+round)%4 == 0 {
						_, err = apply.DeleteIfHasLabels(t.Context(), c, "app", mine, apply.DeleteOptions{})
					} else {
						desired := configMap(map[string]string{"v": strconv.Itoa(round % 3)})
						_, err = apply.CreateOrUpdate(t.Context(), c, desired, []apply.Options{ours, guarded}[i%2])
					}
					assert.NoError(t, err)
				}
			})
		}
		writers.Wait()

		last := configMap(map[string]string{"v": "0"})
		_, err := apply.CreateOrUpdate(t.Context(), c, last, ours)
		require.NoError(t, err)
		assert.Equal(t, last.Data, mustGet(t, direct, "app").Data)
	}
}
