package write

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/repair"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// patch stores the plan's local merge. A second write then makes managedFields what an apply would have left.
func (w *Writer) patch(ctx context.Context, p *plan.Plan) (Outcome, error) {
	if err := w.merge(ctx, p); err != nil {
		return Outcome{}, err
	}
	if !w.Server.Force {
		if err := p.Live.Conflicts(p.Live.Content, fieldset.Without(p.Merged, p.Dropped)); err != nil {
			return Outcome{}, err
		}
	}
	patched, err := w.patchLatest(ctx, p)
	if err != nil {
		return Outcome{}, err
	}
	after, err := plan.NewLive(patched, w.Manager)
	if err != nil {
		return Outcome{}, err
	}
	// Nobody else wrote between the two states, so every difference is ours.
	outcome := Changing(patched, fieldset.Changes(p.Live.Content, after.Content, p.Live.All().Union(after.All()), nil))
	outcome.Removed = p.Live.OwnersOf(p.Merged, p.Guide, p.Dropped, p.Stale)
	outcome.Object, err = w.ownAsApplied(ctx, patched, p.Body)
	return outcome, err
}

// predict is patch for a dry run that stands in for an apply, and so reports the paths that an apply would.
func (w *Writer) predict(ctx context.Context, p *plan.Plan) (Outcome, error) {
	outcome, err := w.patch(ctx, p)
	if err != nil {
		return outcome, err
	}
	if _, err := w.Server.Apply(ctx, p.Body, w.Manager.Name); refusal.HasRepeatedKey(err) {
		return outcome, nil // the real write will be no apply either
	}
	after, err := plan.NewLive(outcome.Object, w.Manager)
	outcome.Changes = fieldset.Changes(p.Live.Content, after.Content, p.Live.Applied.Union(fieldset.Shape(p.Body, after.All())), p.Live.Others())
	outcome.Changed = fieldset.Paths(outcome.Changes)
	return outcome, err
}

// merge completes the plan. Where managedFields do not show how a value merges, a dry run
// applies the live value under another manager, whose entry then shows it.
func (w *Writer) merge(ctx context.Context, p *plan.Plan) error {
	if p.Merged != nil {
		return nil
	}
	var described fieldset.Set
	if parts, _ := p.Live.All().Undescribed(p.Live.Content, p.Body).(map[string]any); parts != nil && fakes.FromRealServer(p.Live.Object) {
		dryRun := *w.Server
		dryRun.DryRun, dryRun.Force = true, true
		obj, err := dryRun.Apply(ctx, w.Identified(parts, p.Live.Object, ""), w.Manager.Replacer())
		if err == nil {
			described = fieldset.Of(obj.GetManagedFields(), w.Manager.Replaced)
		} else if !w.Server.DryRun || !refusal.NamesUnservedVersion(err) { // a dry run cannot mend the entries
			return fmt.Errorf("find out how the fields that no manager owns are merged: %w", err)
		}
	}
	p.Merge(described)
	return nil
}

// patchLatest patches only the content that was merged, but lets its status move on.
// Otherwise a busy controller could win every race against the dry runs of a repair.
func (w *Writer) patchLatest(ctx context.Context, p *plan.Plan) (object.Object, error) {
	const attempts = 5
	version := p.Live.Object.GetResourceVersion()
	for attempt := 1; ; attempt++ {
		patched, err := w.sendPatch(ctx, p, p.Dropped, version, false)
		if !apierrors.IsConflict(err) || attempt == attempts {
			return patched, err
		}
		latest, getErr := w.Server.Get(ctx)
		if getErr != nil || !w.IsStill(p.Live, latest) {
			return patched, err
		}
		version = latest.GetResourceVersion()
	}
}

// IsStill reports whether latest is live with at most another status.
func (w *Writer) IsStill(live *plan.Live, latest object.Object) bool {
	content, err := encode.Live(latest)
	return err == nil && latest.GetUID() == live.Object.GetUID() && w.Admit(latest) == nil && reflect.DeepEqual(content, live.Content)
}

