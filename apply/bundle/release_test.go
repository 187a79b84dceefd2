package bundle_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

const releaseAnnotation = "oarlock-go.github.io/release"

func hook(events string, more ...string) string {
	return annotations(append(more, "helm.sh/hook: '"+events+"'")...)
}

func argoHook(events, wave string) string {
	return annotations("argocd.argoproj.io/hook: '"+events+"'", "argocd.argoproj.io/sync-wave: '"+wave+"'")
}

func version(v string) string { return "ConfigMap app\ndata: {version: v" + v + "}" }

// changes gives the name and action of each entry that is neither skipped nor unchanged.
func changes(report []string) string {
	var changed []string
	for _, line := range report {
		if fields := strings.Fields(line); fields[2] != "skipped" && fields[2] != "unchanged" {
			changed = append(changed, strings.TrimPrefix(fields[1], "default/")+fields[2])
		}
	}
	return strings.Join(changed, " ")
}

// withJobController gives each new Job a UID, as a server does, and ends it after a minute with the condition that
// ends has for its name. It returns the names of the Jobs as they are created.
func (c *cluster) withJobController(ends map[string]string) *[]string {
	var started []string
	inner := slices.Clone(c.ReactionChain)
	c.PrependReactor("patch", "jobs", func(action clienttesting.Action) (bool, runtime.Object, error) {
		_, obj, err := inner[slices.IndexFunc(inner, func(r clienttesting.Reactor) bool { return r.Handles(action) })].React(action)
		job, _ := obj.(*unstructured.Unstructured)
		if err != nil || job.GetUID() != "" || len(action.(clienttesting.PatchActionImpl).PatchOptions.DryRun) > 0 {
			return true, obj, err
		}
		started = append(started, job.GetName())
		job.SetUID(types.UID(fmt.Sprint(len(started))))
		if condition := ends[job.GetName()]; condition != "" {
			time.AfterFunc(time.Minute, func() { c.endJob(job.GetName(), condition) })
		}
		return true, job, c.Tracker().Update(resourceOf("Job"), job, job.GetNamespace())
	})
	return &started
}

func TestHooksRunAtTheirOwnEventsAndOnlyWhenTheSetChanges(t *testing.T) {
	c := newCluster(t)
	set := func(v string) []string {
		return []string{version(v), "Job a" + hook("post-upgrade"), "Job b" + hook("post-install"), "Job c" + hook("pre-upgrade"), "Job d" + hook("pre-install"),
			"Secret password" + hook("pre-install") + "\nstringData: {k: v" + v + "}"}
	}
	assert.Equal(t, "password:created d:created app:created b:created", changes(c.apply(set("1")...)))
	password := c.get("Secret default/password")
	for _, step := range []struct{ version, want string }{
		{"1", ""}, {"2", "c:created app:updated a:created"}, {"2", ""}, {"1", "c:recreated app:updated a:recreated"},
	} {
		predicted, err := c.try(bundle.ApplyOptions{DryRun: true}, set(step.version)...)
		require.NoError(t, err)
		c.requests()
		report := c.apply(set(step.version)...)
		assert.Equal(t, step.want, changes(report))
		assert.Equal(t, predicted, report)
		assert.Equal(t, step.want == "", len(c.writes()) == 0)
	}
	assert.Equal(t, password, c.get("Secret default/password"))
	assert.NotNil(t, c.get("Job default/d"))
}

