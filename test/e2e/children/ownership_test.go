package children_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestWhatIsNotThisOwnersIsNeverTakenOrDeleted(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		w.pass(w.configMap("child"))
		child := get(w, w.configMap("child"))
		like := func(obj client.Object, annotations bool, refs []metav1.OwnerReference) client.Object {
			if obj.SetLabels(child.Labels); annotations {
				obj.SetAnnotations(child.Annotations)
			}
			obj.SetOwnerReferences(refs)
			w.create(obj)
			return obj
		}
		other := w.owner("other")
		namesake := &Database{ObjectMeta: w.elsewhere("db").ObjectMeta}
		namesake.Finalizers = other.Finalizers
		w.create(namesake)
		must(w.try(other, apply.Options{}, w.configMap("others"), w.role("others")))
		must(w.try(namesake, apply.Options{}, w.role("namesakes")))
		ours := w.applier
		w.restart(func(opts *children.Options) { opts.FieldManager = "backup-operator" })
		set := w.applier.For(w.db)
		must(children.Apply(t.Context(), set, w.configMap("backups"), apply.Options{}))
		w.applier = ours

		predecessors, shared, legacy, newer := w.configMap("predecessors"), w.configMap("shared"), w.configMap("legacy"), w.configMap("newer")
		predecessors.OwnerReferences, shared.OwnerReferences, legacy.OwnerReferences = controlledBy(w.db), controlledBy(w.db), controlledBy(other)
		predecessors.OwnerReferences[0].UID, shared.OwnerReferences[0].Controller = "an-earlier-db", nil
		newer.OwnerReferences, newer.Annotations = controlledBy(w.db), map[string]string{children.OwnerLabel: "v2/unknown"}
		w.create(w.configMap("users"), w.role("users"), predecessors, shared, legacy, newer)
		byChild := []metav1.OwnerReference{*metav1.NewControllerRef(child, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}

		foreign := map[string]client.Object{
			"another owner's child":                  w.configMap("others"),
			"another owner's cluster-scoped child":   w.role("others"),
			"another owner's unmarked child":         legacy,
			"the child of a namesake elsewhere":      w.role("namesakes"),
			"the unmarked child of a former owner":   predecessors,
			"another controller's, for this owner":   w.configMap("backups"),
			"one that the owner does not control":    shared,
			"one with a mark of a later release":     newer,
			"a user's object":                        w.configMap("users"),
			"a user's cluster-scoped object":         w.role("users"),
			"a copy with our labels":                 like(w.configMap("labelled"), false, nil),
			"a copy with our labels and annotations": like(w.configMap("annotated"), true, nil),
			"a whole copy":                           like(w.configMap("whole"), true, child.OwnerReferences),
			"a copy in another namespace":            like(w.elsewhere("child"), true, nil),
			"a grandchild of the same name":          like(w.secret("child", ""), true, byChild),
			"an heir that has no controller":         like(w.deployment("child"), true, nil),
		}
		stripped := like(w.configMap("stripped"), false, child.OwnerReferences)
		w.settle()
		before := map[string]client.Object{}
		for what, obj := range foreign {
			before[what] = get(w, obj)
			desired := obj.DeepCopyObject().(client.Object)
			desired.SetOwnerReferences(nil)
			desired.SetLabels(map[string]string{"app": "db"})
			_, err := w.try(w.db, apply.Options{Recreate: true}, desired)
			assert.ErrorIs(t, err, apply.ErrNotOwned, what)

			single := apply.Options{FieldManager: fieldManager, Owner: w.db}
			_, err = apply.CreateOrUpdate(t.Context(), apply.ClientFor(t.Context(), w.cluster, desired, nil), desired, single)
			assert.ErrorIs(t, err, apply.ErrNotOwned, "%s, in a single apply", what)
		}
		assert.Empty(t, w.pass(w.configMap("child")))
		assert.Equal(t, []string{"Deleted ConfigMap"}, changes(must(w.applier.For(w.db).Delete(t.Context()))))
		for what, obj := range before {
			assert.Equal(t, obj, get(w, obj), what)
		}
		assert.True(t, w.exists(stripped), "a copy with our labels and the reference")
	})
}

func TestChildrenOfEarlierCodeAreTakenOver(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		wanted, obsolete, role := w.configMap("wanted"), w.configMap("obsolete"), w.role("reader")
		wanted.OwnerReferences, obsolete.OwnerReferences, wanted.Data["dropped"] = controlledBy(w.db), controlledBy(w.db), "since"
		w.create(wanted, obsolete, role)
		w.settle()
		if w.fake { // whose default hides who made an object
			must(children.Apply(t.Context(), w.applier.For(w.db), obsolete, apply.Options{}))
		}
		w.restart(func(opts *children.Options) { opts.PreviousManagers = []string{"someone"} })

		for _, opts := range []apply.Options{{IfHasLabels: role.Labels}, {TakeOverLabels: map[string]string{"another": "owner"}}} {
			_, err := w.try(w.db, opts, w.role("reader"))
			require.ErrorIs(t, err, apply.ErrNotOwned)
		}
		report := must(w.try(w.db, apply.Options{Adopt: []string{"someone"}, TakeOverLabels: role.Labels}, w.configMap("wanted"), w.role("reader")))
		assert.Equal(t, []string{"Updated ConfigMap", "Updated ClusterRole", "Deleted ConfigMap"}, changes(report))
		assert.Equal(t, wanted.UID, get(w, wanted).UID)
		if !w.fake { // which shows no managedFields
			assert.Equal(t, map[string]string{"mode": "live"}, get(w, wanted).Data)
		}
		assert.Equal(t, []string{"Deleted ClusterRole", "Deleted ConfigMap"}, w.pass())
	})
}

