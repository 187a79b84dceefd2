package recreate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/internal/claims"
	"github.com/oarlock-go/oarlock/apply/internal/deletion"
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

// canSharePods reports whether the old object is a StatefulSet with owners and pods.
func (r *Recreator) canSharePods() bool {
	return r.Desired.Is("StatefulSet.apps") && r.Pods != nil && len(r.old.Object.GetOwnerReferences()) > 0 && hasPods(asStatefulSet(r.old.Object))
}

// sharePods makes the old set's owners owners of its pods too.
func (r *Recreator) sharePods(ctx context.Context) error {
	if !r.canSharePods() {
		return nil
	}
	return r.eachPod(ctx, func(pod object.Object) error {
		if len(pod.GetOwnerReferences()) > 1 || !isOwnedBy(pod, r.old.Object.GetUID()) {
			return nil // it would not go with the set
		}
		return r.applyOwners(ctx, pod, plainOwners(r.old.Object))
	})
}

// unsharePods undoes sharePods.
func (r *Recreator) unsharePods(ctx context.Context) error {
	if !r.canSharePods() {
		return nil
	}
	return r.eachPod(ctx, func(pod object.Object) error {
		if !isShared(pod) {
			return nil
		}
		return r.applyOwners(ctx, pod, nil)
	})
}

func isShared(pod object.Object) bool {
	return slices.ContainsFunc(pod.GetManagedFields(), ownership.IsRecreator)
}

// eachPod visits the old set's pods. A caller that may not list them can still replace a set, so that is no error.
func (r *Recreator) eachPod(ctx context.Context, visit func(object.Object) error) error {
	selector, _ := metav1.LabelSelectorAsSelector(asStatefulSet(r.old.Object).Spec.Selector) // the server has validated it
	pods, err := r.List(ctx, "Pod", selector)
	if apierrors.IsForbidden(err) {
		return nil
	}
	for _, pod := range pods {
		if _, isMember := claims.Ordinal(pod.GetName(), r.old.Object.GetName()); isMember && err == nil {
			err = visit(pod)
		}
	}
	return err
}

// applyOwners leaves the pod's other references as they are. The UID keeps it from reaching or creating a namesake.
func (r *Recreator) applyOwners(ctx context.Context, pod object.Object, owners []metav1.OwnerReference) error {
	body := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Pod"}}
	body.SetName(pod.GetName())
	body.SetUID(pod.GetUID())
	body.SetOwnerReferences(owners)
	to := server.Server{Client: r.Pods, Like: pod}
	_, err := to.Apply(ctx, body.Object, ownership.Recreator)
	if refusal.Is(err) || refusal.IsRace(err) || errors.Is(err, refusal.ErrTerminating) {
		return nil // the caller may not patch the pod, or it is going
	}
	return err
}

// noteRevision records the old set's latest revision, if the caller may read it.
func (r *Recreator) noteRevision(ctx context.Context) error {
	if !r.Desired.Is("StatefulSet.apps") || r.Revisions == nil {
		return nil
	}
	name := asStatefulSet(r.old.Object).Status.UpdateRevision
	if name == "" {
		return nil
	}
	revision, err := r.Revisions.Get(ctx, name, metav1.GetOptions{})
	if err == nil && isOwnedBy(revision, r.old.Object.GetUID()) {
		r.set.Revision = name
	} else if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// wasDeleted reports whether the absent set was deleted with its dependents, which is never our doing.
func (r *Recreator) wasDeleted(ctx context.Context) (bool, error) {
	if r.set.Revision == "" || r.Revisions == nil {
		return false, nil
	}
	revision, err := r.Revisions.Get(ctx, r.set.Revision, metav1.GetOptions{})
	if absence.Proven(err, r.set.Revision) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("look for the revision %s: %w", r.set.Revision, absence.Doubt(err))
	}
	if owner := metav1.GetControllerOfNoCopy(revision); owner != nil && owner.Name == r.old.Object.GetName() {
		return false, refusal.Race(errors.New("the garbage collector has yet to take the revisions of the last set of this name"))
	}
	return false, nil
}

// discard ends a Replace whose set someone has deleted. The pods that only sharePods has kept from going with it go now.
func (r *Recreator) discard(ctx context.Context) error {
	err := r.eachPod(ctx, func(pod object.Object) error {
		if !isShared(pod) {
			return nil
		}
		_, err := deletion.Exactly(ctx, r.Pods, pod, metav1.DeleteOptions{})
		return err
	})
	if err != nil {
		return fmt.Errorf("delete the pods of the last set of this name: %w", err)
	}
	return r.deleteBackup(ctx, false)
}
