package children_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	goruntime "runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
)

func TestLoopThatStopsAtAnAbsentKindPrunesNothing(t *testing.T) {
	w := newWorld(t)
	w.pass(configMap("unreached", "a"))
	set := w.applier.For(w.owner)
	_, err := children.Apply(t.Context(), set, monitor(), apply.Options{})
	require.True(t, meta.IsNoMatchError(err), err)
	_, err = set.Prune(t.Context())
	assert.ErrorContains(t, err, "nothing was pruned")
	assert.Equal(t, []string{"unreached"}, w.names())

	set.Keep(monitor())
	_, err = set.Prune(t.Context())
	require.NoError(t, err)
	assert.Empty(t, w.names())
}

func TestKeepLetsThePassGoOnAfterThatChildHasFailed(t *testing.T) {
	w := newWorld(t)
	w.pass(configMap("dropped", "a"), role("a"))
	failing := role("a")
	failing.Namespace = "shop" // which it cannot have
	set := w.applier.For(w.owner)
	set.Keep(role("a"))
	_, err := children.Apply(t.Context(), set, failing, apply.Options{Initial: []string{"typo"}})
	require.Error(t, err)
	set.Keep(role("other"))
	_, err = set.Prune(t.Context())
	assert.Error(t, err, "neither an earlier Keep nor another child's counts")
	assert.Equal(t, []string{"dropped", "a"}, w.names())

	set = w.applier.For(w.owner)
	_, err = children.Apply(t.Context(), set, failing, apply.Options{Initial: []string{"typo"}})
	require.Error(t, err)
	set.Keep(failing)
	report, err := set.Prune(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, w.names())
	assert.Len(t, report.Objects(), 1)
}

func TestManyFailuresGiveOneShortTextAtLinearCost(t *testing.T) {
	w := newWorld(t)
	texts := map[string]bool{}
	for range 3 {
		set := w.applier.For(w.owner)
		for _, i := range rand.Perm(2000) {
			_, _ = children.Apply(t.Context(), set, configMap(fmt.Sprint("config-", i), "a"), apply.Options{FieldManager: "other"})
		}
		var before, after goruntime.MemStats
		goruntime.ReadMemStats(&before)
		_, err := set.Prune(t.Context())
		texts[err.Error()] = true
		goruntime.ReadMemStats(&after)
		assert.Less(t, len(err.Error()), 4<<10)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20))
	}
	assert.Len(t, texts, 1)
}

func TestOwnerThatCannotBeReadIsNotGone(t *testing.T) {
	w := newWorld(t)
	w.pass(role("reader"))
	w.client.PrependReactor("get", "statefulsets", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewGenericServerResponse(http.StatusNotFound, "get", statefulSets.GroupResource(), "db", "a gateway's page", 0, true)
	})
	_, err := w.applier.For(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}).Delete(t.Context())
	assert.Error(t, err)
	assert.Equal(t, []string{"reader"}, w.names())
}

// A client-go informer for one namespace answers NotFound for all others.
func TestChildThatTheCacheNeverShowsIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, far := newWorld(t), configMap("far", "a")
		far.Namespace = "other"
		_, err := children.Apply(t.Context(), w.applier.For(w.owner), far, apply.Options{})
		assert.ErrorContains(t, err, `list "other" in Options.Namespaces`)
		w.pass()
		assert.Empty(t, w.names())
	})
}

func TestDeleteByNameSparesALiveOwnersChildrenAndOrphans(t *testing.T) {
	w := newWorld(t)
	w.pass(configMap("config", "a"), role("reader"))
	named := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	_, err := w.applier.For(named).Delete(t.Context())
	assert.ErrorContains(t, err, "has taken the owner's place")
	require.Equal(t, []string{"config", "reader"}, w.names())

	// As kubectl delete --cascade=orphan does.
	orphan := &w.list(configMaps)[0]
	orphan.SetOwnerReferences(nil)
	_, err = w.client.Resource(configMaps).Namespace("shop").Update(t.Context(), orphan, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, w.client.Resource(statefulSets).Namespace("shop").Delete(t.Context(), "db", metav1.DeleteOptions{}))
	_, err = w.applier.For(named).Delete(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"config", "reader"}, w.names())
}

