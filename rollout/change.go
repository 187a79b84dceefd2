package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// ChangeOptions adjusts [Restart], [Pause] and [Resume].
type ChangeOptions struct {
	// FieldManager becomes the owner of the field written. Empty means
	// "oarlock-rollout".
	FieldManager string
	// DryRun has the server check the change without storing it. Fake
	// clientsets store it all the same.
	DryRun bool
}

// Change is the result of [Undo], [Restart], [Pause] or [Resume].
type Change struct {
	// Object is the server's *appsv1.Deployment, StatefulSet or DaemonSet after
	// the change. Pass it to [Wait].
	Object Object
	// Changed is false if the workload was already as asked, so nothing was written.
	Changed bool
}

// Restart replaces the pods of a Deployment, StatefulSet or DaemonSet by its
// usual update strategy. It stamps the pod template with the annotation that
// "kubectl rollout restart" uses, so each call makes a new revision. A paused
// Deployment is an error. The object may be typed or unstructured; only its
// kind, namespace, name and any UID are used.
//
// A later server-side apply leaves the stamp alone, and so causes no second
// restart. Restart needs get and patch.
func Restart(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	change, err := workload.Restart(ctx, c, obj, workload.ChangeOptions(opts))
	return changeResult("restart", obj, change, err)
}

// Pause stops a Deployment's rollout where it is, as "kubectl rollout pause"
// does. Pausing a paused one changes nothing, and is not an error. The object may be
// typed or unstructured; only its kind, namespace, name and any UID are used.
//
// The pause outlasts a server-side apply unless that states spec.paused, which
// a typed Deployment does only when it is true. Pause needs get and patch.
func Pause(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	change, err := workload.Pause(ctx, c, obj, workload.ChangeOptions(opts))
	return changeResult("pause", obj, change, err)
}

// Resume is the reverse of [Pause], whoever paused the Deployment. If what you
// apply says "paused: true", the next apply pauses it again.
func Resume(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	change, err := workload.Resume(ctx, c, obj, workload.ChangeOptions(opts))
	return changeResult("resume", obj, change, err)
}

func changeResult(verb string, obj runtime.Object, change workload.Change, err error) (Change, error) {
	if err != nil {
		return Change{}, objectError(verb, obj, err)
	}
	return Change{Object: change.Object, Changed: change.Changed}, nil
}