// sendPatch sends the merged content without the dropped parts. An empty version is no precondition.
func (w *Writer) sendPatch(ctx context.Context, p *plan.Plan, dropped []fieldset.Location, version string, dryRun bool) (object.Object, error) {
	target := server.WithPreconditions(fieldset.Without(p.Merged, dropped), p.Live.Object.GetUID(), version)
	ops, err := w.operations(ctx, p, target, dryRun)
	if err != nil {
		return nil, err
	}
	if w.Server.DryRun && len(p.Live.Entries) > 0 {
		// A real run may have written these first.
		ops = append(ops, encode.Operation{Op: "add", Path: "/metadata/managedFields", Value: p.Live.Entries})
	}
	return w.Server.Patch(ctx, types.JSONPatchType, ops, metav1.PatchOptions{FieldManager: w.Manager.Replacer(), DryRun: server.DryRun(dryRun)})
}

// repair is the way out when the server refuses an update as Invalid. It makes p remove the parts of the live object
// that are at fault. If none is, the server forbids the change itself, and the field is immutable. fresh is the body of a first install.
func (w *Writer) repair(ctx context.Context, p *plan.Plan, fresh map[string]any, refused error) error {
	if err := refusal.RecognizeImmutable(refused); errors.Is(err, refusal.ErrImmutable) || !repair.CanHelp(refused) || !fakes.FromRealServer(p.Live.Object) {
		return err
	}
	validate := func(body map[string]any) error {
		return w.Server.ValidateAlone(ctx, body, p.Live.Content, w.Manager.Name)
	}
	switch err := validate(fresh); {
	case err == nil || refusal.ExceedsQuota(err):
	case refusal.Is(err):
		return refused
	default:
		return err
	}
	if err := w.merge(ctx, p); err != nil {
		return err
	}
	asUpdate := func(dropped []fieldset.Location) error {
		_, err := w.sendPatch(ctx, p, dropped, "", true)
		return err
	}
	asNew := func(dropped []fieldset.Location) error { return validate(fieldset.Without(p.Merged, dropped)) }
	dropped, err := repair.Find(p.Merged, fieldset.Extras(p.Merged, p.Body, p.Guide), asUpdate, asNew)
	switch {
	case err == nil:
		p.Repair(dropped)
	case errors.Is(err, repair.ErrNone):
		return refused
	case len(refusal.FieldCauses(err)) > 0:
		return refusal.ForbiddenChange(err, w.Server.GVK.Group)
	}
	return err
}

// UpdateAsAdmitted is a second try at an update that was refused as immutable.
//
// Admission can change a value when an object is created, as a RuntimeClass extends a Pod's nodeSelector. The live
// value then differs from the desired one although nothing needs to change. So this applies the live value wherever
// a new object would have it too, or would get another in each create. If that is refused too, it returns
// refused, with the paths that differ where the server names only "spec".
func (w *Writer) UpdateAsAdmitted(ctx context.Context, desired plan.Desired, refused *refusal.Immutable) (Outcome, error) {
	live := w.Last
	if !fakes.FromRealServer(live.Object) {
		return Outcome{}, refused
	}
	var previews [2]map[string]any
	var err error
	for i := 0; i < len(previews) && err == nil; i++ {
		previews[i], err = w.Server.PreviewCreate(ctx, desired.ReplacementFor(live), live.Content, w.Manager.Name)
	}
	if err != nil && !refusal.Is(err) {
		return Outcome{}, err
	}
	fresh := fieldset.AsMap(fieldset.WhereEqual(previews[0], previews[1], live.Content))
	if body, differs := fieldset.KeepAdmitted(desired.Body, fresh, live.Content, live.Applied, live.Others()); err == nil && differs {
		if desired.Body = body; desired.SatisfiedBy(live) {
			return Outcome{Object: live.Object}, nil
		}
		if outcome, err := w.Update(ctx, desired, live); !errors.Is(err, refusal.ErrImmutable) {
			return outcome, err
		}
	}
	if !slices.Contains(refused.Paths, "spec") {
		return Outcome{}, refused
	}
	return Outcome{}, refused.WithDetail(fieldset.Paths(desired.Changes(live)))
}