func TestChildrenSurviveARestoreThatChangedEveryUID(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		desired := []client.Object{w.secret("password", "first"), w.configMap("unreferenced"), w.role("reader"), w.configMap("obsolete")}
		w.pass(desired...)
		before := w.db
		w.remove(w.db)
		w.db = w.owner("db")
		for _, child := range desired {
			backup := get(w, child)
			require.NoError(t, w.admin.Delete(t.Context(), backup))
			backup.SetUID("")
			backup.SetResourceVersion("")
			backup.SetManagedFields(nil)
			if child.GetName() == "unreferenced" { // some tools drop the references
				backup.SetOwnerReferences(nil)
			}
			w.create(backup)
		}
		w.settle()
		w.restart()

		if !w.fake {
			report := must(w.try(w.db, apply.Options{DryRun: true}, desired[0]))
			assert.Equal(t, apply.Updated, report.Entries[0].Action)
		}
		set := w.applier.For(w.db)
		must(children.Apply(t.Context(), set, w.secret("password", "second"), apply.Options{Initial: []string{"data.password"}}))
		must(children.Apply(t.Context(), set, desired[1], apply.Options{}))
		must(children.Apply(t.Context(), set, desired[2], apply.Options{}))
		must(set.Prune(t.Context()))
		assert.Equal(t, "first", string(get(w, w.secret("password", "")).Data["password"]))
		assert.Equal(t, controlledBy(w.db), get(w, desired[0]).GetOwnerReferences())
		assert.Equal(t, controlledBy(w.db), get(w, desired[1]).GetOwnerReferences())
		assert.False(t, w.exists(desired[3]))

		// A pass for the former owner, from a lagging cache, must not take them back.
		w.settle()
		_, err := w.try(before, apply.Options{}, desired[0])
		require.ErrorIs(t, err, apply.ErrTerminating)
		_, err = w.try(before, apply.Options{})
		require.ErrorContains(t, err, "has taken the owner's place")
		_, err = w.applier.For(before).Delete(t.Context())
		require.Error(t, err)
		assert.Equal(t, controlledBy(w.db), get(w, desired[0]).GetOwnerReferences())
		assert.True(t, w.exists(desired[2]))
	})
}

func TestLongNamesAndChangedLabels(t *testing.T) {
	on(t, everywhere, func(t *testing.T, w *world) {
		long := strings.Repeat("a", 252)
		w.db = w.owner(long + "1")
		twin := w.owner(long + "2")
		cm, role := w.configMap(long+"c"), w.role("system:reader, of all")
		cm.Labels["app.kubernetes.io/version"] = "1"
		w.pass(cm, role)
		w.settle()
		assert.Empty(t, must(w.try(twin, apply.Options{})).Entries)

		cm.Labels = map[string]string{"app.kubernetes.io/version": "2"}
		assert.Equal(t, []string{"Updated ConfigMap"}, w.pass(cm, role))
		w.settle()
		w.restart()
		assert.Len(t, w.pass(), 2)
	})
}

// Another writer gets in between the last read and the write.
func TestWritesAreConditionalOnWhatWasJudged(t *testing.T) {
	for name, method := range map[string]string{"prune": http.MethodDelete, "update": http.MethodPatch, "create": http.MethodPatch} {
		t.Run(name, func(t *testing.T) {
			on(t, []backend{clientGo, defaultManager}, func(t *testing.T, w *world) {
				cm := w.configMap("contested")
				if name != "create" {
					w.pass(cm)
				}
				var once sync.Once
				w.cluster = w.open(w, controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
					if req.Method == method {
						once.Do(func() {
							if name == "create" {
								w.create(w.configMap("contested"))
							} else {
								edit(w, cm, func(cm *corev1.ConfigMap) { cm.Annotations, cm.OwnerReferences = nil, nil })
							}
						})
					}
					return next.RoundTrip(req)
				}))
				w.restart()
				if cm.Data["mode"] = "ours"; name == "prune" {
					assert.Empty(t, w.pass())
				} else {
					_, err := w.try(w.db, apply.Options{}, cm)
					assert.ErrorIs(t, err, apply.ErrNotOwned)
				}
				assert.Equal(t, "live", get(w, cm).Data["mode"])
			})
		})
	}
}
