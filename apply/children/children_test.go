package children_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
)

// Users' clusters hold these values, so they may never change.
func TestStoredMarkIsVersionOne(t *testing.T) {
	w := newWorld(t)
	objects := w.pass(configMap("config", "a"), role("shop:db")).Objects()
	label := map[string]string{"oarlock-go.github.io/owner": "e0c8a0b2fbf64482fabcf73273436921"}
	assert.Equal(t, label, objects[0].GetLabels())
	assert.Equal(t, label, objects[1].GetLabels())
	assert.Equal(t, map[string]string{"oarlock-go.github.io/owner": "v1/StatefulSet.apps/shop/db/ConfigMap/shop/config/operator"}, objects[0].GetAnnotations())
	assert.Equal(t, map[string]string{"oarlock-go.github.io/owner": "v1/StatefulSet.apps/shop/db/ClusterRole.rbac.authorization.k8s.io//shop:db/operator"}, objects[1].GetAnnotations())
}

func TestQuietReconcileMakesNoRequestAtAnyLaterResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		reconcile := func() {
			w.pass(configMap("config", "a"), role("reader"))
			status := appsv1.StatefulSetStatus{Conditions: []appsv1.StatefulSetCondition{{Type: "Ready", Status: "True", LastTransitionTime: metav1.Now()}}}
			_, err := children.UpdateStatus(t.Context(), w.applier.For(w.owner), &appsv1.StatefulSet{Status: status}, apply.Options{})
			require.NoError(t, err)
		}
		w.pass(configMap("optional", "a"))
		require.NotZero(t, w.requests(reconcile))
		w.sync()
		for _, pause := range []time.Duration{0, 10 * time.Hour, 24 * time.Hour, 24 * time.Hour, 30 * 24 * time.Hour} {
			time.Sleep(pause)
			assert.Zero(t, w.requests(reconcile), "after %v", pause)
		}
	})
}

func TestPruneFindsChildrenThatTheCacheHasYetToShow(t *testing.T) {
	w := newWorld(t)
	w.pass(configMap("config", "a"), role("reader"))
	assert.Len(t, w.pass().Changes(), 2)
	assert.Empty(t, w.names())
	assert.Zero(t, w.requests(func() { w.pass() }))
}

func TestPruneFindsAChildWhoseCreationWasNotAnswered(t *testing.T) {
	w := newWorld(t)
	lost, chain := true, w.client.ReactionChain
	w.client.PrependReactor("patch", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if !lost {
			return false, nil, nil
		}
		_, _, err := chain[slices.IndexFunc(chain, func(r clienttesting.Reactor) bool { return r.Handles(action) })].React(action)
		require.NoError(t, err)
		return true, nil, apierrors.NewTimeoutError("no answer", 0)
	})
	_, err := children.Apply(t.Context(), w.applier.For(w.owner), role("reader"), apply.Options{})
	require.Error(t, err)
	require.Equal(t, []string{"reader"}, w.names())
	lost = false
	w.pass()
	assert.Empty(t, w.names())
}

func TestDeleteAfterARestartDoesNotRelyOnTheCache(t *testing.T) {
	w := newWorld(t)
	w.pass(role("reader"))
	w.restart()
	_, err := w.applier.For(w.owner).Delete(t.Context())
	require.NoError(t, err)
	assert.Empty(t, w.names())
}

func TestKeptChildThatTheCacheLacksIsInTheReport(t *testing.T) {
	w := newWorld(t)
	w.pass(configMap("gate", "a"))
	set := w.applier.For(w.owner)
	set.Keep(configMap("gate", "b"))
	report, err := set.Prune(t.Context())
	require.NoError(t, err)
	require.Len(t, report.Objects(), 1)
	assert.Equal(t, "a", report.Objects()[0].(*corev1.ConfigMap).Data["key"])
}

func TestEveryPassConvergesHoweverTheCacheLags(t *testing.T) {
	for seed := range uint64(10) {
		w, random := newWorld(t), rand.New(rand.NewPCG(seed, 0))
		for step := range 25 {
			want, objects := map[string]string{}, []apply.Object(nil)
			for _, name := range []string{"a", "b", "c"} {
				if value := random.IntN(3); value > 0 {
					want[name] = fmt.Sprint(value)
					objects = append(objects, configMap(name, want[name]))
				}
			}
			w.pass(objects...)
			got := map[string]string{}
			for _, cm := range w.list(configMaps) {
				got[cm.GetName()], _, _ = unstructured.NestedString(cm.Object, "data", "key")
			}
			require.Equal(t, want, got, "seed %d, step %d", seed, step)
			if random.IntN(3) == 0 {
				w.sync()
			}
		}
	}
}

func TestFailedDeleteIsReportedAndTheRestGoOn(t *testing.T) {
	w := newWorld(t)
	w.pass(configMap("config", "a"), role("reader"))
	w.client.PrependReactor("delete", "clusterroles", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(clusterRoles.GroupResource(), "reader", errors.New("no"))
	})
	for range 2 {
		report, err := w.applier.For(w.owner).Prune(t.Context())
		assert.True(t, apierrors.IsForbidden(err), err)
		assert.Contains(t, report.Entries[0].String(), "failed to delete ClusterRole reader: ")
		assert.Equal(t, []string{"reader"}, w.names())
	}
}

func TestFailedListIsNotAnAbsentKind(t *testing.T) {
	w := newWorld(t)
	w.client.PrependReactor("list", "clusterroles", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(clusterRoles.GroupResource(), "", errors.New("no"))
	})
	_, err := w.applier.For(w.owner).Delete(t.Context())
	assert.True(t, apierrors.IsForbidden(err), err)
}

