package prune

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/absence"
)

// forecast is a copy of a Pruner that works out, before the first delete, what the garbage collector would take.
type forecast struct {
	Pruner
	steps  map[types.UID]*plan.Step                 // of the candidates
	owners map[types.UID]*unstructured.Unstructured // those read so far; nil for one that is absent
}

// keepOwners fills in ownerOf and doomedBy. An owner is kept, and its reference left alone,
// because the operator that set the reference could put it back just before the delete.
func (p *Pruner) keepOwners(ctx context.Context, wanted []*plan.Member) (err error) {
	f := &forecast{*p, map[types.UID]*plan.Step{}, map[types.UID]*unstructured.Unstructured{}}
	f.neededBy, f.removed = maps.Clone(p.neededBy), p.removed.Clone()
	for _, c := range p.candidates {
		uid := c.Listed.GetUID()
		f.steps[uid], f.owners[uid] = c, c.Listed
		if !p.Keeps(c) && uid != "" {
			f.removed.Insert(uid)
		}
	}
	for _, m := range wanted {
		if live := p.live(m); live != nil && err == nil {
			err = f.keep(ctx, &m.Step, live)
		}
	}
	for _, c := range p.candidates {
		stays := f.Keeps(c)
		if !stays && len(c.Listed.GetOwnerReferences()) > 0 {
			reason, _, unknown := f.reasonToKeep(ctx, c, c.Listed)
			stays = reason != "" || unknown != nil
		}
		if stays && err == nil {
			err = f.keep(ctx, c, c.Listed)
		}
	}
	return err
}

// keep notes that an object stays, and keeps the candidates that it would be collected with.
func (f *forecast) keep(ctx context.Context, s *plan.Step, live *unstructured.Unstructured) error {
	f.noteNeeds(s)
	if f.removed.Delete(live.GetUID()).Len() == 0 && s.Listed == nil {
		return nil // A pass that prunes nothing does not read the owners of the wanted members.
	}
	owner, err := f.collectedWith(ctx, live, map[types.UID]*plan.Step{})
	if owner == nil {
		return err
	}
	if owner.Listed == nil {
		f.doomedBy[live.GetUID()] = owner.Describe()
		return nil
	}
	f.ownerOf[owner.Listed.GetUID()] = s.Describe()
	return cmp.Or(f.keep(ctx, owner, owner.Listed), f.keep(ctx, s, live)) // The owner itself may be doomed.
}

// collectedWith returns nil if obj would outlive the prune. Otherwise it returns the nearest candidate among the owners
// of obj and their owners, or else, as a Step without Listed, an owner that is already gone or terminating.
func (f *forecast) collectedWith(ctx context.Context, obj *unstructured.Unstructured, seen map[types.UID]*plan.Step) (nearest *plan.Step, _ error) {
	if nearest, ok := seen[obj.GetUID()]; ok {
		return nearest, nil
	}
	seen[obj.GetUID()] = nil // Owners that form a cycle keep each other.
	for _, ref := range obj.GetOwnerReferences() {
		owner, err := f.owner(ctx, obj.GetNamespace(), ref)
		var cause *plan.Step
		switch {
		case err != nil:
			err = fmt.Errorf("read %s %q, to see whether the %s that it owns would stay: %w", ref.Kind, ref.Name, obj.GetKind(), absence.Doubt(err))
		case owner == nil || owner.GetDeletionTimestamp() != nil && !slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents):
			cause = &plan.Step{GVK: schema.GroupVersionKind{Kind: ref.Kind}, Name: ref.Name}
		case owner.GetDeletionTimestamp() != nil: // It is orphaning its dependents.
		case f.removed.Has(ref.UID):
			cause = f.steps[ref.UID]
		default:
			cause, err = f.collectedWith(ctx, owner, seen)
		}
		if cause == nil {
			return nil, err
		}
		if nearest == nil || nearest.Listed == nil {
			nearest = cause
		}
	}
	seen[obj.GetUID()] = nearest
	return nearest, nil
}

// owner returns the object that a reference in the namespace names, or nil if there is none.
func (f *forecast) owner(ctx context.Context, namespace string, ref metav1.OwnerReference) (owner *unstructured.Unstructured, err error) {
	if owner, ok := f.owners[ref.UID]; ok {
		return owner, nil
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	mapping, err := f.Client.Mapping(ctx, kind)
	if meta.IsNoMatchError(err) {
		mapping, err = f.Client.Locate(ctx, kind)
	}
	switch {
	case mapping == nil:
		return nil, err
	case mapping.Scope.Name() == meta.RESTScopeNameRoot:
		namespace = ""
	case namespace == "": // The garbage collector never takes a cluster-scoped object that has a namespaced owner.
		return &unstructured.Unstructured{}, nil
	}
	err = f.Client.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		owner, err = f.Client.Get(ctx, mapping.Resource, namespace, ref.Name)
		return err
	})
	if owner != nil && owner.GetUID() != ref.UID {
		owner = nil
	}
	f.owners[ref.UID] = owner
	return owner, err
}