func TestRecreateSparesSnapshotsAndWhatIsToBeKept(t *testing.T) {
	snapshot := monitor()
	snapshot.SetAPIVersion("snapshot.storage.k8s.io/v1")
	snapshot.SetKind("VolumeSnapshot")
	for child, annotation := range map[*unstructured.Unstructured]string{snapshot: "example.com/note", monitor(): "oarlock-go.github.io/keep"} {
		w, kind := newWorld(t), child.GroupVersionKind()
		custom := meta.NewDefaultRESTMapper(nil)
		custom.Add(kind, meta.RESTScopeNamespace)
		w.mapper.RESTMapper = meta.MultiRESTMapper{w.mapper.RESTMapper, custom}
		applier, err := children.New(w.cluster, children.Options{FieldManager: "operator", Kinds: []apply.Object{child}})
		require.NoError(t, err)
		_, err = children.Apply(t.Context(), applier.For(w.owner), child, apply.Options{})
		require.NoError(t, err)

		deleted := false
		w.client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			deleted = deleted || action.GetVerb() == "delete"
			switch {
			case deleted:
			case action.GetVerb() == "create": // the dry run of the replacement
				return true, action.(clienttesting.CreateAction).GetObject(), nil
			case action.GetVerb() == "patch":
				return true, nil, apierrors.NewInvalid(kind.GroupKind(), "db", field.ErrorList{field.Invalid(field.NewPath("spec", "source"), "b", "field is immutable")})
			}
			return false, nil, nil
		})
		child.Object["spec"] = map[string]any{"source": "b"}
		child.SetAnnotations(map[string]string{annotation: "true"})
		_, err = children.Apply(t.Context(), applier.For(w.owner), child, apply.Options{Recreate: true})
		assert.ErrorIs(t, err, apply.ErrImmutable, kind.Kind)
		assert.False(t, deleted, kind.Kind)
	}
}

func TestIfAbsentFillsInAChildOnceAndThenMakesNoRequest(t *testing.T) {
	w := newWorld(t)
	generate := func(value string) string {
		result, err := children.Apply(t.Context(), w.applier.For(w.owner), configMap("config", value), apply.Options{IfAbsent: []string{"data.key"}})
		require.NoError(t, err)
		return result.Object.Data["key"]
	}
	generate("first")
	w.sync()
	assert.Zero(t, w.requests(func() { assert.Equal(t, "first", generate("second")) }))

	emptied := &w.list(configMaps)[0]
	delete(emptied.Object, "data")
	_, err := w.client.Resource(configMaps).Namespace("shop").Update(t.Context(), emptied, metav1.UpdateOptions{})
	require.NoError(t, err)
	w.sync()
	assert.Equal(t, "second", generate("second"))
}

func TestSingleApplyForAnOwnerNeedsTheChildsNamespace(t *testing.T) {
	w := newWorld(t)
	client := apply.Dynamic[*corev1.ConfigMap](w.client.Resource(configMaps).Namespace("shop"))
	for range 2 {
		_, err := apply.CreateOrUpdate(t.Context(), client, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "config"}},
			apply.Options{FieldManager: "operator", Owner: w.owner})
		assert.ErrorContains(t, err, `the namespace "shop", which the desired object must state`)
	}
}

func TestObjectThatIsNoPointerIsAnError(t *testing.T) {
	w := newWorld(t)
	wrapped := struct{ *corev1.ConfigMap }{configMap("config", "a")}
	wrapped.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	_, newErr := children.New(w.cluster, children.Options{FieldManager: "operator", Kinds: []apply.Object{wrapped}})
	_, applyErr := children.Apply(t.Context(), w.applier.For(w.owner), wrapped, apply.Options{})
	_, statusErr := children.UpdateStatus(t.Context(), w.applier.For(w.owner), wrapped, apply.Options{})
	_, ownerErr := w.applier.For(wrapped).Prune(t.Context())
	for _, err := range []error{newErr, applyErr, statusErr, ownerErr} {
		assert.ErrorContains(t, err, "is not a pointer")
	}
}
