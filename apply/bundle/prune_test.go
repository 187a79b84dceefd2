package bundle_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

const (
	crdRef = "CustomResourceDefinition widgets.example.com"
	keep   = "\n  annotations: {" + bundle.KeepAnnotation + ": 'true'}"
)

func TestPruneRemovesTheLastOfAKindAndOfANamespace(t *testing.T) {
	c := newCluster(t)
	c.apply("ConfigMap a", "ConfigMap far/a", "Deployment web")
	_, err := c.try(bundle.ApplyOptions{SkipPrune: true}, "ConfigMap a")
	require.NoError(t, err)
	assert.Equal(t, "ConfigMap,Deployment.apps", c.recorded("contains-group-kinds"))
	assert.Equal(t, "far", c.recorded("additional-namespaces"))

	assert.Equal(t, []string{"ConfigMap default/a: unchanged", "Deployment default/web: deleted", "ConfigMap far/a: deleted"}, c.apply("ConfigMap a"))
	assert.Nil(t, c.get("ConfigMap far/a"))
	assert.Nil(t, c.get("Deployment default/web"))
	assert.Equal(t, "ConfigMap", c.recorded("contains-group-kinds"))
	assert.Empty(t, c.recorded("additional-namespaces"))
}

func TestPruneLeavesWhatOnlyCopiedTheLabel(t *testing.T) {
	c := newCluster(t)
	c.apply("Secret a")
	c.create("Secret default/copy", "  labels: {"+partOf+": "+c.get("Secret default/a").GetLabels()[partOf]+"}")
	report := c.delete(bundle.DeleteOptions{})
	assert.Contains(t, report[0], "Secret default/copy: skipped (no bundle wrote its label")
	assert.Equal(t, []string{"Secret default/a: deleted", inventoryRef + ": skipped (it is the inventory of the members that remain)"}, report[1:])
	assert.NotNil(t, c.get("Secret default/copy"))

	c.remove("Secret default/copy")
	assert.Equal(t, []string{inventoryRef + ": deleted"}, c.delete(bundle.DeleteOptions{}))
	assert.Equal(t, []string{inventoryRef + ": absent"}, c.delete(bundle.DeleteOptions{}))
}

func TestDataIsRemovedOnlyOnRequest(t *testing.T) {
	c := newCluster(t)
	c.apply("Namespace app", crdRef+"\n"+widgetCRD, "PersistentVolume v", "PersistentVolumeClaim app/c")
	const kept = ": skipped (removing it can lose data, so it needs the option to allow data loss)"
	assert.Equal(t, []string{
		"PersistentVolumeClaim app/c" + kept, "PersistentVolume v" + kept, "Namespace app" + kept, crdRef + kept,
		inventoryRef + ": skipped (it is the inventory of the members that remain)",
	}, c.delete(bundle.DeleteOptions{}))
	assert.Equal(t, []string{
		"PersistentVolumeClaim app/c: deleted", "PersistentVolume v: deleted", "Namespace app: deleted", crdRef + ": deleted", inventoryRef + ": deleted",
	}, c.delete(bundle.DeleteOptions{AllowDataLoss: true}))
}

func TestWhatKeptObjectsNeedIsKept(t *testing.T) {
	c := newCluster(t)
	c.apply("Namespace default", "Namespace app", "Namespace empty", crdRef+"\n"+widgetCRD, "Widget app/w"+keep,
		"PersistentVolume v\nspec: {claimRef: {namespace: app, name: c}}", "PersistentVolumeClaim app/c", "Secret app/s")
	c.annotate("PersistentVolumeClaim app/c", "helm.sh/resource-policy", "keep")
	c.annotate("Secret app/s", bundle.KeepAnnotation, "false")
	assert.Equal(t, []string{
		"Widget app/w: skipped (it is marked to be kept)",
		"Secret app/s: deleted",
		"PersistentVolumeClaim app/c: skipped (it is marked to be kept)",
		"PersistentVolume v: skipped (PersistentVolumeClaim app/c needs it)",
		"Namespace empty: deleted",
		"Namespace app: skipped (Widget app/w needs it)",
		crdRef + ": skipped (Widget app/w needs it)",
		"Namespace default: skipped (it holds the set's inventory)",
		inventoryRef + ": skipped (it is the inventory of the members that remain)",
	}, c.delete(bundle.DeleteOptions{AllowDataLoss: true}))
	assert.Contains(t, c.apply("Widget app/w"+keep), "Widget app/w: unchanged", "a kept object is still a member")
}

func TestWhatOthersNeedIsKept(t *testing.T) {
	c := newCluster(t)
	c.apply("Namespace shared", "Namespace marked", "Namespace used", crdRef+"\n"+widgetCRD)
	_, err := c.bundle("other").Apply(t.Context(), c.objects("Deployment shared/web"), bundle.ApplyOptions{})
	require.NoError(t, err)
	c.create("Secret marked/s", keep)
	c.create("Widget elsewhere/w")
	report, err := c.try(bundle.ApplyOptions{AllowDataLoss: true}, "Service used/web")
	require.NoError(t, err)
	assert.Equal(t, []string{
		"Service used/web: created",
		"Namespace used: skipped (Service used/web needs it)",
		"Namespace shared: skipped (ConfigMap default/oarlock-bundle-other needs it)",
		"Namespace marked: skipped (Secret marked/s needs it)",
		crdRef + ": skipped (Widget elsewhere/w needs it)",
	}, report)
}

