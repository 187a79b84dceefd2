package recreate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply/internal/claims"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
)

var errNoClaims = errors.New("the client reaches no claims: use a clientset or apply.ClientFor")

func (r *Recreator) listClaims(ctx context.Context) ([]*corev1.PersistentVolumeClaim, error) {
	if r.Claims == nil {
		return nil, errNoClaims
	}
	objects, err := r.List(ctx, "PersistentVolumeClaim", nil)
	all := make([]*corev1.PersistentVolumeClaim, len(objects))
	for i, obj := range objects {
		if all[i], err = encode.Convert(obj, new(corev1.PersistentVolumeClaim), nil); err != nil {
			return nil, err
		}
	}
	return all, err
}

// resize asks for its template's size for each claim that is too small.
func (r *Recreator) resize(ctx context.Context, own []claims.Claim, dryRun bool) error {
	for _, claim := range own {
		var err error
		switch {
		case !claim.IsTooSmall():
			continue
		case claim.Status.Phase != corev1.ClaimBound:
			err = errors.New("it is not bound; call again once it is, or delete it")
		case !dryRun || fakes.HonorsWriteOptions(claim):
			requests := map[string]any{"requests": map[string]any{"storage": claim.Size.String()}}
			err = r.patchClaim(ctx, claim.PersistentVolumeClaim, map[string]any{"spec": map[string]any{"resources": requests}}, r.Manager.Name, dryRun)
		}
		if err != nil {
			return fmt.Errorf("the claim %s of the template %q cannot grow to %v: %w", claim.Name, claim.Template, &claim.Size, err)
		}
		if !dryRun {
			klog.FromContext(ctx).V(2).Info("Grew a claim", "object", klog.KObj(claim), "size", claim.Size.String())
		}
	}
	return nil
}

// noteOwnedClaims records the claims that go with the old set, and that would not go with the new one, since the
// controller gives a reference only to a claim that has a pod.
func (r *Recreator) noteOwnedClaims(ctx context.Context) error {
	if !r.deletesClaims(r.old.Content) || !r.deletesClaims(r.body) {
		return nil
	}
	all, err := r.listClaims(ctx)
	inUse := slices.DeleteFunc(claims.Of(decodeStatefulSet(r.body), all), func(c claims.Claim) bool { return c.Leftover })
	for _, claim := range all {
		if isOwnedBy(claim, r.old.Object.GetUID()) && !slices.ContainsFunc(inUse, func(c claims.Claim) bool { return c.UID == claim.UID }) {
			r.set.OwnedClaims = append(r.set.OwnedClaims, claim.UID)
		}
	}
	return cmp.Or(err, r.ownClaims(ctx, r.old, true))
}

// ownClaims makes set the owner of the claims that noteOwnedClaims has recorded, unless it is to retain its claims.
func (r *Recreator) ownClaims(ctx context.Context, set *plan.Live, dryRun bool) error {
	if len(r.set.OwnedClaims) == 0 || !r.deletesClaims(set.Content) {
		return nil
	}
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: set.Object.GetName(), UID: set.Object.GetUID(), Controller: new(true)}
	all, err := r.listClaims(ctx)
	for _, claim := range all {
		claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == r.old.Object.GetUID() })
		if err == nil && slices.Contains(r.set.OwnedClaims, claim.UID) && metav1.GetControllerOfNoCopy(claim) == nil {
			metadata := map[string]any{"ownerReferences": append(claim.OwnerReferences, owner)}
			err = r.patchClaim(ctx, claim, map[string]any{"metadata": metadata}, ownership.Recreator, dryRun)
		}
	}
	return err
}

// patchClaim merges fields into the claim, provided that it is as it was read.
func (r *Recreator) patchClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, fields map[string]any, manager string, dryRun bool) error {
	to := server.Server{Client: r.Claims, Like: claim, DryRun: dryRun}
	_, err := to.Patch(ctx, types.MergePatchType, server.WithPreconditions(fields, "", claim.ResourceVersion), metav1.PatchOptions{FieldManager: manager})
	return raceIfGone(&to, err)
}

func isOwnedBy(obj metav1.Object, owner types.UID) bool {
	return slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner })
}
