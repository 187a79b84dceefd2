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
	if mapping, ok := s.mappings[gvk.GroupKind()]; ok {
		return mapping, nil
	}
	var lastErr error
	for pacer := s.limits.NewPacer(); ; {
		var mapping *meta.RESTMapping
		err := s.limits.Request(ctx, pacer, func(ctx context.Context) (err error) {
			mapping, err = s.discover(ctx, gvk, obj)
			return err
		})
		if err == nil {
			s.mappings[gvk.GroupKind()] = mapping
			return mapping, nil
		}
		if ctx.Err() != nil {
			return nil, interrupted(ctx, "its resource was not found yet", lastErr)
		}
		delay, lasting := s.limits.Failed(pacer, err)
		if lasting || !retry.IsTransient(err) && !retry.IsLasting(err) && !s.limits.ServerMayBeStarting() {
			return nil, err
		}
		if lastErr = err; !retry.Sleep(ctx, delay) {
			return nil, interrupted(ctx, "its resource was not found yet", lastErr)
		}
	}
}

func (s *set) discover(ctx context.Context, gvk schema.GroupVersionKind, obj workload.Object) (*meta.RESTMapping, error) {
	mapper := meta.ToRESTMapperWithContext(s.mapper)
	mapping, err := mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
	if meta.IsNoMatchError(err) {
		// The kind may be newer than the mapper's cache.
		meta.MaybeResetRESTMapperWithContext(ctx, mapper)
		mapping, err = mapper.RESTMappingWithContext(ctx, gvk.GroupKind(), gvk.Version)
	}
	if !meta.IsNoMatchError(err) || !s.opts.UntilDeleted {
		return mapping, err
	}
	// The object outlives the version in which it was written.
	if mapping, err = mapper.RESTMappingWithContext(ctx, gvk.GroupKind()); !meta.IsNoMatchError(err) || s.limits.ServerMayBeStarting() {
		return mapping, err
	}
	return nil, s.confirmNotServed(ctx, gvk, obj)
}

// confirmNotServed asks the server, because a mapper also finds no match for a kind
// whose APIService is down.
func (s *set) confirmNotServed(ctx context.Context, gvk schema.GroupVersionKind, obj workload.Object) error {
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