func TestBrokenDiscoveryIsNotGone(t *testing.T) {
	for name, tc := range map[string]struct {
		kind    string
		arrange func(*cluster)
		wantErr string
	}{
		"its CRD is there": {kind: "Widget", arrange: func(c *cluster) { c.create(crdRef, widgetCRD) }},
		"its CRD is gone":  {kind: "Widget", arrange: func(c *cluster) { c.remove("Widget default/w") }},
		"an APIService serves it": {kind: "Widget", wantErr: "APIService v1.example.com may be down",
			arrange: func(c *cluster) {
				c.PrependReactor("get", "apis/", func(clienttesting.Action) (bool, runtime.Object, error) {
					return true, &unstructured.Unstructured{Object: map[string]any{"kind": "APIGroup", "versions": []any{map[string]any{"version": "v1"}}}}, nil
				})
				c.fail("get", "apis/example.com/", apierrors.NewServiceUnavailable("down"))
			}},
		"CRDs may not be listed": {kind: "Widget", wantErr: "forbidden",
			arrange: func(c *cluster) { c.fail("list", "customresourcedefinitions", forbidden()) }},
		"it is built in": {kind: "Deployment", wantErr: "built-in", arrange: func(*cluster) {}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.apply("Namespace app", tc.kind+" w")
			tc.arrange(c)
			c.hidden = tc.kind
			_, err := c.try(bundle.ApplyOptions{AllowDataLoss: true}, "ConfigMap a")
			if tc.wantErr == "" {
				assert.NoError(t, err)
				assert.Equal(t, "ConfigMap", c.recorded("contains-group-kinds"))
			} else {
				assert.ErrorContains(t, err, tc.wantErr)
				assert.Contains(t, c.recorded("contains-group-kinds"), tc.kind)
			}
			assert.Equal(t, tc.wantErr != "", c.get(tc.kind+" default/w") != nil)
			assert.Equal(t, tc.wantErr != "", c.get("Namespace app") != nil)
		})
	}
}

func TestFailedDeleteStaysRecorded(t *testing.T) {
	c := newCluster(t)
	c.apply("Secret far/s", "Role r")
	failure := c.fail("delete", "secrets", forbidden())
	report, err := c.bundle("shop").Delete(t.Context(), bundle.DeleteOptions{})
	assert.True(t, apierrors.IsForbidden(err))
	assert.Equal(t, []string{"failed to delete Secret far/s: forbidden: no", "Role default/r: deleted"}, lines(report)[:2])
	require.Len(t, report.Deleted(), 1)
	assert.Equal(t, map[string]any{
		"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": map[string]any{"namespace": "default", "name": "r"},
	}, report.Deleted()[0].Object)
	*failure = nil
	assert.Equal(t, []string{"Secret far/s: deleted", inventoryRef + ": deleted"}, c.delete(bundle.DeleteOptions{}))
}

func TestOperatorOutlivesItsCustomResources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.apply("Deployment operator", "Widget w\n  finalizers: [example.com/cleanup]")
		stuck := true
		c.PrependReactor("delete", "widgets", func(clienttesting.Action) (bool, runtime.Object, error) { return stuck, nil, nil })
		report, err := c.bundle("shop").Delete(t.Context(), bundle.DeleteOptions{})
		assert.ErrorIs(t, err, apply.ErrTerminating)
		assert.ErrorContains(t, err, "example.com/cleanup")
		assert.Equal(t, apply.Skipped, report.Entries[1].Action)
		assert.NotNil(t, c.get("Deployment default/operator"))

		stuck = false
		assert.Equal(t, []string{"Widget default/w: deleted", "Deployment default/operator: deleted", inventoryRef + ": deleted"}, c.delete(bundle.DeleteOptions{}))
	})
}

func TestSnapshotIsRemovedOnlyOnRequest(t *testing.T) {
	c := newCluster(t)
	c.apply("VolumeSnapshot s")
	assert.Contains(t, c.apply("Secret a")[1], "VolumeSnapshot default/s: skipped (removing it can lose data")
	assert.Contains(t, c.delete(bundle.DeleteOptions{AllowDataLoss: true}), "VolumeSnapshot default/s: deleted")
}

func TestCRDThatServesNoVersionIsNotTakenForUnused(t *testing.T) {
	c := newCluster(t)
	c.apply(crdRef + "\n" + strings.Replace(widgetCRD, "served: true", "served: false", 1))
	c.create("Widget default/w")
	c.delete(bundle.DeleteOptions{AllowDataLoss: true})
	assert.NotNil(t, c.get(crdRef))
}
