package apply_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
)

// plainConditions are neither keyed nor have a lastTransitionTime.
const plainConditions = `status: {type: object, properties: {phase: {type: string},
	conditions: {type: array, items: {type: object, properties: {type: {type: string}, status: {type: string}}}}}}`

// reporter writes the status of one new object, and counts its writes.
type reporter struct {
	apply.Client[*unstructured.Unstructured]
	t      *testing.T
	kind   string
	writes int
}

func newReporter(t *testing.T, kind, properties string) *reporter {
	c := apply.Dynamic[*unstructured.Unstructured](installKind(t, kind, properties))
	mustApply(t, c, customObject(t, kind, ""), ours, apply.Created)
	return &reporter{Client: c, t: t, kind: kind}
}

func (r *reporter) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, sub ...string) (*unstructured.Unstructured, error) {
	r.writes++
	return r.Client.Patch(ctx, name, pt, data, opts, sub...)
}

// report checks that a dry run and then a real call give want, and that a repeat sends no write.
func (r *reporter) report(opts apply.Options, status, want string) {
	r.t.Helper()
	for i, action := range []apply.Action{apply.Updated, apply.Updated, apply.Unchanged} {
		opts.DryRun, r.writes = i == 0, 0
		result, err := apply.UpdateStatus(r.t.Context(), r, customObject(r.t, r.kind, "status: "+status), opts)
		require.NoError(r.t, err)
		assert.Equal(r.t, action, result.Action)
		assert.Equal(r.t, customObject(r.t, r.kind, "status: "+want).Object["status"], result.Object.Object["status"])
	}
	assert.Zero(r.t, r.writes)
}

func TestAGivenResourceVersionIsAPreconditionOfAStatus(t *testing.T) {
	t.Parallel()
	c := newReporter(t, "Tally", `status: {type: object, properties: {done: {type: array, items: {type: string}}}}`)
	add := func(read *unstructured.Unstructured, entry string) error {
		desired := read.DeepCopy()
		done, _, _ := unstructured.NestedStringSlice(desired.Object, "status", "done")
		require.NoError(t, unstructured.SetNestedStringSlice(desired.Object, append(done, entry), "status", "done"))
		_, err := apply.UpdateStatus(t.Context(), c, desired, ours)
		return err
	}
	stale := mustGet(t, c, "app")
	require.NoError(t, add(stale, "first"))
	err := add(stale, "second")
	assert.True(t, apierrors.IsConflict(err), "%v", err)
	require.NoError(t, add(mustGet(t, c, "app"), "second"))
	assert.Equal(t, map[string]any{"done": []any{"first", "second"}}, mustGet(t, c, "app").Object["status"])

	raced := afterRead(c, func() { jsonPatch(t, c, `{op: add, path: /metadata/labels, value: {a: b}}`) })
	desired := mustGet(t, c, "app")
	delete(desired.Object, "status")
	_, err = apply.UpdateStatus(t.Context(), raced, desired, ours)
	assert.True(t, apierrors.IsConflict(err), "%v", err)

	stale.SetLabels(mine)
	mustApply(t, c, stale, ours, apply.Updated) // CreateOrUpdate ignores the version, so that an export applies
}

func TestAConditionWhoseSchemaHasNoTransitionTimeIsWritten(t *testing.T) {
	t.Parallel()
	c := newReporter(t, "Timeless", plainConditions)
	for _, status := range []string{`{conditions: [{type: Ready, status: "False"}]}`, `{conditions: [{type: Ready, status: "True"}]}`} {
		c.report(ours, status, status)
	}
}

func TestConditionsOfOtherTypesStayInAListThatIsNotKeyed(t *testing.T) {
	t.Parallel()
	const a, notA, b, theirs = `{type: A, status: "True"}`, `{type: A, status: "False"}`, `{type: B, status: "True"}`, `{type: Theirs, status: "True"}`
	c := newReporter(t, "Shared", plainConditions)
	c.report(ours, `{conditions: [`+a+`,`+b+`]}`, `{conditions: [`+a+`,`+b+`]}`)
	c.report(ours, `{conditions: [`+a+`]}`, `{conditions: [`+a+`]}`) // a sole writer can drop one

	c.report(apply.Options{FieldManager: "other"}, `{conditions: [`+theirs+`]}`, `{conditions: [`+a+`,`+theirs+`]}`)
	c.report(ours, `{phase: one, conditions: [`+notA+`]}`, `{phase: one, conditions: [`+notA+`,`+theirs+`]}`)
	c.report(ours, `{phase: two, conditions: [`+notA+`]}`, `{phase: two, conditions: [`+notA+`,`+theirs+`]}`)
	c.report(ours, `{conditions: [`+a+`,`+b+`]}`, `{conditions: [`+a+`,`+theirs+`,`+b+`]}`)
	c.report(adopting("oarlock-conditions-v1"), `{conditions: [`+a+`]}`, `{conditions: [`+a+`]}`)
}

