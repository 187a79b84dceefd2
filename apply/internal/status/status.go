// Package status writes an object's status, under the contract of apply.UpdateStatus.
package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/admit"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Request is one call. The desired status is that of Server.Like.
type Request struct {
	*write.Writer
	Rules *admit.Rules

	unkeyed bool // a dry run has shown that the conditions are one value to the server
}

// Admit returns an error if the request may not write live's status. A terminating object still has one.
func (r *Request) Admit(live object.Object) error {
	desired := r.Server.Like
	resource := func() schema.GroupResource {
		plural, _ := meta.UnsafeGuessKindToResource(r.Server.GVK)
		return plural.GroupResource()
	}
	if err := admit.SameNamespace(desired, live); err != nil {
		return err
	}
	if uid := desired.GetUID(); uid != "" && uid != live.GetUID() {
		return fmt.Errorf("another object has taken its name: %w", apierrors.NewNotFound(resource(), live.GetName()))
	}
	if err := cmp.Or(r.Rules.AdmitChild(live), admit.Labels(live, r.Rules.Labels)); err != nil {
		return err
	}
	if version := desired.GetResourceVersion(); version != "" && live.GetResourceVersion() != "" && version != live.GetResourceVersion() {
		return refusal.Final(apierrors.NewConflict(resource(), live.GetName(),
			fmt.Errorf("the object has changed since resourceVersion %s: read it again, or leave the version out", version)))
	}
	return nil
}

// MayAdopt reports whether any manager's status is to be adopted, if live has some.
func (r *Request) MayAdopt(live object.Object) bool {
	return len(r.Manager.Adopt)+len(r.Manager.AdoptOnce) > 0 && len(r.manager(live).adopt) > 0
}

// MustAdopt reports whether a manager to adopt still owns a part of live's status.
func (r *Request) MustAdopt(live object.Object) bool {
	return r.MayAdopt(live) && slices.ContainsFunc(live.GetManagedFields(), r.manager(live).adopts)
}

// Update reads the object, and applies its status unless unchanged says that there is no need.
func (r *Request) Update(ctx context.Context, unchanged func(object.Object, Plan) bool) (write.Outcome, error) {
	var first types.UID
	return server.RetryRaces(ctx, func() (none write.Outcome, _ error) {
		live, err := r.Server.Get(ctx)
		if err != nil {
			return none, err
		}
		if first == "" {
			first = live.GetUID()
		}
		if err := r.Admit(live); err != nil {
			return none, err
		}
		if live.GetUID() != first {
			return none, errors.New("the object was replaced during the call")
		}
		r.Last = &plan.Live{Object: live}
		p, err := r.Plan(live)
		if err != nil {
			return none, err
		}
		if !r.MustAdopt(live) && unchanged(live, p) {
			return write.Outcome{Object: live}, nil
		}
		if (p.unownedConditions || len(live.GetManagedFields()) == 0 && p.Live[conditionsField] != nil) && fakes.FromRealServer(live) {
			if p, err = r.planUnowned(ctx, live, p); err != nil {
				return none, err
			}
		}
		for unservedVersion, undeclared := false, ""; ; {
			switch result, err := r.send(ctx, p, unservedVersion); {
			case !unservedVersion && refusal.NamesUnservedVersion(err):
				unservedVersion = true
			case undeclared == "" && strings.Contains(refusal.UndeclaredFields(err), transitionTime):
				undeclared = refusal.UndeclaredFields(err)
				if p, err = r.plan(live, undeclared); err != nil {
					return none, err
				}
			default:
				return result, err
			}
		}
	})
}

// conditionsManager writes a list of conditions that is shared and not keyed. Had the caller's
// manager applied it, the next call would take the other writers' conditions for its own, and
// remove them. The name is therefore a stored format.
const conditionsManager = "oarlock-conditions-v1"

// manager classifies the entries of managedFields for a status apply.
type manager struct {
	name, subresource string
	adopt             []string
}

func (r *Request) manager(live object.Object) manager {
	w := manager{r.Manager.Name, statusField, r.Manager.Adopt}
	if !fakes.FromRealServer(live) {
		// A fake knows no subresources. Under the same name, this apply would remove the spec that the manager applied.
		w.name, w.subresource = w.name+"/status", ""
	}
	if len(r.Manager.AdoptOnce) > 0 && !slices.ContainsFunc(live.GetManagedFields(), w.applied) {
		// Without an entry that lasts, a later call would be the first again. An empty status may leave
		// none, and whoever adds a condition to a list that is not keyed takes over all of that list.
		desired, _ := encode.Status(r.Server.Like)
		if owned := ownership.Of(live.GetManagedFields(), r.Manager).All().Field(statusField, conditionsField); owned != nil && len(owned) == 0 {
			delete(desired, conditionsField)
		}
		if len(desired) > 0 {
			w.adopt = slices.Concat(w.adopt, r.Manager.AdoptOnce)
		}
	}
	return w
}

func (w manager) applied(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == w.name && entry.Subresource == w.subresource && entry.Operation == metav1.ManagedFieldsOperationApply
}

func (w manager) adopts(entry metav1.ManagedFieldsEntry) bool {
	return slices.Contains(w.adopt, entry.Manager) && !w.applied(entry) && ownership.FieldsOf(entry).Field(statusField) != nil
}

// foreign reports whether entry is another writer's, and may hold a part of the status.
func (w manager) foreign(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == w.subresource && !w.applied(entry) && !slices.Contains(w.adopt, entry.Manager)
}

// adoptedEntries moves the status fields of the adopted managers into the writer's entry. Their other fields stay theirs.
func (w manager) adoptedEntries(entries []metav1.ManagedFieldsEntry, apiVersion string) (adopted []metav1.ManagedFieldsEntry) {
	var status fieldset.Set
	for _, entry := range entries {
		if !w.applied(entry) && !w.adopts(entry) {
			adopted = append(adopted, entry)
			continue
		}
		rest := maps.Clone(ownership.FieldsOf(entry))
		status = status.Union(rest.Field(statusField))
		if delete(rest, "f:status"); len(rest) > 0 && !w.applied(entry) {
			entry.FieldsV1 = rest.FieldsV1()
			adopted = append(adopted, entry)
		}
	}
	return append(adopted, metav1.ManagedFieldsEntry{
		Manager: w.name, Operation: metav1.ManagedFieldsOperationApply, Subresource: w.subresource,
		APIVersion: apiVersion, FieldsType: "FieldsV1", FieldsV1: fieldset.Set{"f:status": status}.FieldsV1(),
	})
}
