package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

// ErrNoRevision means that [Undo] has no such revision to go back to, as after
// a first rollout.
var ErrNoRevision = errors.New("no such revision")

// UndoOptions adjusts [Undo].
type UndoOptions struct {
	// ToRevision is a number from [History]. Zero means the highest revision
	// whose template is not the current one.
	ToRevision int64
	// FieldManager becomes the owner of the fields that the undo changes. Empty
	// means "oarlock-undo".
	FieldManager string
	// DryRun is as in [ChangeOptions].
	DryRun bool
}

// Undo gives a Deployment, StatefulSet or DaemonSet the pod template of an
// earlier revision, as "kubectl rollout undo" does. A Deployment also gets back
// that revision's annotations; a paused one is an error. The object may be typed
// or unstructured; only its kind, namespace, name and any UID are used.
//
// If you also server-side apply the workload, your next apply rolls it forward
// again, so change what you apply too. That apply will not remove a field that
// the undo brought back, such as an environment variable, because the undo owns
// it: list "oarlock-undo" in apply.Options.Adopt.
//
// A StatefulSet does not replace a pod that is not ready, even after an undo;
// [Explain] names the pod to delete. Undo needs patch, and what [History] needs.
func Undo(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts UndoOptions) (Change, error) {
	if opts.ToRevision < 0 {
		return Change{}, failure("undo", obj, errNegativeRevision)
	}
	write := ChangeOptions{FieldManager: cmp.Or(opts.FieldManager, "oarlock-undo"), DryRun: opts.DryRun}
	return change(ctx, c, "undo", obj, withRevisions(), write, func(w workload) ([]operation, error) {
		if w.isPaused() {
			return nil, errPaused
		}
		records, err := w.revisions(ctx)
		if err != nil {
			return nil, err
		}
		target, err := undoTarget(records, opts.ToRevision)
		switch {
		case err != nil || target.Current:
			return nil, err
		case len(target.Template.Spec.Containers) == 0:
			return nil, fmt.Errorf("revision %d holds no pod template", target.Number)
		case w.kind != kindDeployment:
			return []operation{{"add", "/spec/template", target.stored}}, nil
		}
		return []operation{
			{"add", "/spec/template", target.Template},
			{"add", "/metadata/annotations", restoredAnnotations(w.GetAnnotations(), target.holder.GetAnnotations())},
		}, nil
	})
}

// undoTarget does not simply take the second highest revision, which would go
// back one too far while the controller has not yet recorded the latest spec.
func undoTarget(records []record, number int64) (record, error) {
	for _, r := range slices.Backward(records) {
		if number == 0 && !r.Current || number != 0 && r.Number == number {
			return r, nil
		}
	}
	if number == 0 {
		return record{}, fmt.Errorf("%w: there is no earlier one", ErrNoRevision)
	}
	return record{}, fmt.Errorf("%w: %d is not in the history", ErrNoRevision, number)
}

// restoredAnnotations takes the annotations that the controller copied to the
// ReplicaSet, except for bookkeeping, which stays as it is on the Deployment.
func restoredAnnotations(deployment, replicaSet map[string]string) map[string]string {
	restored := map[string]string{}
	for key, value := range replicaSet {
		if !isBookkeeping(key) {
			restored[key] = value
		}
	}
	for key, value := range deployment {
		if isBookkeeping(key) {
			restored[key] = value
		}
	}
	return restored
}

func isBookkeeping(annotation string) bool {
	switch annotation {
	case revisionAnnotation, "deployment.kubernetes.io/revision-history",
		"deployment.kubernetes.io/desired-replicas", "deployment.kubernetes.io/max-replicas",
		corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo:
		return true
	}
	return false
}
