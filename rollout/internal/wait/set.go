package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/listwatch"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// reportDelay is how long a failure waits for the other groups to be read once,
// so that the report is whole.
const reportDelay = 500 * time.Millisecond

// SetOptions is rollout.WaitAllOptions, and rollout.WaitDeletedOptions.
type SetOptions struct {
	// Each applies to every object that it suits. Its Progress is not used.
	Each     Options
	Progress func(workload.Ref, verdict.Status)
	Scheme   runtime.ObjectTyper
	// UntilDeleted waits for the objects to go.
	UntilDeleted bool
}

// Entry is rollout.Entry.
type Entry struct {
	Ref    workload.Ref
	Status verdict.Status
	Err    error
}

// ForAll is rollout.WaitAll, and rollout.WaitDeleted.
func ForAll[T runtime.Object](ctx context.Context, c dynamic.Interface, mapper meta.RESTMapper, objs []T, opts SetOptions) ([]Entry, error) {
	s := set{
		client: c, mapper: mapper, opts: opts, limits: listwatch.NewLimits(opts.Each.MaxRetryDelay), subresources: newStatusSubresources(),
		mappings: map[schema.GroupKind]*meta.RESTMapping{}, groups: map[collection][]*waiter{},
		successors: map[schema.GroupVersionResource]*meta.RESTMapping{},
	}
	if err := s.validate(); err != nil {
		return nil, fmt.Errorf("wait for %s: %w", text.Count(len(objs), "object"), err)
	}
	for _, obj := range objs {
		if err := s.add(ctx, obj); err != nil {
			return nil, waitError(workload.RefOf(obj), err)
		}
	}
	lastErr := s.run(ctx)
	return s.conclude(ctx, lastErr)
}

// collection is what one watch covers.
type collection struct {
	resource  schema.GroupVersionResource
	namespace string
}

func (where collection) client(c dynamic.Interface) listwatch.Client {
	resource := c.Resource(where.resource).Namespace(where.namespace)
	return listwatch.Client{
		List: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, opts)
		},
		Watch: resource.Watch,
	}
}

// set is the state of one call of ForAll.
type set struct {
	client       dynamic.Interface
	limits       *listwatch.Limits
	subresources *statusSubresources
	mapper       meta.RESTMapper
	opts         SetOptions
	mappings     map[schema.GroupKind]*meta.RESTMapping
	groups       map[collection][]*waiter
	waiters      []*waiter
	callbacks    sync.Mutex

	successorsMu sync.Mutex
	successors   map[schema.GroupVersionResource]*meta.RESTMapping
}

func (s *set) validate() error {
	switch {
	case object.IsNil(s.client):
		return workload.ErrNilClient
	case object.IsNil(s.mapper):
		return errors.New("the REST mapper is nil")
	case s.opts.Each.RequireStatus && object.IsNil(s.opts.Each.Client):
		return errors.New("the option RequireStatus needs Client, to learn which kinds never have a status")
	}
	return s.opts.Each.validate()
}

func (s *set) add(ctx context.Context, item runtime.Object) error {
	obj, ok := item.(workload.Object)
	switch {
	case object.IsNil(item):
		return verdict.ErrNilObject
	case !ok:
		return verdict.ErrNotOneObject
	}
	mapping, err := s.mapping(ctx, obj)
	if err != nil {
		return err
	}
	ref := workload.RefOf(obj)
	if mapping != nil {
		ref.GroupKind = mapping.GroupVersionKind.GroupKind()
		if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			ref.Namespace = ""
		} else if ref.Namespace == "" {
			return workload.ErrNoNamespace
		}
	}
	w, err := newWaiter(obj, s.optionsFor(ref), s.subresources)
	if err != nil {
		return err
	}
	w.ref, w.vanishedIsComplete, w.untilDeleted = ref, true, s.opts.UntilDeleted
	if mapping == nil {
		w.endAsGone()
	} else {
		where := collection{mapping.Resource, ref.Namespace}
		s.groups[where] = append(s.groups[where], w)
	}
	s.waiters = append(s.waiters, w)
	return nil
}

func (s *set) optionsFor(ref workload.Ref) Options {
	opts, explainable := s.opts.Each, kinds.IsExplainable(ref.GroupKind)
	opts.OldPodsGone = opts.OldPodsGone && kinds.ReplacesPods(kinds.Workload(ref.GroupKind))
	opts.Explain, opts.FailFast = opts.Explain && explainable, opts.FailFast && explainable
	if s.opts.Progress != nil {
		opts.Progress = func(status verdict.Status) {
			s.callbacks.Lock()
			defer s.callbacks.Unlock()
			s.opts.Progress(ref, status)
		}
	}
	if s.opts.Each.Check != nil {
		opts.Check = func(obj runtime.Object) (verdict.Status, error) {
			s.callbacks.Lock()
			defer s.callbacks.Unlock()
			return s.opts.Each.Check(obj)
		}
	}
	return opts
}

// run runs every group at once, within the limits, and returns as a group does.
func (s *set) run(ctx context.Context) (lastErr error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running sync.WaitGroup
	var untried atomic.Int64
	untried.Store(int64(len(s.groups)))
	allTried, lastErrs := make(chan struct{}), make(chan error, len(s.groups))
	for where, waiters := range s.groups {
		running.Go(func() {
			tried := sync.OnceFunc(func() {
				if untried.Add(-1) == 0 {
					close(allTried)
				}
			})
			g := newGroup(waiters, s.limits)
			lastErrs <- s.runGroup(ctx, g, where, tried)
			if tried(); g.failed {
				select {
				case <-allTried:
				case <-time.After(reportDelay):
				case <-ctx.Done():
				}
				stop()
			}
		})
	}
	running.Wait()
	for range s.groups {
		lastErr = cmp.Or(lastErr, <-lastErrs)
	}
	return lastErr
}

func (s *set) runGroup(ctx context.Context, g *group, where collection, tried func()) (lastErr error) {
	if s.opts.UntilDeleted {
		return g.settle(ctx, s.followUntilDeleted(ctx, g, where, tried))
	}
	return g.settle(ctx, g.follow(ctx, where.client(s.client), tried))
}
