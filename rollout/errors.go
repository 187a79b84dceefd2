package rollout

import (
	"fmt"

	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

var (
	// ErrFailed means that a rollout has failed.
	ErrFailed = workload.ErrFailed
	// ErrDeleted means that an object is gone, is being deleted, or has been
	// replaced by another of its name.
	ErrDeleted = workload.ErrDeleted
	// ErrNoRevision means that [Undo] has no such revision to go back to, as after
	// a first rollout.
	ErrNoRevision = workload.ErrNoRevision
)

// objectError names the operation and the object, and wraps the cause.
func objectError(verb string, obj any, cause error) error {
	return fmt.Errorf("%s %s: %w", verb, workload.RefOf(obj), cause)
}
