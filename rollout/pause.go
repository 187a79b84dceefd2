package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

// Pause stops a Deployment's rollout where it is, as "kubectl rollout pause"
// does. Pausing a paused one changes nothing, and is no error. The object may be
// typed or unstructured; only its kind, namespace, name and any UID are used.
//
// The pause outlasts a server-side apply unless that states spec.paused, which
// a typed Deployment does only when it is true. Pause needs get and patch.
func Pause(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	return change(ctx, c, "pause", obj, deploymentsOnly(), opts, func(w workload) ([]operation, error) {
		if w.isPaused() {
			return nil, nil
		}
		return []operation{{"add", "/spec/paused", true}}, nil
	})
}

// Resume is the reverse of [Pause], whoever paused the Deployment. If what you
// apply says "paused: true", the next apply pauses it again.
func Resume(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	return change(ctx, c, "resume", obj, deploymentsOnly(), opts, func(w workload) ([]operation, error) {
		if !w.isPaused() {
			return nil, nil
		}
		return []operation{{"add", "/spec/paused", false}}, nil
	})
}
