package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/object"
)

// send writes to the object in r.Last. unservedVersion says that its managedFields must be mended first.
func (r *Request) send(ctx context.Context, plan Plan, unservedVersion bool) (none write.Outcome, err error) {
	live := r.Last.Object
	writer, entries, adopt := r.manager(live), live.GetManagedFields(), r.MustAdopt(live)
	before := ownership.Fields{Entries: entries, Manager: r.Manager, Applied: fieldset.Of(entries, writer.applied)}
	if unservedVersion {
		entries = ownership.Relabel(entries, r.Server.GVK.GroupVersion().String())
	}
	if adopt {
		entries = writer.adoptedEntries(entries, r.Server.GVK.GroupVersion().String())
	}
	if (adopt || unservedVersion) && !r.Server.DryRun {
		mended, err := r.SetEntries(ctx, r.Last, entries)
		if err != nil {
			return none, err
		}
		live = mended.Object
	}
	merged := func() map[string]any {
		others := fieldset.Of(entries, func(e metav1.ManagedFieldsEntry) bool { return !writer.applied(e) })
		return fieldset.Merge(withStatus(plan.Live), withStatus(plan.Desired), fieldset.Of(entries, writer.applied), others)
	}
	// In a dry run a second write could not see the first, so the server validates a local merge.
	simulate := func() (object.Object, error) {
		return r.patch(ctx, writer.name, types.JSONPatchType, []encode.Operation{{Op: "add", Path: "/status", Value: merged()[statusField]}})
	}
	applyTo := func(live object.Object) (object.Object, error) {
		return r.patch(ctx, writer.name, types.ApplyPatchType, r.body(live, plan.toApply()))
	}

	var updated object.Object
	switch {
	case r.Server.DryRun && (adopt || unservedVersion || plan.patchesConditions()):
		updated, err = simulate()
	case plan.patchesConditions():
		// The conditions go first, so that a new observedGeneration never stands beside old ones.
		if live, err = r.patchConditions(ctx, live, plan); err != nil {
			return none, err
		}
		fallthrough
	default:
		updated, err = applyTo(live)
	}
	if apierrors.IsInvalid(err) && strings.Contains(err.Error(), `"null"`) { // see emptyingPatch
		switch patch := emptyingPatch(withStatus(plan.Live), merged()); {
		case len(patch) == 0:
		case r.Server.DryRun:
			updated, err = simulate()
		default:
			if updated, err = r.patch(ctx, writer.name, types.MergePatchType, server.WithPreconditions(patch, "", live.GetResourceVersion())); err == nil {
				updated, err = applyTo(updated)
			}
		}
	}
	if err != nil {
		return none, r.explainNoStatus(ctx, live, err)
	}
	return plan.outcome(before, updated)
}

// outcome compares the two states. The write was conditional on the first, so every difference is its own.
func (p Plan) outcome(before ownership.Fields, updated object.Object) (write.Outcome, error) {
	after, err := encode.Status(updated)
	guide := before.All().Union(ownership.Of(updated.GetManagedFields(), before.Manager).All())
	outcome := write.Changing(updated, fieldset.Changes(withStatus(p.Live), withStatus(after), guide, nil))
	if p.sharedConditions { // the list has one owner, but the other writers' conditions have stayed
		before.Applied = before.Applied.Union(fieldset.Set{"f:status": {"f:" + conditionsField: {}}})
	}
	outcome.Overwrote = slices.DeleteFunc(before.Overwritten(outcome.Changes), func(name string) bool { return name == conditionsManager })
	return outcome, err
}

// body returns the apply of status to live. The transition times are right only for the state that was read, so it is conditional on that.
func (r *Request) body(live object.Object, status map[string]any) map[string]any {
	return r.Identified(withStatus(status), live, live.GetResourceVersion())
}

// planUnowned is Plan for conditions that nobody owns, such as a CRD's defaults. A dry run applies them as they are, and its
// entry shows whether they are keyed. If live has no managedFields, it gets those that the server records at a first apply.
func (r *Request) planUnowned(ctx context.Context, live object.Object, plan Plan) (Plan, error) {
	opts := metav1.PatchOptions{FieldManager: conditionsManager, DryRun: server.DryRun(true)}
	tracked, err := r.Server.Patch(ctx, types.ApplyPatchType, r.body(live, map[string]any{conditionsField: plan.Live[conditionsField]}), opts, statusField)
	if refusal.NamesUnservedVersion(err) || refusal.HasRepeatedKey(err) { // the patch for an unkeyed list loses nothing in either
		r.unkeyed = true
		return r.Plan(live)
	} else if err != nil {
		return Plan{}, r.explainNoStatus(ctx, live, err)
	}
	probe := manager{name: conditionsManager, subresource: statusField}
	owned := fieldset.Of(tracked.GetManagedFields(), probe.applied).Field(statusField, conditionsField)
	r.unkeyed = owned != nil && len(owned) == 0
	if len(live.GetManagedFields()) == 0 {
		live.SetManagedFields(slices.DeleteFunc(tracked.GetManagedFields(), probe.applied))
	}
	return r.Plan(live)
}

// patchConditions writes a list of conditions that is shared and not keyed. It leaves the items of other types as they are stored.
func (r *Request) patchConditions(ctx context.Context, live object.Object, plan Plan) (object.Object, error) {
	only := func(status map[string]any) map[string]any {
		return withStatus(map[string]any{conditionsField: status[conditionsField]})
	}
	ops := encode.JSONPatch(only(plan.Live), only(plan.Desired), nil, nil, nil)
	if version := live.GetResourceVersion(); version != "" {
		ops = append(ops, encode.Operation{Op: "add", Path: "/metadata/resourceVersion", Value: version})
	}
	return r.patch(ctx, conditionsManager, types.JSONPatchType, ops)
}

// explainNoStatus tells an object that has gone from a kind without the subresource.
// The server answers NotFound to both, which callers rightly ignore only for the first.
func (r *Request) explainNoStatus(ctx context.Context, live object.Object, cause error) error {
	if !apierrors.IsNotFound(cause) {
		return cause
	}
	if now, err := r.Server.Get(ctx); err == nil && now.GetUID() == live.GetUID() {
		return fmt.Errorf("the kind has no status subresource (on controller-runtime's fake, use WithStatusSubresource): %w", errors.ErrUnsupported)
	}
	return cause
}

func (r *Request) patch(ctx context.Context, manager string, pt types.PatchType, body any) (object.Object, error) {
	return r.Server.Patch(ctx, pt, body, metav1.PatchOptions{FieldManager: manager}, statusField)
}

// When an apply removes the last member of an object or list that it still sets,
// the server makes that null, and a custom resource's schema then refuses it. A
// merge patch can empty it instead. It only removes, so it claims no field.

// emptyingPatch returns the merge patch that empties each object or list that
// has members in live and none in merged. It is empty if there is none.
func emptyingPatch(live, merged map[string]any) map[string]any {
	patch := map[string]any{}
	for name, before := range live {
		if len(merged) == 0 {
			patch[name] = nil
			continue
		}
		switch after := merged[name].(type) {
		case map[string]any:
			if inner := emptyingPatch(fieldset.AsMap(before), after); len(inner) > 0 {
				patch[name] = inner
			}
		case []any:
			if len(fieldset.AsList(before)) > 0 && len(after) == 0 {
				patch[name] = after
			}
		}
	}
	return patch
}
