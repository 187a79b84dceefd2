package bundle_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

func podSpec(spec string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {replicas: 0, selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}, spec: {" + spec + "}}}}"
}

func patch(t *testing.T, e bundle.Entry, patchType types.PatchType, body string) {
	t.Helper()
	_, err := cluster.Dynamic.Resource(e.Resource).Namespace(e.Namespace).Patch(t.Context(), e.Name, patchType, []byte(body), metav1.PatchOptions{FieldManager: "someone"})
	require.NoError(t, err)
}

// content leaves out what differs between any two objects.
func content(obj *unstructured.Unstructured) map[string]any {
	fields := obj.DeepCopy().Object
	for _, path := range [][]string{{"metadata"}, {"status"}, {"spec", "clusterIPs"}} {
		unstructured.RemoveNestedField(fields, path...)
	}
	if ip, _, _ := unstructured.NestedString(fields, "spec", "clusterIP"); ip != "None" {
		unstructured.RemoveNestedField(fields, "spec", "clusterIP")
	}
	return fields
}

func TestUpgradeEndsWhereACreateWould(t *testing.T) {
	t.Parallel()
	group := cluster.Namespace(t) + ".example.com"
	mustApply(t, newBundle(t, cluster.Config, "default", group), read(t, strings.Replace(crd(group), "properties: {}",
		"properties: {values: {type: object, x-kubernetes-preserve-unknown-fields: true}, tls: {type: object, properties: {enabled: {type: boolean}}}}", 1)))
	const app = "containers: [{name: a, image: a}]"
	env := func(list string) string { return podSpec("containers: [{name: a, image: a, env: [" + list + "]}]") }
	policy := func(rules string) string {
		return "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: x}, spec: {podSelector: {}, " + rules + "}}"
	}
	service := core("Service", "x", "spec: {ports: [{name: db, port: 5432}]}")
	for name, tc := range map[string]struct {
		old, next string
		edit      string // a JSON patch by someone else, after which old is applied again
		like      string // what to create for comparison, if not next
		recreate  bool
	}{
		"a dropped account":       {old: podSpec("serviceAccountName: robot, " + app), next: podSpec(app)},
		"no longer headless":      {old: core("Service", "x", "spec: {clusterIP: None, ports: [{name: db, port: 5432}]}"), next: service, recreate: true},
		"egress without its type": {old: policy("ingress: [{}]"), next: policy("ingress: [{}], egress: [{}]")},
		"wiped managedFields":     {old: core("ConfigMap", "x", "data: {a: a, b: b}"), next: core("ConfigMap", "x", "data: {a: a}"), edit: `[{"op":"replace","path":"/metadata/managedFields","value":[{}]}]`},
		"a null that is data":     {old: widget(group, "x", "values: {limits: {cpu: 1}}"), next: widget(group, "x", "values: {limits: {cpu: null}}")},
		"a null that is no limit": {old: podSpec("containers: [{name: a, image: a, resources: {limits: {cpu: 1, memory: 1}}}]"), next: podSpec("containers: [{name: a, image: a, resources: {limits: {cpu: null, memory: 1}}}]"), like: podSpec("containers: [{name: a, image: a, resources: {limits: {memory: 1}}}]")},
		"a volume gets a source":  {old: podSpec("volumes: [{name: v, emptyDir: null}], " + app), next: podSpec("volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], " + app)},
		"an edited port":          {old: service, next: service, edit: `[{"op":"replace","path":"/spec/ports/0/port","value":5433}]`},
		"an object is emptied":    {old: widget(group, "x", "tls: {enabled: true}"), next: widget(group, "x", "tls: {}")},
		"a repeated key changes":  {old: env("{name: A, value: a}, {name: A, value: b}"), next: env("{name: A, value: a}, {name: B}, {name: A, value: c}")},
		"a repeated key goes":     {old: env("{name: A, value: a}, {name: A, value: b}"), next: env("{name: A, value: c}")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			run := func(manifest string) bundle.Entry {
				report, err := newBundle(t, cluster.Config, ns, "set").Apply(t.Context(), read(t, manifest), bundle.ApplyOptions{Recreate: tc.recreate})
				require.NoError(t, err)
				return report.Entries[0]
			}
			member := run(tc.old)
			if tc.edit != "" {
				patch(t, member, types.JSONPatchType, tc.edit)
				run(tc.old)
			}
			assert.Equal(t, apply.Unchanged, run(tc.old).Action)
			run(tc.next)
			assert.Equal(t, apply.Unchanged, run(tc.next).Action)

			created, err := cluster.Dynamic.Resource(member.Resource).Namespace(cluster.Namespace(t)).
				Create(t.Context(), read(t, cmp.Or(tc.like, tc.next))[0].(*unstructured.Unstructured), metav1.CreateOptions{})
			require.NoError(t, err)
			assert.Equal(t, content(created), content(live(t, cluster, member)))
		})
	}
}

