package prune

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/internal/object"
)

// reasonToKeep says why a candidate, in the state live, must not be deleted, or is empty.
func (p *Pruner) reasonToKeep(ctx context.Context, c *plan.Step, live *unstructured.Unstructured) (_ apply.Reason, message string, err error) {
	if reason, message := p.ownReasonToKeep(c, live); reason != "" || live.GetDeletionTimestamp() != nil || !keep.HoldsData(c.Kind()) {
		return reason, message, nil
	}
	if needing := p.neededBy[provides(c, live)]; needing != nil {
		return apply.ReasonNeeded, needing.Describe() + " needs it", nil
	}
	var found *unstructured.Unstructured
	switch {
	case c.Is(plan.NamespaceKind):
		found, err = p.findProtected(ctx, c.Name)
	case c.Is(plan.CRDKind) && cluster.IsEstablished(live):
		served := cluster.ServedBy(live)
		if len(served) == 0 {
			return apply.ReasonHoldsData, "it serves no version, so its objects cannot be listed", nil
		}
		// Any object of its kind, whoever made it, would be deleted with it.
		q := cluster.Query{Resource: served[0].Resource, MetadataOf: served[0].GroupVersionKind.Kind}
		found, err = p.Client.Find(ctx, q, func(obj *unstructured.Unstructured) bool { return !p.isBeingRemoved(obj) })
	}
	if found == nil {
		return "", "", err
	}
	return apply.ReasonNeeded, object.Describe(found.GetKind(), found.GetNamespace(), found.GetName()) + " needs it", nil
}

// Keeps reports whether a candidate, as it was listed, stays for a reason that needs no request.
func (p *Pruner) Keeps(c *plan.Step) bool {
	reason, _ := p.ownReasonToKeep(c, c.Listed)
	return reason != ""
}

// ownReasonToKeep is the part of reasonToKeep that needs no request.
func (p *Pruner) ownReasonToKeep(c *plan.Step, live *unstructured.Unstructured) (_ apply.Reason, message string) {
	switch hook := order.HookOf(live.GetAnnotations()); {
	case !p.Inventory.Labels(live):
		return apply.ReasonNotOwned, "it is no longer in this set"
	case live.GetDeletionTimestamp() != nil:
	case !p.Inventory.Owns(live):
		return apply.ReasonNotOwned, "no bundle wrote its label, so it is a copy or was restored from a backup: apply it once more, or remove the label " + inventory.PartOfLabel
	case plan.IsKept(live):
		return apply.ReasonKeepAnnotation, "it is marked to be kept"
	case !p.deletesSet && c.Is("Secret") && hook.At(order.Install) && !hook.At(order.Upgrade): // A chart may render it only for an install.
		return apply.ReasonNotDue, "it is a hook that only an install writes, so it stays until the set is deleted"
	case keep.HoldsData(c.Kind()) && !p.mayLoseData:
		return apply.ReasonHoldsData, "removing it can lose data, so it needs the option to allow data loss"
	case p.HoldsInventory(c) && len(p.neededBy) > 0:
		return apply.ReasonNeeded, "it holds the set's inventory"
	case p.ownerOf[live.GetUID()] != "":
		return apply.ReasonNeeded, "the garbage collector would delete " + p.ownerOf[live.GetUID()] + " with it"
	}
	return "", ""
}

// noteNeeds records what an object that stays would be lost or broken without: its Namespace, its CRD and, for a claim, its volume.
func (p *Pruner) noteNeeds(s *plan.Step) {
	for _, need := range []string{"namespace " + s.Namespace, "kind " + s.Kind().String(), "storage for " + s.Describe()} {
		p.neededBy[need] = cmp.Or(p.neededBy[need], s)
	}
}

// provides returns the need that a candidate meets, or "".
func provides(c *plan.Step, live *unstructured.Unstructured) string {
	switch c.Kind().String() {
	case plan.NamespaceKind:
		return "namespace " + c.Name
	case plan.CRDKind:
		return "kind " + cluster.DefinedKind(live).String()
	case plan.VolumeKind:
		claim := func(field string) string { return cluster.StringAt(live.Object, "spec", "claimRef", field) }
		return "storage for " + object.Describe(plan.ClaimKind, claim("namespace"), claim("name"))
	}
	return ""
}

// isBeingRemoved reports whether obj is terminating, or this run has deleted it or all its owners.
func (p *Pruner) isBeingRemoved(obj *unstructured.Unstructured) bool {
	return p.isCollected(obj) || obj.GetDeletionTimestamp() != nil || p.removed.Has(obj.GetUID()) && p.Inventory.Owns(obj)
}

func (p *Pruner) isCollected(obj *unstructured.Unstructured) bool {
	owners := obj.GetOwnerReferences()
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return !p.removed.Has(o.UID) })
}

// findProtected finds the inventory of another set that spans the namespace, or
// an object in it that is marked to be kept. A dynamic client cannot ask for
// every kind, so it looks at the set's kinds and those that hold data.
func (p *Pruner) findProtected(ctx context.Context, namespace string) (*unstructured.Unstructured, error) {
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
		kept, err := p.Client.Find(ctx, q, func(obj *unstructured.Unstructured) bool { return plan.IsKept(obj) && !p.isBeingRemoved(obj) })
		unserved := apierrors.IsNotFound(err) && p.hasRemovedCRD(ctx, q.Resource.GroupResource())
		if kept != nil || err != nil && !unserved {
			return kept, err
		}
	}
	return nil, nil
}

// hasRemovedCRD reports whether a CRD of the set defined the resource, and is now gone or terminating.
func (p *Pruner) hasRemovedCRD(ctx context.Context, resource schema.GroupResource) bool {
	kind := schema.ParseGroupKind(plan.CRDKind)
	if p.Lister.Find(kind, "", resource.String()) == nil {
		return false
	}
	crd, err := p.Client.Get(ctx, p.Lister.Listings[kind].Mapping.Resource, "", resource.String())
	return err == nil && (crd == nil || crd.GetDeletionTimestamp() != nil)
}

// listOtherSets maps each namespace that another ApplySet spans to the parent of such a set.
func (p *Pruner) listOtherSets(ctx context.Context) (map[string]*unstructured.Unstructured, error) {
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