func TestHooksKeepTheirPlaceWithOrWithoutAwait(t *testing.T) {
	set := []string{
		"Job post" + argoHook("PostSync", "-9"), "Deployment web" + syncWave("2"), "Job sync" + argoHook("Sync", "1"), "Secret db",
		"Job both" + hook("post-install,pre-install", "helm.sh/hook-weight: '10'"), "Job z" + hook("pre-install"), "Job x" + hook("pre-install"),
		"ServiceAccount robot" + hook("pre-install,post-install"), "Job first" + argoHook("PreSync", "-1"), "Job second" + argoHook("PreSync", "-1"),
	}
	a := &awaiter{}
	for _, opts := range []bundle.ApplyOptions{{}, a.options()} {
		report, err := newCluster(t).try(opts, set...)
		require.NoError(t, err)
		assert.Equal(t, "first second robot x z both db sync web post both:recreated", strings.ReplaceAll(changes(report), ":created", ""))
	}
	assert.Equal(t, []string{"first second", "robot x", "z", "both", "db", "sync", "web", "post", "both"}, a.waves)
}

func TestCRDsComeBeforeTheHooksOfAnInstallButNotOfAnUpgrade(t *testing.T) {
	c := newCluster(t)
	set := func(label string) []string {
		return []string{"CustomResourceDefinition widgets.example.com\n  labels: {v: " + label + "}\n" + widgetCRD, "Job pre" + hook("pre-install,pre-upgrade")}
	}
	assert.Equal(t, "widgets.example.com:created pre:created", changes(c.apply(set("a")...)))
	assert.Equal(t, "pre:recreated widgets.example.com:updated", changes(c.apply(set("b")...)))
}

func TestWhatCountsAsAChangeOfTheSet(t *testing.T) {
	c := newCluster(t)
	set := func(password, generated string) []string {
		initial := annotations(bundle.InitialAnnotation + ": data.token")
		return []string{"Job migrate" + hook("pre-upgrade"), "Secret db\nstringData: {password: " + password + "}", "Service web",
			"ConfigMap c" + initial + "\ndata: {token: " + generated + "}", "Secret s" + initial + "\nstringData: {token: " + generated + "}",
			"Secret once" + hook("pre-install") + "\nstringData: {token: " + generated + "}"}
	}
	c.apply(set("one", "a")...)
	recorded := c.get(inventoryRef).GetAnnotations()[releaseAnnotation]
	reordered := set("one", "b")
	slices.Reverse(reordered)
	assert.Empty(t, changes(c.apply(reordered...)), "generated values and order")
	c.remove("Secret default/db")
	c.remove("Service default/web")
	assert.Equal(t, "db:created web:created", changes(c.apply(set("one", "c")...)), "drift")
	edited := c.get("Secret default/db")
	edited.Object["data"] = map[string]any{"password": "ZWRpdGVk"}
	_, err := c.resource(edited).Update(t.Context(), edited, metav1.UpdateOptions{FieldManager: "someone"})
	require.NoError(t, err)
	assert.Equal(t, "db:updated", changes(c.apply(set("one", "c")...)), "an edit")
	assert.Equal(t, "migrate:created db:updated", changes(c.apply(set("two", "d")...)), "a Secret's value")
	keyed := regexp.MustCompile(`"event":"\w+"|"secrets":"\w+"`)
	assert.Equal(t, keyed.ReplaceAllString(recorded, ""), keyed.ReplaceAllString(c.get(inventoryRef).GetAnnotations()[releaseAnnotation], ""), "only the keyed digest depends on a password")
	assert.Equal(t, "migrate:recreated web:deleted", changes(c.apply(slices.Delete(set("two", "e"), 2, 3)...)), "a removal")
}

func TestRunIsAnInstallUntilOneHasCompleted(t *testing.T) {
	c := newCluster(t)
	set := func(v string) []string {
		return []string{version(v), "Job init" + hook("pre-install"), "Job migrate" + hook("pre-install,pre-upgrade"), "Job backup" + hook("pre-upgrade"),
			"Job greet" + hook("post-install"), "Secret password" + hook("pre-install") + "\nstringData: {k: v" + v + "}"}
	}
	for _, step := range []struct{ version, stuck, want string }{
		{"0", "password init", "password:created init:created"},
		{"1", "app", "password:updated migrate:created app:created"},
		{"1", "app", ""},
		{"2", "", "migrate:recreated app:updated greet:created"}, // The members may be using the password by now.
		{"3", "", "backup:created migrate:recreated app:updated"},
	} {
		report, err := c.try(stuckAt(step.stuck), set(step.version)...)
		assert.Equal(t, step.stuck == "", err == nil)
		assert.Equal(t, step.want, changes(report))
	}
}

