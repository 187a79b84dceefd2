package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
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

// retryRaces repeats attempt, which must read afresh. Unlike client-go's retry
// package it stops with the context, and goes on once the delay is capped.
func retryRaces[T Object](ctx context.Context, attempt func() (Result[T], error)) (Result[T], error) {
	delay := wait.Backoff{Duration: 2 * time.Millisecond, Factor: 2, Jitter: 1, Steps: maxAttempts, Cap: 200 * time.Millisecond}.DelayFunc()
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
		select {
		case <-ctx.Done():
		case <-time.After(delay()):
		}
	}
}

// statusOf returns the zero Status for an error that is not the server's.
func statusOf(err error) metav1.Status {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status()
	}
	return metav1.Status{}
}