func TestRenamedFieldManagerTakesOverThroughAdopt(t *testing.T) {
	w := newWorld(t)
	w.pass(role("reader"))
	renamed, err := children.New(w.cluster, children.Options{FieldManager: "renamed", Kinds: []apply.Object{role("")}})
	require.NoError(t, err)
	_, err = children.Apply(t.Context(), renamed.For(w.owner), role("reader"), apply.Options{})
	require.ErrorIs(t, err, apply.ErrNotOwned)
	_, err = children.Apply(t.Context(), renamed.For(w.owner), role("reader"), apply.Options{Adopt: []string{"operator"}})
	require.NoError(t, err)
	assert.Empty(t, w.pass().Entries, "it is no longer the old manager's")
}

func TestChildrenMayBeAppliedConcurrently(t *testing.T) {
	w := newWorld(t)
	set := w.applier.For(w.owner)
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			_, err := children.Apply(t.Context(), set, configMap(fmt.Sprint("config-", i), "a"), apply.Options{})
			assert.NoError(t, err)
		})
	}
	group.Wait()
	report, err := set.Prune(t.Context())
	require.NoError(t, err)
	assert.Len(t, report.Changes(), 8)
}

func TestUnstructuredChildMayHoldPlainGoValues(t *testing.T) {
	w := newWorld(t)
	metadata := map[string]any{"namespace": "shop", "name": "reader", "labels": map[string]string{"app": "db"}, "generation": 1}
	before := maps.Clone(metadata)
	child := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata}}
	assert.Equal(t, "db", w.pass(child).Objects()[0].GetLabels()["app"])
	assert.Equal(t, before, metadata)
}

func TestBadCallsFailAndPruneNothing(t *testing.T) {
	controlled := configMap("controlled", "a")
	controlled.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "other", Controller: new(true)}}
	renaming := runtime.NewScheme()
	renaming.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Duty"}, role("a"))
	applying := func(child apply.Object, opts apply.Options) func(*children.Set) {
		return func(s *children.Set) {
			_, err := children.Apply(t.Context(), s, child, opts)
			assert.Error(t, err)
		}
	}
	for message, call := range map[string]func(*children.Set){
		"the object is nil":              applying((*corev1.ConfigMap)(nil), apply.Options{}),
		"apply a child: the object is":   applying(nil, apply.Options{}),
		"has no name":                    applying(configMap("", "a"), apply.Options{}),
		"not in Options.Kinds":           applying(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "a"}}, apply.Options{}),
		"names another controller":       applying(controlled, apply.Options{}),
		`the Set writes as "operator"`:   applying(role("a"), apply.Options{FieldManager: "other"}),
		"Options.Scheme cannot apply":    applying(role("a"), apply.Options{Scheme: renaming}),
		"Options.Owner cannot apply":     applying(role("a"), apply.Options{Owner: role("b")}),
		"keep: the object is nil":        func(s *children.Set) { s.Keep(nil) },
		"keep: a ConfigMap has no name":  func(s *children.Set) { s.Keep(&corev1.ConfigMap{}) },
		"keep: Secret a could never be ": func(s *children.Set) { s.Keep(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}}) },
	} {
		w := newWorld(t)
		w.pass(configMap("precious", "a"))
		set := w.applier.For(w.owner)
		call(set)
		_, err := set.Prune(t.Context())
		assert.ErrorContains(t, err, message)
		assert.Equal(t, []string{"precious"}, w.names(), message)
	}
}

func TestBadOwnersAndOptionsAreErrors(t *testing.T) {
	w := newWorld(t)
	for _, set := range []*children.Set{nil, {}, w.applier.For(nil), w.applier.For((*corev1.Pod)(nil)), w.applier.For(&corev1.Pod{}), new(children.Applier).For(w.owner)} {
		set.Keep(role("a"))
		_, applyErr := children.Apply(t.Context(), set, role("a"), apply.Options{})
		_, statusErr := children.UpdateStatus(t.Context(), set, w.owner, apply.Options{})
		_, pruneErr := set.Prune(t.Context())
		_, deleteErr := set.Delete(t.Context())
		assert.NotContains(t, []error{applyErr, statusErr, pruneErr, deleteErr}, nil)
	}
	for _, desired := range []apply.Object{nil, &appsv1.Deployment{}, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "other"}}} {
		_, err := children.UpdateStatus(t.Context(), w.applier.For(w.owner), desired, apply.Options{})
		assert.Error(t, err)
	}
	for _, opts := range []children.Options{
		{Kinds: []apply.Object{role("")}}, {FieldManager: "a"},
		{FieldManager: "a", Kinds: []apply.Object{nil}}, {FieldManager: "a", Kinds: []apply.Object{&unstructured.Unstructured{}}},
	} {
		_, err := children.New(w.cluster, opts)
		assert.Error(t, err)
	}
	_, err := children.New(nil, children.Options{FieldManager: "a", Kinds: []apply.Object{role("")}})
	assert.Error(t, err)
}

func TestOwnerOfGoesByTheMarkOrTheReference(t *testing.T) {
	w := newWorld(t)
	marked, earlier := w.pass(role("reader")).Objects()[0], configMap("earlier", "a")
	earlier.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w.owner, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
	heir := role("heir")
	heir.Annotations = marked.GetAnnotations()
	for child, wakes := range map[metav1.Object]bool{marked: true, earlier: true, heir: false, role("plain"): false, nil: false} {
		name, ok := children.OwnerOf(schema.GroupKind{Group: "apps", Kind: "StatefulSet"})(child)
		assert.Equal(t, wakes, ok)
		assert.Equal(t, wakes, name == types.NamespacedName{Namespace: "shop", Name: "db"})
		_, ok = children.OwnerOf(schema.GroupKind{Group: "other.example.com", Kind: "StatefulSet"})(child)
		assert.False(t, ok)
	}
}
