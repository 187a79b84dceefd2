package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// maxListed bounds the objects that an error's text names, in each of its parts.
const maxListed = 20

// SetOptions is rollout.WaitAllOptions.
type SetOptions struct {
	// Each applies to every object that it suits. Its Progress is not used.
	Each     Options
	Progress func(workload.Ref, verdict.Status)
	Scheme   runtime.ObjectTyper
}

// Entry is rollout.Entry.
type Entry struct {
	Ref    workload.Ref
	Status verdict.Status
	Err    error
}

// ForAll is rollout.WaitAll.
func ForAll[T runtime.Object](ctx context.Context, c dynamic.Interface, mapper meta.RESTMapper, objs []T, opts SetOptions) ([]Entry, error) {
	s := set{mapper: mapper, opts: opts, mappings: map[schema.GroupKind]*meta.RESTMapping{}, groups: map[collection][]*waiter{}}
	if err := s.validate(c); err != nil {
		return nil, fmt.Errorf("wait for %s: %w", text.Count(len(objs), "object"), err)
	}
	for _, obj := range objs {
		if err := s.add(ctx, obj); err != nil {
			return nil, waitError(workload.RefOf(obj), err)
		}
	}
	lastErr := s.run(ctx, c)
	return s.conclude(ctx, lastErr)
}

// collection is what one watch covers.
type collection struct {
	resource  schema.GroupVersionResource
	namespace string
}

func (where collection) client(c dynamic.Interface) Client {
	resource := c.Resource(where.resource).Namespace(where.namespace)
	return Client{
		List: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return resource.List(ctx, opts)
		},
		Watch: resource.Watch,
	}
}

// set is the state of one call of WaitAll.
type set struct {
	mapper    meta.RESTMapper
	opts      SetOptions
	mappings  map[schema.GroupKind]*meta.RESTMapping
	groups    map[collection][]*waiter
	waiters   []*waiter
	callbacks sync.Mutex
}

func (s *set) validate(c dynamic.Interface) error {
	switch {
	case object.IsNil(c):
		return workload.ErrNilClient
	case object.IsNil(s.mapper):
		return errors.New("the REST mapper is nil")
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
	ref := workload.Ref{GroupKind: mapping.GroupVersionKind.GroupKind(), Name: obj.GetName()}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		if ref.Namespace = obj.GetNamespace(); ref.Namespace == "" {
			return workload.ErrNoNamespace
		}
	}
	w, err := newWaiter(obj, s.optionsFor(ref))
	if err != nil {
		return err
	}
	w.ref, w.vanishedIsComplete = ref, true
	where := collection{mapping.Resource, ref.Namespace}
	s.groups[where] = append(s.groups[where], w)
	s.waiters = append(s.waiters, w)
	return nil
}

// mapping finds the resource of obj, in the first version seen of its kind.
func (s *set) mapping(ctx context.Context, obj workload.Object) (*meta.RESTMapping, error) {
	kind := workload.KindOf(obj)
	if kind.Version == "" && !object.IsNil(s.opts.Scheme) {
		kinds, _, err := s.opts.Scheme.ObjectKinds(obj)
		if err != nil {
			return nil, err
		}
		kind = kinds[0]
	}
	if kind.Version == "" || kind.Kind == "" {
		return nil, errors.New("its kind is unknown: set apiVersion and kind, or the option Scheme")
	}
	if mapping, ok := s.mappings[kind.GroupKind()]; ok {
		return mapping, nil
	}
	mapper := meta.ToRESTMapperWithContext(s.mapper)
	mapping, err := mapper.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		// The kind may be newer than the mapper's cache.
		meta.MaybeResetRESTMapperWithContext(ctx, mapper)
		mapping, err = mapper.RESTMappingWithContext(ctx, kind.GroupKind(), kind.Version)
	}
	if err != nil {
		return nil, err
	}
	s.mappings[kind.GroupKind()] = mapping
	return mapping, nil
}

func (s *set) optionsFor(ref workload.Ref) Options {
	kind := kinds.Workload(ref.GroupKind)
	opts := Options{
		Grace:       s.opts.Each.Grace,
		OldPodsGone: s.opts.Each.OldPodsGone && kinds.ReplacesPods(kind),
		Explain:     s.opts.Each.Explain && kind != "",
		FailFast:    s.opts.Each.FailFast && kind != "",
		Client:      s.opts.Each.Client,
	}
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

// run follows every group at once, and returns as watchAll does.
func (s *set) run(ctx context.Context, c dynamic.Interface) (lastErr error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running, untried sync.WaitGroup
	lastErrs := make(chan error, len(s.groups))
	untried.Add(len(s.groups))
	for where, waiters := range s.groups {
		running.Go(func() {
			tried := sync.OnceFunc(untried.Done)
			lastErrs <- watchAll(ctx, where.client(c), waiters, tried)
			tried()
			for _, w := range waiters {
				if w.err != nil {
					// Let every group be read once, so that the report is whole.
					untried.Wait()
					stop()
					return
				}
			}
		})
	}
	running.Wait()
	for range s.groups {
		lastErr = cmp.Or(lastErr, <-lastErrs)
	}
	return lastErr
}

func (s *set) conclude(ctx context.Context, lastErr error) ([]Entry, error) {
	entries := make([]Entry, len(s.waiters))
	var failures []error
	var waiting []string
	for i, w := range s.waiters {
		o := Entry{Ref: w.ref, Status: w.status}
		if w.err != nil {
			o.Err = waitError(w.ref, w.err)
			failures = append(failures, o.Err)
		} else if !w.ended {
			waiting = append(waiting, fmt.Sprintf("%s (%s)", w.ref, w.status))
			lastErr = cmp.Or(lastErr, w.lastErr)
		}
		entries[i] = o
	}
	outstanding := "outstanding: " + listSome(waiting, ", ")
	switch {
	case len(failures) > 0:
		texts := make([]string, len(failures))
		for i, err := range failures {
			texts[i] = err.Error()
		}
		message := listSome(texts, "; ")
		if len(waiting) > 0 {
			message += "; " + outstanding
		}
		return entries, text.Error(errors.Join(failures...), "%s", message)
	case len(waiting) > 0:
		return entries, fmt.Errorf("wait for %s: %w", text.Count(len(s.waiters), "object"), interrupted(ctx, outstanding, lastErr))
	}
	return entries, nil
}

func listSome(items []string, separator string) string {
	if len(items) <= maxListed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxListed], separator), separator, len(items)-maxListed)
}
