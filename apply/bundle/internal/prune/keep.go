package prune

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
)

// reasonToKeep says why a candidate must not be deleted, or is empty.
func (p *pruner) reasonToKeep(ctx context.Context, e plan.Entry, live *unstructured.Unstructured) (string, error) {
	switch {
	case !p.Inventory.Owns(live):
		return "it is no longer in this set", nil
	case live.GetDeletionTimestamp() != nil:
		return "", nil
	case keep.IsMarked(live):
		return "it is marked to be kept", nil
	case !keep.HoldsData(e.Kind()):
		return "", nil
	case !p.AllowDataLoss:
		return "removing it can lose data, so it needs the option to allow data loss", nil
	case p.incomplete:
		return "objects that could not be listed may need it", nil
	case p.HoldsInventory(e) && len(p.staying) > 0:
		return "it holds the set's inventory", nil
	}
	if i := slices.IndexFunc(p.staying, dependsOn(e, live)); i >= 0 {
		return p.staying[i].Describe() + " needs it", nil
	}
	var dependent *unstructured.Unstructured
	var err error
	switch {
	case e.Is(plan.CRDKind):
		dependent, err = p.findCustomResource(ctx, live)
	case e.Is(plan.NamespaceKind):
		dependent, err = p.findProtected(ctx, e.Name)
	}
	if dependent == nil {
		return "", err
	}
	return plan.EntryOf(dependent).Describe() + " needs it", nil
}

// dependsOn returns the test for an object that would be lost or broken without e.
func dependsOn(e plan.Entry, live *unstructured.Unstructured) func(plan.Entry) bool {
	switch e.Kind().String() {
	case plan.NamespaceKind:
		return func(other plan.Entry) bool { return other.Namespace == e.Name }
	case plan.CRDKind:
		kind := cluster.DefinedKind(live)
		return func(other plan.Entry) bool { return other.Kind() == kind }
	case plan.VolumeKind:
		namespace, name := cluster.StringAt(live.Object, "spec", "claimRef", "namespace"), cluster.StringAt(live.Object, "spec", "claimRef", "name")
		return func(other plan.Entry) bool {
			return other.Namespace == namespace && other.Name == name && other.Is(plan.ClaimKind)
		}
	}
	return func(plan.Entry) bool { return false }
}

// findCustomResource finds an object, whoever made it, that would be deleted only because its CRD is.
func (p *pruner) findCustomResource(ctx context.Context, crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	served := cluster.ServedBy(crd)
	if len(served) == 0 || !cluster.IsEstablished(crd) {
		return nil, nil
	}
	q := cluster.Query{Resource: served[0].Resource, MetadataOf: served[0].GroupVersionKind.Kind}
	return p.Client.Find(ctx, q, func(obj *unstructured.Unstructured) bool { return !p.isBeingRemoved(obj) })
}

// isBeingRemoved reports whether obj is terminating, or this run has deleted it or all its owners.
func (p *pruner) isBeingRemoved(obj *unstructured.Unstructured) bool {
	owners := obj.GetOwnerReferences()
	collected := len(owners) > 0 && !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return !p.removed.Has(o.UID) })
	return collected || obj.GetDeletionTimestamp() != nil || p.removed.Has(obj.GetUID()) && p.Inventory.Owns(obj)
}

// findProtected finds the inventory of another set that spans the namespace, or
// an object in it that is marked to be kept. A dynamic client cannot ask for
// every kind, so it looks at the set's kinds and those that hold data.
func (p *pruner) findProtected(ctx context.Context, namespace string) (*unstructured.Unstructured, error) {
	spanned, err := p.otherSets()
	if parent := spanned[namespace]; parent != nil || err != nil {
		return parent, err
	}
	queries := []cluster.Query{coreQuery("configmaps", "ConfigMap"), coreQuery("secrets", "Secret"), coreQuery("persistentvolumeclaims", plan.ClaimKind)}
	for kind, l := range p.Lister.Listings {
		if l.Mapping == nil || l.Mapping.Scope.Name() != meta.RESTScopeNameNamespace {
			continue
		}
		if q := (cluster.Query{Resource: l.Mapping.Resource, MetadataOf: kind.Kind}); !slices.Contains(queries, q) {
			queries = append(queries, q)
		}
	}
	for _, q := range queries {
		q.Namespace = namespace
		kept, err := p.Client.Find(ctx, q, func(obj *unstructured.Unstructured) bool {
			return keep.IsMarked(obj) && !p.isBeingRemoved(obj)
		})
		// A kind is not found once its CRD has gone.
		if err = cluster.IgnoreNotFound(err); kept != nil || err != nil {
			return kept, err
		}
	}
	return nil, nil
}

// listOtherSets maps each namespace that another ApplySet spans to the parent of such a set.
func (p *pruner) listOtherSets(ctx context.Context) (map[string]*unstructured.Unstructured, error) {
	spanned := map[string]*unstructured.Unstructured{}
	for _, q := range []cluster.Query{coreQuery("configmaps", "ConfigMap"), coreQuery("secrets", "Secret")} {
		q.Selector = inventory.IDLabel
		err := p.Client.Each(ctx, q, func(parent *unstructured.Unstructured) {
			for namespace := range inventory.Namespaces(parent) {
				if parent.GetLabels()[inventory.IDLabel] != p.Inventory.ID && spanned[namespace] == nil {
					spanned[namespace] = parent
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return spanned, nil
}

func coreQuery(resource, kind string) cluster.Query {
	return cluster.Query{Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}, MetadataOf: kind}
}