func TestFirstHookMayComeBeforeAnInstallHasCompleted(t *testing.T) {
	set := []string{version("1"), "PersistentVolumeClaim data", "Service web"}
	fails := func(c *cluster, opts bundle.ApplyOptions) {
		refusal := c.fail("patch", "services", forbidden())
		_, err := c.try(opts, set...)
		require.Error(t, err)
		*refusal = nil
	}
	for name, tc := range map[string]struct {
		before func(*cluster)
		want   string
	}{
		"stuck": {func(c *cluster) {
			_, err := c.try(stuckAt("app data web"), set...)
			require.Error(t, err)
		}, "init"},
		"killed while it waits": {func(c *cluster) {
			assert.Panics(t, func() { _, _ = c.try(awaiting(func(string) error { panic("killed") }), set...) })
		}, "init"},
		"killed": {func(c *cluster) {
			assert.Panics(t, func() { _, _ = c.try(bundle.ApplyOptions{Progress: after("web", func() { panic("killed") })}, set...) })
		}, "init"},
		"failed with nothing to adopt": {func(c *cluster) { fails(c, bundle.ApplyOptions{AdoptObjects: true}) }, "init"},
		"failed":                       {func(c *cluster) { fails(c, bundle.ApplyOptions{}) }, "init"},
		"deleted":                      {func(c *cluster) { c.apply(set...); c.delete(bundle.DeleteOptions{}) }, "init"},
		"mended":                       {func(c *cluster) { fails(c, bundle.ApplyOptions{}); c.apply(set...) }, "migrate"},
		"adopting": {func(c *cluster) {
			c.create("ConfigMap default/app")
			fails(c, awaiting(nil))
			fails(c, bundle.ApplyOptions{AdoptObjects: true})
		}, "migrate"},
	} {
		c := newCluster(t)
		tc.before(c)
		report := c.apply(append(set, "Job init"+hook("pre-install"), "Job migrate"+hook("pre-upgrade"))...)
		assert.Regexp(t, "^"+tc.want+":created", changes(report), name)
	}
}

func TestNewValueInASecretThatOthersWriteTooIsAChange(t *testing.T) {
	c := newCluster(t)
	set := func(password string) []string {
		return []string{"Job migrate" + hook("pre-upgrade"), "Secret db\nstringData: {user: shop, password: " + password + "}"}
	}
	c.apply(set("one")...)
	edited := c.get("Secret default/db")
	require.NoError(t, unstructured.SetNestedField(edited.Object, "ZWRpdGVk", "data", "user"))
	_, err := c.resource(edited).Update(t.Context(), edited, metav1.UpdateOptions{FieldManager: "someone"})
	require.NoError(t, err)
	assert.Equal(t, "migrate:created db:updated", changes(c.apply(set("two")...)))
}

func TestDigestOfSecretsNeedsAKeyFromTheirNamespace(t *testing.T) {
	set := []string{"Job migrate" + hook("pre-upgrade"), "Secret far/db\nstringData: {password: guessable}"}
	c, other := newCluster(t), newCluster(t)
	assert.Len(t, c.apply(set...), 2)
	other.apply(set...)
	assert.NotEqual(t, other.get(inventoryRef).GetAnnotations()[releaseAnnotation], c.get(inventoryRef).GetAnnotations()[releaseAnnotation])
	assert.Nil(t, c.get("Secret default/oarlock-bundle-shop"))
	assert.Empty(t, changes(c.apply(set...)))

	c.remove("Secret far/oarlock-bundle-shop")
	assert.Equal(t, "migrate:created", changes(c.apply(set...)), "without the key, a value may be new")
	assert.Empty(t, changes(c.apply(set...)))
	assert.Contains(t, c.apply(set[1]), "Secret far/oarlock-bundle-shop: deleted", "no hook needs it any more")
}

