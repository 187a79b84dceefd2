package apply

import (
	"context"
	"errors"
)

// CreateOrUpdate makes the object on the server what desired says, and does not change desired.
//
// Fields that desired sets converge. Fields that an earlier call set and this
// one does not are removed. Fields that it never set stay, whoever wrote them. A
// repeat reports [Unchanged] and sends no write, except where the server
// defaults or normalizes a value so that it cannot be compared locally: that
// costs one apply that changes nothing, which [Cached] saves.
//
// In a typed object, a zero value that its JSON tag omits counts as not set.
// Status and the metadata that the server sets are ignored. An object from a Get
// works, but then every field in it is one that you set.
//
// A race with another writer is retried for a few seconds. The errors to test
// for are [ErrNotOwned], [ErrImmutable], [ErrTerminating], [LostError] and the server's own.
func CreateOrUpdate[T Object](ctx context.Context, c Client[T], desired T, opts Options) (Result[T], error) {
	r, err := newRequest(c, desired, opts)
	if err != nil {
		return Result[T]{}, err
	}
	memory := r.recall()
	defer memory.end()
	if cached, ok := memory.repeated(); ok {
		return r.finish(ctx, unchangedCopy(cached), nil)
	}

	if err := r.encode(); err != nil {
		return Result[T]{}, r.fail(err)
	}
	if cached, ok := memory.unchangedInCache(); ok {
		return r.finish(ctx, unchangedCopy(cached), nil)
	}

	result, err := retryRaces(ctx, func() (Result[T], error) { return r.converge(ctx, memory) })
	memory.record(result, err)
	return r.finish(ctx, result, err)
}

// converge is one attempt, from a fresh read.
func (r *request[T]) converge(ctx context.Context, memory *memory[T]) (Result[T], error) {
	live, err := r.read(ctx)
	switch {
	case err != nil:
		return Result[T]{}, err
	case live == nil:
		created, err := r.create(ctx, r.body, r.guarded())
		return Result[T]{Object: created, Action: Created}, err
	case memory.unchanged(live):
		return Result[T]{Object: live.object, Action: Unchanged}, nil
	}

	result, err := r.update(ctx, live)
	if errors.Is(err, ErrImmutable) {
		result, err = r.updateAsAdmitted(ctx, err)
	}
	if immutable, ok := errors.AsType[*immutableError](err); ok && r.opts.Recreate {
		return r.recreate(ctx, immutable)
	}
	return result, err
}

func unchangedCopy[T Object](cached T) Result[T] {
	return Result[T]{Object: cached.DeepCopyObject().(T), Action: Unchanged}
}
