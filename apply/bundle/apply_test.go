package bundle_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

func TestApplyGoesInStagesAndDeleteInReverse(t *testing.T) {
	c := newCluster(t)
	c.hidden = "Widget"
	assert.Equal(t, []string{
		"CustomResourceDefinition widgets.example.com: created",
		"Role default/r: created",
		"RoleBinding default/r: created",
		"Deployment app/web: created",
		"Widget default/w: created",
		"ValidatingWebhookConfiguration hook: created",
	}, c.apply("ValidatingWebhookConfiguration ignored/hook", "Widget w", "Deployment app/web", "RoleBinding r", "Role r",
		"CustomResourceDefinition widgets.example.com\n"+widgetCRD))
	writes := func() []string {
		return slices.DeleteFunc(c.requests(), func(r string) bool { return r[:3] == "get" || r[:4] == "list" })
	}
	assert.Equal(t, []string{"create configmaps", "patch customresourcedefinitions", "patch roles", "patch rolebindings",
		"patch deployments", "patch widgets", "patch validatingwebhookconfigurations", "patch configmaps"}, writes())

	c.delete(bundle.DeleteOptions{AllowDataLoss: true})
	assert.Equal(t, []string{"delete validatingwebhookconfigurations", "delete widgets", "delete deployments",
		"delete rolebindings", "delete roles", "delete customresourcedefinitions", "delete configmaps"}, writes())
}

func TestUnchangedPassListsEachKindOnce(t *testing.T) {
	c := newCluster(t)
	set := []string{"ConfigMap a\ndata: {k: v}", "ConfigMap other/b", "Secret a\nstringData: {k: v}"}
	c.apply(set...)
	c.requests()
	assert.Equal(t, []string{"ConfigMap default/a: unchanged", "ConfigMap other/b: unchanged", "Secret default/a: unchanged"}, c.apply(set...))
	assert.ElementsMatch(t, []string{"get configmaps", "list configmaps", "list secrets"}, c.requests())

	set[0] = "ConfigMap a\ndata: {k: w}"
	assert.Contains(t, c.apply(set...), "ConfigMap default/a: updated (data.k)")
}

func TestApplyTakesTypedObjectsAndLeavesThemAlone(t *testing.T) {
	c := newCluster(t)
	objects := []apply.Object{&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"k": "v"}}}, c.object("Secret b")}
	before := []apply.Object{objects[0].DeepCopyObject().(apply.Object), c.object("Secret b")}
	report, err := c.bundle("shop").Apply(t.Context(), objects, bundle.ApplyOptions{})
	require.NoError(t, err)
	assert.Equal(t, before, objects)
	id := c.get(inventoryRef).GetLabels()["applyset.kubernetes.io/id"]
	assert.Equal(t, map[string]string{"k": "v", partOf: id}, c.get("ConfigMap default/a").GetLabels())
	assert.Equal(t, c.get("ConfigMap default/a"), report.Entries[0].Object)
	assert.Equal(t, resourceOf("ConfigMap"), report.Entries[0].Resource)
}

