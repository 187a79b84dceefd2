package apply_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/apply"
)

// definitionOf returns a CRD of example.com whose versions all have those top-level properties. The first is stored.
func definitionOf(t *testing.T, kind, properties string, versions ...string) *unstructured.Unstructured {
	var served []string
	for i, version := range versions {
		served = append(served, fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}},
			schema: {openAPIV3Schema: {type: object, properties: {%s}}}}`, version, i == 0, properties))
	}
	return fromYAML(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.example.com},
		spec: {group: example.com, scope: Namespaced, names: {plural: %[1]ss, kind: %[2]s}, versions: [%[3]s]}}`, strings.ToLower(kind), kind, strings.Join(served, ",")))
}

// installKind installs such a CRD at v1, and returns its resource in a new namespace.
func installKind(t *testing.T, kind, properties string) dynamic.ResourceInterface {
	gvr, err := cluster.InstallCRD(t.Context(), string(mustJSON(definitionOf(t, kind, properties, "v1"))))
	require.NoError(t, err)
	return cluster.Dynamic.Resource(gvr).Namespace(cluster.Namespace(t))
}

func customObject(t *testing.T, kind, fields string) *unstructured.Unstructured {
	return manifest(t, `apiVersion: example.com/v1, kind: `+kind+`, %s`, fields)
}

func TestARepairNeverLiftsAPauseBesideAValueThatIsNoLongerValid(t *testing.T) {
	t.Parallel()
	const spec = `spec: {type: object, properties: {version: {type: integer}, paused: {type: boolean}, size: {type: integer, maximum: %d}, url: {type: string}, host: {type: string}},
		x-kubernetes-validations: [{rule: "!has(self.paused) || self.version == oldSelf.version", message: no upgrade while paused},
			{rule: "!(has(self.url) && has(self.host))", message: set one of url and host}]}`
	resource := installKind(t, "Pausable", fmt.Sprintf(spec, 100))
	c := apply.Dynamic[*unstructured.Unstructured](resource)
	mustApply(t, c, customObject(t, "Pausable", `spec: {version: 1}`), ours, apply.Created)
	jsonPatch(t, c, `{op: add, path: /spec/paused, value: true}, {op: add, path: /spec/size, value: 50}, {op: add, path: /spec/host, value: a}`)
	tightened := definitionOf(t, "Pausable", fmt.Sprintf(spec, 10), "v1")
	mustApply(t, dynamicFor(t, "", tightened), tightened, ours, apply.Updated)
	eventually(t, func(c *assert.CollectT) {
		_, err := resource.Create(t.Context(), customObject(t, "Pausable", `spec: {version: 1, size: 50}`), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.True(c, apierrors.IsInvalid(err), "%v", err)
	})

	before := mustGet(t, c, "app")
	for _, upgrade := range []string{`spec: {version: 2}`, `spec: {version: 2, url: b}`} {
		_, err := apply.CreateOrUpdate(t.Context(), c, customObject(t, "Pausable", upgrade), recreating)
		assert.True(t, apierrors.IsInvalid(err), "%v", err)
		assert.ErrorContains(t, err, "no upgrade while paused")
		assert.Equal(t, before, mustGet(t, c, "app"))
	}
	repaired := mustApply(t, c, customObject(t, "Pausable", `spec: {version: 1, url: b}`), ours, apply.Updated)
	assert.Equal(t, map[string][]string{"other": {"spec.host"}}, repaired.Removed, "a true conflict is still repaired")
}

func TestARepairNamesWhatItRemovedAndWhoseItWas(t *testing.T) {
	t.Parallel()
	services := cluster.Client.CoreV1().Services(cluster.Namespace(t))
	desired := service(corev1.ServicePort{Name: "db", Port: 5432})
	mustApply(t, services, desired, ours, apply.Created)
	edit(t, services, "app", `{"spec":{"ports":[{"$patch":"replace"},{"name":"db","port":5433},{"name":"metrics","port":9000}]}}`)
	for _, dryRun := range []bool{true, false} {
		result := mustApply(t, services, desired, with(func(o *apply.Options) { o.DryRun = dryRun }), apply.Updated)
		assert.Equal(t, map[string][]string{"other": {"spec.ports[port=5433,protocol=TCP]"}}, result.Removed)
	}

	deployments := cluster.Client.AppsV1().Deployments(cluster.Namespace(t))
	app := deployment()
	app.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "v"}}
	mustApply(t, deployments, app, ours, apply.Created)
	app.Spec.Template.Spec.Volumes[0].HostPath = &corev1.HostPathVolumeSource{Path: "/v"}
	assert.Equal(t, map[string][]string{"": {"spec.template.spec.volumes[name=v].emptyDir"}}, mustApply(t, deployments, app, ours, apply.Updated).Removed)

	edit(t, deployments, "app", `{"spec":{"strategy":{"rollingUpdate":{"maxSurge":7}}}}`)
	app.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	assert.Equal(t, map[string][]string{"other": {"spec.strategy.rollingUpdate"}}, mustApply(t, deployments, app, ours, apply.Updated).Removed)
}