func TestNewValueInASecretRunsAHookOfAnUnfinishedUpgradeAgain(t *testing.T) {
	c := newCluster(t)
	set := func(password, generated string) []string {
		return []string{"Job migrate" + hook("pre-upgrade"),
			"Secret db" + annotations(bundle.InitialAnnotation+": stringData.token") + "\nstringData: {password: " + password + ", token: " + generated + "}"}
	}
	c.apply(set("one", "a")...)
	for _, step := range []struct{ password, generated, want string }{
		{"two", "b", "migrate:created db:updated"}, {"two", "c", ""}, {"three", "d", "migrate:recreated db:updated"},
	} {
		report, err := c.try(stuckAt("db"), set(step.password, step.generated)...)
		require.ErrorIs(t, err, errStuck)
		assert.Equal(t, step.want, changes(report))
	}
}

func TestSpentHookOfHelmGoesBeforeTheWaves(t *testing.T) {
	c := newCluster(t)
	const spent = "helm.sh/hook-delete-policy: hook-succeeded"
	set := []string{version("1"), "RoleBinding admin" + hook("pre-install", spent), "Job init" + hook("pre-install", spent), "Role both" + hook("pre-install,post-install", spent)}
	report, err := c.try(stuckAt("app"), set...)
	require.ErrorIs(t, err, errStuck)
	assert.Equal(t, "both:created admin:created init:created init:deleted admin:deleted app:created", changes(report))
	assert.Equal(t, "admin:created admin:deleted both:deleted", changes(c.apply(set...)))
}

func TestSkippedHookDoesNotCallAChangedSetUnchanged(t *testing.T) {
	c := newCluster(t)
	c.apply(version("1"), "Job init"+hook("pre-install"))
	assert.Contains(t, c.apply(version("2"), "Job init"+hook("pre-install")), `Job default/init: skipped (it is a Helm hook for "pre-install", and this run is no install)`)
}

func TestAdoptingIsAnUpgrade(t *testing.T) {
	set := []string{"Namespace app", version("1"), "Job init" + hook("pre-install"), "Job migrate" + hook("pre-upgrade")}
	c := newCluster(t)
	c.create("Namespace app")
	c.create("ConfigMap default/app")
	c.requests()
	_, err := c.try(bundle.ApplyOptions{}, set...)
	assert.ErrorIs(t, err, apply.ErrNotOwned)
	assert.Empty(t, c.writes(), "no hook may touch an application that is not ours")
	report, err := c.try(bundle.ApplyOptions{AdoptObjects: true}, set...)
	require.NoError(t, err)
	assert.Equal(t, "migrate:created app:updated", changes(report))

	c = newCluster(t)
	c.create("Namespace app")
	report, err = c.try(bundle.ApplyOptions{AdoptObjects: true}, set...)
	require.NoError(t, err)
	assert.Equal(t, "init:created app:created", changes(report), "there was nothing to adopt")
	c.remove(inventoryRef)
	assert.Equal(t, "migrate:created", changes(c.apply(set...)), "the members outlived their inventory")
}

func TestInventoryWithoutAReleaseIsUpgradedOnlyByAChange(t *testing.T) {
	c := newCluster(t)
	set := func(v string) []string {
		return []string{version(v), "Job migrate" + hook("pre-upgrade,pre-install"), "Secret password" + hook("pre-install") + "\nstringData: {k: v" + v + "}"}
	}
	c.apply(set("1")...)
	earlier := c.get(inventoryRef)
	unstructured.RemoveNestedField(earlier.Object, "metadata", "annotations", releaseAnnotation)
	require.NoError(t, c.Tracker().Update(resourceOf("ConfigMap"), earlier, "default"))
	assert.Empty(t, changes(c.apply(set("1")...)))
	assert.Equal(t, earlier, c.get(inventoryRef))
	assert.Equal(t, "migrate:recreated app:updated", changes(c.apply(set("2")...)))
}

