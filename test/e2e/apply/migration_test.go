package apply_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply"
)

func adopting(managers ...string) apply.Options {
	return with(func(o *apply.Options) { o.Adopt = managers })
}

// predictThenApply checks that a dry run changes nothing and foretells the real call.
func predictThenApply[T apply.Object](t *testing.T, c apply.Client[T], desired T, opts apply.Options, want apply.Action) apply.Result[T] {
	t.Helper()
	before := mustGet(t, c, desired.GetName())
	dryRun := opts
	dryRun.DryRun = true
	predicted := mustApply(t, c, desired, dryRun, want)
	after := mustGet(t, c, desired.GetName())
	require.Equal(t, before.GetUID(), after.GetUID())
	require.Equal(t, before.GetGeneration(), after.GetGeneration())
	require.Equal(t, mainEntries(before), mainEntries(after))

	result := mustApply(t, c, desired, opts, want)
	assert.Equal(t, result.Changed, predicted.Changed)
	mustApply(t, c, desired, opts, apply.Unchanged)
	return result
}

// mainEntries leaves out what controllers write at any time.
func mainEntries(obj metav1.Object) (entries []metav1.ManagedFieldsEntry) {
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource == "" && entry.Manager != "kube-controller-manager" {
			entries = append(entries, entry)
		}
	}
	return entries
}

func TestAdoptRemovesWhatCreateAndUpdateWrote(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{"old", "ours"} {
		deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
		old := deployment()
		old.Spec.Replicas = new(int32(2))
		old.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "STALE", Value: "1"}}
		_, err := deployments.Create(t.Context(), old, metav1.CreateOptions{FieldManager: manager})
		require.NoError(t, err)
		edit(t, deployments, "app", `{"metadata":{"annotations":{"theirs":"x"}}}`)
		assert.NotEmpty(t, mustApply(t, deployments, deployment(), ours, apply.Unchanged).Object.Spec.Template.Spec.Containers[0].Env)

		opts := adopting(manager)
		opts.Initial = []string{"spec.replicas"}
		result := predictThenApply(t, deployments, deployment(), opts, apply.Updated)
		assert.Equal(t, []string{"spec.template.spec.containers[name=app].env[name=STALE]"}, result.Changed)
		assert.Equal(t, "x", result.Object.Annotations["theirs"])
		assert.EqualValues(t, 2, *result.Object.Spec.Replicas)
	}
}

