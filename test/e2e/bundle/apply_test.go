package bundle_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// before returns a config that calls meddle just ahead of the first request with this method for an object.
func before(method, name string, meddle func()) *rest.Config {
	var once sync.Once
	return controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == method && strings.HasSuffix(req.URL.Path, "/"+name) {
			once.Do(meddle)
		}
		return next.RoundTrip(req)
	})
}

func patchConfigMap(t *testing.T, namespace, name, patch string) {
	_, err := cluster.Client.CoreV1().ConfigMaps(namespace).Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	assert.NoError(t, err)
}

func createConfigMap(t *testing.T, namespace, name string) {
	_, err := cluster.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	assert.NoError(t, err)
}

func TestCRDAndItsResourcesInstallAndUpgradeTogether(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group, mapper := ns+".example.com", cluster.Mapper()
	b, err := bundle.New(cluster.Dynamic, mapper, bundle.Options{Name: "set", Namespace: ns})
	require.NoError(t, err)
	mustApply(t, b, read(t, widget(group, "w", "size: s"), crd(group, "size")))
	_, err = mapper.RESTMapping(schema.GroupKind{Group: group, Kind: "Widget"})
	assert.NoError(t, err, "the caller's mapper is refreshed")

	upgrade := read(t, widget(group, "w", "size: s, colour: red"), crd(group, "size", "colour"))
	predicted, err := b.Apply(t.Context(), upgrade, bundle.ApplyOptions{DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, apply.Updated, predicted.Entries[1].Action)
	assert.Equal(t, apply.ReasonNotValidated, predicted.Entries[1].Reason)
	assert.Contains(t, predicted.Entries[1].Message, "not validated")
	assert.Equal(t, []string{"spec.colour"}, mustApply(t, b, upgrade).Entries[1].Changed)

	_, err = b.Apply(t.Context(), read(t, widget(group, "w", "sise: s"), crd(group, "size", "colour")), bundle.ApplyOptions{})
	assert.ErrorContains(t, err, "sise")
}

func TestDryRunWorksOnAFirstInstall(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	home, group := ns+"-new", ns+".example.com"
	pod := core("Pod", "p", "  namespace: "+ns, "spec: {serviceAccountName: robot, containers: [{name: a, image: a}]}")
	set := []string{core("Namespace", home), crd(group, "size"), widget(group, "w", "size: s"), deployment("web", "web", "web"),
		core("ServiceAccount", "robot", "  namespace: "+ns), pod, core("Secret", "s", "stringData: {namespace: "+home+"}")}
	b := newBundle(t, cluster.Config, home, "set")
	report, err := b.Apply(t.Context(), read(t, set...), bundle.ApplyOptions{DryRun: true})
	require.NoError(t, err)
	require.Len(t, report.Entries, len(set))
	for _, entry := range report.Entries {
		assert.Equal(t, apply.Created, entry.Action)
		assert.Nil(t, live(t, cluster, entry))
	}
	_, err = b.Apply(t.Context(), read(t, set[0], core("ConfigMap", "typo", "dta: {a: b}")), bundle.ApplyOptions{DryRun: true})
	assert.ErrorContains(t, err, "dta", "an unknown field shows although the namespace is missing")

	for _, dryRun := range []bool{true, false} {
		_, err = b.Apply(t.Context(), read(t, core("ConfigMap", "a")), bundle.ApplyOptions{DryRun: dryRun})
		assert.ErrorContains(t, err, "create the namespace, or add it to the set")
	}
	mustApply(t, b, read(t, set...))
}

func TestUnknownFieldFailsAtOnceAndAlone(t *testing.T) {
	t.Parallel()
	config, traffic := controlplane.Metered(cluster.Config, 0)
	report, err := newBundle(t, config, cluster.Namespace(t), "set").Apply(t.Context(),
		read(t, core("ConfigMap", "a", "dta: {a: b}"), core("ConfigMap", "b"), core("Secret", "c", "stringData: {k: hunter2}", "immutable: hunter2")), bundle.ApplyOptions{})
	assert.ErrorContains(t, report.Entries[0].Err, "dta")
	assert.Equal(t, apply.Created, report.Entries[1].Action)
	assert.ErrorContains(t, report.Entries[2].Err, "immutable")
	assert.NotContains(t, err.Error(), "hunter2")
	assert.EqualValues(t, 4, traffic.Writes.Load(), "the inventory, and each object once")
}

func TestForeignObjectIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	createConfigMap(t, ns, "existing")
	createConfigMap(t, ns, "contested")
	mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, core("ConfigMap", "released")))
	claim := func(name string) func() {
		return func() { patchConfigMap(t, ns, name, `{"metadata":{"labels":{"`+partOf+`":"another"}}}`) }
	}
	for _, tc := range []struct {
		name   string
		adopt  bool
		meddle func()
	}{
		{"existing", false, func() {}},
		{"appears", false, func() { createConfigMap(t, ns, "appears") }},
		{"released", false, claim("released")},
		{"contested", true, claim("contested")},
	} {
		b := newBundle(t, before(http.MethodPatch, tc.name, tc.meddle), ns, "set")
		report, err := b.Apply(t.Context(), read(t, core("ConfigMap", tc.name, "data: {k: ours}")), bundle.ApplyOptions{AdoptObjects: tc.adopt})
		assert.ErrorIs(t, err, apply.ErrNotOwned, tc.name)
		assert.Nil(t, live(t, cluster, report.Entries[0]).Object["data"], tc.name)
	}
}

