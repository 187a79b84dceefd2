package recreate

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// backUpAndDelete returns nil once the old object is gone. If the object stays, it takes back what it has written.
func (r *Recreator) backUpAndDelete(ctx context.Context) error {
	if !r.needsBackup() {
		return r.deleteOld(ctx, r.old)
	}
	var old *plan.Live
	err := r.backUp(ctx)
	if err == nil {
		old, err = r.retainClaims(ctx)
	}
	if err == nil {
		err = r.deleteOld(ctx, old)
	}
	if _, lost := errors.AsType[*Lost](err); err != nil && !lost {
		r.abandon(ctx, refusal.IsRace(err))
	}
	return err
}

// backUp annotates the old object first, so that a later call learns of the backup without having to look for one.
func (r *Recreator) backUp(ctx context.Context) error {
	annotated, err := r.annotate(ctx, r.old.Object, deleting, nil)
	if err != nil {
		return raceIfGone(r.Server, err)
	}
	if r.old, err = plan.NewLive(annotated, r.Manager); err != nil {
		return err
	}
	if r.saved, err = r.storeBackup(ctx, r.backups()); err != nil {
		return fmt.Errorf("not recreated, since its backup could not be stored: %w", err)
	}
	if err := r.sharePods(ctx); err != nil {
		return fmt.Errorf("not recreated, since its pods could not be given its owners: %w", err)
	}
	return ctx.Err()
}

func (r *Recreator) deleteOptions(obj object.Object) (opts metav1.DeleteOptions) {
	if !takesDependents(r.Desired) {
		opts.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	}
	return deletion.Pinned(obj, opts)
}

// deleteOld deletes the old object and waits until it is gone. A failed delete may
// still have taken effect, so it is a read that decides what happened.
func (r *Recreator) deleteOld(ctx context.Context, old *plan.Live) error {
	var accepted, uncertain bool // a delete succeeded; a delete may have
	var stays error              // why the object is known to stay
	latest := old.Object
	err := server.Persist(ctx, false, func(ctx context.Context) error {
		var deleteErr error
		if !accepted {
			deleteErr = r.Server.Delete(ctx, r.deleteOptions(latest))
			accepted = deleteErr == nil || r.Server.IsObjectNotFound(deleteErr)
		}
		refused := refusal.Is(deleteErr) || apierrors.IsUnauthorized(deleteErr) || apierrors.IsConflict(deleteErr)
		uncertain = uncertain || !refused
		obj, err := r.Server.Get(ctx)
		remains := err == nil && obj.GetUID() == latest.GetUID()
		switch {
		case remains && (obj.GetDeletionTimestamp() != nil || accepted && !fakes.FromRealServer(obj)):
			accepted = true
			return fmt.Errorf("%w, and still there after %v", refusal.ErrTerminating, server.StepTimeout)
		case remains && accepted:
			stays = deletion.ErrNoEffect
		case remains && apierrors.IsConflict(deleteErr) && r.IsStill(old, obj):
			latest = obj // only its status has moved on
			return deleteErr
		case refused && (remains || !uncertain && !r.Server.IsObjectNotFound(err)):
			stays = deleteErr
		case remains:
			return deleteErr
		case !r.Server.IsObjectNotFound(err):
			return err
		}
		return nil
	})
	switch {
	case err == nil:
		return stays
	case accepted:
		return r.lost(fmt.Errorf("the old object was deleted, and no new one has been created: %w", err))
	case uncertain:
		return r.lost(fmt.Errorf("the object may be gone, since its delete got no clear answer: %w", err))
	}
	return refusal.Final(err)
}

var errOtherValues = errors.New("another writer has created it with other initial values")

// createOrPutBack creates the new object where the old one was, or else puts the old one back.
func (r *Recreator) createOrPutBack(ctx context.Context) (created object.Object, err error) {
	// A Job is never put back, because that would run it again. So a refusal is not final for it.
	restorable := !r.Desired.Is("Job.batch")
	var foreign bool // another writer has created an object that the call may not change
	_ = server.Persist(ctx, restorable, func(ctx context.Context) error {
		if created, err = r.create(ctx); refusal.IsRace(err) {
			created, foreign, err = r.overwrite(ctx)
		}
		if foreign {
			return nil
		}
		return err
	})
	switch {
	case err == nil && (r.keeps || r.shared):
		return r.finish(ctx, created, r.desiredFields)
	case err == nil:
		return created, nil
	case foreign:
		return nil, r.lost(fmt.Errorf("the old object is gone: %w", err))
	case !restorable:
		return nil, r.lost(fmt.Errorf("the object is gone: it was deleted, and creating the new one failed: %w", err))
	}
	if putBackErr := r.putBack(ctx); putBackErr != nil {
		return nil, r.lost(fmt.Errorf("the object is gone: it was deleted, creating the new one failed: %w; and so did putting the old one back: %w", err, putBackErr))
	}
	return nil, fmt.Errorf("the new object could not be created, so the old one was put back: %w", err)
}

