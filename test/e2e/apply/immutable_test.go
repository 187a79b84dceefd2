package apply_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply"
)

var recreating = with(func(o *apply.Options) { o.Recreate = true })

func TestImmutableFields(t *testing.T) {
	t.Parallel()
	const workload = `selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: a, image: a}]}}`
	for _, tc := range []struct {
		manifest, from, to, path string
		holdsData                bool
	}{
		{manifest: `apiVersion: apps/v1, kind: Deployment, spec: {` + workload + `}`, from: "a", to: "b", path: "spec.selector"},
		{manifest: `apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, ` + workload + `}`, from: "a", to: "b", path: "spec"},
		{manifest: `apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: %s}]}}}`, from: "a", to: "b", path: "spec.template"},
		{manifest: `apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: a, workingDir: %s}]}`, from: "/a", to: "/b", path: "spec"},
		{manifest: `apiVersion: v1, kind: Secret, type: %s`, from: "a", to: "b", path: "type"},
		{manifest: `apiVersion: v1, kind: Secret, immutable: true, stringData: {k: %s}`, from: "first", to: "second", path: "data"},
		{manifest: `apiVersion: v1, kind: ConfigMap, immutable: true, data: {k: %s}`, from: "a", to: "b", path: "data"},
		{manifest: `apiVersion: v1, kind: Service, spec: {type: NodePort, clusterIP: %s, ports: [{port: 80, nodePort: 30002}]}`, from: "127.96.0.20", to: "127.96.0.21", path: "spec.clusterIPs[0]"},
		{manifest: `apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}`, from: "a", to: "b", path: "roleRef"},
		{manifest: `apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: %s`, from: "a", to: "b", path: "provisioner"},
		{manifest: `apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: %s`, from: "1", to: "2", path: "alue"}, // "Value" before 1.32
		{manifest: `apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}`, from: "ReadWriteOnce", to: "ReadWriteMany", path: "spec", holdsData: true},
		{manifest: `apiVersion: v1, kind: PersistentVolume, spec: {storageClassName: x, accessModes: [ReadOnlyMany], capacity: {storage: 1Gi}, hostPath: {path: %s}}`, from: "/a", to: "/b", path: "spec.persistentvolumesource", holdsData: true},
	} {
		manifest := `{metadata: {name: immutable}, ` + tc.manifest + `}`
		from, to := fromYAML(t, fmt.Sprintf(manifest, tc.from)), fromYAML(t, fmt.Sprintf(manifest, tc.to))
		t.Run(from.GetKind(), func(t *testing.T) {
			c := dynamicFor(t, cluster.Namespace(t), from)
			uid := mustApply(t, c, from, ours, apply.Created).Object.GetUID()

			_, err := apply.CreateOrUpdate(t.Context(), c, to, ours)
			require.ErrorIs(t, err, apply.ErrImmutable)
			assert.True(t, apierrors.IsInvalid(err))
			assert.ErrorContains(t, err, tc.path+": field is immutable")
			assert.Less(t, len(err.Error()), 200, "%v", err)

			if tc.holdsData {
				_, err = apply.CreateOrUpdate(t.Context(), c, to, recreating)
				assert.ErrorIs(t, err, apply.ErrImmutable)
				assert.Nil(t, mustGet(t, c, "immutable").GetDeletionTimestamp())
				return
			}
			assert.NotEqual(t, uid, predictThenApply(t, c, to, recreating, apply.Recreated).Object.GetUID())
		})
	}
}