func TestAStatusIsWrittenWhileManagedFieldsNameARemovedVersion(t *testing.T) {
	t.Parallel()
	both := definitionOf(t, "Fossil", plainConditions, "v1", "v1alpha1")
	gvr, err := cluster.InstallCRD(t.Context(), string(mustJSON(both)))
	require.NoError(t, err)
	ns := cluster.Namespace(t)
	at := func(version string) apply.Client[*unstructured.Unstructured] {
		return apply.Dynamic[*unstructured.Unstructured](cluster.Dynamic.Resource(gvr.GroupResource().WithVersion(version)).Namespace(ns))
	}
	old := customObject(t, "Fossil", `status: {phase: old}`)
	old.SetAPIVersion("example.com/v1alpha1")
	old.SetLabels(mine)
	mustApply(t, at("v1alpha1"), old, ours, apply.Created)
	_, err = apply.UpdateStatus(t.Context(), at("v1alpha1"), old, ours)
	require.NoError(t, err)
	mustApply(t, dynamicFor(t, "", both), definitionOf(t, "Fossil", plainConditions, "v1"), ours, apply.Updated)
	eventually(t, func(c *assert.CollectT) {
		_, err := at("v1alpha1").Get(t.Context(), "app", metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err))
	})

	const status = `{conditions: [{type: Ready, status: "True"}]}`
	(&reporter{Client: at("v1"), t: t, kind: "Fossil"}).report(ours, status, status)
	assert.Len(t, mustGet(t, at("v1"), "app").GetManagedFields(), 2)
}

// The server tracks no update of an object whose managedFields are empty, as they are if it was created with only a name.
func TestConditionsOfOtherTypesStayIfNoManagerIsRecorded(t *testing.T) {
	t.Parallel()
	const a, theirs = `{type: A, status: "True"}`, `{type: Theirs, status: "True"}`
	resource := installKind(t, "Untracked", plainConditions)
	created, err := resource.Create(t.Context(), customObject(t, "Untracked", ""), metav1.CreateOptions{})
	require.NoError(t, err)
	created.Object["status"] = customObject(t, "Untracked", `status: {conditions: [`+theirs+`]}`).Object["status"]
	updated, err := resource.UpdateStatus(t.Context(), created, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.Empty(t, updated.GetManagedFields())

	c := &reporter{Client: apply.Dynamic[*unstructured.Unstructured](resource), t: t, kind: "Untracked"}
	c.report(ours, `{conditions: [`+a+`]}`, `{conditions: [`+theirs+`,`+a+`]}`)
}

func TestConditionsThatTheCRDHasDefaultedStay(t *testing.T) {
	t.Parallel()
	const a, b, pending = `{type: A, status: "True"}`, `{type: B, status: "True"}`, `{type: Pending, status: Unknown}`
	const schema = `status: {type: object, default: {conditions: [` + pending + `]}, properties: {conditions: {type: array, %s
		items: {type: object, required: [type], properties: {type: {type: string}, status: {type: string}}}}}}`
	tracked := func(kind, listType string) *reporter {
		c, obj := apply.Dynamic[*unstructured.Unstructured](installKind(t, kind, fmt.Sprintf(schema, listType))), customObject(t, kind, "")
		obj.SetLabels(mine)
		require.Len(t, mustApply(t, c, obj, ours, apply.Created).Object.GetManagedFields(), 1)
		return &reporter{Client: c, t: t, kind: kind}
	}
	tracked("Defaulted", "").report(ours, `{conditions: [`+a+`]}`, `{conditions: [`+pending+`,`+a+`]}`)

	keyed := tracked("DefaultedByKey", "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [type],")
	keyed.report(ours, `{conditions: [`+a+`,`+b+`]}`, `{conditions: [`+pending+`,`+a+`,`+b+`]}`)
	keyed.report(ours, `{conditions: [`+a+`]}`, `{conditions: [`+pending+`,`+a+`]}`)
}