func TestAdoptTakesOverFromKubectl(t *testing.T) {
	t.Parallel()
	manifest := filepath.Join(t.TempDir(), "app.yaml")
	require.NoError(t, os.WriteFile(manifest, []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata: {kept: a, dropped: b}\n"), 0o600))
	for manager, flag := range map[string]string{"kubectl-client-side-apply": "--server-side=false", "kubectl": "--server-side"} {
		ns := cluster.Namespace(t)
		_, err := cluster.Kubectl(t.Context(), "apply", flag, "-n", ns, "-f", manifest)
		require.NoError(t, err)

		desired := configMap(map[string]string{"kept": "a"})
		adopted := predictThenApply(t, cluster.Client.CoreV1().ConfigMaps(ns), desired, adopting(manager), apply.Updated).Object
		assert.Equal(t, desired.Data, adopted.Data)
		assert.Empty(t, adopted.Annotations)
	}
}

func TestAdoptRepairsASwappedSource(t *testing.T) {
	t.Parallel()
	for name, swap := range map[string]string{
		"env":    `{"containers":[{"name":"app","env":[{"name":"A","value":null,"valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}]}]}`,
		"volume": `{"volumes":[{"name":"v","emptyDir":null,"configMap":{"name":"c"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
			desired := deployment()
			desired.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "A", Value: "1"}}
			desired.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			created := mustApply(t, deployments, desired, ours, apply.Created).Object
			edit(t, deployments, "app", `{"spec":{"template":{"spec":`+swap+`}}}`)

			repaired := predictThenApply(t, deployments, desired, adopting("other"), apply.Updated).Object
			assert.Equal(t, created.Spec.Template, repaired.Spec.Template)
		})
	}
}

func TestAdoptRepairsASwappedPort(t *testing.T) {
	t.Parallel()
	services := cluster.Client.CoreV1().Services(cluster.Namespace(t))
	desired := service(corev1.ServicePort{Name: "http", Port: 80})
	created := mustApply(t, services, desired, ours, apply.Created).Object
	edit(t, services, "app", `{"spec":{"ports":[{"$patch":"replace"},{"name":"http","port":81}]}}`)

	assert.Equal(t, created.Spec, predictThenApply(t, services, desired, adopting("other"), apply.Updated).Object.Spec)
}

func TestAdoptOverAStrippedCacheLosesNoManager(t *testing.T) {
	t.Parallel()
	configMaps := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	_, err := configMaps.Create(t.Context(), configMap(map[string]string{"kept": "a", "dropped": "b"}), metav1.CreateOptions{FieldManager: "old"})
	require.NoError(t, err)
	desired := configMap(map[string]string{"kept": "a"})
	stripped := mustApply(t, configMaps, desired, ours, apply.Unchanged).Object
	stripped.ManagedFields = stripped.ManagedFields[:1]
	require.Equal(t, "ours", stripped.ManagedFields[0].Manager)

	raced := afterRead(configMaps, func() { edit(t, configMaps, "app", `{"data":{"theirs":"c"}}`) })
	cached := apply.Cached(raced, func(string) (*corev1.ConfigMap, error) { return stripped, nil }, &apply.Memo{})
	adopted := mustApply(t, cached, desired, adopting("old"), apply.Updated).Object
	assert.Equal(t, map[string]string{"kept": "a", "theirs": "c"}, adopted.Data)
	require.Len(t, adopted.ManagedFields, 2)
	assert.Equal(t, "other", adopted.ManagedFields[1].Manager)
}

func TestSwitchFromTheDefaultStrategy(t *testing.T) {
	t.Parallel()
	recreate := deployment()
	recreate.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType

	t.Run("Deployment", func(t *testing.T) {
		deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
		mustApply(t, deployments, deployment(), ours, apply.Created)
		switched := predictThenApply(t, deployments, recreate, ours, apply.Updated)
		assert.Equal(t, recreate.Spec.Strategy, switched.Object.Spec.Strategy)
		assert.EqualValues(t, 2, switched.Object.Generation)
		assert.Contains(t, switched.Changed, "spec.strategy.type")
		assert.NotNil(t, predictThenApply(t, deployments, deployment(), ours, apply.Updated).Object.Spec.Strategy.RollingUpdate)
	})
	t.Run("Deployment that another manager created", func(t *testing.T) {
		deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
		_, err := deployments.Create(t.Context(), deployment(), metav1.CreateOptions{FieldManager: "old"})
		require.NoError(t, err)
		_, err = apply.CreateOrUpdate(t.Context(), deployments, recreate, with(func(o *apply.Options) { o.FailOnConflict = true }))
		assert.ErrorContains(t, err, `conflict with "old": .spec.strategy.rollingUpdate`)
		assert.Equal(t, recreate.Spec.Strategy, predictThenApply(t, deployments, recreate, ours, apply.Updated).Object.Spec.Strategy)
	})
	t.Run("StatefulSet", func(t *testing.T) {
		sets := cluster.Client.AppsV1().StatefulSets(cluster.Namespace(t))
		desired := statefulSet()
		mustApply(t, sets, desired, ours, apply.Created)
		desired.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		assert.Equal(t, desired.Spec.UpdateStrategy, predictThenApply(t, sets, desired, ours, apply.Updated).Object.Spec.UpdateStrategy)
	})
	t.Run("invalid input changes no content", func(t *testing.T) {
		deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
		mustApply(t, deployments, deployment(), ours, apply.Created)
		invalid := recreate.DeepCopy()
		invalid.Spec.Replicas = new(int32(-1))
		for _, dryRun := range []bool{true, false} {
			_, err := apply.CreateOrUpdate(t.Context(), deployments, invalid, with(func(o *apply.Options) { o.DryRun = dryRun }))
			assert.ErrorContains(t, err, "spec.replicas")
		}
		assert.EqualValues(t, 1, mustApply(t, deployments, deployment(), ours, apply.Unchanged).Object.Generation)
	})
}
