package engine

import (
	"context"
	"errors"
)

// CreateOrUpdate reads the object, and writes it unless unchanged says that it needs no write.
func (r *Request[T]) CreateOrUpdate(ctx context.Context, unchanged func(*Snapshot[T]) bool) (Result[T], error) {
	return retryRaces(ctx, func() (Result[T], error) {
		live, err := r.read(ctx)
		switch {
		case err != nil:
			return Result[T]{}, err
		case live == nil:
			created, err := r.server.create(ctx, r.Desired.body, r.pinned())
			return Result[T]{Object: created, Action: Created}, err
		case unchanged(live):
			return Result[T]{Object: live.Object, Action: Unchanged}, nil
		}

		desired, live, err := r.releaseStaleController(ctx, live)
		if err != nil {
			return Result[T]{}, err
		}
		result, err := r.update(ctx, desired, live)
		if errors.Is(err, ErrImmutable) {
			result, err = updateAsAdmitted(ctx, r, err)
		}
		if immutable, ok := errors.AsType[*immutableError](err); ok && r.mayRecreate() {
			return recreate(ctx, r, immutable)
		}
		return result, err
	})
}

// CreateIfAbsent creates the object unless it exists.
func (r *Request[T]) CreateIfAbsent(ctx context.Context) (Result[T], error) {
	return retryRaces(ctx, func() (Result[T], error) {
		live, err := r.read(ctx)
		if err != nil {
			return Result[T]{}, err
		}
		if live != nil {
			return Result[T]{Object: live.Object, Action: Skipped}, nil
		}
		created, err := r.server.create(ctx, r.Desired.body, true)
		return Result[T]{Object: created, Action: Created}, err
	})
}

// pinned reports whether a write is right only for the very state that was read.
// Other writes carry no resourceVersion, so that status updates cannot starve them.
func (r *Request[T]) pinned() bool {
	return len(r.Options.IfHasLabels) > 0 || len(r.Desired.initial) > 0 || r.hook.Admit != nil || r.Claim != nil
}

func (r *Request[T]) mayRecreate() bool {
	return r.Options.Recreate && (r.hook.MayRecreate == nil || r.hook.MayRecreate(r.Last.Object))
}

// update applies desired to live, after taking over the fields that it must be able to remove.
func (r *Request[T]) update(ctx context.Context, desired Desired, live *Snapshot[T]) (Result[T], error) {
	entries, err := desired.adoptedEntries(live.State, r.Options.FailOnConflict)
	if err != nil {
		return Result[T]{}, err
	}
	var updated T
	switch {
	case entries != nil && r.Options.DryRun:
		live = &Snapshot[T]{live.Object, live.withEntries(entries)}
		updated, err = r.server.simulateApply(ctx, desired, live)
	case entries != nil:
		if updated, err = r.server.writeEntries(ctx, live.Object, entries); err != nil {
			break
		}
		if live, err = r.Snapshot(updated); err != nil {
			break
		}
		r.Last = live
		fallthrough
	default:
		version := ""
		if r.pinned() {
			version = live.Object.GetResourceVersion()
		}
		updated, err = r.server.apply(ctx, withPreconditions(desired.bodyFor(live.State), live.Object.GetUID(), version))
	}
	if r.server.isObjectNotFound(err) {
		return Result[T]{}, race{err}
	}
	if err != nil {
		return Result[T]{}, recognizeImmutable(err)
	}
	after, err := r.Snapshot(updated)
	return updateResult(updated, changedPaths(live.State, after.State)), err
}
