package recreate

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// The StatefulSet controller goes on working while a set is replaced. These steps keep it from doing harm.

var errUnobserved = errors.New("the StatefulSet controller has not yet seen the set")

// await reads the set until check no longer gives a transient error.
func (r *Recreator) await(ctx context.Context, check func(context.Context, *appsv1.StatefulSet) error) (obj object.Object, _ error) {
	budget := retry.Budget{Limit: server.StepTimeout, MaxDelay: time.Second}
	err := budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		if obj, err = r.Server.Get(ctx); err != nil {
			return raceIfGone(r.Server, err)
		}
		return check(ctx, asStatefulSet(obj))
	})
	return obj, err
}

// observed is a check that the set's status is about that generation or a later one.
func observed(generation int64) func(context.Context, *appsv1.StatefulSet) error {
	return func(_ context.Context, set *appsv1.StatefulSet) error {
		if set.Status.ObservedGeneration < min(generation, set.Generation) {
			return retry.Transient(errUnobserved)
		}
		return nil
	}
}

// adopted is a check that the set has no pod left to adopt, as it may just after a recreation.
// If the controller adopted one during the orphan delete, the garbage collector would delete that pod.
func (r *Recreator) adopted(ctx context.Context, set *appsv1.StatefulSet) error {
	if set.Spec.Replicas == nil || set.Status.Replicas >= *set.Spec.Replicas {
		return nil
	}
	// The set may lack pods for good, which only the pods can tell.
	pods, known, err := r.listPods(ctx, set)
	if !known && time.Since(set.CreationTimestamp.Time) <= time.Minute {
		return retry.Transient(errors.New("the set is new and may still be adopting pods; call again in a minute, or with a client that may list pods"))
	}
	for _, pod := range pods {
		if metav1.GetControllerOfNoCopy(pod) == nil {
			return retry.Transient(fmt.Errorf("the set has yet to adopt the pod %s", pod.GetName()))
		}
	}
	return err
}

// deletesClaims reports whether content is that of a StatefulSet whose claims go with it.
func (r *Recreator) deletesClaims(content map[string]any) bool {
	policy, _, _ := unstructured.NestedString(content, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return policy == "Delete" && r.Desired.Is("StatefulSet.apps") && fakes.FromRealServer(r.old.Object)
}

// retainClaims returns the old object in the state in which it may be deleted. An orphan delete alone is not safe under
// "whenDeleted: Delete": a controller that is creating a pod gives that pod's claims their reference back, and the
// garbage collector then deletes them. So the controller must first have seen "Retain". The backup has the real policy.
func (r *Recreator) retainClaims(ctx context.Context) (*plan.Live, error) {
	if !r.deletesClaims(r.old.Content) {
		return r.old, nil
	}
	obj, err := r.setWhenDeleted(ctx, r.old.Object, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	if err != nil {
		return nil, raceIfGone(r.Server, err)
	}
	if _, err := r.await(ctx, observed(obj.GetGeneration())); err != nil {
		return nil, fmt.Errorf("not recreated, since its claims are not yet safe from the garbage collector: %w", err)
	}
	return plan.NewLive(obj, r.Manager)
}

// setWhenDeleted also sets the stage that says that the policy may not be the real one.
func (r *Recreator) setWhenDeleted(ctx context.Context, obj object.Object, policy appsv1.PersistentVolumeClaimRetentionPolicyType) (object.Object, error) {
	patch := server.WithPreconditions(map[string]any{
		"metadata": map[string]any{"annotations": map[string]any{annotation: retaining}},
		"spec":     map[string]any{"persistentVolumeClaimRetentionPolicy": map[string]any{"whenDeleted": string(policy)}},
	}, "", obj.GetResourceVersion())
	return r.Server.Patch(ctx, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: ownership.Recreator})
}