func TestRecreateSparesAKeptObject(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	version := func(v string) []apply.Object {
		return read(t, deployment("web", v, "web"), core("ConfigMap", "frozen", "immutable: true", "data: {v: "+v+"}"))
	}
	b := newBundle(t, cluster.Config, ns, "set")
	mustApply(t, b, version("one"))
	_, err := b.Apply(t.Context(), version("two"), bundle.ApplyOptions{})
	assert.ErrorIs(t, err, apply.ErrImmutable)

	b = newBundle(t, before(http.MethodDelete, "frozen", func() {
		patchConfigMap(t, ns, "frozen", `{"metadata":{"annotations":{"`+bundle.KeepAnnotation+`":"true"}}}`)
	}), ns, "set")
	report, _ := b.Apply(t.Context(), version("two"), bundle.ApplyOptions{Recreate: true})
	assert.ErrorIs(t, report.Entries[0].Err, apply.ErrImmutable)
	assert.Equal(t, apply.Recreated, report.Entries[1].Action)
}

func TestDocumentedVerbsInTwoNamespacesSuffice(t *testing.T) {
	t.Parallel()
	home, other := cluster.Namespace(t), cluster.Namespace(t)
	rules := "rules: [{apiGroups: [''], resources: [configmaps, services], verbs: [get, list, create, patch, delete]}]"
	for _, ns := range []string{home, other} {
		mustApply(t, newBundle(t, cluster.Config, ns, "rbac"), read(t, core("ServiceAccount", "installer"),
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: installer}, "+rules+"}",
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: installer}, roleRef: {apiGroup: "+rbacv1.GroupName+
				", kind: Role, name: installer}, subjects: [{kind: ServiceAccount, name: installer, namespace: "+home+"}]}"))
	}
	b := newBundle(t, cluster.ServiceAccountConfig(t, home, "installer"), home, "set")
	set := []string{core("ConfigMap", "a"), core("Service", "b", "  namespace: "+other, "spec: {ports: [{port: 80}]}")}
	require.EventuallyWithT(t, func(c *assert.CollectT) { // The authorizer lags its roles.
		_, err := b.Apply(t.Context(), read(t, set...), bundle.ApplyOptions{})
		assert.NoError(c, err)
	}, patience, tick)

	_, err := b.Apply(t.Context(), read(t, append(set, core("Secret", "s"), core("ConfigMap", "c", "  namespace: kube-system"))...), bundle.ApplyOptions{})
	assert.True(t, apierrors.IsForbidden(err), err)
	assert.Equal(t, "Service "+other+"/b: deleted", mustApply(t, b, read(t, set[0])).Entries[1].String(), "the refusals leave no trace")
	report, err := b.Delete(t.Context(), bundle.DeleteOptions{})
	require.NoError(t, err)
	assert.Equal(t, apply.Deleted, report.Entries[1].Action)
}

func TestMemberSurvivesAMoveToAnotherVersion(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	b := newBundle(t, cluster.Config, ns, "set")
	first := mustApply(t, b, read(t, crd(group, "size"), widget(group, "stays", "size: s"), widget(group, "goes", "size: s")))

	v2 := strings.Replace(crd(group, "size"), "versions: [{name: v1,",
		"versions: [{name: v1, served: false, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}, {name: v2,", 1)
	upgrade := read(t, v2, strings.Replace(widget(group, "stays", "size: m"), "/v1", "/v2", 1))
	for _, dryRun := range []bool{true, false} {
		report, err := b.Apply(t.Context(), upgrade, bundle.ApplyOptions{DryRun: dryRun})
		require.NoError(t, err)
		require.Len(t, report.Entries, 3)
		assert.Equal(t, apply.Updated, report.Entries[1].Action)
		assert.Equal(t, "Widget "+ns+"/goes: deleted", report.Entries[2].String())
		if !dryRun {
			assert.Equal(t, first.Entries[2].Object.GetUID(), report.Entries[1].Object.GetUID())
			assert.Nil(t, live(t, cluster, report.Entries[2]))
		}
	}
}

func TestKeptBundleWritesNothingUntilThereIsDrift(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	config, traffic := controlplane.Metered(cluster.Config, 0)
	b := newBundle(t, config, ns, "set")
	// The server rewrites this quantity, so it cannot be compared locally.
	set := read(t, core("ConfigMap", "a", "data: {k: v}"), core("LimitRange", "l", "spec: {limits: [{type: Container, max: {cpu: '0.5'}}]}"))
	mustApply(t, b, set)
	traffic.Reset()
	mustApply(t, b, set)
	assert.Zero(t, traffic.Writes.Load())
	assert.EqualValues(t, 3, traffic.Reads.Load(), "the inventory, and a list of each kind")

	patchConfigMap(t, ns, "a", `{"data":{"k":"drift"}}`)
	assert.Equal(t, []string{"data.k"}, mustApply(t, b, set).Entries[1].Changed)
}
