package bundle_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

func TestPruneLeavesAChildThatInheritedTheLabel(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	b := newBundle(t, cluster.Config, ns, "set")
	service := core("Service", "web", "spec: {selector: {app: web}, ports: [{port: 80}]}")
	mustApply(t, b, read(t, service, core("Endpoints", "manual")))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		child, err := cluster.Client.CoreV1().Endpoints(ns).Get(t.Context(), "web", metav1.GetOptions{})
		require.NoError(c, err)
		assert.Contains(c, child.Labels, partOf)
	}, patience, tick)

	_, err := b.Apply(t.Context(), read(t, service, core("Endpoints", "web")), bundle.ApplyOptions{AdoptObjects: true})
	assert.ErrorIs(t, err, apply.ErrNotOwned)
	assert.Equal(t, []string{"Service " + ns + "/web: unchanged", "Endpoints " + ns + "/manual: deleted"}, lines(mustApply(t, b, read(t, service))))
}

func TestPruneJudgesAgainWhatChangedAfterTheList(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		patch string
		want  apply.Action
	}{
		"edited":     {`{"data":{"k":"v"}}`, apply.Deleted},
		"marked":     {`{"metadata":{"annotations":{"` + bundle.KeepAnnotation + `":"true"}}}`, apply.Skipped},
		"relabelled": {`{"metadata":{"labels":{"` + partOf + `":"another"}}}`, apply.Skipped},
	} {
		ns := cluster.Namespace(t)
		b := newBundle(t, before(http.MethodDelete, "old", func() { patchConfigMap(t, ns, "old", tc.patch) }), ns, "set")
		mustApply(t, b, read(t, core("ConfigMap", "old")))
		entry := mustApply(t, b, read(t, core("Secret", "new"))).Entries[1]
		assert.Equal(t, tc.want, entry.Action, name)
		assert.Equal(t, tc.want == apply.Skipped, live(t, cluster, entry) != nil, name)
	}
}

func TestDeleteWaitsForAFinalizerBeforeRemovingTheOperator(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	installed := mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, crd(group), deployment("operator", "operator", "operator"), widget(group, "w", "")))
	operator, resource := installed.Entries[1], installed.Entries[2]
	setFinalizers := func(list string) {
		_, err := cluster.Dynamic.Resource(resource.Resource).Namespace(ns).Patch(t.Context(), "w", types.MergePatchType,
			[]byte(`{"metadata":{"finalizers":`+list+`}}`), metav1.PatchOptions{})
		assert.NoError(t, err)
	}
	setFinalizers(`["example.com/cleanup"]`)
	config := before(http.MethodGet, "w", func() {
		assert.NotNil(t, live(t, cluster, operator))
		setFinalizers("null")
	})
	report, err := newBundle(t, config, ns, "set").Delete(t.Context(), bundle.DeleteOptions{AllowDataLoss: true})
	require.NoError(t, err)
	require.Len(t, report.Entries, 4)
	for _, entry := range report.Entries {
		assert.Equal(t, apply.Deleted, entry.Action)
		awaitGone(t, entry)
	}
}

// A broken APIService holds up the deletion of every namespace, so this test runs alone.
func TestPruneTellsBrokenDiscoveryFromAKindThatIsGone(t *testing.T) {
	ns := cluster.Namespace(t)
	group := ns + ".example.com"
	definitions := newBundle(t, cluster.Config, ns, "definitions")
	mustApply(t, definitions, read(t, crd(group)))
	mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, widget(group, "w", ""), core("ConfigMap", "a")))
	removed, err := definitions.Delete(t.Context(), bundle.DeleteOptions{AllowDataLoss: true})
	require.NoError(t, err)
	assert.Equal(t, "Widget "+ns+"/w needs it", removed.Entries[0].Message)
	_, err = cluster.Kubectl(t.Context(), "delete", "crd", "widgets."+group)
	require.NoError(t, err)

	// The group is now served by an extension server that is down: its Service does not exist.
	aggregated := newBundle(t, cluster.Config, ns, "aggregated")
	mustApply(t, aggregated, read(t, "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v2."+group+"}, spec: {group: "+group+
		", version: v2, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {name: down, namespace: "+ns+"}}}"))
	kinds := func() string {
		inventory, err := cluster.Client.CoreV1().ConfigMaps(ns).Get(t.Context(), "oarlock-bundle-set", metav1.GetOptions{})
		require.NoError(t, err)
		return inventory.Annotations["applyset.kubernetes.io/contains-group-kinds"]
	}
	_, err = newBundle(t, cluster.Config, ns, "set").Apply(t.Context(), read(t, core("ConfigMap", "a")), bundle.ApplyOptions{})
	assert.ErrorContains(t, err, "may be down")
	assert.Equal(t, "ConfigMap,Widget."+group, kinds())

	_, err = aggregated.Delete(t.Context(), bundle.DeleteOptions{})
	require.NoError(t, err)
	mustApply(t, newBundle(t, cluster.Config, ns, "set"), read(t, core("ConfigMap", "a")))
	assert.Equal(t, "ConfigMap", kinds())
}

func TestMistakenKindDoesNotBlockLaterRuns(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	b := newBundle(t, cluster.Config, ns, "set")
	good := core("ConfigMap", "a")
	report, err := b.Apply(t.Context(), read(t, good, core("configmap", "b"), core("ConfigMapList", "c"),
		"{apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, metadata: {name: d}}"), bundle.ApplyOptions{})
	require.Error(t, err)
	require.Len(t, report.Entries, 4)
	_, err = b.Apply(t.Context(), read(t, core("configmap", "a")), bundle.ApplyOptions{})
	require.ErrorContains(t, err, "write ConfigMap")
	assert.Equal(t, []string{"ConfigMap " + ns + "/a: unchanged"}, lines(mustApply(t, b, read(t, good))))
	inventory, err := cluster.Client.CoreV1().ConfigMaps(ns).Get(t.Context(), "oarlock-bundle-set", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, "ConfigMap", inventory.Annotations["applyset.kubernetes.io/contains-group-kinds"])
}
