package apply_test

import (
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	aDeployment = `apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {%s}}}`
	aContainer  = `apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a, %s}]}}}`
	aCronJob    = `apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@yearly", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, %s}}}}}`
	aService    = `apiVersion: v1, kind: Service, spec: {%s}`
	aPolicy     = `apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, %s}`
	aBudget     = `apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {%s}`
	aGizmo      = `apiVersion: example.com/v1, kind: Gizmo, spec: {%s}`
	oneApp      = `containers: [{name: a, image: a}]`
	podSpec     = "/spec/template/spec"
)

//go:embed testdata/gizmos.yaml
var gizmoDefinition string

func manifest(t *testing.T, kind, part string) *unstructured.Unstructured {
	return fromYAML(t, `{metadata: {name: app}, `+fmt.Sprintf(kind, part)+`}`)
}

func installGizmos(t *testing.T) schema.GroupVersionResource {
	gvr, err := cluster.InstallCRD(t.Context(), gizmoDefinition)
	require.NoError(t, err)
	return gvr
}

// jsonPatch is a write by the manager "other". Its operations are written in YAML.
func jsonPatch(t *testing.T, c apply.Client[*unstructured.Unstructured], operations string) {
	t.Helper()
	if operations == "" {
		return
	}
	patch, err := yaml.YAMLToJSON([]byte("[" + operations + "]"))
	require.NoError(t, err)
	_, err = c.Patch(t.Context(), "app", types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "other"})
	require.NoError(t, err)
}

// specOf leaves out the addresses that the server allocates.
func specOf(obj *unstructured.Unstructured) map[string]any {
	spec, _, _ := unstructured.NestedMap(obj.Object, "spec")
	delete(spec, "clusterIP")
	delete(spec, "clusterIPs")
	return spec
}

