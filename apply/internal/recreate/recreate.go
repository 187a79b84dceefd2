// Package recreate replaces an object that the server will not update, and loses nothing on the way.
//
// The new object is the desired one, with the old one's initial values and what other writers had set. If that is
// more than the desired object says, the old one is first backed up in a Secret. A process that is killed at any
// write then leaves enough for the next call to finish: the backup, or an annotation that says there is one.
//
// A StatefulSet whose claims grow is replaced in the same way, but by a copy of itself with the new sizes.
package recreate

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/repair"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Recreator serves one attempt of one call.
type Recreator struct {
	*write.Writer
	Desired plan.Desired

	// Secrets reaches the Secrets of the object's namespace. It is nil if the caller's client cannot.
	Secrets server.Client
	// BackupLabels, if set, gives the labels by which the caller finds a backup again.
	BackupLabels func() (map[string]string, error)
	// These reach that namespace too, and are nil if the client cannot.
	Claims, Pods, Revisions server.Client
	List                    func(_ context.Context, coreKind string, _ labels.Selector) ([]object.Object, error)

	old     *plan.Live
	body    map[string]any    // the new object
	keeps   bool              // body holds something of old that Desired cannot give again, or old is changed before its delete
	shared  bool              // it does not, but other writers own some of its fields too
	removed ownership.Removed // what body lacks of other writers' fields
	saved   object.Object     // the backup, once there is one
	isCopy  bool              // body is old, a StatefulSet, with at most larger claim templates
	set     setState
}

// Replace deletes old and creates the desired object. From the delete on, it
// goes on after ctx has ended, since stopping would leave no object.
func (r *Recreator) Replace(ctx context.Context, old *plan.Live) (outcome write.Outcome, err error) {
	r.old = old
	if err := r.prepare(ctx); err != nil {
		return outcome, fmt.Errorf("not recreated, since the new object could not be validated: %w", err)
	}
	if err := cmp.Or(r.checkClaims(ctx), r.checkPartition(ctx)); err != nil {
		return outcome, err
	}
	if err := r.rehearse(ctx); err != nil {
		return outcome, err
	}
	if r.Server.DryRun {
		return write.Outcome{Object: old.Object, Removed: r.removed, Warning: r.warning()}, nil
	}
	if err := r.backUpAndDelete(ctx); err != nil {
		return outcome, err
	}
	created, err := r.createOrPutBack(ctx)
	return write.Outcome{Object: created, Removed: r.removed, Warning: r.warning()}, err
}

// Resume creates an absent object from the backup that an interrupted Replace has left. The Object is nil if there is none.
func (r *Recreator) Resume(ctx context.Context) (outcome write.Outcome, err error) {
	if r.old, err = r.loadBackup(ctx); err != nil || r.old == nil || r.Admit(r.old.Object) != nil {
		return outcome, err
	}
	if discarded, err := r.discardIfDeleted(ctx); err != nil || discarded {
		outcome.Warning = "the last set of this name was deleted during its recreation, so its backup is discarded"
		return outcome, err
	}
	if !r.grows() {
		err = r.prepare(ctx)
	}
	// What is desired may have changed. If the pods cannot follow it, the old set comes back, and its update is refused as usual.
	if r.grows() || r.Desired.Is("StatefulSet.apps") && (err != nil || checkPodsCanFollow(r.body, r.old) != nil || r.checkPartition(ctx) != nil) {
		r.prepareCopy()
		err = nil
	}
	if err == nil {
		r.keeps, outcome.Removed, outcome.Warning = true, r.removed, r.warning()
		outcome.Object, err = r.create(ctx)
	}
	if err != nil {
		return outcome, fmt.Errorf("create it from its backup, the Secret %s: %w", r.saved.GetName(), err)
	}
	if r.Server.DryRun {
		return outcome, nil
	}
	if outcome.Object, err = r.finish(ctx, outcome.Object, r.desiredFields); err != nil || !r.isCopy {
		return outcome, err
	}
	outcome, err = r.updateCopy(ctx)
	outcome.Changed, outcome.Changes = nil, nil // as after any create
	return outcome, err
}

