package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
)

// Undo is rollout.Undo.
func Undo(ctx context.Context, c kubernetes.Interface, obj runtime.Object, toRevision int64, opts ChangeOptions) (Change, error) {
	if toRevision < 0 {
		return Change{}, ErrNegativeRevision
	}
	opts.FieldManager = cmp.Or(opts.FieldManager, "oarlock-undo")
	return change(ctx, c, "undo", obj, WithRevisions(), opts, func(w Workload) ([]operation, error) {
		if w.isPaused() {
			return nil, errPaused
		}
		revisions, err := w.Revisions(ctx)
		if err != nil {
			return nil, err
		}
		target, err := undoTarget(revisions, toRevision)
		switch {
		case err != nil || target.Current:
			return nil, err
		case len(target.Template.Spec.Containers) == 0:
			return nil, fmt.Errorf("revision %d holds no pod template", target.Number)
		case w.Kind != kinds.Deployment:
			return []operation{{"add", "/spec/template", target.stored}}, nil
		}
		return []operation{
			{"add", "/spec/template", target.Template},
			{"add", "/metadata/annotations", restoredAnnotations(w.GetAnnotations(), target.Source.GetAnnotations())},
		}, nil
	})
}

// undoTarget does not simply take the second highest revision, which would go
// back one too far while the controller has not yet recorded the latest spec.
func undoTarget(revisions []Revision, number int64) (Revision, error) {
	for _, r := range slices.Backward(revisions) {
		if number == 0 && !r.Current || number != 0 && r.Number == number {
			return r, nil
		}
	}
	if number == 0 {
		return Revision{}, fmt.Errorf("%w: there is no earlier one", ErrNoRevision)
	}
	return Revision{}, fmt.Errorf("%w: %d is not in the history", ErrNoRevision, number)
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
	case RevisionAnnotation, "deployment.kubernetes.io/revision-history",
		"deployment.kubernetes.io/desired-replicas", "deployment.kubernetes.io/max-replicas",
		corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo:
		return true
	}
	return false
}
