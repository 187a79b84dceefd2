package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// mostListed bounds the objects that an error's text names, in each of its parts.
const mostListed = 20

// collection is what one watch covers.
type collection struct {
	resource  schema.GroupVersionResource
	namespace string
}

// set is the state of one call of WaitAll.
type set struct {
	mapper    meta.RESTMapper
	opts      WaitAllOptions
	mappings  map[schema.GroupKind]*meta.RESTMapping
	groups    map[collection][]*follower
	followers []*follower
	callbacks sync.Mutex
}

func (s *set) validate(c dynamic.Interface) error {
	switch {
	case isNil(c):
		return errNilClient
	case isNil(s.mapper):
		return errors.New("the REST mapper is nil")
	}
	return s.optionsFor(Ref{GroupKind: schema.GroupKind{Group: "apps", Kind: kindDeployment}}).validate()
}

func (s *set) add(ctx context.Context, item runtime.Object) error {
	obj, ok := item.(Object)
	switch {
	case isNil(item):
		return errNilObject
	case !ok:
		return errNotOneObject
	}
	mapping, err := s.mapping(ctx, obj)
	if err != nil {
		return err
	}
	ref := Ref{GroupKind: mapping.GroupVersionKind.GroupKind(), Name: obj.GetName()}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		if ref.Namespace = obj.GetNamespace(); ref.Namespace == "" {
			return errNoNamespace
		}
	}
	f, err := newFollower(obj, s.optionsFor(ref))
	if err != nil {
		return err
	}
	f.ref, f.excusesVanished = ref, true
	where := collection{mapping.Resource, ref.Namespace}
	s.groups[where] = append(s.groups[where], f)
	s.followers = append(s.followers, f)
	return nil
}

// mapping finds the resource of obj, in the first version seen of its kind.
func (s *set) mapping(ctx context.Context, obj Object) (*meta.RESTMapping, error) {
	kind := kindOf(obj)
	if kind.Version == "" && !isNil(s.opts.Scheme) {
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

func (s *set) optionsFor(ref Ref) WaitOptions {
	kind := workloadKind(ref.GroupKind)
	opts := WaitOptions{
		Grace:       s.opts.Grace,
		OldPodsGone: s.opts.OldPodsGone && replacesPods(kind),
		Explain:     s.opts.Explain && kind != "",
		FailFast:    s.opts.FailFast && kind != "",
		Client:      s.opts.Client,
	}
	if s.opts.Progress != nil {
		opts.Progress = func(status Status) {
			s.callbacks.Lock()
			defer s.callbacks.Unlock()
			s.opts.Progress(ref, status)
		}
	}
	if s.opts.Check != nil {
		opts.Check = func(obj runtime.Object) (Status, error) {
			s.callbacks.Lock()
			defer s.callbacks.Unlock()
			return s.opts.Check(obj)
		}
	}
	return opts
}

// run follows every group at once, and returns as follow does.
func (s *set) run(ctx context.Context, c dynamic.Interface) (trouble error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running, untried sync.WaitGroup
	troubles := make(chan error, len(s.groups))
	untried.Add(len(s.groups))
	for where, followers := range s.groups {
		running.Go(func() {
			tried := sync.OnceFunc(untried.Done)
			troubles <- follow(ctx, c.Resource(where.resource).Namespace(where.namespace), followers, tried)
			tried()
			for _, f := range followers {
				if f.err != nil {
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
		trouble = cmp.Or(trouble, <-troubles)
	}
	return trouble
}

func (s *set) conclude(ctx context.Context, trouble error) (Report, error) {
	report := Report{Entries: make([]Entry, len(s.followers))}
	var failures []error
	var waiting []string
	for i, f := range s.followers {
		o := Entry{Ref: f.ref, Status: f.status}
		if f.err != nil {
			o.Err = fmt.Errorf("wait for %s: %w", f.ref, f.err)
			failures = append(failures, o.Err)
		} else if !f.ended {
			waiting = append(waiting, fmt.Sprintf("%s (%s)", f.ref, f.status))
			trouble = cmp.Or(trouble, f.trouble)
		}
		report.Entries[i] = o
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
		return report, worded(errors.Join(failures...), "%s", message)
	case len(waiting) > 0:
		return report, fmt.Errorf("wait for %s: %w", text.Count(len(s.followers), "object"), interrupted(ctx, outstanding, trouble))
	}
	return report, nil
}

func listSome(items []string, separator string) string {
	if len(items) <= mostListed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:mostListed], separator), separator, len(items)-mostListed)
}