// prepare sets r.body to a new object that the server accepts.
func (r *Recreator) prepare(ctx context.Context) error {
	dryRun := *r.Server
	dryRun.DryRun = true
	validate := func(body map[string]any) error {
		if !object.IsBuiltInGroup(r.Desired.GVK.Group) && fakes.FromRealServer(r.old.Object) {
			// Only an apply names the fields that the CRD lacks, and it does so before it finds the name in use.
			if _, err := dryRun.Create(ctx, body, r.Manager.Name, true); refusal.UndeclaredFields(err) != "" {
				return err
			}
		}
		return r.Server.ValidateAlone(ctx, body, r.old.Content, r.Manager.Name)
	}
	err := validate(r.Desired.ReplacementFor(r.old))
	for fewer, again := r.Desired.WithoutRefusedStructs(err); again; fewer, again = fewer.WithoutRefusedStructs(err) {
		r.Desired, err = fewer, validate(fewer.ReplacementFor(r.old))
	}
	if refusal.ExceedsQuota(err) {
		return fmt.Errorf("the quota has no room for it beside the old one, and room that a delete frees may go to another object; "+
			"raise the quota, or delete the old one yourself: %w", err)
	} else if err != nil {
		return err
	}

	ours, guide := r.Desired.ReplacementFor(r.old), r.old.All()
	r.body = replacement(r.Desired, r.old)
	if r.Desired.Is("Service") {
		keepAllocated(r.body, r.old.Content)
	}
	extras := fieldset.Extras(r.body, ours, guide)
	r.keeps = len(extras) > 0 || r.Desired.HasInitialValues(r.old) || r.deletesClaims(r.old.Content) || r.hasPartition(r.body) ||
		r.canSharePods() && fakes.FromRealServer(r.old.Object) && r.rehearseBackup(ctx) == nil
	r.shared = !r.keeps && otherWriters(r.old).Unchanged(r.old.Content, r.body) != nil && fakes.FromRealServer(r.old.Object)
	if len(extras) == 0 || !fakes.FromRealServer(r.old.Object) {
		return nil
	}
	// What the old object had may contradict the new one, as it may in an update.
	dropped, err := repair.Fewest(r.body, extras, func(dropped []fieldset.Location) error { return validate(fieldset.Without(r.body, dropped)) })
	r.removed = r.old.OwnersOf(r.body, guide, dropped, nil)
	r.body = fieldset.Without(r.body, dropped)
	return err
}

// rehearse asks the server about every later step that it can be asked about, so that a refusal comes before the first write.
func (r *Recreator) rehearse(ctx context.Context) error {
	if err := r.noteOwnedClaims(ctx); err != nil {
		return fmt.Errorf("not recreated, since under whenDeleted: Delete the new set must own the claims left from a scale-down: %w", err)
	}
	if r.needsBackup() {
		if err := cmp.Or(r.noteRevision(ctx), r.rehearseBackup(ctx)); err != nil {
			return fmt.Errorf("not recreated, since the values that it keeps must first be backed up in a Secret: %w", err)
		}
	}
	if r.needsBackup() || r.Server.DryRun {
		opts := r.deleteOptions(r.old.Object)
		opts.DryRun, opts.Preconditions.ResourceVersion = server.DryRun(true), nil
		if err := r.Server.Delete(ctx, opts); err != nil {
			return raceIfGone(r.Server, err)
		}
	}
	switch {
	case r.Server.DryRun || ctx.Err() != nil:
	case r.Desired.Is("Service"):
		return r.checkClusterIPs(ctx)
	case r.Desired.Is("StatefulSet.apps") && fakes.FromRealServer(r.old.Object):
		if _, err := r.await(ctx, r.adopted); err != nil {
			return fmt.Errorf("not recreated, since that could cost a pod: %w", err)
		}
	}
	return ctx.Err()
}

