package owner

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/admit"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/server"
)

// maxAttempts bounds SetFinalizer. An attempt is repeated only if another writer has changed the finalizers.
const maxAttempts = 30

// isOrdinary is false for an empty name, and for the garbage collector's finalizers.
func isOrdinary(name string) bool {
	return name != "" && name != metav1.FinalizerOrphanDependents && name != metav1.FinalizerDeleteDependents
}

// HasFinalizer goes by the latest state of the owner that this pass has seen. It makes no request.
func (r *Reader) HasFinalizer(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil || r.last.Replaced {
		return slices.Contains(r.Object.GetFinalizers(), name)
	}
	return r.live != nil && slices.Contains(r.live.GetFinalizers(), name)
}

// SetFinalizer adds or removes one finalizer, on the owner as the server has it. It makes no request if HasFinalizer is as wanted.
func (r *Reader) SetFinalizer(ctx context.Context, name string, wanted bool, manager string) error {
	if !isOrdinary(name) {
		return errors.New("the name is empty, or is the garbage collector's")
	}
	if r.HasFinalizer(name) == wanted {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var refused []string // the finalizers on which the last patch was based
	var patchErr error
	for range maxAttempts {
		state, err := r.read(ctx)
		gone := r.live == nil || state.Replaced
		switch {
		case err != nil:
			return errors.Join(patchErr, err)
		case state.Replaced && !state.Terminating: // the caller gave no UID, so the live object may be a namesake
			return r.Err(state)
		case gone && !wanted, !gone && slices.Contains(r.live.GetFinalizers(), name) == wanted:
			return nil
		case wanted && (gone || state.Terminating):
			return admit.OwnerTerminating(r.Owner)
		case patchErr != nil && slices.Equal(refused, r.live.GetFinalizers()): // the server does not say which test of a patch failed
			return patchErr
		}
		var patched apply.Object
		patched, patchErr = r.Cluster.Client(r.Object, r.Namespace).Patch(ctx, r.Name, types.JSONPatchType,
			finalizerPatch(r.live, name, wanted), metav1.PatchOptions{FieldManager: manager})
		if patchErr == nil {
			r.last, r.live = new(Compare(r.Object, patched)), patched
			klog.FromContext(ctx).V(2).Info("Changed a finalizer", "kind", r.Kind.Kind, "object", klog.KObj(patched), "finalizer", name, "added", wanted)
			return nil
		}
		refused, patchErr = r.live.GetFinalizers(), server.WithoutValuesOf(r.live, patchErr)
	}
	return patchErr
}

// finalizerPatch is conditional on live's UID and finalizers. A resourceVersion would let any busy writer delay a
// deletion, and an apply cannot remove a finalizer that Create or Update wrote.
func finalizerPatch(live metav1.Object, name string, wanted bool) []byte {
	const path = "/metadata/finalizers"
	finalizers := slices.DeleteFunc(append([]string{}, live.GetFinalizers()...), func(other string) bool { return other == name })
	if wanted {
		finalizers = append(finalizers, name)
	}
	operations := []encode.Operation{{Op: "test", Path: path, Value: live.GetFinalizers()}, {Op: "add", Path: path, Value: finalizers}}
	if live.GetUID() != "" {
		operations = append(operations, encode.Operation{Op: "test", Path: "/metadata/uid", Value: live.GetUID()})
	}
	patch, _ := json.Marshal(operations) // it holds only strings
	return patch
}
