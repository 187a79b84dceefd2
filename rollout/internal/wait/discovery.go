package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// A 404 for a whole resource may mean that its kind is gone. But it may also mean that another
// version serves the kind, or come from a gateway. A wait for deletion tells these apart by asking what the server serves.

// follow is [group.follow], which a wait for deletion repeats in each version that comes to serve the kind.
func (s *Set) follow(ctx context.Context, g *group, where collection) error {
	for asked := sets.New(where.resource.Version); ; asked.Insert(where.resource.Version) {
		c := s.client.Resource(where.resource).Namespace(where.namespace)
		answer := g.follow(ctx, NewClient(c.List, c.Watch))
		if !s.untilDeleted || ctx.Err() != nil || !apierrors.IsNotFound(answer) {
			return answer
		}
		version, err := s.successor(ctx, where)
		if err != nil || asked.Has(version) {
			return cmp.Or(err, absence.Doubt(answer))
		}
		if where.resource.Version = version; version == "" {
			return g.retain(ctx, nil)
		}
	}
}

// successor finds the version that serves a kind after a 404 for its resource. That is "" if
// none does, and the same version if nothing explains the 404. It asks once for all namespaces.
func (s *Set) successor(ctx context.Context, where collection) (string, error) {
	s.successorsMu.Lock()
	defer s.successorsMu.Unlock()
	version, known := s.successors[where.resource]
	if known {
		return version, nil
	}
	err := s.withRetries(ctx, func(ctx context.Context) error {
		mapping, err := s.anyVersion(ctx, where.resource.GroupVersion().WithKind(where.kind))
		if version = where.resource.Version; mapping != nil {
			version = mapping.Resource.Version
		}
		if err != nil || version != where.resource.Version {
			return err
		}
		gone, err := s.isGone(ctx, where.resource, mapping != nil, "")
		if gone {
			version = ""
		}
		return err
	})
	if err == nil {
		s.successors[where.resource] = version
	}
	return version, err
}

// findOrProveAbsent serves an object whose version the mapper does not know. It returns nil if the object is absent.
// It asks for the object first: a server answers 503 for a custom resource until its discovery is complete.
func (s *Set) findOrProveAbsent(ctx context.Context, gvk schema.GroupVersionKind, obj object.Object, discover bool) (*meta.RESTMapping, error) {
	resource, _ := meta.UnsafeGuessKindToResource(gvk)
	_, answer := s.client.Resource(resource).Namespace(obj.GetNamespace()).Get(ctx, obj.GetName(), metav1.GetOptions{})
	var guessedFrom string
	if discover {
		if mapping, err := s.anyVersion(ctx, gvk); mapping != nil || err != nil {
			return mapping, err
		}
		guessedFrom = gvk.Kind // the first object of a kind checks the guess for all
	}
	switch {
	case absence.Proven(answer, obj.GetName()):
		return nil, nil
	case !apierrors.IsNotFound(answer):
		return nil, cmp.Or(answer, errors.New("it exists, but the REST mapper does not know its kind"))
	}
	if gone, err := s.isGone(ctx, resource, false, guessedFrom); gone || err != nil {
		return nil, err
	}
	return nil, absence.Doubt(answer)
}

// anyVersion reads discovery afresh, and returns nil if that has no version of the kind.
func (s *Set) anyVersion(ctx context.Context, gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	meta.MaybeResetRESTMapper(s.mapper)
	mapping, err := s.restMapping(ctx, gvk.GroupKind())
	if meta.IsNoMatchError(err) { // a static mapper may have no preferred version
		mapping, err = s.restMapping(ctx, gvk.GroupKind(), gvk.Version)
	}
	if meta.IsNoMatchError(err) && !s.limits.outage.IsRecent() {
		return nil, nil
	}
	return mapping, err
}

// isGone reports whether a resource that has got a 404 is proven not to exist. A mapper may be static or out of
// date, so the objects that define a resource decide. Where there are none, or they may not be read, the mapper does.
// If the resource's name was guessed from a kind, that kind must have no CRD under another plural.
func (s *Set) isGone(ctx context.Context, resource schema.GroupVersionResource, mapped bool, guessedFrom string) (bool, error) {
	if object.IsBuiltInGroup(resource.Group) {
		return !mapped, nil
	}
	name := resource.GroupResource().String()
	_, err := crds(s.client).Get(ctx, name, metav1.GetOptions{})
	if absence.Proven(err, name) { // an aggregated server may have it
		var service *unstructured.Unstructured
		name = resource.Version + "." + resource.Group
		if service, err = s.client.Resource(apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")).Get(ctx, name, metav1.GetOptions{}); err == nil {
			if server, _, _ := unstructured.NestedFieldNoCopy(service.Object, "spec", "service"); server != nil || guessedFrom == "" {
				return server == nil, nil
			}
			if err = refuseDefinedKind(ctx, crds(s.client), schema.GroupKind{Group: resource.Group, Kind: guessedFrom}); err == nil {
				return true, nil
			}
		}
	}
	if gone := absence.Proven(err, name); gone || apierrors.IsForbidden(err) {
		return gone || !mapped, nil
	}
	return false, absence.Doubt(err)
}

func crds(c dynamic.Interface) dynamic.ResourceInterface {
	return c.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
}

func refuseDefinedKind(ctx context.Context, crds dynamic.ResourceInterface, gk schema.GroupKind) error {
	found, err := workload.List(ctx, crds.List, metav1.ListOptions{}, func(crd *unstructured.Unstructured) bool {
		kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
		_, group, _ := strings.Cut(crd.GetName(), ".")
		return kind == gk.Kind && group == gk.Group
	})
	if len(found) > 0 {
		return fmt.Errorf("the REST mapper does not know its kind, which the CRD %s defines", found[0].GetName())
	}
	return err
}
