package wait

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// reportDelay is how long a failure waits for the other groups to be read once,
// so that the report is whole.
const reportDelay = 500 * time.Millisecond

// A Set is the waiters of one call, whose objects may be of any kinds.
type Set struct {
	client       dynamic.Interface
	mapper       meta.RESTMapper
	limits       *limits
	untilDeleted bool

	mappings     map[schema.GroupKind]*meta.RESTMapping
	groups       map[collection][]Waiter
	successorsMu sync.Mutex
	successors   map[schema.GroupVersionResource]string
}

// NewSet makes an empty set. With untilDeleted, an object also counts as absent if its kind is no longer served.
func NewSet(c dynamic.Interface, mapper meta.RESTMapper, maxRetryDelay time.Duration, untilDeleted bool) *Set {
	return &Set{
		client: c, mapper: mapper, limits: newLimits(maxRetryDelay), untilDeleted: untilDeleted,
		mappings: map[schema.GroupKind]*meta.RESTMapping{}, groups: map[collection][]Waiter{}, successors: map[schema.GroupVersionResource]string{},
	}
}

// collection is what one watch covers.
type collection struct {
	kind      string
	resource  schema.GroupVersionResource
	namespace string
}

// Add takes a waiter, and what [Set.Mapping] gave for its object.
func (s *Set) Add(w Waiter, mapping *meta.RESTMapping) {
	if mapping == nil {
		w.ObserveAbsence()
		return
	}
	where := collection{mapping.GroupVersionKind.Kind, mapping.Resource, w.Key().Namespace}
	s.groups[where] = append(s.groups[where], w)
}

// Run is [One] for all the groups at once, within the limits. The first failure ends them all.
//
// A group stops watching once its waiters have ended, and its objects may change while another group
// is waited for. So all but the last to end are read again, until a round has had to wait for none.
func (s *Set) Run(ctx context.Context) (lastErr error) {
	for first := true; ; first = false {
		last, lastErr := s.round(ctx, first)
		if last == nil {
			return lastErr
		}
		for where, waiters := range s.groups {
			for _, w := range waiters {
				if where != *last && !w.Settled() {
					w.Reopen()
				}
			}
		}
	}
}

// round runs the groups that have an open waiter. If all succeed, it returns the last that had to be waited for, if any.
func (s *Set) round(ctx context.Context, first bool) (_ *collection, lastErr error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running errgroup.Group
	var unlisted sync.WaitGroup
	var last atomic.Pointer[collection]
	var unfinished atomic.Bool
	unlisted.Add(len(s.groups))
	for where, waiters := range s.groups {
		if !slices.ContainsFunc(waiters, isOpen) {
			unlisted.Done()
			continue
		}
		running.Go(func() error {
			g := newGroup(waiters, s.limits, sync.OnceFunc(unlisted.Done))
			lastErr := g.endOnError(ctx, s.follow(ctx, g, where))
			if g.failed || g.open > 0 {
				unfinished.Store(true)
			} else if g.watched || first && g.lastErr != nil { // if every retry counted, a flaky server would cause rounds for ever
				last.Store(&where)
			}
			if g.afterList(); g.failed {
				defer time.AfterFunc(reportDelay, stop).Stop()
				unlisted.Wait()
				stop()
			}
			return lastErr
		})
	}
	if lastErr = running.Wait(); unfinished.Load() {
		return nil, lastErr
	}
	return last.Load(), nil
}

// Mapping finds the resource of obj, in the first version seen of its kind. In a
// wait for deletion it is nil for an object whose kind is not served.
func (s *Set) Mapping(ctx context.Context, gvk schema.GroupVersionKind, obj object.Object) (*meta.RESTMapping, error) {
	mapping, known := s.mappings[gvk.GroupKind()]
	if mapping != nil {
		return mapping, nil
	}
	err := s.withRetries(ctx, func(ctx context.Context) (err error) {
		if !known {
			if mapping, err = s.restMapping(ctx, gvk.GroupKind(), gvk.Version); !meta.IsNoMatchError(err) {
				return err
			}
		}
		if s.untilDeleted {
			mapping, err = s.findOrProveAbsent(ctx, gvk, obj, !known)
		} else {
			meta.MaybeResetRESTMapper(s.mapper) // the kind may be newer than its cache
			mapping, err = s.restMapping(ctx, gvk.GroupKind(), gvk.Version)
		}
		return err
	})
	s.mappings[gvk.GroupKind()] = mapping
	return mapping, err
}

// withRetries repeats a step of discovery while its error may pass.
func (s *Set) withRetries(ctx context.Context, step func(context.Context) error) error {
	var lastErr error
	for pacer := s.limits.newPacer(); ctx.Err() == nil; {
		err := s.limits.request(ctx, pacer, step)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		delay, lasting := pacer.Failed(err)
		if lasting || !retry.IsTransient(err) && !retry.IsLasting(err) && !s.limits.outage.IsRecent() {
			return absence.Doubt(err)
		}
		lastErr = err
		retry.Sleep(ctx, delay)
	}
	return Interrupted(ctx, "its resource was not found yet", lastErr)
}

func (s *Set) restMapping(ctx context.Context, gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	return meta.ToRESTMapperWithContext(s.mapper).RESTMappingWithContext(ctx, gk, versions...)
}
