package wait

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// mapping finds the resource of obj, in the first version seen of its kind. In a
// wait for deletion it is nil for a kind that is not served.
func (s *set) mapping(ctx context.Context, obj workload.Object) (*meta.RESTMapping, error) {
	gvk := workload.KindOf(obj)
	if gvk.Version == "" && !object.IsNil(s.opts.Scheme) {
		registered, _, err := s.opts.Scheme.ObjectKinds(obj)
		if err != nil {
			return nil, err
		}
		gvk = registered[0]
	}
	if gvk.Version == "" || gvk.Kind == "" {
		return nil, errors.New("its kind is unknown: set apiVersion and kind, or the option Scheme")
	}
	mapping, known := s.mappings[gvk.GroupKind()]
	if mapping != nil {
		return mapping, nil
	}
	err := s.withRetries(ctx, func(ctx context.Context) (err error) {
		if !known {
			mapping, err = s.discover(ctx, gvk)
		}
		if err != nil || mapping != nil {
			return err
		}
		return s.confirmAbsent(ctx, gvk, obj)
	})
	s.mappings[gvk.GroupKind()] = mapping
	return mapping, err
}

// withRetries repeats a step of discovery while its error may pass.
func (s *set) withRetries(ctx context.Context, step func(context.Context) error) error {
	var lastErr error
	for pacer := s.limits.NewPacer(); ; {
		err := s.limits.Request(ctx, pacer, step)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return interrupted(ctx, "its resource was not found yet", lastErr)
		}
		delay, lasting := pacer.Failed(err)
		if lasting || !retry.IsTransient(err) && !retry.IsLasting(err) && !s.limits.ServerMayBeStarting() {
			return err
		}
		if lastErr = err; !retry.Sleep(ctx, delay) {
			return interrupted(ctx, "its resource was not found yet", lastErr)
		}
	}
}

func (s *set) discover(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	mapper := meta.ToRESTMapperWithContext(s.mapper)
	mapping, err := mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
	switch {
	case !meta.IsNoMatchError(err):
		return mapping, err
	case s.opts.UntilDeleted:
		return s.discoverAnyVersion(ctx, gvk.GroupKind())
	}
	// The kind may be newer than the mapper's cache.
	meta.MaybeResetRESTMapper(s.mapper)
	return mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
}

// discoverAnyVersion serves a wait for deletion, since an object outlives the version
// in which it was written. It returns nil if no version is served.
func (s *set) discoverAnyVersion(ctx context.Context, gk schema.GroupKind) (*meta.RESTMapping, error) {
	meta.MaybeResetRESTMapper(s.mapper)
	mapping, err := meta.ToRESTMapperWithContext(s.mapper).RESTMappingWithContext(ctx, gk)
	if meta.IsNoMatchError(err) && !s.limits.ServerMayBeStarting() {
		return nil, nil
	}
	return mapping, err
}

// successor finds the version that serves a kind after the server has answered 404 for
// resource. It returns nil if there is none. Discovery is read once for all namespaces.
func (s *set) successor(ctx context.Context, gk schema.GroupKind, resource schema.GroupVersionResource) (*meta.RESTMapping, error) {
	s.successorsMu.Lock()
	defer s.successorsMu.Unlock()
	mapping, known := s.successors[resource]
	if known {
		return mapping, nil
	}
	err := s.withRetries(ctx, func(ctx context.Context) (err error) {
		mapping, err = s.discoverAnyVersion(ctx, gk)
		return err
	})
	if err == nil {
		s.successors[resource] = mapping
	}
	return mapping, err
}

// confirmAbsent asks the server for an object of a kind that the mapper does not know. The
// kind may exist all the same, as when its APIService is down or the mapper is static.
func (s *set) confirmAbsent(ctx context.Context, gvk schema.GroupVersionKind, obj workload.Object) error {
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	_, err := s.client.Resource(resource).Namespace(obj.GetNamespace()).Get(ctx, obj.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err == nil:
		return errors.New("it exists, but the REST mapper does not know its kind")
	}
	return err
}
