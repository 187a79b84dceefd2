package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
)

// maxAttempts bounds the retries of a change that conflicts with other writers.
const maxAttempts = 5

// ChangeOptions is rollout.ChangeOptions.
type ChangeOptions struct {
	FieldManager string
	DryRun       bool
}

// Change is rollout.Change.
type Change struct {
	Object  Object
	Changed bool
}

// operation is one step of a JSON patch. "add" also replaces.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// change reads obj, asks plan for the operations, and sends them on condition
// that the spec is still the one read. A resourceVersion would do for that, but
// during a rollout every status update would defeat it.
func change(ctx context.Context, c kubernetes.Interface, verb string, obj runtime.Object, supported Supported,
	opts ChangeOptions, plan func(Workload) ([]operation, error),
) (Change, error) {
	w, err := Fetch(ctx, c, obj, supported)
	for attempt := 1; err == nil; attempt++ {
		var result Change
		if result, err = w.change(ctx, opts, plan); err == nil {
			if result.Changed {
				klog.FromContext(ctx).V(2).Info("Changed workload", "verb", verb, "kind", w.Kind, "object", klog.KObj(w), "dryRun", opts.DryRun)
			}
			return result, nil
		}
		// A failed "test" operation is Invalid, and so is a bad template. Read again to learn which it was.
		if attempt == maxAttempts || !apierrors.IsInvalid(err) && !apierrors.IsNotFound(err) {
			break
		}
		if live, readErr := Fetch(ctx, c, w.Object, supported); readErr != nil || live.GetGeneration() != w.GetGeneration() {
			w, err = live, readErr
		}
	}
	return Change{}, err
}

func (w Workload) change(ctx context.Context, opts ChangeOptions, plan func(Workload) ([]operation, error)) (Change, error) {
	if w.GetDeletionTimestamp() != nil {
		return Change{}, fmt.Errorf("%w: it is terminating", ErrDeleted)
	}
	operations, err := plan(w)
	if err != nil || len(operations) == 0 {
		return Change{Object: w.Object}, err
	}
	if w.GetUID() != "" {
		operations = append(operations, operation{"test", "/metadata/uid", w.GetUID()})
	}
	if w.GetGeneration() != 0 {
		operations = append(operations, operation{"test", "/metadata/generation", w.GetGeneration()})
	}
	data, err := json.Marshal(operations)
	if err != nil {
		return Change{}, err
	}
	patchOpts := metav1.PatchOptions{FieldManager: cmp.Or(opts.FieldManager, "oarlock-rollout")}
	if opts.DryRun {
		patchOpts.DryRun = []string{metav1.DryRunAll}
	}
	patched, err := w.patch(ctx, data, patchOpts)
	return Change{Object: patched, Changed: true}, err
}

func (w Workload) patch(ctx context.Context, data []byte, opts metav1.PatchOptions) (Object, error) {
	apps, namespace, name := w.Client.AppsV1(), w.GetNamespace(), w.GetName()
	switch w.Kind {
	case kinds.StatefulSet:
		return apps.StatefulSets(namespace).Patch(ctx, name, types.JSONPatchType, data, opts)
	case kinds.DaemonSet:
		return apps.DaemonSets(namespace).Patch(ctx, name, types.JSONPatchType, data, opts)
	}
	return apps.Deployments(namespace).Patch(ctx, name, types.JSONPatchType, data, opts)
}

func (w Workload) isPaused() bool {
	d, ok := w.Object.(*appsv1.Deployment)
	return ok && d.Spec.Paused
}
