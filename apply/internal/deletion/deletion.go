// Package deletion is the one way in which apply, children and bundle delete an object. A delete rests on a read from
// the server and is conditional on what that read showed, and only the server's own answer proves an object absent.
package deletion

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// ErrNoEffect is the error for an object that outlives its delete untouched.
var ErrNoEffect = errors.New("the delete was accepted, but the object is still there: a gateway has answered, or the client makes only dry runs")

// Outcome is what became of an object.
type Outcome[T object.Object] struct {
	Last    T    // the last state that was read, if Found
	Found   bool // false if there was nothing to delete
	Deleted bool // it is gone or terminating
}

// If deletes the named object if allow accepts it. The delete is conditional on the very state
// that was accepted, and is retried from a new read if that has changed.
func If[T object.Object](ctx context.Context, c server.TypedClient[T], name string, allow func(live T) bool, opts metav1.DeleteOptions) (Outcome[T], error) {
	return server.RetryRaces(ctx, func() (absent Outcome[T], _ error) {
		live, err := c.Get(ctx, name, metav1.GetOptions{})
		switch {
		case absence.Proven(err, name):
			return absent, nil
		case err != nil:
			return absent, absence.Doubt(err)
		case !allow(live):
			return Outcome[T]{Last: live, Found: true}, nil
		}
		existed, err := Exactly(ctx, c, live, opts)
		if !existed {
			return absent, nil
		}
		return Outcome[T]{Last: live, Found: true, Deleted: err == nil}, err
	})
}

// Exactly deletes the object only if it is still in the state live, and otherwise returns a Conflict.
// A nil error means that the object is gone or terminating. existed is false if it had gone already.
func Exactly[T object.Object](ctx context.Context, c server.TypedClient[T], live T, opts metav1.DeleteOptions) (existed bool, _ error) {
	name := live.GetName()
	if live.GetDeletionTimestamp() != nil && opts.GracePeriodSeconds == nil && opts.PropagationPolicy == nil {
		return true, nil // another request could only undo the propagation that someone else chose
	}
	switch err := c.Delete(ctx, name, Pinned(live, opts)); {
	case absence.Proven(err, name):
		return false, nil
	case err != nil:
		return true, absence.Doubt(server.WithoutValuesOf(live, err))
	case len(opts.DryRun) > 0 || !fakes.FromRealServer(live):
		return true, nil
	}
	// A client takes any answer with status 200 for a success, a gateway's login page too. So a read must confirm it.
	switch now, err := c.Get(ctx, name, metav1.GetOptions{}); {
	case err == nil && now.GetUID() == live.GetUID() && now.GetDeletionTimestamp() == nil:
		return true, ErrNoEffect
	case err != nil && !absence.Proven(err, name):
		return true, fmt.Errorf("confirm the delete: %w", absence.Doubt(err))
	}
	return true, nil
}

// Pinned returns opts with the preconditions that delete obj as it is, and no other state or object of its name.
// Dependents go in the background unless opts says otherwise: the server's own default would orphan a Job's pods.
func Pinned(obj metav1.Object, opts metav1.DeleteOptions) metav1.DeleteOptions {
	opts.Preconditions = &metav1.Preconditions{}
	if uid := obj.GetUID(); uid != "" {
		opts.Preconditions.UID = &uid
	}
	if version := obj.GetResourceVersion(); version != "" {
		opts.Preconditions.ResourceVersion = &version
	}
	opts.PropagationPolicy = cmp.Or(opts.PropagationPolicy, new(metav1.DeletePropagationBackground))
	return opts
}