func TestMalformedSetIsRefusedBeforeAnyWrite(t *testing.T) {
	c := newCluster(t)
	c.apply("Secret precious")
	odd := func(field string, value any) apply.Object {
		obj := c.object("ConfigMap odd")
		obj.Object["metadata"].(map[string]any)[field] = value
		return obj
	}
	for want, objects := range map[string][]apply.Object{
		"the set is empty":                                   nil,
		"index 1: the object is nil":                         {c.object("ConfigMap a"), nil},
		`Secret a, the object at index 0: stringData["pin"]`: {c.object("Secret a", "stringData: {pin: 1234}")},
		"index 0: the object is nil":                         {(*corev1.Secret)(nil)},
		"the Secret has no name":                             {&corev1.Secret{}},
		"needs an apiVersion and a kind":                     {&unstructured.Unstructured{}},
		"ConfigMap default/a: it is given twice":             c.objects("ConfigMap a", "ConfigMap default/a"),
		"metadata.namespace must be a string":                {odd("namespace", 7)},
		"metadata.labels must map strings to str":            {odd("labels", map[string]any{"v": 1})},
	} {
		c.requests()
		report, err := c.bundle("shop").Apply(t.Context(), objects, bundle.ApplyOptions{})
		assert.ErrorContains(t, err, want)
		assert.Empty(t, report.Entries)
		assert.Subset(t, []string{"get configmaps"}, c.requests())
	}
	_, err := c.try(bundle.ApplyOptions{})
	assert.ErrorIs(t, err, bundle.ErrEmpty)
	_, err = c.try(bundle.ApplyOptions{AdoptManagers: []string{"helm"}}, "Secret a")
	assert.ErrorContains(t, err, "needs Adopt")
	_, err = c.try(bundle.ApplyOptions{SkipPrune: true, AllowDataLoss: true}, "Secret a")
	assert.ErrorContains(t, err, "no effect")
}

func TestNewChecksItsArguments(t *testing.T) {
	c := newCluster(t)
	for want, opts := range map[string]bundle.Options{
		"a name is required": {},
		"lower-case letters": {Name: "a,b=c"},
		"invalid namespace":  {Name: "a", Namespace: "a,b"},
		"negative":           {Name: "a", Concurrency: -1},
	} {
		_, err := bundle.New(c, c.mapper(), opts)
		assert.ErrorContains(t, err, want)
	}
	_, err := bundle.New((*dynamic.DynamicClient)(nil), c.mapper(), bundle.Options{Name: "a"})
	assert.ErrorContains(t, err, "required")
	_, err = bundle.New(c, nil, bundle.Options{Name: "a"})
	assert.ErrorContains(t, err, "required")
}

func TestOneFailureHidesNoOtherAndPrunesNothing(t *testing.T) {
	c := newCluster(t)
	c.apply("ConfigMap old")
	c.create("Service default/taken")
	c.fail("patch", "secrets", forbidden())
	var progress []string
	report, err := c.try(bundle.ApplyOptions{Progress: func(e bundle.Entry) { progress = append(progress, e.String()) }},
		"Unknown u", "Secret s", "Service taken", "Deployment web", "ConfigMap Bad,NS/x", "ConfigMap oarlock-bundle-shop")
	require.Len(t, report, 6)
	assert.Equal(t, report, progress)
	assert.True(t, meta.IsNoMatchError(err))
	for i, want := range []string{
		"invalid namespace", "the set's inventory has that name", "failed to apply Secret default/s: forbidden",
		"failed to apply Service default/taken: the object is not ours", "Deployment default/web: created", "no matches for kind",
	} {
		assert.Contains(t, report[i], want)
	}
	assert.ErrorIs(t, err, apply.ErrNotOwned)
	assert.True(t, apierrors.IsForbidden(err))
	assert.NotNil(t, c.get("ConfigMap default/old"))
	assert.Equal(t, "ConfigMap,Deployment.apps,Service", c.recorded("contains-group-kinds"), "a forbidden kind would block every later prune")
}

