package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

const statusField = "status" // also the subresource's name

// StatusPlan is what a status apply would send to one state of the live object.
type StatusPlan struct {
	Desired, Live map[string]any
	// Applied is what the manager's last status apply owns, below "status".
	Applied fieldset.Set
}

// Satisfied reports whether the apply would leave the status as it is. It says no when in doubt.
func (p StatusPlan) Satisfied() bool {
	switch {
	case reflect.DeepEqual(p.Desired, p.Live):
		return true
	case p.Applied == nil:
		return false
	case len(p.Desired) == 0:
		return len(p.Applied) == 0 || len(p.Applied) == 1 && p.Applied["."] != nil
	}
	return fieldset.Set{"f:status": p.Applied}.Satisfied(withStatus(p.Desired), withStatus(p.Live))
}

func withStatus(status map[string]any) map[string]any { return map[string]any{statusField: status} }

// PlanStatus compares the desired status with live's.
func (r *Request[T]) PlanStatus(live T) (plan StatusPlan, err error) {
	if plan.Live, err = encode.Status(live); err != nil {
		return plan, err
	}
	if plan.Desired, err = encode.Status(r.Object); err != nil {
		return plan, err
	}
	if setTransitionTimes(plan.Desired, plan.Live, time.Now()) {
		// A custom condition type may have no such field. Decoding into the type drops it again.
		typed, err := encode.Into(r.Object, withStatus(plan.Desired))
		if err != nil {
			return plan, err
		}
		if plan.Desired, err = encode.Status(typed); err != nil {
			return plan, err
		}
	}
	plan.Applied = fieldset.Of(live.GetManagedFields(), r.statusWriter(live).applied).Field(statusField)
	return plan, nil
}

// AdmitStatus returns an error if the request may not write live's status. A terminating object still has one.
func (r *Request[T]) AdmitStatus(live T) error {
	want, got := r.Object.GetNamespace(), live.GetNamespace()
	switch uid := r.Object.GetUID(); {
	case want != got && want != "" && got != "":
		return fmt.Errorf("the client is for namespace %q", got)
	case uid != "" && uid != live.GetUID():
		resource, _ := meta.UnsafeGuessKindToResource(r.GVK)
		return fmt.Errorf("another object has taken its name: %w", apierrors.NewNotFound(resource.GroupResource(), live.GetName()))
	case !HasLabels(live, r.Options.IfHasLabels):
		return fmt.Errorf("%w: it lacks the labels %s", ErrNotOwned, labels.FormatLabels(r.Options.IfHasLabels))
	}
	return nil
}

// MustAdoptStatus reports whether a manager in Options.Adopt still owns a part of live's status.
func (r *Request[T]) MustAdoptStatus(live T) bool {
	return len(r.Options.Adopt) > 0 && slices.ContainsFunc(live.GetManagedFields(), r.statusWriter(live).adopts)
}

// UpdateStatus reads the object, and applies its status unless unchanged says that there is no need.
func (r *Request[T]) UpdateStatus(ctx context.Context, unchanged func(T, StatusPlan) bool) (Result[T], error) {
	var first types.UID
	return retryRaces(ctx, func() (none Result[T], _ error) {
		live, err := r.server.get(ctx)
		if err != nil {
			return none, err
		}
		if first == "" {
			first = live.GetUID()
		}
		if err := r.AdmitStatus(live); err != nil {
			return none, err
		}
		if live.GetUID() != first {
			return none, errors.New("the object was replaced during the call")
		}
		r.Last = &Snapshot[T]{Object: live}
		plan, err := r.PlanStatus(live)
		if err != nil {
			return none, err
		}
		if !r.MustAdoptStatus(live) && unchanged(live, plan) {
			return Result[T]{Object: live, Action: Unchanged}, nil
		}
		return r.writeStatus(ctx, live, plan)
	})
}