func TestInvalidInputNeverCostsTheLiveObject(t *testing.T) {
	t.Parallel()
	deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
	uid := mustApply(t, deployments, deployment(), ours, apply.Created).Object.UID

	negative := deployment()
	negative.Spec.Replicas = new(int32(-1))
	quoting := deployment()
	quoting.Labels = map[string]string{"note": "x: field is immutable"}
	alsoImmutable := negative.DeepCopy()
	alsoImmutable.Spec.Selector.MatchLabels["app"], alsoImmutable.Spec.Template.Labels["app"] = "new", "new"
	for _, invalid := range []*appsv1.Deployment{negative, quoting, alsoImmutable} {
		_, err := apply.CreateOrUpdate(t.Context(), deployments, invalid, recreating)
		assert.True(t, apierrors.IsInvalid(err), "%v", err)
		assert.NotErrorIs(t, err, apply.ErrImmutable)
		assert.Equal(t, uid, mustGet(t, deployments, "app").UID)
	}
}

func TestRecreateWithAnUnavailableClusterIPKeepsTheService(t *testing.T) {
	t.Parallel()
	for _, ip := range []string{"127.96.0.1", "127.97.0.1"} { // the kubernetes Service's, and one out of range
		services := cluster.Client.CoreV1().Services(cluster.Namespace(t))
		desired := service(corev1.ServicePort{Port: 80})
		created := mustApply(t, services, desired, ours, apply.Created).Object

		desired.Spec.ClusterIP = ip
		_, err := apply.CreateOrUpdate(t.Context(), services, desired, recreating)
		assert.True(t, apierrors.IsInvalid(err), "%v", err)
		kept := mustGet(t, services, "app")
		assert.Equal(t, created.Spec, kept.Spec)
		assert.Equal(t, created.UID, kept.UID, "%v", err)
	}
}

func TestRecreateSparesAnObjectThatReplacedOurs(t *testing.T) {
	t.Parallel()
	configMaps := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	desired := configMap(map[string]string{"v": "old"})
	desired.Immutable = new(true)
	mustApply(t, configMaps, desired, ours, apply.Created)

	desired.Data["v"] = "new"
	opts := guarded
	opts.Recreate = true
	_, err := apply.CreateOrUpdate(t.Context(), beforeDelete[*corev1.ConfigMap]{configMaps, func() { replace(t, configMaps) }}, desired, opts)
	assert.ErrorIs(t, err, apply.ErrNotOwned)
	assert.Equal(t, "theirs", mustGet(t, configMaps, "app").Data["v"])
}

type beforeDelete[T apply.Object] struct {
	apply.Client[T]
	interfere func()
}

func (c beforeDelete[T]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	c.interfere()
	return c.Client.Delete(ctx, name, opts)
}

func TestRecreatedStatefulSetKeepsPodsClaimsAndReplicas(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	sets := cluster.Client.AppsV1().StatefulSets(ns)
	desired := statefulSet()
	desired.Spec.Replicas = new(int32(1))
	desired.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: "Delete"}
	desired.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		},
	}}
	opts := recreating
	opts.Initial = []string{"spec.replicas"}
	mustApply(t, sets, desired, opts, apply.Created)
	edit(t, sets, "app", `{"spec":{"replicas":2}}`)
	pods := awaitPods(t, ns, 2)
	claims := cluster.Client.CoreV1().PersistentVolumeClaims(ns)
	claim := mustGet(t, claims, "data-app-0")

	desired.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests["storage"] = resource.MustParse("2Gi")
	mustApply(t, sets, desired, opts, apply.Recreated)
	eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 2, mustGet(t, sets, "app").Status.ReadyReplicas) })
	for i, pod := range awaitPods(t, ns, 2) {
		assert.Equal(t, pods[i].UID, pod.UID)
	}
	assert.Equal(t, claim.UID, mustGet(t, claims, claim.Name).UID)
	assert.Nil(t, mustGet(t, claims, claim.Name).DeletionTimestamp)
}

