package children_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer"
)

const keepAnnotation = "oarlock-go.github.io/keep"

func TestPassOnAnOutdatedOwnerWritesNothing(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		outdated, alice, bob := w.db, w.secret("alice", "a"), w.secret("bob", "b")
		w.db = edit(w, w.db, func(db *Database) { db.Spec.Size = 2 })
		alice.Data["added"] = []byte("generated")
		w.pass(alice, bob)
		w.settle()
		w.restart()
		before := get(w, alice)

		retyped := alice.DeepCopy()
		retyped.Type = "example.com/other"
		for what, wanted := range map[string][]client.Object{
			"prune": {alice}, "drop a key": {w.secret("alice", "a"), bob}, "recreate": {retyped, bob}, "create": {alice, bob, w.configMap("old")},
		} {
			_, err := w.try(outdated, apply.Options{Recreate: true}, wanted...)
			assert.True(t, apierrors.IsConflict(err), "%s: %v", what, err)
		}
		set := w.applier.For(outdated)
		_, err := set.Delete(t.Context())
		assert.True(t, apierrors.IsConflict(err), err)
		_, err = children.UpdateStatus(t.Context(), set, &Database{Status: DatabaseStatus{Address: "outdated"}}, apply.Options{})
		assert.True(t, apierrors.IsConflict(err), err)

		assert.Equal(t, before, get(w, alice))
		assert.True(t, w.exists(bob))
		assert.False(t, w.exists(w.configMap("old")))
		assert.Equal(t, []string{"Deleted Secret"}, w.pass(alice))
	})
}

func TestPassOnAnOutdatedStatusDeletesNothing(t *testing.T) {
	on(t, onServer, func(t *testing.T, w *world) {
		outdated, alice, bob := w.db, w.secret("alice", "a"), w.secret("bob", "b")
		w.pass(alice, bob)
		must(children.UpdateStatus(t.Context(), w.applier.For(w.db), &Database{Status: DatabaseStatus{Address: "bob"}}, apply.Options{}))
		w.settle()
		before := get(w, alice)

		retyped := alice.DeepCopy()
		retyped.Type = "example.com/other"
		_, err := w.try(outdated, apply.Options{Recreate: true}, retyped, bob)
		require.Error(t, err)
		assert.Equal(t, before, get(w, alice))
		_, err = w.try(outdated, apply.Options{}, alice)
		assert.True(t, apierrors.IsConflict(err), err)
		assert.True(t, w.exists(bob))

		set := w.applier.For(get(w, w.db))
		set.Keep(alice)
		must(children.UpdateStatus(t.Context(), set, &Database{Status: DatabaseStatus{Address: "alice"}}, apply.Options{}))
		must(set.Prune(t.Context()))
		assert.False(t, w.exists(bob), "a pass is not outdated by its own write")
	})
}

func TestChildThatIsOrphanedDuringAPassStaysAnOrphan(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		older := w.configMap("older")
		w.pass(older)
		set := w.applier.For(w.db)
		must(children.Apply(t.Context(), set, w.configMap("newer"), apply.Options{}))

		edit(w, older, func(cm *corev1.ConfigMap) { cm.OwnerReferences = nil })
		w.remove(w.db)
		w.settle()
		_, err := children.Apply(t.Context(), set, older, apply.Options{})
		assert.ErrorIs(t, err, apply.ErrTerminating)
		assert.Empty(t, get(w, older).OwnerReferences)
	})
}

func TestUnmarkedObjectIsPrunedOnlyByTheControllerThatMadeIt(t *testing.T) {
	on(t, append([]backend{packedManager}, onServer...), func(t *testing.T, w *world) {
		ours, theirs, dependent := w.secret("ours", "a"), w.secret("theirs", "b"), w.secret("dependent", "c")
		ours.OwnerReferences, theirs.OwnerReferences, dependent.OwnerReferences = controlledBy(w.db), controlledBy(w.db), controlledBy(w.db)
		dependent.OwnerReferences[0].Controller = nil
		require.NoError(t, w.admin.Create(t.Context(), theirs, client.FieldOwner("backup-operator")))
		w.create(ours, dependent)
		theirs = edit(w, theirs, func(s *corev1.Secret) { s.Labels["edited-by"] = "someone" })
		w.settle()

		report := must(w.try(w.db, apply.Options{}))
		require.Len(t, report.Entries, 2)
		assert.Contains(t, report.Entries[0].String(), "skipped (it may be another controller's")
		assert.Empty(t, report.Changes())

		w.restart(func(opts *children.Options) { opts.PreviousManagers = []string{"someone"} })
		assert.Equal(t, []string{"Deleted Secret"}, w.pass())
		assert.False(t, w.exists(ours))
		if w.settle(); w.cached {
			assert.Zero(t, w.requests(func() { w.pass() }))
		}
		assert.Len(t, must(w.applier.For(w.db).Delete(t.Context())).Entries, 1)
		assert.Equal(t, theirs, get(w, theirs))
		assert.True(t, w.exists(dependent))
	})
}

