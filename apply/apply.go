package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/recreate"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/apply/internal/status"
	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/fakes"
)

// CreateOrUpdate makes the object on the server what desired says, and does not change desired.
//
// Fields that desired sets converge. Fields that an earlier call set and this
// one does not are removed. Fields that it never set stay, whoever wrote them. A
// repeat reports [Unchanged] and sends no write, except where the server
// defaults or normalizes a value so that it cannot be compared locally: that
// costs one apply that changes nothing, which [Cached] saves.
//
// If another writer's field makes the result invalid, such as a second source for
// one of desired's volumes, that field is removed, and no other. [Result].Removed
// names it. If you stop setting a workload's replicas, a count above 1 stays.
//
// In a typed object, a zero value that its JSON tag omits counts as not set.
// Status and the metadata that the server sets are ignored. An object from a Get
// works, but then every field in it is one that you set.
//
// A race with another writer is retried for a few seconds. The errors to test
// for are [ErrNotOwned], [ImmutableError], [ErrTerminating], [LostError] and the server's own.
func CreateOrUpdate[T Object](ctx context.Context, c Client[T], desired T, opts Options) (Result[T], error) {
	call, err := newCall(routeOf(c), desired, opts)
	if err != nil {
		return Result[T]{}, err
	}
	check := call.beginCheck()
	defer check.End()
	if check.IsRepeat() {
		return answerFromCache[T](ctx, call, Unchanged, check.Cached())
	}
	if err := call.encode(); err != nil {
		return Result[T]{}, call.fail(err)
	}
	if check.UnchangedInCache() {
		return answerFromCache[T](ctx, call, Unchanged, check.Cached())
	}

	var action Action
	outcome, err := server.RetryRaces(ctx, func() (outcome write.Outcome, err error) {
		if action, outcome, err = call.converge(ctx, check); err == nil && recreate.IsUnfinished(outcome.Object) {
			outcome.Object, err = call.recreator().Finish(ctx, outcome.Object)
		}
		return outcome, err
	})
	check.Record(outcome.Object, err)
	if err != nil {
		return Result[T]{}, call.fail(err)
	}
	return report[T](ctx, call.server.GVK.Kind, action, outcome, opts)
}

// converge reads the object from the server, and writes it if it needs a write.
func (c *call) converge(ctx context.Context, check *memo.Check) (_ Action, none write.Outcome, _ error) {
	live, err := c.read(ctx)
	if err != nil {
		return "", none, err
	}
	if live != nil && check.Unchanged(live) {
		return Unchanged, write.Outcome{Object: live.Object}, nil
	}
	if err := c.beforeWrite(live); err != nil {
		return "", none, err
	}
	nullsDropped, err := c.writer.ResolveNulls(ctx, &c.desired, live)
	switch {
	case err != nil:
		return "", none, err
	case live == nil:
		outcome, err := c.create(ctx)
		return Created, outcome, err
	case nullsDropped && check.Unchanged(live):
		return Unchanged, write.Outcome{Object: live.Object}, nil
	}
	action, outcome, err := c.update(ctx, live)
	if err != nil {
		return "", none, err
	}
	return action, c.writer.Explain(ctx, outcome, c.desired, live, c.opts.Diff), nil
}

// update writes an existing object, and recreates it if the server forbids the change and the caller allows that.
func (c *call) update(ctx context.Context, live *plan.Live) (Action, write.Outcome, error) {
	if live.Applied == nil && c.mayHaveBackup() && !c.opts.DryRun && fakes.FromRealServer(live.Object) {
		if err := c.recreator().Supersede(ctx, live); err != nil {
			return "", write.Outcome{}, err
		}
	}
	desired, live, err := c.writer.ReleaseStaleController(ctx, c.rules.Child, c.desired, live)
	if err != nil {
		return "", write.Outcome{}, err
	}
	outcome, err := c.writer.Update(ctx, desired, live)
	if refused, ok := errors.AsType[*refusal.Immutable](err); ok {
		outcome, err = c.writer.UpdateAsAdmitted(ctx, c.desired, refused)
	}
	if refused, ok := errors.AsType[*refusal.Immutable](err); ok {
		return c.recreate(ctx, c.writer.Last, refused)
	}
	return actionOf(outcome), outcome, err
}