// create creates the new object unless the name is in use. One that keeps parts of the old object is created under a
// manager of its own, so that the caller's next apply removes none of them even if finish never runs.
func (r *Recreator) create(ctx context.Context) (object.Object, error) {
	if !r.keeps {
		return r.CreateFrom(ctx, r.body, true)
	}
	created, err := r.Server.Create(ctx, r.asCreated(r.body), ownership.Recreator, true)
	if refusal.HasRepeatedKey(err) {
		return r.Server.Post(ctx, r.asCreated(r.body), ownership.Recreator, false)
	}
	return created, err
}

// asCreated returns content with the annotation that leads to the backup, if there is one.
func (r *Recreator) asCreated(content map[string]any) map[string]any {
	if r.saved != nil {
		content = r.held(content)
		_ = unstructured.SetNestedField(content, created, "metadata", "annotations", annotation) // the server has validated the metadata
	}
	return content
}

// overwrite continues after a create that found the name in use, by an earlier attempt whose
// answer was lost or by another writer, such as a second replica of the caller.
func (r *Recreator) overwrite(ctx context.Context) (_ object.Object, foreign bool, _ error) {
	obj, err := r.Server.Get(ctx)
	if err != nil {
		return nil, false, err
	}
	if err := r.Admit(obj); err != nil {
		return nil, !errors.Is(err, refusal.ErrTerminating), err
	}
	live, err := plan.NewLive(obj, r.Manager)
	if err != nil {
		return nil, false, err
	}
	if r.saved != nil && r.Desired.KeepsInitialValues(r.old, live) {
		if _, err := r.Secrets.Get(ctx, r.saved.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			r.keeps, r.shared, r.saved = false, false, nil // another process has finished, and what was written since is newer than r.old
		}
	}
	switch {
	case IsUnfinished(obj) && !isOld(obj), !r.keeps && r.Desired.SatisfiedBy(live) && !r.Manager.MustAdopt(obj):
		return obj, false, nil
	case !r.keeps:
		outcome, err := r.Update(ctx, r.Desired, live)
		return outcome.Object, errors.Is(err, refusal.ErrImmutable), err
	}
	forced := *r.Server
	forced.Force = true
	written, err := forced.Apply(ctx, server.WithPreconditions(r.asCreated(r.body), obj.GetUID(), obj.GetResourceVersion()), ownership.Recreator)
	switch {
	case !apierrors.IsInvalid(err) || refusal.IsRace(err):
		return written, false, err
	case r.Desired.KeepsInitialValues(r.old, live):
		return obj, false, nil
	}
	// It is immutable too, so it must go as the old one did. The next attempt creates ours.
	if _, err := deletion.Exactly(ctx, r.Server.Client, obj, r.deleteOptions(obj)); err != nil {
		return nil, false, err
	}
	return nil, false, errOtherValues
}

// putBack creates the old object again, and gives each field back to its writer.
func (r *Recreator) putBack(ctx context.Context) error {
	var obj object.Object
	err := server.Persist(ctx, false, func(ctx context.Context) (err error) {
		if obj, err = r.Server.Post(ctx, r.asCreated(r.whole().Object), ownership.Recreator, false); err == nil {
			return nil
		}
		// An attempt whose answer was lost may have created it.
		if obj, _ = r.Server.Get(ctx); obj != nil {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if live, err := plan.NewLive(obj, r.Manager); err != nil || !r.Desired.KeepsInitialValues(r.old, live) {
		return errOtherValues
	}
	_, _ = r.finish(ctx, obj, r.oldFields) // the object is back, and the next call does the rest
	return nil
}

// oldFields returns the fields that the caller owned of the old object. They are also those that it owns of a copy.
func (r *Recreator) oldFields(*plan.Live) fieldset.Set { return r.old.Applied }

// desiredFields returns the fields that the caller would own, had it created the new object by itself.
func (r *Recreator) desiredFields(created *plan.Live) fieldset.Set {
	if r.isCopy {
		return r.oldFields(created)
	}
	return created.Shape(r.Desired.GVK, r.Desired.ReplacementFor(r.old))
}