func TestProtectedChildHasNoOwnerReference(t *testing.T) {
	allowDataLoss := func(opts *children.Options) { opts.AllowDataLoss = true }
	on(t, everywhere, func(t *testing.T, w *world) {
		wanted, dropped, kept, earlier, byUser := w.claim("wanted"), w.claim("dropped"), w.claim("kept"), w.claim("earlier"), w.secret("by-user", "a")
		w.restart(allowDataLoss) // which gives claims a reference, as releases did
		w.pass(wanted, dropped, kept, byUser)
		require.NotEmpty(t, get(w, wanted).OwnerReferences)
		earlier.OwnerReferences = controlledBy(w.db)
		w.create(earlier.DeepCopy())
		edit(w, byUser, func(s *corev1.Secret) { s.Annotations[keepAnnotation] = "true" })
		byUs := w.secret("by-us", "b")
		byUs.Annotations = map[string]string{keepAnnotation: "true"}
		w.settle()

		w.restart()
		pass := func() {
			set := w.applier.For(w.db)
			for _, child := range []client.Object{wanted, earlier, byUser, byUs} {
				assert.Empty(t, must(children.Apply(t.Context(), set, child, apply.Options{})).Object.GetOwnerReferences())
			}
			set.Keep(kept)
			must(set.Prune(t.Context()))
		}
		pass()
		for _, child := range []client.Object{wanted, dropped, kept, earlier, byUser, byUs} {
			assert.Empty(t, get(w, child).GetOwnerReferences(), child.GetName())
		}
		w.settle()
		pass()
		if w.settle(); w.cached {
			assert.Zero(t, w.requests(pass))
		}

		// Without the protection, a child is the garbage collector's again, and can be orphaned again.
		w.restart(allowDataLoss)
		must(children.Apply(t.Context(), w.applier.For(w.db), earlier, apply.Options{}))
		assert.Equal(t, controlledBy(w.db), get(w, earlier).OwnerReferences)
		assert.Len(t, must(w.try(w.db, apply.Options{}, earlier, wanted)).Changes(), 3, "two claims go, and one gets its reference")
		require.NoError(t, w.admin.Delete(t.Context(), w.db))
		for _, claim := range []*corev1.PersistentVolumeClaim{earlier, wanted} {
			edit(w, claim, func(c *corev1.PersistentVolumeClaim) { c.OwnerReferences = nil })
		}
		w.settle()
		assert.Empty(t, must(w.applier.For(get(w, w.db)).Delete(t.Context())).Changes())
		assert.Nil(t, get(w, earlier).DeletionTimestamp)
		assert.True(t, w.exists(byUser) && w.exists(byUs))
	})
}

func TestSingleApplyGivesAProtectedChildNoOwnerReference(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		var memo apply.Memo
		references := func(child client.Object) []metav1.OwnerReference {
			c := apply.ClientFor(t.Context(), w.cluster, child, &memo)
			must(apply.CreateOrUpdate(t.Context(), c, child, apply.Options{FieldManager: fieldManager, Owner: w.db}))
			return get(w, child).GetOwnerReferences()
		}
		byUs, byUser := w.secret("by-us", "a"), w.secret("by-user", "b")
		byUs.Annotations = map[string]string{keepAnnotation: "true"}
		assert.Empty(t, references(w.claim("data")))
		assert.Empty(t, references(byUs))
		assert.NotEmpty(t, references(byUser))
		edit(w, byUser, func(s *corev1.Secret) { s.Annotations[keepAnnotation] = "true" })
		w.settle()
		assert.Empty(t, references(byUser))
	})
}

