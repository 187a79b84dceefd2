package write

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// These writes change only who owns the object or its fields.

// SetEntries gives live other managedFields. A dry run does so only locally. With an error, it returns live.
func (w *Writer) SetEntries(ctx context.Context, live *plan.Live, entries []metav1.ManagedFieldsEntry) (*plan.Live, error) {
	if w.Server.DryRun {
		return &plan.Live{Object: live.Object, Content: live.Content, Fields: ownership.Of(entries, live.Manager)}, nil
	}
	obj, err := w.writeEntries(ctx, live.Object, entries)
	if err == nil && len(obj.GetManagedFields()) == 0 && fakes.FromRealServer(obj) {
		// Some servers answer an entry of an unserved version by wiping them all.
		obj, err = w.writeEntries(ctx, obj, ownership.Relabel(entries, w.Server.GVK.GroupVersion().String()))
	}
	if err != nil {
		return live, err
	}
	return w.Observe(obj)
}

func (w *Writer) writeEntries(ctx context.Context, live object.Object, entries []metav1.ManagedFieldsEntry) (object.Object, error) {
	return w.Server.PatchMetadata(ctx, live, map[string]any{"managedFields": entries}, w.Manager.Name)
}

// Identified returns fields as the body of an apply to live. An empty version is no precondition.
func (w *Writer) Identified(fields map[string]any, live object.Object, version string) map[string]any {
	body := unstructured.Unstructured{Object: server.WithPreconditions(fields, live.GetUID(), version)}
	body.SetGroupVersionKind(w.Server.GVK)
	body.SetName(live.GetName())
	return body.Object
}

// ownAsApplied follows a write by the replacer. It gives the caller's manager the fields of
// body, and removes the replacer's entry. If it fails, the next call adopts that entry.
func (w *Writer) ownAsApplied(ctx context.Context, written object.Object, body map[string]any) (object.Object, error) {
	if w.Server.DryRun || len(written.GetManagedFields()) == 0 && !fakes.FromRealServer(written) {
		return written, nil
	}
	uid, reread := written.GetUID(), false
	return server.RetryRaces(ctx, func() (_ object.Object, err error) {
		if reread {
			if written, err = w.Server.Get(ctx); err != nil {
				return nil, err
			}
		}
		reread = true
		if written.GetUID() != uid {
			return nil, fmt.Errorf("%w: another writer has replaced it", refusal.ErrTerminating)
		}
		if entries := ownership.Of(written.GetManagedFields(), w.Manager).AsApplied(w.Server.GVK, body); entries != nil {
			return w.writeEntries(ctx, written, entries)
		}
		return written, nil
	})
}

// ReleaseStaleController prepares the update of a child whose controller reference has
// the UID that the owner had before a restore. An apply would add a second controller
// reference, which is invalid, and could not remove the first, which the restoring tool owns.
func (w *Writer) ReleaseStaleController(ctx context.Context, child *mark.Relation, desired plan.Desired, live *plan.Live) (plan.Desired, *plan.Live, error) {
	stale := metav1.GetControllerOfNoCopy(live.Object)
	if child == nil || stale == nil || !child.Owner.LacksReference(live.Object) {
		return desired, live, nil
	}
	if w.Server.DryRun {
		// A dry run cannot write twice, so it demotes the old reference in the same apply.
		body := unstructured.Unstructured{Object: server.WithPreconditions(desired.Body, "", "")} // copies the metadata
		demoted := *stale
		demoted.Controller = nil
		body.SetOwnerReferences(append(body.GetOwnerReferences(), demoted))
		desired.Body = body.Object
		return desired, live, nil
	}
	others := slices.DeleteFunc(slices.Clone(live.Object.GetOwnerReferences()), func(ref metav1.OwnerReference) bool { return ref.UID == stale.UID })
	if len(others) == 0 {
		others = nil
	}
	released, err := w.Server.PatchMetadata(ctx, live.Object, map[string]any{"ownerReferences": others}, w.Manager.Name)
	if w.Server.IsObjectNotFound(err) {
		err = refusal.Race(err)
	}
	if err == nil {
		live, err = w.Observe(released)
	}
	return desired, live, err
}
