package workload

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

// Pause is rollout.Pause.
func Pause(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	return change(ctx, c, "pause", obj, deploymentsOnly(), opts, func(w Workload) ([]operation, error) {
		if w.isPaused() {
			return nil, nil
		}
		return []operation{{"add", "/spec/paused", true}}, nil
	})
}

// Resume is rollout.Resume.
func Resume(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	return change(ctx, c, "resume", obj, deploymentsOnly(), opts, func(w Workload) ([]operation, error) {
		if !w.isPaused() {
			return nil, nil
		}
		return []operation{{"add", "/spec/paused", false}}, nil
	})
}