func TestDeleteLeavesTheGarbageCollectorNothingThatItReportsAsStaying(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		claim, secret := w.claim("unmarked"), w.secret("annotated", "a")
		claim.OwnerReferences = controlledBy(w.db)
		w.create(claim)
		w.pass(secret)
		w.settle()
		edit(w, secret, func(s *corev1.Secret) { s.Annotations[keepAnnotation] = "true" })
		require.NoError(t, w.admin.Delete(t.Context(), w.db))
		report := must(w.applier.For(get(w, w.db)).Delete(t.Context()))
		assert.Len(t, report.Entries, 2)
		assert.Empty(t, report.Changes())
		assert.Empty(t, get(w, claim).OwnerReferences)
		assert.Empty(t, get(w, secret).OwnerReferences)
	})
}

func TestChildWithoutAReferenceNeedsSomeoneToDeleteIt(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		existing, protected := w.role("existing"), w.role("protected")
		w.pass(existing)
		w.db = edit(w, w.db, func(db *Database) { db.Finalizers = nil })
		for _, child := range []client.Object{w.role("reader"), w.elsewhere("far")} {
			_, err := w.try(w.db, apply.Options{}, child)
			assert.ErrorContains(t, err, "give the owner a finalizer")
			assert.False(t, w.exists(child))
		}
		existing.Labels["version"], protected.Annotations = "2", map[string]string{keepAnnotation: "true"}
		assert.Equal(t, []string{"Updated ClusterRole", "Created ClusterRole"}, w.pass(existing, protected))

		w.restart(func(opts *children.Options) { opts.DeletesByName = true })
		assert.Equal(t, []string{"Created ClusterRole"}, w.pass(existing, w.role("reader")))
		w.remove(w.db)
		assert.Len(t, must(w.applier.For(&Database{ObjectMeta: w.meta("db")}).Delete(t.Context())).Changes(), 2)
	})
}

func TestBuildersReferenceWithoutAKindIsReplaced(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		cm := w.configMap("config")
		cm.OwnerReferences = []metav1.OwnerReference{{Name: w.db.Name, UID: w.db.UID}}
		w.pass(cm)
		assert.Equal(t, controlledBy(w.db), get(w, cm).OwnerReferences)
	})
}

func TestKeepLetsThePassGoOnPastATerminatingNamespace(t *testing.T) {
	on(t, onServer, func(t *testing.T, w *world) {
		w.pass(w.configMap("dropped"))
		far := w.elsewhere("far")
		require.NoError(t, w.admin.Delete(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: far.Namespace}}))
		require.Eventually(t, func() bool { return w.admin.Create(t.Context(), far.DeepCopy(), client.DryRunAll) != nil }, patience, tick)
		set := w.applier.For(w.db)
		_, err := children.Apply(t.Context(), set, far, apply.Options{})
		require.True(t, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), err)
		set.Keep(far)
		assert.Equal(t, []string{"Deleted ConfigMap"}, changes(must(set.Prune(t.Context()))))
	})
}

func TestDigestOfAChildIsStableThoughTheCacheStripsSecrets(t *testing.T) {
	for name, strip := range map[string]func(*corev1.Secret){
		"all keys": func(s *corev1.Secret) { s.Data = nil },
		"one key":  func(s *corev1.Secret) { delete(s.Data, "password") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, plainClient)
			transform := toolscache.TransformFunc(func(obj any) (any, error) {
				strip(obj.(*corev1.Secret))
				return obj, nil
			})
			w.cached, w.cluster = true, ctrlruntime.FromManager(w.manager(cluster.Config, manager.Options{
				Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Secret{}: {Transform: transform}}},
			}))
			secret, digests := w.secret("password", "a"), map[string]bool{}
			secret.Data["user"] = []byte("b")
			for pass := range 6 {
				if pass%3 == 0 {
					w.restart()
				}
				result := must(children.Apply(t.Context(), w.applier.For(w.db), secret, apply.Options{Initial: []string{"data.password"}}))
				digests[must(informer.Digest(nil, result.Object))] = true
				w.settle()
			}
			assert.Len(t, digests, 1)
		})
	}
}
