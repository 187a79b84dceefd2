package engine

import (
	"cmp"
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Delete deletes the named object if matches accepts it. The delete is
// conditional on the very state that was accepted, and is retried from a new
// read if that has changed. The action is Deleted, Absent or Skipped.
func Delete[T Object](ctx context.Context, c Client[T], name string, matches func(live T) bool, opts DeleteOptions) (Result[T], error) {
	return retryRaces(ctx, func() (Result[T], error) {
		live, err := c.Get(ctx, name, metav1.GetOptions{})
		if err == nil && !matches(live) {
			return Result[T]{Object: live, Action: Skipped}, nil
		}
		if err == nil && live.GetDeletionTimestamp() == nil {
			err = c.Delete(ctx, name, opts.forObject(live, true))
		}
		if IsUnknownPath(err) && object.IsBuiltInType(reflect.TypeFor[T]()) {
			// A custom resource cannot outlive its kind, but a built-in object may well exist.
			return Result[T]{}, explainPath(err)
		}
		if apierrors.IsNotFound(err) {
			return Result[T]{Action: Absent}, nil
		}
		return Result[T]{Object: live, Action: Deleted}, err
	})
}

// forObject returns the options that delete obj, and no later object of its
// name. If pinned is set, they delete it only at its present resourceVersion.
func (o DeleteOptions) forObject(obj metav1.Object, pinned bool) metav1.DeleteOptions {
	preconditions := &metav1.Preconditions{}
	if uid := obj.GetUID(); uid != "" {
		preconditions.UID = &uid
	}
	if version := obj.GetResourceVersion(); version != "" && pinned {
		preconditions.ResourceVersion = &version
	}
	return metav1.DeleteOptions{
		Preconditions:      preconditions,
		PropagationPolicy:  new(cmp.Or(o.Propagation, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: o.GracePeriodSeconds,
		DryRun:             dryRunOption(o.DryRun),
	}
}