// An upgrade must end where a first install followed by the unrelated edit does.
func TestAnUpgradeEndsWhereAFirstInstallWould(t *testing.T) {
	t.Parallel()
	installGizmos(t)
	mapper := cluster.Mapper()
	for name, tc := range map[string]struct {
		kind, from, to         string
		conflicting, unrelated string // another writer's edits
		dryRun                 bool   // a repeat costs one
	}{
		"service account dropped":   {kind: aDeployment, from: oneApp + `, serviceAccountName: robot`, to: oneApp},
		"service account emptied":   {kind: aDeployment, from: oneApp + `, serviceAccountName: robot`, to: oneApp + `, serviceAccountName: ""`},
		"account of a CronJob":      {kind: aCronJob, from: oneApp + `, serviceAccountName: robot`, to: oneApp},
		"deprecated account moved":  {kind: aDeployment, from: oneApp + `, serviceAccount: robot`, to: oneApp + `, serviceAccount: android`},
		"another writer's account":  {kind: aContainer, from: `args: [a]`, to: `args: [b]`, unrelated: `{op: add, path: ` + podSpec + `/serviceAccountName, value: theirs}`},
		"egress added":              {kind: aPolicy, from: `ingress: [{}]`, to: `ingress: [{}], egress: [{}]`},
		"egress dropped":            {kind: aPolicy, from: `ingress: [{}], egress: [{}]`, to: `ingress: [{}]`},
		"null volume to claim":      {kind: aDeployment, from: oneApp + `, volumes: [{name: v, emptyDir: null}]`, to: oneApp + `, volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]`},
		"null limit on a container": {kind: aContainer, from: `resources: {limits: {cpu: "1", memory: 1Gi}}`, to: `resources: {limits: {cpu: null, memory: 1Gi}}`},
		"service port edited": {kind: aService, from: `ports: [{name: db, port: 5432}]`, to: `ports: [{name: db, port: 5432}]`,
			conflicting: `{op: replace, path: /spec/ports/0/port, value: 5433}`,
			unrelated:   `{op: add, path: /spec/ports/-, value: {name: metrics, port: 9000}}, {op: add, path: /spec/publishNotReadyAddresses, value: true}`},
		"nameless port edited": {kind: aService, from: `ports: [{port: 5432}]`, to: `ports: [{port: 5432}]`, conflicting: `{op: replace, path: /spec/ports/0/port, value: 5433}`},
		"variable's source swapped": {kind: aContainer, from: `env: [{name: A, value: a}]`, to: `env: [{name: A, value: a}]`,
			conflicting: `{op: replace, path: ` + podSpec + `/containers/0/env/0, value: {name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}}`,
			unrelated:   `{op: add, path: ` + podSpec + `/containers/0/env/-, value: {name: THEIRS, value: b}}`},
		"probe's handler swapped": {kind: aContainer, from: `livenessProbe: {exec: {command: [a]}}`, to: `livenessProbe: {exec: {command: [a]}}`,
			conflicting: `{op: replace, path: ` + podSpec + `/containers/0/livenessProbe, value: {tcpSocket: {port: 80}, periodSeconds: 7}}`,
			unrelated:   `{op: add, path: ` + podSpec + `/containers/0/livenessProbe/periodSeconds, value: 7}`},
		"a sidecar mounts a dropped volume": {kind: aDeployment, from: oneApp + `, volumes: [{name: v, emptyDir: {}}]`, to: oneApp,
			unrelated:   `{op: add, path: ` + podSpec + `/containers/-, value: {name: sidecar, image: s}}`,
			conflicting: `{op: add, path: ` + podSpec + `/containers/1/volumeMounts, value: [{name: v, mountPath: /v}]}`},
		"budget's bound swapped": {kind: aBudget, from: `minAvailable: 1`, to: `minAvailable: 1`,
			conflicting: `{op: move, from: /spec/minAvailable, path: /spec/maxUnavailable}`,
			unrelated:   `{op: add, path: /spec/unhealthyPodEvictionPolicy, value: AlwaysAllow}`},
		"rule over two fields": {kind: aGizmo, from: `url: a`, to: `url: a`,
			conflicting: `{op: move, from: /spec/url, path: /spec/host}`, unrelated: `{op: add, path: /spec/note, value: theirs}`},
		"object emptied":          {kind: aGizmo, from: `tls: {enabled: true}`, to: `tls: {}`, unrelated: `{op: add, path: /spec/note, value: theirs}`},
		"nullable object emptied": {kind: aGizmo, from: `proxy: {url: a}`, to: `proxy: {}`},
		"set emptied":             {kind: aGizmo, from: `tags: [a]`, to: `tags: []`},
		"free-form part emptied":  {kind: aGizmo, from: `values: {a: {b: 1}}`, to: `values: {a: {}}`},
		"null as data":            {kind: aGizmo, from: `values: {limits: {cpu: 1}}`, to: `values: {limits: {cpu: null}}, proxy: null`},
		"null dropped":            {kind: aGizmo, from: `values: {a: null, b: 1}`, to: `values: {b: 1}`},
		"null that is no data":    {kind: aGizmo, from: `limits: {cpu: a, gpu: b}, size: 2`, to: `limits: {cpu: null, gpu: b}, size: null`, dryRun: true},
		"variable repeated": {kind: aContainer, from: `env: [{name: A, value: a}]`, to: `env: [{name: A, value: a}, {name: B, value: $(A)}, {name: A, value: b}]`,
			unrelated: `{op: add, path: ` + podSpec + `/hostname, value: theirs}`},
		"repeated variable changed": {kind: aContainer, from: `env: [{name: A, value: a}, {name: A, value: b}], args: [a]`, to: `env: [{name: A, value: a}, {name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]`},
		"repeat dropped":            {kind: aContainer, from: `env: [{name: A, value: a}, {name: A, value: b}]`, to: `env: [{name: A, value: b}]`},
		"repeated variable dropped": {kind: aContainer, from: `env: [{name: A, value: a}, {name: A, value: b}, {name: B}]`, to: `env: [{name: B}]`},
		"port repeated":             {kind: aContainer, from: `args: [a]`, to: `ports: [{name: web, containerPort: 80}, {name: metrics, containerPort: 80}]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := manifest(t, tc.kind, tc.from), manifest(t, tc.kind, tc.to)
			fresh := apply.Dynamic[*unstructured.Unstructured](resourceFor(t, cluster, mapper, cluster.Namespace(t), to))
			created := to
			if to.GetKind() != "Gizmo" {
				created = manifest(t, tc.kind, strings.ReplaceAll(tc.to, "cpu: null, ", "")) // a Create reads that as 0
			}
			installed := mustApply(t, fresh, to, ours, apply.Created).Object
			jsonPatch(t, fresh, tc.unrelated)

			config, traffic := controlplane.Metered(cluster.Config, 0)
			mapping, err := mapper.RESTMapping(to.GroupVersionKind().GroupKind())
			require.NoError(t, err)
			resource := dynamic.NewForConfigOrDie(config).Resource(mapping.Resource).Namespace(cluster.Namespace(t))
			plain, err := resource.Create(t.Context(), created, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			require.NoError(t, err)
			assert.Equal(t, specOf(plain), specOf(installed), "a first install is as Create's")

			c := apply.Dynamic[*unstructured.Unstructured](resource)
			mustApply(t, c, from, ours, apply.Created)
			jsonPatch(t, c, tc.unrelated)
			jsonPatch(t, c, tc.conflicting)
			before := mustGet(t, c, "app")
			upgraded := predictThenApply(t, c, to, ours, apply.Updated).Object
			want := specOf(mustGet(t, fresh, "app"))
			assert.Equal(t, want, specOf(upgraded))
			assertNoStateBetween(t, resource, before, upgraded)
			for _, entry := range upgraded.GetManagedFields() {
				assert.Contains(t, []string{"ours Apply", "other Update", "kube-controller-manager Update"}, entry.Manager+" "+string(entry.Operation))
			}

			traffic.Reset()
			mustApply(t, c, to, ours, apply.Unchanged)
			assert.Equal(t, tc.dryRun, traffic.Writes.Load() > 0)

			// The fields are owned as if applied, so they can be taken back.
			if tc.conflicting == "" && tc.unrelated == "" {
				assert.Equal(t, specOf(before), specOf(mustApply(t, c, from, ours, apply.Updated).Object))
			}

			for way, writerFor := range map[string]func(*testing.T, string, dynamic.ResourceInterface) writer{"typed": typedWriter, "bundle": bundleWriter(mapper)} {
				if way == "typed" && (to.GetKind() == "Gizmo" || strings.Contains(tc.to, "cpu: null")) {
					continue // no Go type can say these
				}
				ns := cluster.Namespace(t)
				resource := cluster.Dynamic.Resource(mapping.Resource).Namespace(ns)
				write, c := writerFor(t, ns, resource), apply.Dynamic[*unstructured.Unstructured](resource)
				require.Equal(t, apply.Created, write(from), way)
				jsonPatch(t, c, tc.unrelated)
				jsonPatch(t, c, tc.conflicting)
				assert.Equal(t, []apply.Action{apply.Updated, apply.Unchanged}, []apply.Action{write(to), write(to)}, way)
				assert.Equal(t, want, specOf(mustGet(t, c, "app")), way)
			}
		})
	}
}

func TestARepairRespectsFailOnConflictAndInvalidInput(t *testing.T) {
	t.Parallel()
	services := cluster.Client.CoreV1().Services(cluster.Namespace(t))
	desired := service(corev1.ServicePort{Name: "db", Port: 5432})
	desired.Spec.Type = corev1.ServiceTypeNodePort
	created := mustApply(t, services, desired, ours, apply.Created).Object
	edited := edit(t, services, "app", `{"spec":{"ports":[{"$patch":"replace"},{"name":"db","port":5433}]}}`)

	_, err := apply.CreateOrUpdate(t.Context(), services, desired, with(func(o *apply.Options) { o.FailOnConflict = true }))
	assert.True(t, apierrors.IsConflict(err), "%v", err)
	assert.ErrorContains(t, err, `conflict with "other": .spec.ports[port=5433,protocol=TCP]`)

	invalid := desired.DeepCopy()
	invalid.Spec.SessionAffinity = "Sometimes"
	_, err = apply.CreateOrUpdate(t.Context(), services, invalid, recreating)
	assert.True(t, apierrors.IsInvalid(err), "%v", err)
	assert.Equal(t, edited.ResourceVersion, mustGet(t, services, "app").ResourceVersion)

	repaired := predictThenApply(t, services, desired, ours, apply.Updated)
	assert.Equal(t, created.Spec, repaired.Object.Spec, "with its address and node port")
	assert.Equal(t, []string{"spec.ports[port=5432,protocol=TCP]", "spec.ports[port=5433,protocol=TCP]"}, repaired.Changed)
}

func TestARepairNeverTakesAnObjectFromItsController(t *testing.T) {
	t.Parallel()
	configMaps := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	ownedBy := func(name string) *corev1.ConfigMap {
		owner, child := configMap(nil), configMap(nil)
		owner.Name = name
		owner = mustApply(t, configMaps, owner, ours, apply.Created).Object
		child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
		return child
	}
	theirs := mustApply(t, configMaps, ownedBy("first"), apply.Options{FieldManager: "other"}, apply.Created).Object
	_, err := apply.CreateOrUpdate(t.Context(), configMaps, ownedBy("second"), recreating)
	assert.ErrorContains(t, err, "Only one reference can have Controller set to true")
	assert.Equal(t, theirs, mustGet(t, configMaps, "app"))
}

func TestARepairNeverRemovesAnotherWritersDataToMakeRoom(t *testing.T) {
	t.Parallel()
	configMaps := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	large := strings.Repeat("x", 600<<10)
	theirs := mustApply(t, configMaps, configMap(map[string]string{"theirs": large}), apply.Options{FieldManager: "other"}, apply.Created).Object
	_, err := apply.CreateOrUpdate(t.Context(), configMaps, configMap(map[string]string{"ours": large}), recreating)
	assert.ErrorContains(t, err, "Too long")
	assert.Equal(t, theirs.ResourceVersion, mustGet(t, configMaps, "app").ResourceVersion)
}

func TestAnAccountThatAPlainApplyLeftBehindGoes(t *testing.T) {
	t.Parallel()
	named, unnamed := manifest(t, aDeployment, oneApp+`, serviceAccountName: robot`), manifest(t, aDeployment, oneApp)
	resource := resourceFor(t, cluster, cluster.Mapper(), cluster.Namespace(t), named)
	for _, version := range []*unstructured.Unstructured{named, unnamed} {
		stuck, err := resource.Apply(t.Context(), "app", version, metav1.ApplyOptions{FieldManager: "ours"})
		require.NoError(t, err)
		require.Contains(t, fmt.Sprint(specOf(stuck)), "robot")
	}
	result := predictThenApply(t, apply.Dynamic[*unstructured.Unstructured](resource), unnamed, ours, apply.Updated)
	assert.NotContains(t, fmt.Sprint(specOf(result.Object)), "robot")
}

func TestAKeyGoesAfterManagedFieldsWereWiped(t *testing.T) {
	t.Parallel()
	configMaps := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	both := configMap(map[string]string{"kept": "a", "dropped": "b"})
	mustApply(t, configMaps, both, ours, apply.Created)
	require.Empty(t, edit(t, configMaps, "app", `{"metadata":{"managedFields":[{}]},"data":{"theirs":"c"}}`).ManagedFields)
	mustApply(t, configMaps, both, ours, apply.Unchanged)

	result := predictThenApply(t, configMaps, configMap(map[string]string{"kept": "a"}), ours, apply.Updated)
	assert.Equal(t, map[string]string{"kept": "a", "theirs": "c"}, result.Object.Data)
}

func TestAdoptAcrossAPIVersions(t *testing.T) {
	t.Parallel()
	const autoscaler = `kind: HorizontalPodAutoscaler, apiVersion: autoscaling/%s`
	const spec = `, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}`
	v1, v2 := manifest(t, autoscaler, "v1"+spec+", targetCPUUtilizationPercentage: 50}"), manifest(t, autoscaler, "v2"+spec+"}")
	want := mustApply(t, dynamicFor(t, cluster.Namespace(t), v2), v2, ours, apply.Created).Object
	for _, appliedBefore := range []bool{false, true} {
		ns := cluster.Namespace(t)
		_, err := dynamicFor(t, ns, v1).Create(t.Context(), v1, metav1.CreateOptions{FieldManager: "old"})
		require.NoError(t, err)
		c := dynamicFor(t, ns, v2)
		if appliedBefore {
			mustApply(t, c, v2, ours, apply.Unchanged)
		}
		adopted := predictThenApply(t, c, v2, adopting("old"), apply.Updated).Object
		assert.Equal(t, specOf(want), specOf(adopted))
		assert.Len(t, mainEntries(adopted), 1)
	}
}

func TestEntriesOfARemovedVersionAreMended(t *testing.T) {
	t.Parallel()
	definition := func(versions ...string) *unstructured.Unstructured {
		for i, version := range versions {
			versions[i] = fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}},
				schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, version, i == 0)
		}
		return fromYAML(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: relics.example.com},
			spec: {group: example.com, scope: Namespaced, names: {plural: relics, kind: Relic}, versions: [`+strings.Join(versions, ",")+`]}}`)
	}
	all := definition("v1", "v1alpha1", "v1beta1")
	gvr, err := cluster.InstallCRD(t.Context(), string(mustJSON(all)))
	require.NoError(t, err)
	relic := func(version, spec string) *unstructured.Unstructured {
		return manifest(t, `kind: Relic, apiVersion: example.com/`+version+`, spec: {%s}`, spec)
	}
	at := func(ns, version string) apply.Client[*unstructured.Unstructured] {
		return apply.Dynamic[*unstructured.Unstructured](cluster.Dynamic.Resource(gvr.GroupResource().WithVersion(version)).Namespace(ns))
	}
	var namespaces []string
	for _, versions := range [][2]string{{"v1alpha1", "v1"}, {"v1", "v1alpha1"}, {"v1alpha1", "v1beta1"}} {
		ns := cluster.Namespace(t)
		namespaces = append(namespaces, ns)
		mustApply(t, at(ns, versions[0]), relic(versions[0], "kept: 1, dropped: 2"), ours, apply.Created)
		_, err := at(ns, versions[1]).Patch(t.Context(), "app", types.MergePatchType, []byte(`{"status":{"ready":true}}`), metav1.PatchOptions{FieldManager: "controller"}, "status")
		require.NoError(t, err)
	}
	mustApply(t, dynamicFor(t, "", all), definition("v1"), ours, apply.Updated)
	eventually(t, func(c *assert.CollectT) {
		_, err := at(namespaces[0], "v1alpha1").Get(t.Context(), "app", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})

	for _, ns := range namespaces {
		mended := predictThenApply(t, at(ns, "v1"), relic("v1", "kept: 1"), ours, apply.Updated).Object
		assert.Equal(t, map[string]any{"kept": int64(1)}, specOf(mended))
		assert.Len(t, mended.GetManagedFields(), 2)
	}
}

