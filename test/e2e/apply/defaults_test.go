package apply_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// TestDefaultsInsideAtomicValues writes a field inside an atomic value in one way, and then asks for it in each
// other way. The result must be what a first install gives, and must take a write only if the object differs from that.
func TestDefaultsInsideAtomicValues(t *testing.T) {
	t.Parallel()
	log.SetLogger(logr.Discard())
	const (
		pod     = "apiVersion: v1, kind: PodTemplate, template: {spec: {containers: [{name: a, image: a, env: [%s]}], volumes: [%s]}}"
		set     = "apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, serviceName: a, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}, "
		claim   = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"
		binding = "apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, "
		group   = "apiGroup: rbac.authorization.k8s.io"
		webhook = "apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: 'https://127.0.0.1:1'}, "
	)
	const inEnv, inVolume = "{name: A, valueFrom: {%s}}", "{name: a, projected: {sources: [{%s}]}}"
	for name, tc := range map[string]struct {
		object string   // has a %s for the field
		ways   []string // besides leaving it out: its default, and then whatever else may stand there
	}{
		"fieldRef":         {fmt.Sprintf(pod, fmt.Sprintf(inEnv, "fieldRef: {fieldPath: metadata.name, %s}"), "{name: a, emptyDir: {}}"), []string{"apiVersion: v1"}},
		"resourceFieldRef": {fmt.Sprintf(pod, fmt.Sprintf(inEnv, "resourceFieldRef: {resource: limits.memory, %s}"), "{name: a, emptyDir: {}}"), []string{`divisor: "0"`, "divisor: 1Mi", "containerName: a"}},
		"token":            {fmt.Sprintf(pod, "{name: A, value: a}", fmt.Sprintf(inVolume, "serviceAccountToken: {path: a, %s}")), []string{"expirationSeconds: 3600", "expirationSeconds: 7200", "audience: a"}},
		"claim":            {set + "volumeClaimTemplates: [{metadata: {name: a}, spec: {" + claim + "}, %s}]}", []string{"apiVersion: v1, kind: PersistentVolumeClaim, status: {}"}},
		"claim spec":       {set + "volumeClaimTemplates: [{metadata: {name: a}, spec: {" + claim + ", %s}}]}", []string{"volumeMode: Filesystem", "volumeMode: Block", `storageClassName: ""`}},
		"port":             {"apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, ingress: [{ports: [{port: 80, %s}]}]}", []string{"protocol: TCP", "protocol: UDP", "endPort: 90"}},
		"roleRef":          {binding + "roleRef: {kind: Role, name: a, %s}", []string{group}},
		"subject":          {binding + "roleRef: {kind: Role, name: a, " + group + "}, subjects: [{kind: User, name: a, %s}]", []string{group, "namespace: a"}},
		"rule":             {webhook + "rules: [{apiGroups: [none.example.com], apiVersions: [v1], resources: [none], operations: [CREATE], %s}]}]", []string{"scope: '*'", "scope: Cluster"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns, count := cluster.Namespace(t), 0
			config, traffic := controlplane.Metered(cluster.Config, 0)
			c, err := client.New(config, client.Options{Mapper: cluster.Mapper()})
			require.NoError(t, err)
			manifest := func(way string) *unstructured.Unstructured {
				return fromYAML(t, fmt.Sprintf("{metadata: {name: %s, namespace: %s}, %s}", ns+"-"+strconv.Itoa(count), ns, fmt.Sprintf(tc.object, way)))
			}
			resource := resourceFor(t, cluster, cluster.Mapper(), ns, manifest(""))
			install := func(u *unstructured.Unstructured, manager string, dryRun ...string) (*unstructured.Unstructured, error) {
				return resource.Apply(t.Context(), u.GetName(), u, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: dryRun})
			}
			withoutMetadata := func(u *unstructured.Unstructured) map[string]any {
				content := contentOf(u)
				delete(content, "metadata")
				return content
			}

			ways := append([]string{""}, tc.ways...)
			for _, before := range ways {
				for _, after := range ways[:2] {
					for _, mode := range []string{"unstructured", "typed", "drift"} {
						count++
						what := fmt.Sprintf("%s, from %q to %q", mode, before, after)
						want, err := install(manifest(after), ours.FieldManager, metav1.DryRunAll)
						require.NoError(t, err, what)
						immutable, writer := want.GetKind() == "StatefulSet", ours.FieldManager
						if mode == "drift" {
							if immutable {
								continue
							}
							_, err = install(manifest(after), ours.FieldManager)
							require.NoError(t, err, what)
							writer = "other"
						}
						live, err := install(manifest(before), writer)
						require.NoError(t, err, what)
						differs := !assert.ObjectsAreEqual(withoutMetadata(want), withoutMetadata(live))

						var desired apply.Object = manifest(after)
						if mode != "unstructured" {
							typed, err := scheme.Scheme.New(want.GroupVersionKind())
							require.NoError(t, err)
							require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(manifest(after).Object, typed))
							desired = typed.(apply.Object)
						}
						traffic.Reset()
						_, err = apply.CreateOrUpdate(t.Context(), apply.ClientFor(t.Context(), ctrlruntime.FromClient(c), desired, nil), desired, ours)
						if differs && immutable {
							assert.ErrorIs(t, err, apply.ErrImmutable, what)
							continue
						}
						require.NoError(t, err, what)
						got, err := resource.Get(t.Context(), want.GetName(), metav1.GetOptions{})
						require.NoError(t, err)
						assert.Equal(t, withoutMetadata(want), withoutMetadata(got), what)
						if mode != "drift" { // there the other manager may have taken the value, even if it is the same
							assert.Equal(t, differs, traffic.Writes.Load() > 0, what)
						}
					}
				}
			}
		})
	}
}
