package recreate

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/claims"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A kill may leave a StatefulSet's backup for long, and meanwhile someone may delete the set or its owner.
//
// While there is a backup, the pods also refer to the set's owners, so that they go with those even if the set is absent.
// Claims get no such reference, since one that outlived the backup could cost data. The set's latest revision gets none
// either: it outlives our orphan delete and no other, and so tells the next call who deleted the set.

// listPods returns the pods of set that are not terminating. known is false if set is no StatefulSet, or if the
// caller cannot list pods. Such a caller can still replace a set, so that is no error.
func (r *Recreator) listPods(ctx context.Context, set object.Object) (pods []object.Object, known bool, err error) {
	if r.List == nil || !r.Desired.Is("StatefulSet.apps") {
		return nil, false, nil
	}
	selector, _ := metav1.LabelSelectorAsSelector(asStatefulSet(set).Spec.Selector) // the server has validated it
	if pods, err = r.List(ctx, "Pod", selector); apierrors.IsForbidden(err) {
		return nil, false, nil
	}
	return slices.DeleteFunc(pods, func(pod object.Object) bool {
		_, isMember := claims.Ordinal(pod.GetName(), set.GetName())
		return !isMember || pod.GetDeletionTimestamp() != nil
	}), true, err
}

// canSharePods reports whether the old object is a StatefulSet with owners and pods.
func (r *Recreator) canSharePods() bool {
	return r.Desired.Is("StatefulSet.apps") && r.Pods != nil && len(r.old.Object.GetOwnerReferences()) > 0 && hasPods(asStatefulSet(r.old.Object))
}

// sharePods makes the old set's owners owners of its pods too, in place of any from an earlier attempt. It skips a
// pod that would not go with the set, or that the caller may not patch.
func (r *Recreator) sharePods(ctx context.Context) error {
	owners := plainOwners(r.old.Object)
	pods, _, err := r.listPods(ctx, r.old.Object)
	for _, pod := range pods {
		others := otherOwners(pod)
		if !isOwnedBy(pod, r.old.Object.GetUID()) || len(others) > 0 && !isShared(pod) || slices.Equal(others, owners) {
			continue
		}
		// The version keeps a slow process from adding a reference after a faster one has finished.
		if err := r.applyOwners(ctx, pod, pod.GetResourceVersion(), owners); err != nil && !refusal.Is(err) {
			return err
		}
	}
	return err
}

// unsharePods undoes sharePods. A refusal is an error here, since a pod that kept the reference would outlive its set.
func (r *Recreator) unsharePods(ctx context.Context, set object.Object) error {
	pods, _, err := r.listPods(ctx, set)
	for _, pod := range pods {
		if isShared(pod) && err == nil {
			if err = r.applyOwners(ctx, pod, "", nil); refusal.IsRace(err) {
				err = nil // the pod has gone
			}
		}
	}
	if err != nil {
		return fmt.Errorf("remove its owners from its pods: %w", err)
	}
	return nil
}

func otherOwners(pod object.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(pod.GetOwnerReferences()), func(ref metav1.OwnerReference) bool { return ref.Controller != nil && *ref.Controller })
}

// isShared does not go by managedFields alone, since a restore may bring those back without the references.
func isShared(pod object.Object) bool {
	return len(otherOwners(pod)) > 0 && slices.ContainsFunc(pod.GetManagedFields(), ownership.IsRecreator)
}

// applyOwners leaves the pod's other references as they are. The UID keeps it from reaching or creating a namesake.
func (r *Recreator) applyOwners(ctx context.Context, pod object.Object, version string, owners []metav1.OwnerReference) error {
	body := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod"}}
	body.SetName(pod.GetName())
	body.SetOwnerReferences(owners)
	to := server.Server{Client: r.Pods, Like: pod}
	_, err := to.Patch(ctx, types.ApplyPatchType, server.WithPreconditions(body.Object, pod.GetUID(), version), metav1.PatchOptions{FieldManager: ownership.Recreator})
	return err
}

// noteRevision records the old set's latest revision, if the caller may read it and the controller will not prune it.
func (r *Recreator) noteRevision(ctx context.Context) error {
	if !r.Desired.Is("StatefulSet.apps") || r.Revisions == nil {
		return nil
	}
	old := asStatefulSet(r.old.Object)
	if limit := old.Spec.RevisionHistoryLimit; old.Status.UpdateRevision == "" || limit != nil && *limit == 0 && !isAtRest(old) {
		return nil
	}
	revision, err := r.Revisions.Get(ctx, old.Status.UpdateRevision, metav1.GetOptions{})
	if err == nil && isOwnedBy(revision, old.UID) {
		r.set.Revision = revision.GetName()
	} else if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// discardIfDeleted ends a Replace whose absent set someone has deleted with its dependents, which is never our doing.
// It deletes no pod: where those leave a doubt, a person must choose. Without the right to get the revision, the set comes back.
func (r *Recreator) discardIfDeleted(ctx context.Context) (discarded bool, _ error) {
	if r.set.Revision == "" || r.Revisions == nil {
		return false, nil
	}
	switch revision, err := r.Revisions.Get(ctx, r.set.Revision, metav1.GetOptions{}); {
	case apierrors.IsForbidden(err):
		return false, nil
	case err != nil && !absence.Proven(err, r.set.Revision):
		return false, fmt.Errorf("look for the revision %s: %w", r.set.Revision, absence.Doubt(err))
	case err == nil && revision.GetDeletionTimestamp() == nil:
		return false, r.checkReleased(revision)
	}
	pods, _, err := r.listPods(ctx, r.old.Object)
	if err != nil {
		return false, err
	}
	for _, pod := range pods {
		// A pod without an owner has outlived the set too, so the revision was lost in some other way.
		if err := r.checkReleased(pod); err != nil || len(pod.GetOwnerReferences()) == 0 {
			return false, err
		}
	}
	if len(pods) > 0 { // sharePods may have kept them through a delete, or only the revision was lost
		return false, fmt.Errorf("the last set of this name has gone with its revision during a recreation, but %d of its pods remain; "+
			"delete them to start afresh, or remove their owner references to get that set back", len(pods))
	}
	if r.Server.DryRun {
		return true, nil
	}
	return true, r.deleteBackup(ctx, false)
}

// checkReleased returns a race if a set of this name controls obj. That set is back, or the garbage collector is behind.
func (r *Recreator) checkReleased(obj object.Object) error {
	if owner := metav1.GetControllerOfNoCopy(obj); owner != nil && owner.Name == r.old.Object.GetName() {
		return refusal.Race(fmt.Errorf("the garbage collector has yet to take %s from the last set of this name", obj.GetName()))
	}
	return nil
}
