package apply

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

// A recreation has up to three steps: remove the old object, create the new one,
// and put the old one back. Each is retried for stepTimeout, even after the
// caller's context has ended, because stopping halfway would lose the object.
const (
	stepTimeout    = 30 * time.Second
	attemptTimeout = 20 * time.Second // leaves time for another attempt if a request gets no answer
)

var errCreatedByAnother = errors.New("another writer has created it with other initial values")

// recreate replaces the object that was last read.
func (r *request[T]) recreate(ctx context.Context, cause *immutableError) (Result[T], error) {
	old := r.last
	if holdsData(r.gvk.GroupKind()) {
		return Result[T]{}, fmt.Errorf("%w, and a %s is never recreated, since that destroys data", cause, r.gvk.Kind)
	}
	body := r.replacementFor(old)
	if err := r.validateReplacement(ctx, body, old); err != nil {
		return Result[T]{}, fmt.Errorf("not recreated, since the new object could not be validated: %w", err)
	}
	result := Result[T]{Object: old.object, Action: Recreated, Changed: cause.paths}
	if r.opts.DryRun {
		err := r.delete(ctx, old)
		if apierrors.IsNotFound(err) {
			err = race{err}
		}
		return result, err
	}
	if err := ctx.Err(); err != nil {
		return Result[T]{}, err
	}

	err := r.remove(ctx, old)
	if err == nil {
		result.Object, err = r.createReplacement(ctx, old, body)
	}
	return result, err
}

// replacementFor returns the desired content with old's values in the initial fields.
func (r *request[T]) replacementFor(old *snapshot[T]) map[string]any {
	body := runtime.DeepCopyJSON(r.body)
	for _, path := range r.initial {
		path.Copy(body, old.content)
	}
	return body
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
		return r.validateService(ctx, body, old)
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

func (r *request[T]) delete(ctx context.Context, old *snapshot[T]) error {
	opts := DeleteOptions{DryRun: r.opts.DryRun}
	if r.gvk.GroupKind() == (schema.GroupKind{Group: "apps", Kind: "StatefulSet"}) {
		opts.Propagation = metav1.DeletePropagationOrphan
	}
	return r.server.Delete(ctx, old.object.GetName(), opts.request(old.object, r.guarded()))
}

// remove deletes old and waits until it is gone. A failed delete may still have
// taken effect, so it is a read that decides what happened.
func (r *request[T]) remove(ctx context.Context, old *snapshot[T]) error {
	var accepted, uncertain bool // a delete succeeded; a delete may have
	var refusal error
	err := persist(ctx, func(ctx context.Context) error {
		var deleteErr error
		if !accepted {
			deleteErr = r.delete(ctx, old)
			accepted = deleteErr == nil || apierrors.IsNotFound(deleteErr)
		}
		refused := isRefusal(deleteErr) || apierrors.IsUnauthorized(deleteErr) || apierrors.IsConflict(deleteErr)
		uncertain = uncertain || !refused
		obj, err := r.server.Get(ctx, old.object.GetName(), metav1.GetOptions{})
		remains := err == nil && obj.GetUID() == old.object.GetUID()
		switch {
		case remains && (accepted || obj.GetDeletionTimestamp() != nil):
			accepted = true
			return fmt.Errorf("%w, and still there after %v", ErrTerminating, stepTimeout)
		case refused && (remains || !uncertain):
			refusal = deleteErr
			return nil
		case remains:
			return deleteErr
		case apierrors.IsNotFound(err):
			return nil
		}
		return err
	})
	switch {
	case err == nil:
		return refusal
	case accepted:
		return r.lost(old, fmt.Errorf("the old object was deleted, and no new one has been created: %w", err))
	}
	return r.lost(old, fmt.Errorf("the object may be gone, since its delete got no clear answer: %w", err))
}

// createReplacement creates body where old was, or else puts old back.
func (r *request[T]) createReplacement(ctx context.Context, old *snapshot[T], body map[string]any) (created T, err error) {
	// A Job is never put back, because that would run it again. So a refusal is not final for it.
	restorable := r.gvk.GroupKind() != schema.GroupKind{Group: "batch", Kind: "Job"}
	var taken bool // another writer has created the object first
	_ = persist(ctx, func(ctx context.Context) error {
		if created, err = r.create(ctx, body, true); isRace(err) {
			created, taken, err = r.resume(ctx, old)
		}
		if taken || restorable && isRefusal(err) {
			return nil
		}
		return err
	})
	switch {
	case err == nil:
		return created, nil
	case taken:
		return created, r.lost(old, fmt.Errorf("the old object is gone: %w", err))
	case !restorable:
		return created, r.lost(old, fmt.Errorf("the object is gone: it was deleted, and creating the new one failed: %w", err))
	}
	if restoreErr := r.restore(ctx, old); restoreErr != nil {
		return created, r.lost(old, fmt.Errorf("the object is gone: it was deleted, creating the new one failed: %w; and so did putting the old one back: %w", err, restoreErr))
	}
	return created, fmt.Errorf("the new object could not be created, so the old one was put back: %w", err)
}

// resume continues after a create that found the name in use, by an earlier
// attempt whose answer was lost or by another writer. It reports as taken an
// object that the request may not write, or that lacks old's initial values.
func (r *request[T]) resume(ctx context.Context, old *snapshot[T]) (none T, taken bool, _ error) {
	obj, err := r.server.Get(ctx, old.object.GetName(), metav1.GetOptions{})
	if err != nil {
		return none, false, err
	}
	live, err := r.snapshot(obj)
	if err != nil {
		return none, false, err
	}
	if err := r.admit(obj); err != nil {
		return none, true, err
	}
	if !r.sameInitialValues(old, live) {
		return none, true, errCreatedByAnother
	}
	if r.satisfied(live) {
		return obj, false, nil
	}
	result, err := r.update(ctx, live)
	return result.Object, errors.Is(err, ErrImmutable), err
}

// sameInitialValues reports whether live has each initial value that old had.
func (r *request[T]) sameInitialValues(old, live *snapshot[T]) bool {
	for _, path := range r.initial {
		if value := path.Get(old.content); value != nil && !reflect.DeepEqual(value, path.Get(live.content)) {
			return false
		}
	}
	return true
}

// restore creates old again, with its field ownership.
func (r *request[T]) restore(ctx context.Context, old *snapshot[T]) error {
	previous := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(old.content)}
	previous.SetGroupVersionKind(r.gvk)
	previous.SetManagedFields(old.managers)
	var existing *snapshot[T]
	err := persist(ctx, func(ctx context.Context) error {
		_, err := r.post(ctx, previous.Object, false)
		if err == nil {
			return nil
		}
		// An attempt whose answer was lost may have created it.
		if obj, getErr := r.server.Get(ctx, old.object.GetName(), metav1.GetOptions{}); getErr == nil {
			existing, err = r.snapshot(obj)
		}
		return err
	})
	if err == nil && existing != nil && !r.sameInitialValues(old, existing) {
		return errCreatedByAnother
	}
	return err
}

// lost marks the call as having cost the old object.
func (r *request[T]) lost(old *snapshot[T], err error) error {
	r.deleted = old
	return final{err}
}

func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}

// persist repeats attempt until it returns nil or stepTimeout has passed, whether
// or not ctx has ended. It returns the last attempt's error.
func persist(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	delay := wait.Backoff{Duration: 25 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: time.Second}.DelayFunc()
	for {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(attemptCtx)
		cancel()
		pause := delay()
		if deadline, _ := ctx.Deadline(); err == nil || time.Until(deadline) < 2*pause {
			return err
		}
		time.Sleep(pause)
	}
}
