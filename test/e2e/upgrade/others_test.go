package upgrade_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/apply"
)

// subject is one object, named "app", of a test that follows a fixed sequence of events.
type subject struct {
	t         *testing.T
	namespace string
	typeMeta  string
	resource  dynamic.ResourceInterface
	opts      apply.Options
}

func newSubject(t *testing.T, apiVersion, kind, resource string) *subject {
	t.Parallel()
	namespace, gvr := cluster.Namespace(t), schema.FromAPIVersionAndKind(apiVersion, kind).GroupVersion().WithResource(resource)
	return &subject{t, namespace, "apiVersion: " + apiVersion + "\nkind: " + kind + "\n", cluster.Dynamic.Resource(gvr).Namespace(namespace), apply.Options{FieldManager: "ours"}}
}

func (s *subject) apply(text string) (apply.Result[*unstructured.Unstructured], error) {
	u := &unstructured.Unstructured{}
	require.NoError(s.t, yaml.Unmarshal([]byte(s.typeMeta+text), u))
	u.SetName("app")
	return apply.CreateOrUpdate(s.t.Context(), apply.Dynamic[*unstructured.Unstructured](s.resource), u, s.opts)
}

func (s *subject) mustApply(text string) *unstructured.Unstructured {
	s.t.Helper()
	result, err := s.apply(text)
	require.NoError(s.t, err)
	return result.Object
}

func (s *subject) edit(pt types.PatchType, text string) *unstructured.Unstructured {
	s.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(text))
	require.NoError(s.t, err)
	edited, err := s.resource.Patch(s.t.Context(), "app", pt, patch, metav1.PatchOptions{FieldManager: "editor"})
	require.NoError(s.t, err)
	return edited
}

func (s *subject) expect(at, want string) {
	s.t.Helper()
	live, err := s.resource.Get(s.t.Context(), "app", metav1.GetOptions{})
	require.NoError(s.t, err)
	got, _ := parsePath(at).get(live.Object)
	assert.YAMLEq(s.t, want, show(got), at)
}

func withContainers(containers string) string {
	return "spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: " + containers + "}}}"
}

func TestARepairRemovesOnlyTheLimitThatIsBelowOurRequest(t *testing.T) {
	s := newSubject(t, "apps/v1", "Deployment", "deployments")
	s.mustApply(withContainers("[{name: app, image: app}]"))
	s.edit(types.StrategicMergePatchType, withContainers("[{name: app, resources: {limits: {cpu: 50m, memory: 1Gi}}}]"))
	s.mustApply(withContainers("[{name: app, image: app, resources: {requests: {cpu: 100m}}}]"))
	s.expect("spec.template.spec.containers[name=app].resources", "{requests: {cpu: 100m}, limits: {memory: 1Gi}}")
}

func TestARepairKeepsAnInitialValueBesideTheKeyThatMustGo(t *testing.T) {
	s := newSubject(t, "v1", "ConfigMap", "configmaps")
	s.opts.Initial = []string{"binaryData.seed"}
	s.mustApply("binaryData: {seed: AAE=}")
	s.edit(types.MergePatchType, "binaryData: {seed: AgM=, mode: AAE=}")
	s.mustApply("data: {mode: fast}\nbinaryData: {seed: AAE=}")
	s.expect("binaryData", "{seed: AgM=}")
}

func TestARepairNeverLiftsAnotherWritersPause(t *testing.T) {
	s := newSubject(t, "example.com/v1", "Gadget", "gadgets")
	_, err := cluster.InstallCRD(t.Context(), gadgetDefinition)
	require.NoError(t, err)
	s.opts.Recreate = true
	s.mustApply("spec: {version: one}")
	s.edit(types.MergePatchType, "spec: {paused: true}")
	_, err = s.apply("spec: {version: two}")
	assert.ErrorContains(t, err, "cannot be changed while paused")
	s.expect("spec.paused", "true")
	s.expect("spec.version", "one")
}

func TestRecreateNeverGetsAroundAWebhooksRuleOnChanges(t *testing.T) {
	s := newSubject(t, "v1", "ConfigMap", "configmaps")
	uid := s.mustApply("data: {version: two}").GetUID()
	refusal := apierrors.NewInvalid(schema.GroupKind{Kind: "ConfigMap"}, "app", field.ErrorList{field.Forbidden(field.NewPath("data", "version"), "no downgrades")})
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &refusal.ErrStatus}
			assert.NoError(t, json.NewEncoder(w).Encode(review))
		}
	}))
	defer webhook.Close()
	_, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: s.namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name: "versions.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig:      registrationv1.WebhookClientConfig{URL: &webhook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		_, err := s.resource.Patch(t.Context(), "app", types.MergePatchType, []byte(`{"data":{"version":"one"}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsInvalid(err)
	}, time.Minute, 50*time.Millisecond)

	s.opts.Recreate = true
	_, err = s.apply("data: {version: one}")
	assert.ErrorContains(t, err, "no downgrades")
	s.expect("metadata.uid", show(uid))
}

func TestASidecarSurvivesARepeatedKeyAfterManagedFieldsWereWiped(t *testing.T) {
	s := newSubject(t, "apps/v1", "Deployment", "deployments")
	const repeating = "[{name: app, image: app, env: [{name: A, value: default}, {name: A, value: override}]}]"
	s.mustApply(withContainers(repeating))
	s.edit(types.JSONPatchType, "[{op: add, path: /spec/template/spec/containers/-, value: {name: sidecar, image: proxy}}]")
	s.edit(types.MergePatchType, "metadata: {managedFields: [{}]}")
	s.mustApply(withContainers(repeating))
	s.mustApply(withContainers("[{name: app, image: app}]"))
	s.expect("spec.template.spec.containers[name=sidecar].image", "proxy")
	s.expect("spec.template.spec.containers[name=app].env", "null")
}

func TestAnEmptyListIsEnforcedThroughACache(t *testing.T) {
	s := newSubject(t, "rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings")
	client := apply.Dynamic[*unstructured.Unstructured](s.resource)
	cached := direct(client, true)
	manifest := object{
		"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": object{"name": "app"},
		"roleRef": object{"kind": "Role", "name": "reader"}, "subjects": []any{},
	}
	for _, want := range []apply.Action{apply.Created, apply.Updated} {
		got, err := cached.apply(t.Context(), manifest, s.opts)
		require.NoError(t, err)
		assert.Equal(t, want, got.action)
		s.expect("subjects", "null")
		s.edit(types.MergePatchType, "subjects: [{kind: User, name: someone}]")
	}
}

func TestEmptyValuesDoNotMakeARepeatMoveTheResourceVersion(t *testing.T) {
	s := newSubject(t, "apps/v1", "Deployment", "deployments")
	// The server rewrites the quantity, so every repeat is sent.
	manifest := "metadata: {annotations: {}, finalizers: []}\n" + withContainers("[{name: app, image: app, args: [], env: [], resources: {limits: {}, requests: {cpu: '0.5'}}}]")
	s.mustApply(manifest)
	aged := s.edit(types.JSONPatchType, "[{op: replace, path: /metadata/managedFields/0/time, value: '2020-01-01T00:00:00Z'}, {op: add, path: /metadata/labels, value: {a: b}}]")
	assert.Equal(t, aged.GetResourceVersion(), s.mustApply(manifest).GetResourceVersion())
}
