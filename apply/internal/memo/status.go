package memo

import (
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/internal/object"
)

// StatusCheck is a [Check] for an UpdateStatus. In its entries, Desired is the
// hash of the status that was sent, and Owned that of the whole status that came back.
type StatusCheck[T engine.Object] struct {
	check   Check[T]
	desired Sum
}

// BeginStatus starts a StatusCheck, which must be ended. client may be nil.
func BeginStatus[T engine.Object](client *Client[T], r *engine.Request[T]) *StatusCheck[T] {
	// One manager's status and its other fields are two entries, as they are in managedFields.
	s := &StatusCheck[T]{check: Check[T]{request: r, client: client, manager: r.Options.FieldManager + "\x00status"}}
	if c := &s.check; client != nil {
		c.call = client.Table.Begin(r.Object.GetName())
		c.input = sum(encode.StatusValue(r.Object), r.Options.Adopt)
		c.cached, c.inCache = client.lookup(r.Object.GetName())
		c.inCache = c.inCache && r.AdmitStatus(c.cached) == nil && c.cacheHasSeenOtherManagers()
	}
	return s
}

// End ends the StatusCheck.
func (s *StatusCheck[T]) End() { s.check.End() }

// CachedResult returns a copy of the cached object, for a call that the cache has answered.
func (s *StatusCheck[T]) CachedResult() engine.Result[T] {
	return s.check.CachedResult(engine.Unchanged)
}

// UnchangedInCache reports whether the cached object proves that there is nothing to do.
func (s *StatusCheck[T]) UnchangedInCache() bool {
	c := &s.check
	if !c.inCache {
		return false
	}
	entry, state := c.lookup(c.cached)
	switch {
	case state == Invalidated,
		state == Unseen && len(c.request.Options.Adopt) > 0, // a cache may hide the managers to adopt
		state == Known && !c.cacheHasSeen(entry),
		state == Known && entry.ResourceVersion == "" && entry.Owned != statusSum(c.cached):
		return false
	case state == Known && entry.Input == c.input && entry.ResourceVersion != "" && entry.ResourceVersion == c.cached.GetResourceVersion():
		return true
	}
	plan, err := c.request.PlanStatus(c.cached)
	if err != nil || c.request.MustAdoptStatus(c.cached) || !s.Unchanged(c.cached, plan) {
		return false
	}
	if !c.request.Options.DryRun {
		seen := s.entry(c.cached)
		if state == Known {
			seen.Expires = entry.Expires
		}
		c.call.Observed(c.client.keyOf(c.cached), seen)
	}
	return true
}

// Unchanged reports whether live's status needs no write.
func (s *StatusCheck[T]) Unchanged(live T, plan engine.StatusPlan) bool {
	if s.check.client == nil {
		return plan.Satisfied()
	}
	s.desired = sum(plan.Desired)
	entry, state := s.check.lookup(live)
	return state == Known && entry.UID == live.GetUID() && entry.Desired == s.desired && entry.Owned == statusSum(live) || plan.Satisfied()
}

// Record tells the Table how a call that read the server ended.
func (s *StatusCheck[T]) Record(result engine.Result[T], err error) {
	switch c := &s.check; {
	case c.client == nil || c.request.Options.DryRun:
	case err != nil && c.request.Wrote():
		c.invalidate(result.Object) // the write may have landed
	case err != nil || object.IsNil(result.Object):
	case c.request.Wrote():
		if plan, err := c.request.PlanStatus(result.Object); err == nil {
			s.desired = sum(plan.Desired) // with the transition times that are now stored
		}
		c.call.Wrote(c.client.keyOf(result.Object), s.entry(result.Object))
	default:
		c.call.Observed(c.client.keyOf(result.Object), s.entry(result.Object))
	}
}

func (s *StatusCheck[T]) entry(live T) Entry {
	c := &s.check
	entry := Entry{Manager: c.manager, Input: c.input, Desired: s.desired, UID: live.GetUID(), Owned: statusSum(live), Expires: c.client.expiry()}
	// The entry's resourceVersion is of use only if it moves with the status, which on some fakes it does not.
	last := c.request.Last
	if engine.FromRealServer(live) && (last == nil || last.Object.GetResourceVersion() != live.GetResourceVersion() || statusSum(last.Object) == entry.Owned) {
		entry.ResourceVersion = live.GetResourceVersion()
	} else {
		entry.Content = contentSum(live)
	}
	return entry
}

func statusSum(obj engine.Object) Sum { return sum(encode.StatusValue(obj)) }
