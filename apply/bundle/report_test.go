package bundle_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

func TestEntryIsOneEscapedLine(t *testing.T) {
	const raw, escaped = "a\x1b[2J\nb", `a\x1b[2J\nb`
	for _, entry := range []bundle.Entry{
		{Action: apply.Updated, Changed: []string{raw}},
		{Action: apply.Updated, Removed: map[string][]string{raw: {"spec"}}},
		{Action: apply.Skipped, Message: raw},
		{Err: errors.New(raw)},
	} {
		assert.Contains(t, entry.String(), escaped)
	}
}

func TestEntrySaysWhatWasRemovedAndWhoseItWas(t *testing.T) {
	entry := bundle.Entry{
		GroupVersionKind: schema.GroupVersionKind{Kind: "Widget"}, Name: "w", Action: apply.Updated,
		Changed: []string{"spec.a"}, Removed: map[string][]string{"kubectl-edit": {"spec.b", "spec.c"}, "": {"spec.d"}},
	}
	assert.Equal(t, "Widget w: updated (spec.a); removed spec.d, set by a default or a webhook; removed spec.b, spec.c, set by kubectl-edit", entry.String())
}

func TestManyFailuresGiveOneShortText(t *testing.T) {
	c := newCluster(t)
	c.fail("patch", "secrets", forbidden())
	var refused, nameless []apply.Object
	for i := range 2000 {
		refused, nameless = append(refused, c.object(fmt.Sprint("Secret s", i))), append(nameless, nil)
	}
	twice := refused
	for _, obj := range refused {
		twice = append(twice, c.object("Secret "+obj.GetName(), "type: other"))
	}
	for _, set := range [][]apply.Object{refused, nameless, twice} {
		report, err := c.bundle("shop").Apply(t.Context(), set, bundle.ApplyOptions{})
		require.ErrorContains(t, err, "and 1990 more")
		assert.Less(t, len(err.Error()), 2000)
		if len(report.Entries) > 0 {
			assert.ErrorIs(t, err, report.Entries[1999].Err)
		}
	}
}

func TestEntrySaysWhatChangedAndWhoseValueItWas(t *testing.T) {
	c := newCluster(t)
	c.apply("ConfigMap a"+annotations("k: ours"), "Secret s\nstringData: {k: old}")
	c.annotate("ConfigMap default/a", "k", "theirs")
	set := c.objects("ConfigMap a"+annotations("k: ours"), "Secret s\nstringData: {k: new}")
	report, err := c.bundle("shop").Apply(t.Context(), set, bundle.ApplyOptions{Diff: true, DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, "ConfigMap default/a: updated (metadata.annotations.k); overwrote someone", report.Entries[0].String())
	assert.Equal(t, `metadata.annotations.k: "theirs" -> "ours"`, report.Entries[0].Diff.String())
	assert.Equal(t, `data.k: "[redacted]" -> "[redacted]"`, report.Entries[1].Diff.String())

	report, err = c.bundle("shop").Apply(t.Context(), set, bundle.ApplyOptions{})
	require.NoError(t, err)
	assert.Empty(t, report.Entries[0].Diff)
	assert.Equal(t, `a: recreated; less\nthan asked`, bundle.Entry{Name: "a", Action: apply.Recreated, Warning: "less\nthan asked"}.String())
}

func TestEntriesGiveAReasonThatAProgramCanTest(t *testing.T) {
	type reasons = map[string]apply.Reason
	reasonsOf := func(report bundle.Report, _ error) reasons {
		all := reasons{}
		for _, entry := range report.Entries {
			assert.Equal(t, entry.Reason == "", entry.Message == "", entry)
			assert.False(t, entry.Action == apply.Skipped && entry.Reason == "", entry)
			if entry.Reason != "" {
				assert.Contains(t, entry.String(), "("+entry.Message+")")
				all[entry.Name] = entry.Reason
			}
		}
		return all
	}
	c, ctx := newCluster(t), t.Context()
	b := c.bundle("shop")
	c.create("Namespace theirs")
	const spent, kept = "helm.sh/hook-delete-policy: hook-succeeded", bundle.KeepAnnotation + ": 'true'"
	set := c.objects("Namespace theirs", "Namespace ours", "Secret ours/kept"+annotations(kept), "Service web", "Job test"+hook("test"), "Job migrate"+hook("pre-upgrade"),
		"Job init"+hook("pre-install", spent), "Role role"+hook("pre-install", spent, kept), "PersistentVolumeClaim data"+hook("pre-install", spent))
	assert.Equal(t, reasons{
		"theirs": apply.ReasonNotOwned, "test": apply.ReasonNotDue, "migrate": apply.ReasonNotDue,
		"init": apply.ReasonDeletePolicy, "role": apply.ReasonKeepAnnotation, "data": apply.ReasonHoldsData,
	}, reasonsOf(b.Apply(ctx, set, bundle.ApplyOptions{})))
	assert.Equal(t, reasons{
		"kept": apply.ReasonKeepAnnotation, "role": apply.ReasonKeepAnnotation, "data": apply.ReasonHoldsData, "ours": apply.ReasonHoldsData, "oarlock-bundle-shop": apply.ReasonNeeded,
	}, reasonsOf(b.Delete(ctx, bundle.DeleteOptions{})))
	assert.Equal(t, apply.ReasonNeeded, reasonsOf(b.Delete(ctx, bundle.DeleteOptions{AllowDataLoss: true}))["ours"])

	set = c.objects("CustomResourceDefinition widgets.example.com\n"+widgetCRD, "Widget w")
	assert.Equal(t, reasons{"w": apply.ReasonNotValidated}, reasonsOf(c.bundle("dry").Apply(ctx, set, bundle.ApplyOptions{DryRun: true})))
	set = c.objects("Service first", "Service second"+syncWave("1"))
	assert.Equal(t, reasons{"second": apply.ReasonNotReached}, reasonsOf(c.bundle("stuck").Apply(ctx, set, stuckAt("first"))))
}