func TestRunAfterADeleteIsAnInstallEvenIfTheInventoryStayed(t *testing.T) {
	c := newCluster(t)
	set := func(password string) []string {
		return []string{"PersistentVolumeClaim data", "Job init" + hook("pre-install"), "Secret password" + hook("pre-install", "helm.sh/resource-policy: keep") + "\nstringData: {k: " + password + "}"}
	}
	c.apply(set("old")...)
	c.delete(bundle.DeleteOptions{})
	assert.Equal(t, "init:created", changes(c.apply(set("new")...)))
}

func TestSecretOfAnInstallOutlivesAChartThatNoLongerRendersIt(t *testing.T) {
	c := newCluster(t)
	c.apply(version("1"), "Secret password"+hook("pre-install"), "Job init-1"+hook("pre-install"))
	assert.Equal(t, "app:updated init-1:deleted", changes(c.apply(version("2"))))
	assert.NotContains(t, c.get(inventoryRef).GetAnnotations(), releaseAnnotation)
	assert.Contains(t, c.delete(bundle.DeleteOptions{}), "Secret default/password: deleted")
}

func TestHookThatIsNotDueStaysAlthoughItsVersionIsNoLongerServed(t *testing.T) {
	c := newCluster(t)
	c.apply(version("1"), "Widget w"+hook("pre-install"))
	outdated := c.object("Widget w", hook("pre-install"))
	outdated.SetAPIVersion("example.com/v1beta1")
	_, err := c.bundle("shop").Apply(t.Context(), append(c.objects(version("2")), outdated), bundle.ApplyOptions{})
	require.NoError(t, err)
	assert.NotNil(t, c.get("Widget default/w"))
}

func TestHooksAreDeletedAsTheirPolicyAsks(t *testing.T) {
	c := newCluster(t)
	spent := hook("pre-install,post-install", "helm.sh/hook-delete-policy: 'before-hook-creation, hook-succeeded'")
	set := c.objects(version("1"), "Role r"+spent, "Job j"+spent, "PersistentVolumeClaim data"+spent,
		"Secret argo"+annotations("argocd.argoproj.io/hook: PreSync", "argocd.argoproj.io/hook-delete-policy: HookSucceeded"))
	report, err := c.bundle("shop").Apply(t.Context(), set, bundle.ApplyOptions{SkipPrune: true})
	require.NoError(t, err)
	assert.Equal(t, "r:created data:created argo:created j:created app:created j:recreated j:deleted argo:deleted r:deleted", changes(lines(report)))
	assert.Equal(t, []*unstructured.Unstructured{c.get("PersistentVolumeClaim default/data"), c.get("ConfigMap default/app")}, report.Objects())
	c.requests()
	_, err = c.bundle("shop").Apply(t.Context(), set, bundle.ApplyOptions{})
	require.NoError(t, err)
	assert.Empty(t, c.writes())
}

func TestHookDoesNotRunAfterWhatItNeedsHasFailed(t *testing.T) {
	c := newCluster(t)
	c.fail("patch", "secrets", forbidden())
	_, err := c.try(bundle.ApplyOptions{}, "Secret s"+hook("pre-install"), "Job j"+hook("pre-install"))
	require.Error(t, err)
	assert.Nil(t, c.get("Job default/j"))
}

