package apply

import (
	"context"
	"errors"

	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
)

// CreateIfAbsent creates desired unless an object of that name exists. One that
// does, even one that appears during the call, is left untouched and reported as
// [Skipped], or as [ErrTerminating] if it is being deleted.
//
// The fields belong to opts.FieldManager, so [CreateOrUpdate] can take over later.
// Adopt and Recreate cannot apply, and are errors.
func CreateIfAbsent[T Object](ctx context.Context, c Client[T], desired T, opts Options) (Result[T], error) {
	server, cached, hook := unwrap(c)
	r, err := engine.NewRequest(server, hook, desired, engine.Options(opts))
	if err != nil {
		return Result[T]{}, err
	}
	if len(opts.Adopt) > 0 || opts.Recreate {
		return Result[T]{}, requestError(r, errors.New("an existing object is left alone, so Options.Adopt and Options.Recreate cannot apply"))
	}
	if err := r.Encode(); err != nil {
		return Result[T]{}, requestError(r, err)
	}
	check := memo.Begin(cached, r)
	defer check.End()
	if check.ExistsInCache() {
		return report(ctx, r.GVK.Kind, check.CachedResult(engine.Skipped), opts.DryRun), nil
	}

	result, err := r.CreateIfAbsent(ctx)
	check.RecordExistence(result, err)
	if err != nil {
		return Result[T]{}, requestError(r, err)
	}
	return report(ctx, r.GVK.Kind, result, opts.DryRun), nil
}
