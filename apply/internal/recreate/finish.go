package recreate

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/object"
)

// An object has this annotation for as long as it may have a backup. It is a stored format, as are its values.
const (
	annotation = "oarlock-go.github.io/recreate"

	deleting  = "v1:deleting"  // this is the old object
	retaining = "v1:retaining" // so is this, and its claims' policy "whenDeleted" must be put back to Delete
	created   = "v1:created"   // this is the new object, and ownership.Recreator still owns its fields
	done      = "v1:done"      // only the backup remains to be deleted
	growing   = "v1:growing"   // as done, but a StatefulSet's claims remain to be checked too
)

func stageOf(obj metav1.Object) string { return obj.GetAnnotations()[annotation] }

func isOld(obj metav1.Object) bool { return stageOf(obj) == deleting || stageOf(obj) == retaining }

// IsUnfinished reports whether obj is in the middle of a Replace, or one was interrupted.
func IsUnfinished(obj metav1.Object) bool { return stageOf(obj) != "" }

// IsReplacement reports whether obj must be finished before it is updated, since some of its fields lack their proper owners.
func IsReplacement(obj metav1.Object) bool {
	return stageOf(obj) == created || stageOf(obj) == retaining
}

// Finish ends a Replace that was interrupted while an object existed: before its delete, or after its create.
func (r *Recreator) Finish(ctx context.Context, obj object.Object) (_ object.Object, err error) {
	if r.Server.DryRun {
		return obj, nil
	}
	if r.old, err = r.loadBackup(ctx); err == nil && r.old == nil {
		err = r.unsharePods(ctx, obj) // someone may have deleted the backup
	}
	if err != nil {
		return nil, err
	}
	if stageOf(obj) == growing && r.old != nil && r.old.Object.GetUID() == obj.GetUID() {
		return obj, nil // another process has since begun to replace it, and needs that backup
	}
	if r.grows() || isOld(obj) {
		return r.finish(ctx, obj, r.oldFields)
	}
	// What was desired then is not known. It is whatever the create set that was nobody else's.
	return r.finish(ctx, obj, func(created *plan.Live) fieldset.Set {
		return fieldset.Of(created.Entries, ownership.IsRecreator).Minus(otherWriters(r.old))
	})
}

// GiveUp removes what an earlier attempt has left on old, since this one has failed with err, and no delete will follow.
func (r *Recreator) GiveUp(ctx context.Context, old *plan.Live, err error) {
	if _, lost := errors.AsType[*Lost](err); !lost && !refusal.IsRace(err) && stageOf(old.Object) == deleting {
		_, _ = r.Finish(ctx, old.Object) // if it fails, the next call tries again
	}
}

// abandon tidies up after a Replace that has left the old object in place. After a race it leaves an annotated
// object alone, since the call starts again and another process may be at the same work. If it fails, the next call finishes.
func (r *Recreator) abandon(ctx context.Context, afterRace bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.AttemptTimeout)
	defer cancel()
	switch obj, err := r.Server.Get(ctx); {
	case err != nil || obj.GetDeletionTimestamp() != nil:
	case !IsUnfinished(obj), obj.GetUID() != r.old.Object.GetUID() && (stageOf(obj) == done || stageOf(obj) == growing):
		_ = r.deleteBackup(ctx, false) // a faster process may have deleted the backup before this one stored it again
	case !afterRace:
		_, _ = r.Finish(ctx, obj)
	}
}

// finish gives each field of a new object to its writer, deletes the backup, and removes the annotation.
// ours returns the fields of the caller's manager.
func (r *Recreator) finish(ctx context.Context, obj object.Object, ours func(created *plan.Live) fieldset.Set) (object.Object, error) {
	uid, wasOld, wasNew, reread := obj.GetUID(), isOld(obj), stageOf(obj) == created, false
	err := server.Persist(ctx, true, func(ctx context.Context) (err error) {
		now := obj
		if reread {
			now, err = r.Server.Get(ctx)
		}
		reread = true
		switch gone := r.Server.IsObjectNotFound(err) || err == nil && (now.GetUID() != uid || now.GetDeletionTimestamp() != nil); {
		case gone && wasOld:
			return nil // another process is replacing it, and needs the backup
		case gone:
			return r.deleteBackup(ctx, false)
		case err != nil:
			return err
		}
		if now, err = r.finishOnce(ctx, now, ours); err == nil {
			obj = now
		}
		return err
	})
	if err != nil {
		return nil, refusal.Final(fmt.Errorf("the object exists, but its recreation is left for the next call to finish: %w", err))
	}
	if stageOf(obj) == growing {
		// A claim that cannot grow yet must not hold up the update of a new set. The call comes back here after that.
		if finished, err := r.finishGrowth(ctx, obj); err == nil || !wasNew {
			return finished, err
		}
	}
	return obj, nil
}

func (r *Recreator) finishOnce(ctx context.Context, obj object.Object, ours func(created *plan.Live) fieldset.Set) (_ object.Object, err error) {
	stage := stageOf(obj)
	switch {
	case stage == retaining:
		obj, err = r.setWhenDeleted(ctx, obj, appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
	case stage == created && r.old != nil:
		obj, err = r.release(ctx, obj)
	}
	if err != nil {
		return nil, err
	}
	live, err := plan.NewLive(obj, r.Manager)
	if err == nil && stage == created {
		err = r.ownClaims(ctx, live, false)
	}
	if err != nil {
		return nil, err
	}
	var entries []metav1.ManagedFieldsEntry
	if r.old != nil && (IsReplacement(obj) || !IsUnfinished(obj)) && (r.shared || fieldset.Of(live.Entries, ownership.IsRecreator) != nil) {
		entries = live.Restored(r.Desired.GVK, ours(live), ownership.Unchanged(r.old.Entries, r.old.Content, live.Content))
	}
	if stage == created && r.grows() {
		stage = growing
	} else if stage != "" && stage != growing {
		stage = done
	}
	// On the old object this write makes another process's delete fail, so that none rests on the backup any more.
	if obj, err = r.annotate(ctx, obj, stage, entries); err != nil {
		return nil, err
	}
	if err := r.deleteBackup(ctx, r.old != nil && r.old.Object.GetUID() != obj.GetUID()); err != nil || stage == growing {
		return obj, err
	}
	return r.annotate(ctx, obj, "", nil)
}

// annotate gives obj that stage, or none if it is empty, and also those managedFields if there are any.
func (r *Recreator) annotate(ctx context.Context, obj object.Object, stage string, entries []metav1.ManagedFieldsEntry) (object.Object, error) {
	metadata := map[string]any{}
	if stage != stageOf(obj) {
		values := map[string]any{annotation: nil}
		if stage != "" {
			values[annotation] = stage
		}
		metadata["annotations"] = values
	}
	if len(entries) > 0 {
		metadata["managedFields"] = entries
	}
	if len(metadata) == 0 {
		return obj, nil
	}
	return r.Server.PatchMetadata(ctx, obj, metadata, ownership.Recreator)
}