func TestEveryForbiddenChangeIsImmutable(t *testing.T) {
	t.Parallel()
	installCollectedGizmos(t)
	const (
		pod     = `apiVersion: v1, kind: Pod, spec: {%s}`
		indexed = `apiVersion: batch/v1, kind: Job, spec: {completionMode: Indexed, suspend: true, %s, template: {spec: {restartPolicy: Never, ` + oneApp + `}}}`
		set     = `apiVersion: apps/v1, kind: StatefulSet, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {` + oneApp + `}}, %s}`
		claims  = `volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}]`
		local   = `type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}], healthCheckNodePort: `
	)
	for _, tc := range []struct {
		kind, from, to, path string
		neverRecreated       bool
	}{
		{kind: aGizmo, from: "engine: a", to: "engine: b", path: "spec.engine"},
		{kind: aGizmo, from: "region: a", to: "region: b", path: "spec.region"},
		{kind: aGizmo, from: "zone: a", to: "zone: b", path: "spec.zone"},
		{kind: aGizmo, from: "version: 2", to: "version: 1", path: "spec.version", neverRecreated: true},
		{kind: pod, from: oneApp, to: "containers: [{name: a, image: a}, {name: b, image: b}]", path: "spec.containers"},
		{kind: pod, from: "containers: [{name: a, image: a, args: [a]}]", to: "containers: [{name: a, image: b, args: [b]}]", path: "spec.containers[name=a].args"},
		{kind: indexed, from: "completions: 2", to: "completions: 3", path: "spec.completions"},
		{kind: aService, from: local + "30010", to: local + "30011", path: "spec.healthCheckNodePort"},
		{kind: aService, from: "clusterIP: None, ports: [{port: 80}]", to: "ports: [{port: 80}]", path: "spec.clusterIP"},
		{kind: set, from: "replicas: 0, " + fmt.Sprintf(claims, "1Gi"), to: "replicas: 1, " + fmt.Sprintf(claims, "2Gi"), path: "spec.volumeClaimTemplates"},
		{kind: set, from: "serviceName: a, " + fmt.Sprintf(claims, "1Gi"), to: "serviceName: b, " + fmt.Sprintf(claims, "1Gi"), path: "spec.serviceName"},
	} {
		t.Run(tc.path, func(t *testing.T) {
			from, to := manifest(t, tc.kind, tc.from), manifest(t, tc.kind, tc.to)
			c := clientFor(t, cluster.Namespace(t), from, to)
			uid := mustApply(t, c, from, ours, apply.Created).Object.GetUID()

			_, err := apply.CreateOrUpdate(t.Context(), c, to, ours)
			var immutable *apply.ImmutableError
			require.ErrorAs(t, err, &immutable)
			assert.ErrorIs(t, err, apply.ErrImmutable)
			assert.True(t, apierrors.IsInvalid(err))
			assert.Equal(t, []string{tc.path}, immutable.Paths)
			assert.ErrorContains(t, err, tc.path)

			if tc.neverRecreated {
				_, err = apply.CreateOrUpdate(t.Context(), c, to, recreating)
				assert.ErrorContains(t, err, "no downgrades")
				assert.Equal(t, uid, mustGet(t, c, "app").GetUID())
				return
			}
			assert.NotEqual(t, uid, predictThenApply(t, c, to, recreating, apply.Recreated).Object.GetUID())
		})
	}
}

func TestRecreateUnderAFullQuotaSaysWhyNot(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	const job = `apiVersion: batch/v1, kind: Job, spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: %s}]}}}`
	from, to := manifest(t, job, "a"), manifest(t, job, "b")
	c := dynamicFor(t, ns, from)
	uid := mustApply(t, c, from, ours, apply.Created).Object.GetUID()
	quota := manifest(t, `apiVersion: v1, kind: ResourceQuota, spec: {hard: {%s}}`, `count/jobs.batch: "1"`)
	mustApply(t, dynamicFor(t, ns, quota), quota, ours, apply.Created)

	dryRun := recreating
	dryRun.DryRun = true
	eventually(t, func(collect *assert.CollectT) {
		_, err := apply.CreateOrUpdate(t.Context(), c, to, dryRun)
		assert.ErrorContains(collect, err, "exceeded quota")
	})
	_, err := apply.CreateOrUpdate(t.Context(), c, to, recreating)
	assert.ErrorContains(t, err, "no room for it beside the old one")
	assert.Equal(t, uid, mustGet(t, c, "app").GetUID())
}