func TestInitialFieldsAreLeftToTheirControllers(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	annotated := func(manifest, paths string) string {
		return strings.Replace(manifest, "metadata: {", fmt.Sprintf("metadata: {annotations: {%s: %q}, ", bundle.InitialAnnotation, paths), 1)
	}
	web := strings.Replace(deployment("web", "web", "web"), "spec: {", "spec: {replicas: 1, ", 1)
	webhook := deadWebhook("Validating", ns, "Ignore", "limitranges")
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: " + ns + ", volumeName: " + ns +
		", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	storage := "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + ns + "}, provisioner: example.com/none, allowVolumeExpansion: true}\n---\n" +
		core("PersistentVolume", ns, "spec: {storageClassName: "+ns+", capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}")
	b := newBundle(t, cluster.Config, ns, "set")
	first := mustApply(t, b, read(t, storage, claim, web, webhook)).Entries

	require.EventuallyWithT(t, func(c *assert.CollectT) { // Only a bound claim may grow.
		_, err := cluster.Client.CoreV1().PersistentVolumeClaims(ns).Patch(t.Context(), "data", types.MergePatchType,
			[]byte(`{"spec":{"resources":{"requests":{"storage":"5Gi"}}}}`), metav1.PatchOptions{})
		assert.NoError(c, err)
	}, patience, tick)
	patch(t, first[3], types.MergePatchType, `{"spec":{"replicas":8}}`)
	patch(t, first[4], types.JSONPatchType, `[{"op":"add","path":"/webhooks/0/rules/0/resources/-","value":"podtemplates"}]`)

	upgrade := read(t, storage, claim, annotated(web, "spec.replicas"), annotated(webhook, "webhooks[name="+ns+".example.com].rules"))
	report, err := b.Apply(t.Context(), upgrade, bundle.ApplyOptions{Initial: func(obj apply.Object) []string {
		return map[string][]string{"data": {"spec.resources.requests.storage"}}[obj.GetName()]
	}})
	require.NoError(t, err)
	for i, want := range map[int]string{2: "storage:5Gi", 3: "replicas:8", 4: "podtemplates"} {
		assert.Contains(t, fmt.Sprint(content(live(t, cluster, report.Entries[i]))), want)
	}
}

func TestSecondReleaseAddsAGeneratedKey(t *testing.T) {
	t.Parallel()
	b := newBundle(t, cluster.Config, cluster.Namespace(t), "set")
	secret := func(paths, data string) []apply.Object {
		return read(t, core("Secret", "s", "  annotations: {"+bundle.IfAbsentAnnotation+": '"+paths+"'}", "data: {"+data+"}"))
	}
	mustApply(t, b, secret("data.a", "a: MQ=="))
	assert.Equal(t, map[string]any{"a": "MQ==", "b": "Mg=="}, mustApply(t, b, secret("data.a, data.b", "a: Mg==, b: Mg==")).Entries[0].Object.Object["data"])
	assertUnchanged(t, b, secret("data.a, data.b", "a: Mw==, b: Mw=="))
}

func TestPlaceholderCABundleNeverFightsTheInjectedOne(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	set := read(t, strings.Replace(crd(ns+".example.com"), "scope:",
		"conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: "+ns+", name: down}}}}, scope:", 1))
	b := newBundle(t, cluster.Config, ns, "set")
	definition := mustApply(t, b, set).Entries[0]

	certificate, _, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	require.NoError(t, err)
	injected := base64.StdEncoding.EncodeToString(certificate)
	patch(t, definition, types.MergePatchType, `{"spec":{"conversion":{"webhook":{"clientConfig":{"caBundle":"`+injected+`"}}}}}`)
	assertUnchanged(t, b, set)
	assert.Contains(t, fmt.Sprint(live(t, cluster, definition)), injected)
}

func TestMemberOutlivesTheVersionThatWroteIt(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	b := newBundle(t, cluster.Config, ns, "set")
	both := strings.Replace(crd(group, "size", "colour"), "versions: [",
		"versions: [{name: v1alpha1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}, ", 1)
	mustApply(t, b, read(t, both, strings.Replace(widget(group, "w", "size: s, colour: red"), "/v1", "/v1alpha1", 1)))
	upgrade := read(t, crd(group, "size", "colour"), widget(group, "w", "size: m"))
	assert.Equal(t, map[string]any{"size": "m"}, mustApply(t, b, upgrade).Entries[1].Object.Object["spec"])
	assertUnchanged(t, b, upgrade)
}

// Widget has an empty Spec, which a Create sends and its definition fills with defaults.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Size string `json:"size,omitempty"`
	} `json:"spec,omitempty"` //nolint:modernize // the tag that kubebuilder writes is what is under test
}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.DeepCopyInto(&out.ObjectMeta)
	return &out
}

func TestTypedMemberWithAnEmptySpecGetsItsDefaults(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	set := append(read(t, strings.Replace(crd(group, "size"), "{type: string}", "{type: string, default: small}", 1)),
		&Widget{TypeMeta: metav1.TypeMeta{APIVersion: group + "/v1", Kind: "Widget"}, ObjectMeta: metav1.ObjectMeta{Name: "w"}})
	assert.Equal(t, map[string]any{"size": "small"}, mustApply(t, newBundle(t, cluster.Config, ns, "set"), set).Entries[1].Object.Object["spec"])
	assertUnchanged(t, newBundle(t, cluster.Config, ns, "set"), set)
}

func TestConfigMapWithAMegabyteOfXMLIsApplied(t *testing.T) {
	t.Parallel()
	xml := strings.Repeat("<a>", 330_000)
	report := mustApply(t, newBundle(t, cluster.Config, cluster.Namespace(t), "set"), read(t, core("ConfigMap", "x", "data: {xml: '"+xml+"'}")))
	stored, _, _ := unstructured.NestedString(report.Entries[0].Object.Object, "data", "xml")
	assert.Len(t, stored, len(xml))
}
