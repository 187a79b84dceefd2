package apply

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	deletionPoll    = 100 * time.Millisecond
	deletionTimeout = 30 * time.Second
)

// recreate replaces the object that was last read.
func (r *request[T]) recreate(ctx context.Context, cause *immutableError) (Result[T], error) {
	old := r.last
	if holdsData(r.gvk.GroupKind()) {
		return Result[T]{}, fmt.Errorf("%w, and a %s is never recreated, since that destroys data", cause, r.gvk.Kind)
	}
	// The initial fields keep their live values: the caller did not ask for a reset.
	body := runtime.DeepCopyJSON(r.body)
	for _, path := range r.initial {
		path.Copy(body, old.content)
	}
	if err := r.validateReplacement(ctx, body, old); err != nil {
		return Result[T]{}, fmt.Errorf("not recreated, since the server refuses the new object: %w", err)
	}

	opts := DeleteOptions{DryRun: r.opts.DryRun}
	if r.gvk.GroupKind() == (schema.GroupKind{Group: "apps", Kind: "StatefulSet"}) {
		opts.Propagation = metav1.DeletePropagationOrphan
	}
	err := r.server.Delete(ctx, old.object.GetName(), opts.request(old.object, r.guarded()))
	if apierrors.IsNotFound(err) {
		err = race{err}
	}
	result := Result[T]{Object: old.object, Action: Recreated, Changed: cause.paths}
	if err != nil || r.opts.DryRun {
		return result, err
	}
	if err := r.awaitDeletion(ctx, old.object); err != nil {
		return Result[T]{}, err
	}
	if result.Object, err = r.create(ctx, body, true); isRefusal(err) {
		err = r.restore(ctx, old, err)
	}
	return result, err
}

func holdsData(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Namespace", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition.apiextensions.k8s.io":
		return true
	}
	return false
}

func (r *request[T]) validateReplacement(ctx context.Context, body map[string]any, old *snapshot[T]) error {
	if r.gvk.GroupKind() == (schema.GroupKind{Kind: "Service"}) {
		return r.validateService(ctx, body, old.content)
	}
	return r.validateCreate(ctx, body)
}

// validateCreate sends a dry-run create. The server finds the name taken only
// after validation and admission, so AlreadyExists means valid.
func (r *request[T]) validateCreate(ctx context.Context, body map[string]any) error {
	if _, err := r.post(ctx, body, true); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (r *request[T]) awaitDeletion(ctx context.Context, old T) error {
	err := wait.PollUntilContextTimeout(ctx, deletionPoll, deletionTimeout, true, func(context.Context) (bool, error) {
		obj, err := r.server.Get(ctx, old.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return err == nil && obj.GetUID() != old.GetUID(), err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%w, to be recreated by a later call: %w", ErrTerminating, err)
	}
	return err
}

func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}

// restore puts the old content back after a refusal that the dry run did not
// foresee, such as from a quota that filled up meanwhile.
func (r *request[T]) restore(ctx context.Context, old *snapshot[T], refusal error) error {
	previous := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(old.content)}
	previous.SetGroupVersionKind(r.gvk)
	previous.SetManagedFields(old.managers)
	if _, err := r.post(ctx, previous.Object, false); err != nil {
		return fmt.Errorf("deleted, but the new object was refused: %w; putting the old one back failed too: %w", refusal, err)
	}
	return fmt.Errorf("the new object was refused, so the old one was put back: %w", refusal)
}