// raceIfGone makes the call start again if err says that another writer has deleted the object.
func raceIfGone(from *server.Server, err error) error {
	if from.IsObjectNotFound(err) {
		return refusal.Race(err)
	}
	return err
}

// needsBackup is false on a fake, which does not outlive the process.
func (r *Recreator) needsBackup() bool { return r.keeps && fakes.FromRealServer(r.old.Object) }

// Lost is the error of a Replace that has deleted the old object, or may have, and has created none.
// It holds functions so that a formatter cannot reach a Secret's values by reflection.
type Lost struct {
	error
	Previous, Replacement func() object.Object
}

// Unwrap returns the cause.
func (l *Lost) Unwrap() error { return l.error }

func (r *Recreator) lost(err error) error {
	if r.saved != nil {
		err = fmt.Errorf("%w; the next call creates it from its backup, the Secret %s", err, r.saved.GetName())
	}
	return refusal.Final(&Lost{
		error:    err,
		Previous: func() object.Object { return r.old.Object.DeepCopyObject().(object.Object) },
		Replacement: func() object.Object {
			replacement, _ := encode.Into(r.Server.Like, r.Desired.ReplacementFor(r.old)) // the content came from objects of this type
			return replacement
		},
	})
}

// replacement returns the object to create in place of old. It is what an update
// would have given, less the defaults, which the server sets anew.
func replacement(desired plan.Desired, old *plan.Live) map[string]any {
	body := desired.ReplacementFor(old)
	if theirs := otherWriters(old); theirs != nil {
		ours := old.Applied.Union(fieldset.Of(old.Entries, old.Manager.Adopts))
		owned, _ := runtime.DeepCopyJSONValue(ours.Union(theirs).Extract(old.Content)).(map[string]any)
		// A finalizer has done its work when the old object goes, and its controller adds it again.
		unstructured.RemoveNestedField(owned, "metadata", "finalizers")
		body = fieldset.Merge(owned, body, ours, theirs)
	}
	// A count that was set through the scale subresource may have no owner, and may be 0.
	count, found, _ := unstructured.NestedInt64(old.Content, "spec", "replicas")
	if desired.ReplicasToKeep(old) > 0 || found && count == 0 && desired.LeavesReplicas() && old.Applied.Field("spec", "replicas") == nil {
		_ = unstructured.SetNestedField(body, count, "spec", "replicas") // the server has validated the spec
	}
	return body
}

// otherWriters returns the fields of other managers that a create can set.
func otherWriters(old *plan.Live) fieldset.Set {
	return fieldset.Of(old.Entries, func(entry metav1.ManagedFieldsEntry) bool {
		return !old.Manager.Applied(entry) && !old.Manager.Adopts(entry) && (entry.Subresource == "" || entry.Subresource == "scale")
	})
}

// keepAllocated gives a Service the address and node ports that the server had allocated, since clients depend on them.
func keepAllocated(service, oldService map[string]any) {
	spec, _ := service["spec"].(map[string]any)
	old, _ := oldService["spec"].(map[string]any)
	keep := func(to, from map[string]any, field string) {
		if value := from[field]; to != nil && to[field] == nil && value != nil && value != "None" {
			to[field] = value
		}
	}
	if spec["type"] != "ExternalName" && spec["clusterIPs"] == nil {
		keep(spec, old, "clusterIP")
	}
	if spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local" {
		keep(spec, old, "healthCheckNodePort")
	}
	if spec["type"] != "NodePort" && spec["type"] != "LoadBalancer" {
		return
	}
	ports, _ := spec["ports"].([]any)
	oldPorts, _ := old["ports"].([]any)
	for _, port := range ports {
		for _, oldPort := range oldPorts {
			port, _ := port.(map[string]any)
			if oldPort, _ := oldPort.(map[string]any); cmp.Or(port["name"], "") == cmp.Or(oldPort["name"], "") { // as the server matches them in an update
				keep(port, oldPort, "nodePort")
			}
		}
	}
}