// While its feature gate is off, the server drops a field but records it as owned.
func TestAnOwnedFalseThatTheServerDroppedIsAppliedAgain(t *testing.T) {
	t.Parallel()
	desired := manifest(t, aDeployment, oneApp+", enableServiceLinks: false, hostPID: false")
	c := dynamicFor(t, cluster.Namespace(t), desired)
	entries, err := json.Marshal(mainEntries(mustApply(t, c, desired, ours, apply.Created).Object))
	require.NoError(t, err)
	jsonPatch(t, c, `{op: remove, path: `+podSpec+`/enableServiceLinks}`)
	jsonPatch(t, c, `{op: replace, path: /metadata/managedFields, value: `+string(entries)+`}`)
	assert.Equal(t, []string{"spec.template.spec.enableServiceLinks"}, mustApply(t, c, desired, ours, apply.Updated).Changed)
}

func TestMarkupIsNotEscaped(t *testing.T) {
	t.Parallel()
	configMaps := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	desired := configMap(map[string]string{"a.xml": strings.Repeat("<a/>", 990_000/4)})
	assert.Len(t, mustApply(t, configMaps, desired, ours, apply.Created).Object.Data["a.xml"], 990_000)
}

func TestAPlaceholderNeverFightsAnInjectedCABundle(t *testing.T) {
	t.Parallel()
	desired := fromYAML(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: injecteds.example.com},
		spec: {group: example.com, scope: Namespaced, names: {plural: injecteds, kind: Injected},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}],
			conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1", caBundle: Cg==}}}}}`)
	c := dynamicFor(t, "", desired)
	mustApply(t, c, desired, ours, apply.Created)
	certificate := base64.StdEncoding.EncodeToString(cluster.Config.CAData)
	require.NotEmpty(t, certificate)
	_, err := c.Patch(t.Context(), desired.GetName(), types.MergePatchType,
		[]byte(`{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"`+certificate+`"}}}}}`), metav1.PatchOptions{FieldManager: "injector"})
	require.NoError(t, err)

	desired.SetLabels(mine)
	assert.Contains(t, fmt.Sprint(specOf(mustApply(t, c, desired, ours, apply.Updated).Object)), certificate)
}