// CreateIfAbsent creates desired unless an object of that name exists. One that
// does, even one that appears during the call, is left untouched and reported as
// [Skipped], or as [ErrTerminating] if it is being deleted.
//
// The fields belong to opts.FieldManager, so [CreateOrUpdate] can take over later.
// The options that concern an update, such as Adopt and Recreate, have nothing to do.
func CreateIfAbsent[T Object](ctx context.Context, c Client[T], desired T, opts Options) (Result[T], error) {
	call, err := newCall(routeOf(c), desired, opts)
	if err != nil {
		return Result[T]{}, err
	}
	call.opts.Initial, call.opts.IfAbsent = nil, nil // they may be meant for other objects
	if err := call.encode(); err != nil {
		return Result[T]{}, call.fail(err)
	}
	call.opts.Initial = call.desired.AddInitial(slices.Concat(opts.Initial, opts.IfAbsent)) // their values may be in a backup
	check := call.beginCheck()
	defer check.End()
	if check.ExistsInCache() {
		return answerFromCache[T](ctx, call, Skipped, check.Cached())
	}

	var action Action
	call.writer.Pinned = true
	outcome, err := server.RetryRaces(ctx, func() (none write.Outcome, _ error) {
		live, err := call.read(ctx)
		if err != nil {
			return none, err
		}
		if action = Skipped; live != nil {
			return write.Outcome{Object: live.Object}, nil
		}
		if _, err := call.writer.ResolveNulls(ctx, &call.desired, nil); err != nil {
			return none, err
		}
		action = Created
		return call.create(ctx)
	})
	check.RecordExistence(outcome.Object, err)
	if err != nil {
		return Result[T]{}, call.fail(err)
	}
	return report[T](ctx, call.server.GVK.Kind, action, outcome, opts)
}

// UpdateStatus makes the status fields that desired sets what it says, under the
// contract of [CreateOrUpdate]: fields and conditions that you stop setting go,
// other writers' stay, and a repeat sends no write. Of the rest of desired, only
// the name, namespace, UID and resourceVersion are read. If desired has a
// resourceVersion and the object has another, apierrors.IsConflict holds for the error.
//
// Build the status afresh on each call. In an object from a Get, every other
// writer's field is one that you set. If several writers share a list of conditions,
// key it by type (+listType=map, +listMapKey=type). Otherwise the server does not
// record whose each condition is, and so one that you stop setting stays with theirs.
//
// Leave out lastTransitionTime. A condition keeps the stored one for as long as its
// status is the same. At a transition it gets the present time, or the one that you set.
//
// The object is never created. If it is absent, or if desired has a UID and the
// object has another, apierrors.IsNotFound holds for the error. A kind without a
// status subresource gives [errors.ErrUnsupported].
//
// To take over from UpdateStatus or Status().Update, list that code's field manager
// in opts.AdoptOnce. With opts.Owner, the object must be that owner's child already.
// A path below status in opts.Initial or IfAbsent is an error, since it would not be left alone.
func UpdateStatus[T Object](ctx context.Context, c Client[T], desired T, opts Options) (Result[T], error) {
	call, err := newCall(routeOf(c), desired, opts)
	if err != nil {
		return Result[T]{}, err
	}
	fail := func(err error) (Result[T], error) {
		return Result[T]{}, fmt.Errorf("update the status of %s: %w", call.describe(), err)
	}
	for _, text := range slices.Concat(opts.Initial, opts.IfAbsent) {
		if path, err := fieldset.ParsePath(text); err != nil || path.Root() == "status" {
			return fail(fmt.Errorf("every status field that you set is written, so the path %q in Options.Initial or IfAbsent cannot apply", text))
		}
	}
	request := &status.Request{Writer: &call.writer, Rules: &call.rules}
	check := memo.BeginStatus(call.route.cache, request)
	defer check.End()
	if check.UnchangedInCache() {
		return answerFromCache[T](ctx, call, Unchanged, check.Cached())
	}

	outcome, err := request.Update(ctx, check.Unchanged)
	check.Record(outcome.Object, err)
	if err != nil {
		return fail(err)
	}
	return report[T](ctx, call.server.GVK.Kind, actionOf(outcome), outcome, opts)
}