func TestHookJobIsWaitedFor(t *testing.T) {
	set := []string{version("1"), "Job a" + hook("pre-install"), "Job b" + hook("pre-install", "helm.sh/hook-delete-policy: hook-failed")}
	forEver := bundle.ApplyOptions{Await: func(ctx context.Context, wave []*unstructured.Unstructured) error {
		if wave[0].GetName() == "b" {
			<-ctx.Done()
		}
		return ctx.Err()
	}}
	for name, tc := range map[string]struct {
		end, want string
		opts      bundle.ApplyOptions
		takes     time.Duration
		starts    []string // also in a second run, in which b succeeds
	}{
		"success":          {end: "Complete", takes: 2 * time.Minute, starts: []string{"a", "b"}},
		"failure":          {end: "Failed", want: "run the hook Job default/b: it failed: the cause", takes: 2 * time.Minute, starts: []string{"a", "b", "b"}},
		"no end":           {want: "run the hook Job default/b: it has not ended after 5m0s", takes: 6 * time.Minute, starts: []string{"a", "b"}},
		"its own limit":    {opts: bundle.ApplyOptions{HookTimeout: time.Hour}, want: "after 1h0m0s", takes: 61 * time.Minute, starts: []string{"a", "b"}},
		"an endless Await": {opts: forEver, want: "after 5m0s", takes: 6 * time.Minute, starts: []string{"a", "b"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, start, ends := newCluster(t), time.Now(), map[string]string{"a": "Complete", "b": tc.end}
			started := c.withJobController(ends)
			_, err := c.try(tc.opts, set...)
			assert.InDelta(t, tc.takes.Seconds(), time.Since(start).Seconds(), 5, name)
			assert.Equal(t, tc.want == "", c.get("ConfigMap default/app") != nil, name)
			assert.Equal(t, tc.end == "Failed", c.get("Job default/b") == nil, name)
			if tc.want != "" {
				assert.ErrorContains(t, err, tc.want, name)
				assert.NotErrorIs(t, err, context.Canceled, name)
			}
			if ends["b"] = "Complete"; tc.end == "" {
				c.endJob("b", "Complete")
			}
			c.apply(set...)
			assert.Equal(t, tc.starts, *started, name)
		})
	}
}

func TestHookThatIsMarkedToBeKeptIsNotReplaced(t *testing.T) {
	c := newCluster(t)
	job := "Job j" + hook("pre-install,pre-upgrade", bundle.KeepAnnotation+": 'true'")
	c.apply(version("1"), job)
	_, err := c.try(bundle.ApplyOptions{}, version("2"), job)
	assert.ErrorContains(t, err, "marked to be kept")
	assert.NotNil(t, c.get("Job default/j"))
}

func TestReleaseIsStoredInFormatV1(t *testing.T) {
	stored, err := bundle.ReadFS(os.DirFS("testdata"), "release-v1.yaml")
	require.NoError(t, err)
	set := []string{version("1"), "Secret s", "Job a" + hook("pre-install"), "Job b" + hook("post-install,pre-upgrade")}
	c := newCluster(t)
	_, err = c.try(bundle.ApplyOptions{Await: func(_ context.Context, wave []*unstructured.Unstructured) error {
		if wave[0].GetName() == "b" {
			assert.Equal(t, stored[0].GetAnnotations()[releaseAnnotation], c.get(inventoryRef).GetAnnotations()[releaseAnnotation])
		}
		return nil
	}}, set...)
	require.NoError(t, err)

	c = newCluster(t)
	require.NoError(t, c.Tracker().Add(stored[0]))
	assert.Equal(t, "app:created s:created b:created", changes(c.apply(set...)))
	for value, want := range map[string]string{`{"version":2,"hooks":[]}`: "a later release", `{"version":1}`: "damaged", `{`: "damaged"} {
		c.annotate(inventoryRef, releaseAnnotation, value)
		_, err := c.try(bundle.ApplyOptions{}, set...)
		assert.ErrorContains(t, err, want)
	}
}

func TestKeyOfASecretThatWasNeverDueIsDeletedWithTheSet(t *testing.T) {
	c := newCluster(t)
	c.apply(version("1"), "Secret far/token"+hook("pre-upgrade"))
	require.NotNil(t, c.get("Secret far/oarlock-bundle-shop"))
	c.delete(bundle.DeleteOptions{})
	assert.Nil(t, c.get("Secret far/oarlock-bundle-shop"))
}
