package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply/internal/admit"
	"github.com/oarlock-go/oarlock/apply/internal/recreate"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// Action is what a call did or, in a dry run, would do.
type Action string

// The actions. They are decided by the object's content, not by its resourceVersion.
const (
	Created   Action = "Created"   // the object did not exist
	Updated   Action = "Updated"   // its content changed
	Recreated Action = "Recreated" // it was deleted and created again
	Unchanged Action = "Unchanged" // it was already as desired
	Deleted   Action = "Deleted"   // it is gone, or waits only for finalizers or a grace period
	Absent    Action = "Absent"    // there was nothing to delete
	Skipped   Action = "Skipped"   // it was left alone: it exists (CreateIfAbsent), or its labels differ (a delete)
)

// Result is the outcome of a call. It is zero when the call fails.
type Result[T Object] struct {
	// Object is the server's object, and yours to change. After a delete it is
	// the last state seen, and nil if the object was Absent.
	Object T

	Action Action

	// Changed lists sorted field paths, never values, such as spec.replicas or
	// spec.template.spec.containers[name=app].image. For Updated these are the
	// fields that changed, and for Recreated the immutable ones that differed.
	Changed []string

	// Diff has the old and the new value at each path in Changed, if Options.Diff is
	// set. For Recreated it has every change, and not only the immutable ones.
	Diff Diff

	// Overwrote names the other field managers whose values this call replaced or removed, sorted,
	// such as "kubectl-edit". A change of a value that you had set yourself names nobody. Nor does
	// putting back a field that someone had removed, since the server keeps no record of that.
	Overwrote []string

	// Removed lists what other writers had set and this call removed, because the
	// object would have been invalid with it. It maps each field manager to sorted
	// paths. The key "" stands for no manager: a default, or a webhook's addition.
	Removed map[string][]string

	// Warning is empty unless the call did less than you may expect, as when a
	// recreated StatefulSet's existing claims keep their size. It is also logged.
	Warning string
}

// actionOf returns the action of an update.
func actionOf(outcome write.Outcome) Action {
	if len(outcome.Changed) == 0 {
		return Unchanged
	}
	return Updated
}

// report logs what a call has done, and returns it as the call's result.
func report[T Object](ctx context.Context, kind string, action Action, outcome write.Outcome, opts Options) (Result[T], error) {
	level := 2
	if opts.DryRun || action == Unchanged || action == Skipped {
		level = 4
	} else if len(outcome.Removed) > 0 || outcome.Warning != "" {
		level = 0 // a person may have to act
	}
	if logger := klog.FromContext(ctx).V(level); logger.Enabled() && action != Absent {
		if len(outcome.Removed) > 0 {
			logger = logger.WithValues("removed", map[string][]string(outcome.Removed))
		}
		if len(outcome.Overwrote) > 0 {
			logger = logger.WithValues("overwrote", outcome.Overwrote)
		}
		if outcome.Warning != "" {
			logger = logger.WithValues("warning", outcome.Warning)
		}
		logger.Info(string(action), "kind", kind, "object", klog.KObj(outcome.Object), "changed", outcome.Changed, "dryRun", opts.DryRun)
	}
	obj, err := as[T](outcome.Object, nil)
	if err != nil {
		return Result[T]{}, err
	}
	result := Result[T]{Object: obj, Action: action, Changed: outcome.Changed, Overwrote: outcome.Overwrote, Removed: outcome.Removed, Warning: outcome.Warning}
	if opts.Diff {
		result.Diff = newDiff(kind, outcome.Changes)
	}
	return result, nil
}

var (
	// ErrNotOwned means that an existing object lacks Options.IfHasLabels, or is not the child of Options.Owner.
	ErrNotOwned = admit.ErrNotOwned

	// ErrImmutable means that the server refuses to change a field of an existing
	// object. The error is an [ImmutableError], which names the field. See Options.Recreate.
	ErrImmutable = refusal.ErrImmutable

	// ErrTerminating means that the object is being deleted, so call again once it has gone. For a
	// child, it may also mean that the owner is being deleted or has gone, and then no later call helps.
	ErrTerminating = refusal.ErrTerminating
)

// An ImmutableError is [ErrImmutable] with the fields that are at fault, for a
// caller that recreates an object for some changes only.
type ImmutableError struct {
	// Paths lists the fields, sorted, such as spec.selector. Where the server names
	// only "spec", as for a StatefulSet, they are the fields below it that differ and may
	// not change, such as spec.volumeClaimTemplates.
	Paths []string

	err error
}

func (e *ImmutableError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the cause, which is also [ErrImmutable].
func (e *ImmutableError) Unwrap() error { return cmp.Or(e.err, ErrImmutable) }

// withImmutablePaths returns err as an ImmutableError, if cause, which it was made from, names such fields.
func withImmutablePaths(err, cause error) error {
	if paths := refusal.ImmutablePaths(cause); paths != nil {
		return &ImmutableError{Paths: paths, err: err}
	}
	return err
}

// A LostError means that Options.Recreate deleted the object, or may have, and
// could neither create the new one nor put the old one back. The object is
// absent until the next call, which takes the old one's values from their backup.
//
// No way of printing or logging a LostError shows the objects that it holds.
type LostError struct {
	err error
	// These are functions so that a formatter cannot reach the values by reflection.
	previous, replacement func() object.Object
}

func (e *LostError) Error() string { return e.err.Error() }

// Unwrap returns the cause.
func (e *LostError) Unwrap() error { return e.err }

// Previous returns a copy of the old object as it was last read. It has the type of the desired one.
func (e *LostError) Previous() Object { return e.previous() }

// Replacement returns the object that was to be created: a copy of the desired
// one, of the same type, with the old object's values in the Initial fields.
func (e *LostError) Replacement() Object { return e.replacement() }

// fail turns the error of a step into the caller's.
func (c *call) fail(cause error) error {
	err := withImmutablePaths(fmt.Errorf("apply %s: %w", c.describe(), refusal.ExplainPath(cause)), cause)
	if lost, ok := errors.AsType[*recreate.Lost](cause); ok {
		return &LostError{err: retry.Final(err), previous: lost.Previous, replacement: lost.Replacement}
	}
	return err
}
