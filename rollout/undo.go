package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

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
	change, err := workload.Undo(ctx, c, obj, opts.ToRevision, workload.ChangeOptions{FieldManager: opts.FieldManager, DryRun: opts.DryRun})
	return changeResult("undo", obj, change, err)
}
