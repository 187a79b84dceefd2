package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/internal/retry"
)

// maxAttempts spans about seven seconds, which outlasts dozens of writers on one object.
const maxAttempts = 30

// race marks an error as meaning that the object changed after it was read.
type race struct{ error }

func (r race) Unwrap() error { return r.error }

// final marks an error after which the call must not start again.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func isRace(err error) bool {
	if _, ok := errors.AsType[final](err); ok {
		return false
	}
	if _, ok := errors.AsType[race](err); ok {
		return true
	}
	if apierrors.IsConflict(err) {
		return !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
	}
	// A replaced object fails a UID precondition as Invalid.
	details := statusOf(err).Details
	return apierrors.IsAlreadyExists(err) ||
		details != nil && slices.ContainsFunc(details.Causes, func(c metav1.StatusCause) bool { return c.Field == "metadata.uid" })
}

// retryRaces repeats attempt, which must read afresh, while it loses a race with another writer.
func retryRaces[T Object](ctx context.Context, attempt func() (Result[T], error)) (Result[T], error) {
	backoff := retry.Backoff{Initial: 2 * time.Millisecond, Max: 200 * time.Millisecond}
	for n := 1; ; n++ {
		if err := ctx.Err(); err != nil {
			return Result[T]{}, err
		}
		result, err := attempt()
		if err == nil || !isRace(err) {
			return result, err
		}
		if n == maxAttempts {
			return Result[T]{}, fmt.Errorf("another writer got in first %d times: %w", n, err)
		}
		retry.Sleep(ctx, backoff.Delay(nil))
	}
}

// statusOf returns the zero Status for an error that is not the server's.
func statusOf(err error) metav1.Status {
	status, _ := retry.Status(err)
	return status
}

// A step that must not be left half done is retried for stepTimeout.
const (
	stepTimeout    = 30 * time.Second
	attemptTimeout = 20 * time.Second // leaves time for another attempt if a request gets no answer
)

// persist repeats attempt until it returns nil or stepTimeout has passed, whether or
// not ctx has ended. It returns the last attempt's error. If refusalIsFinal is set, it
// stops at a refusal, unless that is the passing one of a server that is starting.
func persist(ctx context.Context, refusalIsFinal bool, attempt func(context.Context) error) (last error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	budget := retry.Budget{Limit: stepTimeout, MaxDelay: time.Second}
	_ = budget.Do(ctx, func() error {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		err := attempt(attemptCtx)
		if err == nil || last == nil || ctx.Err() == nil {
			last = err // an attempt that the deadline cut short would hide the real cause
		}
		if err == nil || refusalIsFinal && isRefusal(err) {
			return err
		}
		return retry.Transient(err)
	})
	return last
}

// isRefusal reports whether the server has judged the request itself, and said no.
func isRefusal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}