// inject edits the Deployment as a mutating webhook does: no manager owns the result.
func inject(t *testing.T, c apply.Client[*appsv1.Deployment], container string) {
	entries := mustGet(t, c, "app").ManagedFields
	edit(t, c, "app", `{"spec":{"template":{"spec":{"containers":[`+container+`]}}}}`)
	patch := mustJSON(&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"managedFields": entries}}})
	_, err := c.Patch(t.Context(), "app", types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
}

func TestWhatAWebhookInjectedSurvivesAsUnderAPlainApply(t *testing.T) {
	t.Parallel()
	const proxy = `{"name":"app","env":[{"name":"HTTPS_PROXY","value":"injected"}],"args":["injected"]}`
	for name, tc := range map[string]struct{ from, to, want []corev1.EnvVar }{
		"a first variable": {nil, []corev1.EnvVar{{Name: "A"}}, []corev1.EnvVar{{Name: "A"}, {Name: "HTTPS_PROXY", Value: "injected"}}},
		"the same variable": {[]corev1.EnvVar{{Name: "A"}}, []corev1.EnvVar{{Name: "A"}, {Name: "HTTPS_PROXY", Value: "ours"}},
			[]corev1.EnvVar{{Name: "A"}, {Name: "HTTPS_PROXY", Value: "ours"}}},
	} {
		deployments, desired := cluster.Client.AppsV1().Deployments(cluster.Namespace(t)), deployment()
		container := &desired.Spec.Template.Spec.Containers[0]
		container.Env = tc.from
		mustApply(t, deployments, desired, ours, apply.Created)
		inject(t, deployments, proxy)

		container.Env, container.Args, desired.Spec.Strategy.Type = tc.to, []string{"ours"}, appsv1.RecreateDeploymentStrategyType
		result := predictThenApply(t, deployments, desired, ours, apply.Updated)
		assert.ElementsMatch(t, tc.want, result.Object.Spec.Template.Spec.Containers[0].Env, name)
		assert.Equal(t, []string{"ours"}, result.Object.Spec.Template.Spec.Containers[0].Args, "an atomic list is replaced")
		assert.Empty(t, result.Removed, name)
	}
}

// Router is older than its CRD: it lacks each field named "added".
type Router struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec struct {
		Ports []routerPort `json:"ports,omitempty"`
		Cache *gizmoTLS    `json:"cache,omitempty"`
		Log   gizmoTLS     `json:"log,omitzero"`
	} `json:"spec"`
}

type routerPort struct {
	Port   int    `json:"port"`
	Target string `json:"target,omitempty"`
}

func (r *Router) DeepCopyObject() runtime.Object {
	out := &Router{r.TypeMeta, *r.DeepCopy(), r.Spec}
	out.Spec.Ports = slices.Clone(r.Spec.Ports)
	if r.Spec.Cache != nil {
		out.Spec.Cache = new(*r.Spec.Cache)
	}
	return out
}