func TestAdoptTakesOnlyWhatBelongsToNobody(t *testing.T) {
	c := newCluster(t)
	_, err := c.bundle("other").Apply(t.Context(), c.objects("Secret theirs"), bundle.ApplyOptions{})
	require.NoError(t, err)
	c.apply("Service web")
	c.create("Endpoints default/web", "  labels: {"+partOf+": "+c.get("Service default/web").GetLabels()[partOf]+"}")
	c.create("Secret default/kept", "  annotations: {"+bundle.KeepAnnotation+": 'true'}")
	c.create("ConfigMap default/free", "data: {theirs: x}")
	c.create("Namespace shared")

	for spec, why := range map[string]string{
		"Secret theirs":                  "belongs to another set, default/other",
		"ConfigMap oarlock-bundle-other": "inventory of another set",
		"Endpoints web":                  "only inherited",
		"Secret kept":                    "marked to be kept",
	} {
		_, err := c.try(bundle.ApplyOptions{AdoptObjects: true}, spec)
		assert.ErrorIs(t, err, apply.ErrNotOwned)
		assert.ErrorContains(t, err, why)
	}
	_, err = c.try(bundle.ApplyOptions{}, "ConfigMap free")
	assert.ErrorIs(t, err, apply.ErrNotOwned)

	report, err := c.try(bundle.ApplyOptions{AdoptObjects: true, SkipPrune: true}, "Namespace shared\n  labels: {a: b}", "ConfigMap free\ndata: {ours: x}")
	require.NoError(t, err)
	assert.Equal(t, "Namespace shared: skipped (it exists outside this set, and is used as it is)", report[0])
	assert.Empty(t, c.get("Namespace shared").GetLabels())
	assert.Equal(t, map[string]any{"theirs": "x", "ours": "x"}, c.get("ConfigMap default/free").Object["data"])

	_, err = c.try(bundle.ApplyOptions{AdoptObjects: true, AdoptManagers: []string{"someone"}}, "ConfigMap free\ndata: {ours: x}")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"ours": "x"}, c.get("ConfigMap default/free").Object["data"])

	c.delete(bundle.DeleteOptions{AllowDataLoss: true})
	assert.Nil(t, c.get("ConfigMap default/free"))
	for _, ref := range []string{"Namespace shared", "Secret default/theirs", "Secret default/kept", "Endpoints default/web"} {
		assert.NotNil(t, c.get(ref), ref)
	}
}

func TestDryRunPredictsAndChangesNothing(t *testing.T) {
	c := newCluster(t)
	c.apply("ConfigMap a\ndata: {k: v}", "Secret old")
	inventory := c.get(inventoryRef)
	set := []string{"ConfigMap a\ndata: {k: w}", "Job j\n" + jobWithTTL}
	predicted, err := c.try(bundle.ApplyOptions{DryRun: true}, set...)
	require.NoError(t, err)
	assert.Len(t, c.delete(bundle.DeleteOptions{DryRun: true}), 3)
	assert.Equal(t, inventory, c.get(inventoryRef))
	assert.Equal(t, []string{"ConfigMap default/a: updated (data.k)", "Job default/j: created", "Secret default/old: deleted"}, predicted)
	assert.Equal(t, predicted, c.apply(set...))
}

func TestJobIsNotRunAgainAfterItsTTL(t *testing.T) {
	c := newCluster(t)
	c.apply("Job once\n"+jobWithTTL, "Job plain")
	c.remove("Job default/once")
	c.remove("Job default/plain")
	assert.Equal(t, []string{"Job default/once: skipped (its TTL has removed it, whether it succeeded or failed; change it to run it again)", "Job default/plain: created"},
		c.apply("Job once\n"+jobWithTTL, "Job plain"))

	changed := "Job once\n  labels: {version: two}\n" + jobWithTTL
	assert.Contains(t, c.apply(changed), "Job default/once: created")
	c.remove("Job default/once")
	c.apply("ConfigMap a")
	assert.NotContains(t, c.get(inventoryRef).GetAnnotations(), "oarlock-go.github.io/jobs")
	assert.Contains(t, c.apply(changed), "Job default/once: created", "it had left the set")
}

func TestJobIsRecordedOnlyOnceItExists(t *testing.T) {
	c := newCluster(t)
	failure := c.fail("patch", "jobs", apierrors.NewBadRequest("no"))
	_, err := c.try(bundle.ApplyOptions{}, "Job once\n"+jobWithTTL)
	require.Error(t, err)
	*failure = nil

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, _ := c.bundle("shop").Apply(ctx, c.objects("Job once\n"+jobWithTTL), bundle.ApplyOptions{Progress: func(bundle.Entry) { cancel() }})
	assert.Equal(t, []string{"Job default/once: created"}, lines(report))
	c.remove("Job default/once")
	assert.Contains(t, c.apply("Job once\n" + jobWithTTL)[0], "skipped", "a cancelled run still records it")
}

func TestPassingErrorsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.apply("Secret old")
		requests := map[string]int{}
		c.PrependReactor("*", "*", func(a clienttesting.Action) (bool, runtime.Object, error) {
			key := a.GetVerb() + a.GetResource().Resource
			requests[key]++
			return requests[key] <= 2, nil, apierrors.NewServiceUnavailable("restarting")
		})
		assert.Equal(t, []string{"Service default/new: created", "Secret default/old: deleted"}, c.apply("Service new"))
	})
}

func TestAnOutageCostsRetryForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		c.fail("patch", "secrets", apierrors.NewServiceUnavailable("down"))
		var set []string
		for i := range 200 {
			set = append(set, fmt.Sprint("Secret s", i))
		}
		start := time.Now()
		report, err := c.try(bundle.ApplyOptions{}, append(set, "Deployment web")...)
		assert.True(t, apierrors.IsServiceUnavailable(err))
		assert.Equal(t, "Deployment default/web: created", report[200])
		assert.InDelta(t, 62, time.Since(start).Seconds(), 2)
	})
}

func TestApplyWaitsForItsCRDs(t *testing.T) {
	for want, condition := range map[string]map[string]any{
		"created":                       {"type": "Established", "status": "True"},
		"names were not accepted: used": {"type": "NamesAccepted", "status": "False", "message": "used"},
		"not established yet":           {"type": "Established", "status": "False"},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t)
			const ref = "CustomResourceDefinition widgets.example.com"
			crd := c.object(ref, "  uid: real", widgetCRD)
			var due time.Time
			c.PrependReactor("*", "customresourcedefinitions", func(a clienttesting.Action) (bool, runtime.Object, error) {
				if a.GetVerb() == "patch" {
					due = time.Now().Add(10 * time.Second)
				} else if !due.IsZero() && time.Now().After(due) {
					crd.Object["status"] = map[string]any{"conditions": []any{condition}}
				}
				return !due.IsZero(), crd.DeepCopy(), nil
			})
			c.PrependReactor("patch", "widgets", func(clienttesting.Action) (bool, runtime.Object, error) {
				assert.True(t, time.Now().After(due))
				return false, nil, nil
			})
			report, _ := c.try(bundle.ApplyOptions{}, "Widget w", ref+"\n"+widgetCRD)
			assert.Contains(t, report[0], want)
		})
	}
}

// slowClient holds each request for a second before it reaches the fake, which serves one at a time.
type slowClient struct {
	dynamic.Interface
	mu             sync.Mutex
	inFlight, peak int
}

func (s *slowClient) add(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight += n
	s.peak = max(s.peak, s.inFlight)
}

func (s *slowClient) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	s.add(1)
	defer s.add(-1)
	time.Sleep(time.Second)
	return s.Interface.Resource(resource)
}

func TestConcurrencyIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		slow := &slowClient{Interface: c}
		b, err := bundle.New(slow, c.mapper(), bundle.Options{Name: "shop", Concurrency: 3})
		require.NoError(t, err)
		_, err = b.Apply(t.Context(), c.objects("Secret a", "Secret b", "Secret c", "Secret d", "Secret e"), bundle.ApplyOptions{})
		require.NoError(t, err)
		assert.Equal(t, 3, slow.peak)
	})
}

func TestEntryEscapesANameForTheTerminal(t *testing.T) {
	entry := bundle.Entry{GroupVersionKind: schema.GroupVersionKind{Kind: "ClusterRole"}, Name: "a\x1b[2J\n", Action: apply.Created}
	assert.Equal(t, `ClusterRole a\x1b[2J\n: created`, entry.String())
}