func (r *Request[T]) writeStatus(ctx context.Context, live T, plan StatusPlan) (none Result[T], _ error) {
	writer, patchType := r.statusWriter(live), types.ApplyPatchType
	opts := metav1.PatchOptions{
		FieldManager:    writer.name,
		Force:           new(!r.Options.FailOnConflict),
		DryRun:          dryRunOption(r.Options.DryRun),
		FieldValidation: metav1.FieldValidationStrict,
	}
	var body any
	if r.MustAdoptStatus(live) {
		entries, err := writer.adoptedEntries(live.GetManagedFields(), r.GVK.GroupVersion().String())
		if err != nil {
			return none, err
		}
		if r.Options.DryRun {
			// The apply could not see a dry run's adoption, so the server validates a local merge.
			ours := fieldset.Of(entries, writer.applied)
			others := fieldset.Of(entries, func(e metav1.ManagedFieldsEntry) bool { return !writer.applied(e) })
			merged := fieldset.Merge(withStatus(plan.Live), withStatus(plan.Desired), ours, others)
			body, patchType, opts.Force = []any{map[string]any{"op": "add", "path": "/status", "value": merged[statusField]}}, types.JSONPatchType, nil
		} else if live, err = r.server.writeEntries(ctx, live, entries); err != nil {
			return none, err
		}
	}
	if body == nil {
		// The transition times are right only for the state that was read.
		body = withPreconditions(map[string]any{
			"apiVersion": r.GVK.GroupVersion().String(), "kind": r.GVK.Kind,
			"metadata": map[string]any{"name": live.GetName()}, statusField: plan.Desired,
		}, live.GetUID(), live.GetResourceVersion())
	}
	data, err := encode.Patch(body)
	if err != nil {
		return none, err
	}
	r.server.wrote = true
	updated, err := r.server.client.Patch(ctx, live.GetName(), patchType, data, opts, statusField)
	if apierrors.IsNotFound(err) {
		return none, r.explainNoStatus(ctx, live, err)
	}
	if err != nil {
		return none, err
	}
	after, err := encode.Status(updated)
	ours := fieldset.Of(updated.GetManagedFields(), writer.applied)
	if ours == nil {
		ours = fieldset.Set{}
	}
	return updateResult(updated, fieldset.Diff(withStatus(plan.Live), withStatus(after), ours, nil)), err
}

// explainNoStatus tells an object that has gone from a kind without the subresource.
// The server answers NotFound to both, which callers rightly ignore only for the first.
func (r *Request[T]) explainNoStatus(ctx context.Context, live T, notFound error) error {
	if now, err := r.server.get(ctx); err == nil && now.GetUID() == live.GetUID() {
		return fmt.Errorf("the kind has no status subresource (on controller-runtime's fake, use WithStatusSubresource): %w", errors.ErrUnsupported)
	}
	return notFound
}

// statusWriter classifies the entries of managedFields for a status apply.
type statusWriter struct {
	name, subresource string
	adopt             []string
}

func (r *Request[T]) statusWriter(live T) statusWriter {
	if FromRealServer(live) {
		return statusWriter{r.Options.FieldManager, statusField, r.Options.Adopt}
	}
	// A fake knows no subresources. Under the same name, this apply would remove the spec that the manager applied.
	return statusWriter{r.Options.FieldManager + "/status", "", r.Options.Adopt}
}

func (w statusWriter) applied(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == w.name && entry.Subresource == w.subresource && entry.Operation == metav1.ManagedFieldsOperationApply
}

func (w statusWriter) adopts(entry metav1.ManagedFieldsEntry) bool {
	return slices.Contains(w.adopt, entry.Manager) && !w.applied(entry) && fieldsOf(entry).Field(statusField) != nil
}

// adoptedEntries moves the status fields of the adopted managers into the writer's entry. Their other fields stay theirs.
func (w statusWriter) adoptedEntries(entries []metav1.ManagedFieldsEntry, apiVersion string) (adopted []metav1.ManagedFieldsEntry, _ error) {
	var status fieldset.Set
	add := func(entry metav1.ManagedFieldsEntry, fields fieldset.Set) error {
		data, err := json.Marshal(fields)
		entry.FieldsV1 = &metav1.FieldsV1{}
		entry.FieldsV1.SetRawBytes(data)
		adopted = append(adopted, entry)
		return err
	}
	for _, entry := range entries {
		if !w.applied(entry) && !w.adopts(entry) {
			adopted = append(adopted, entry)
			continue
		}
		rest := maps.Clone(fieldsOf(entry))
		status = status.Union(rest.Field(statusField))
		if delete(rest, "f:status"); len(rest) > 0 && !w.applied(entry) {
			if err := add(entry, rest); err != nil {
				return nil, err
			}
		}
	}
	err := add(metav1.ManagedFieldsEntry{
		Manager: w.name, Operation: metav1.ManagedFieldsOperationApply, Subresource: w.subresource,
		APIVersion: apiVersion, FieldsType: "FieldsV1",
	}, fieldset.Set{"f:status": status})
	return adopted, err
}