func TestNoWriteDropsAFieldThatTheGoTypeLacks(t *testing.T) {
	t.Parallel()
	resource := installKind(t, "Router", `spec: {type: object, properties: {
		cache: {type: object, properties: {enabled: {type: boolean}}}, log: {type: object, properties: {enabled: {type: boolean}, added: {type: string}}},
		ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port],
			items: {type: object, required: [port], properties: {port: {type: integer}, target: {type: string}, added: {type: string}}}}}}`)
	routers, raw := apply.Dynamic[*Router](resource), apply.Dynamic[*unstructured.Unstructured](resource)
	desired := &Router{TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Router"}, ObjectMeta: metav1.ObjectMeta{Name: "app"}}
	desired.Spec.Ports, desired.Spec.Cache = []routerPort{{80, "a"}, {81, "b"}}, &gizmoTLS{Enabled: true}
	mustApply(t, routers, desired, ours, apply.Created)
	jsonPatch(t, raw, `{op: add, path: /spec/ports/0/added, value: x}, {op: add, path: /spec/ports/1/added, value: z}, {op: add, path: /spec/log, value: {added: w}}`)

	// Emptying a struct takes the JSON patch.
	desired.Spec.Ports, desired.Spec.Cache, desired.Spec.Log.Enabled = []routerPort{{81, "b"}, {80, "c"}}, &gizmoTLS{}, true
	mustApply(t, routers, desired, ours, apply.Updated)
	want := customObject(t, "Router", `spec: {cache: {}, log: {enabled: true, added: w}, ports: [{port: 81, target: b, added: z}, {port: 80, target: c, added: x}]}`)
	assert.Equal(t, specOf(want), specOf(mustGet(t, raw, "app")))
}

// Nobody owns what a webhook has set.
func TestNoWriteDropsAFieldThatTheGoTypeLacksAndNobodyOwns(t *testing.T) {
	t.Parallel()
	resource := installKind(t, "Gate", `spec: {type: object, properties: {
		cache: {type: object, properties: {enabled: {type: boolean}}}, log: {type: object, properties: {enabled: {type: boolean}, added: {type: string}}}}}`)
	routers, raw := apply.Dynamic[*Router](resource), apply.Dynamic[*unstructured.Unstructured](resource)
	for name, added := range map[string]string{"hidden": ", added: w", "absent": ""} {
		desired := &Router{TypeMeta: metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Gate"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
		desired.Spec.Cache = &gizmoTLS{Enabled: true}
		entries, err := json.Marshal(mustApply(t, routers, desired, ours, apply.Created).Object.ManagedFields)
		require.NoError(t, err)
		if added != "" {
			for _, patch := range []string{`{"spec": {"log": {"added": "w"}}}`, `{"metadata": {"managedFields": ` + string(entries) + `}}`} {
				_, err := raw.Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
				require.NoError(t, err)
			}
			require.Len(t, mustGet(t, raw, name).GetManagedFields(), 1)
		}

		desired.Spec.Cache, desired.Spec.Log.Enabled = &gizmoTLS{}, true
		mustApply(t, routers, desired, ours, apply.Updated)
		assert.Equal(t, specOf(customObject(t, "Gate", `spec: {cache: {}, log: {enabled: true`+added+`}}`)), specOf(mustGet(t, raw, name)))
	}
}

func TestDroppingReplicasNeverScalesAWorkloadDown(t *testing.T) {
	t.Parallel()
	const workload = `apiVersion: apps/v1, kind: %s, spec: {%%s selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {` + oneApp + `}}}`
	for _, kind := range []string{"Deployment", "StatefulSet", "ReplicaSet"} {
		for count, want := range map[int]int64{3: 3, 1: 1, 0: 1} {
			for _, creator := range []string{"ours", "adopted"} {
				kind := fmt.Sprintf(workload, kind)
				from, to := manifest(t, kind, fmt.Sprintf("replicas: %d,", count)), manifest(t, kind, "minReadySeconds: 1,")
				c := dynamicFor(t, cluster.Namespace(t), from)
				mustApply(t, c, from, apply.Options{FieldManager: creator}, apply.Created)
				for _, dryRun := range []bool{true, false} {
					opts := adopting("adopted")
					opts.DryRun = dryRun
					assert.Equal(t, want, specOf(mustApply(t, c, to, opts, apply.Updated).Object)["replicas"], "%s from %d", from.GetKind(), count)
				}
				assert.EqualValues(t, 2, mustApply(t, c, to, ours, apply.Unchanged).Object.GetGeneration(), "it passed through no other count")
			}
		}
	}
}

func TestAnAPIServiceThatTheServerManagesConvergesOrNamesTheLabel(t *testing.T) {
	t.Parallel()
	const label = "kube-aggregator.kubernetes.io/automanaged"
	definition := strings.ReplaceAll(string(mustJSON(definitionOf(t, "Served", "", "v1"))), "example.com", "served.example.com")
	_, err := cluster.InstallCRD(t.Context(), definition)
	require.NoError(t, err)
	c := apply.Dynamic[*unstructured.Unstructured](cluster.Dynamic.Resource(schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}))
	desired := fromYAML(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.served.example.com},
		spec: {group: served.example.com, version: v1, groupPriorityMinimum: 7, versionPriority: 7}}`)
	eventually(t, func(collect *assert.CollectT) {
		_, err := c.Get(t.Context(), desired.GetName(), metav1.GetOptions{})
		assert.NoError(collect, err)
	})
	_, err = apply.CreateOrUpdate(t.Context(), c, desired, ours)
	assert.ErrorContains(t, err, label)

	desired.SetLabels(map[string]string{label: "false"})
	mustApply(t, c, desired, ours, apply.Updated)
	assert.Equal(t, specOf(desired), specOf(mustApply(t, c, desired, ours, apply.Unchanged).Object))
}
