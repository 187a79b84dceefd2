package apply

import (
	"context"
	"errors"

	"github.com/oarlock-go/oarlock/apply/internal/memo"
)

// CreateIfAbsent creates desired unless an object of that name exists. One that
// does, even one that appears during the call, is left untouched and reported as
// [Skipped], or as [ErrTerminating] if it is being deleted.
//
// The fields belong to opts.FieldManager, so [CreateOrUpdate] can take over later.
// Adopt and Recreate cannot apply, and are errors.
func CreateIfAbsent[T Object](ctx context.Context, c Client[T], desired T, opts Options) (Result[T], error) {
	r, err := newRequest(c, desired, opts)
	if err != nil {
		return Result[T]{}, err
	}
	if len(opts.Adopt) > 0 || opts.Recreate {
		return Result[T]{}, r.fail(errors.New("an existing object is left alone, so Options.Adopt and Options.Recreate cannot apply"))
	}
	if err := r.encode(); err != nil {
		return Result[T]{}, r.fail(err)
	}
	memory := r.recall()
	defer memory.end()
	if cached, ok := memory.present(); ok {
		return r.finish(ctx, Result[T]{Object: cached.DeepCopyObject().(T), Action: Skipped}, nil)
	}

	result, err := retryRaces(ctx, func() (Result[T], error) {
		live, err := r.read(ctx)
		if err != nil {
			return Result[T]{}, err
		}
		if live != nil {
			return Result[T]{Object: live.object, Action: Skipped}, nil
		}
		created, err := r.create(ctx, r.body, true)
		return Result[T]{Object: created, Action: Created}, err
	})
	memory.recordPresence(result, err)
	return r.finish(ctx, result, err)
}

// presence is the manager under which the memo notes only that an object exists.
const presence = ""

// present returns the cached object, unless it may be one that we deleted.
func (m *memory[T]) present() (T, bool) {
	if !m.inCache {
		return m.cached, false
	}
	entry, state := m.lookup(m.cached, presence)
	return m.cached, state == memo.Unseen || state == memo.Known && entry.UID == m.cached.GetUID()
}

func (m *memory[T]) recordPresence(result Result[T], err error) {
	switch {
	case m.call == nil || m.r.opts.DryRun:
	case m.r.wrote:
		m.forget(result.Object)
	case err == nil:
		m.call.Observed(keyOf(result.Object), memo.Entry{Manager: presence, UID: result.Object.GetUID(), Expires: m.r.cache.memo.expiry()})
	}
}
