package bundle

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// reasonToKeep is empty if the leaver may go.
func (p *pruner) reasonToKeep(ctx context.Context, e Entry, live *unstructured.Unstructured) (string, error) {
	switch {
	case isMarkedKeep(live):
		return "it is marked to be kept", nil
	case !e.is(namespaceKind) && !e.is(crdKind) && !e.is(volumeKind) && !e.is(claimKind):
		return "", nil
	case !p.allowDataLoss:
		return "removing it can lose data, so it needs the option to allow data loss", nil
	case p.incomplete:
		return "objects that could not be listed may need it", nil
	case p.isHome(e) && len(p.staying) > 0:
		return "it holds the set's inventory", nil
	}
	if i := slices.IndexFunc(p.staying, neededBy(e, live)); i >= 0 {
		return p.staying[i].subject() + " needs it", nil
	}
	var outsider *unstructured.Unstructured
	var err error
	switch {
	case e.is(crdKind):
		outsider, err = p.survivingInstance(ctx, live)
	case e.is(namespaceKind):
		outsider, err = p.protectedTenant(ctx, e.Name)
	}
	if outsider == nil {
		return "", err
	}
	return Entry{GroupVersionKind: outsider.GroupVersionKind(), Namespace: outsider.GetNamespace(), Name: outsider.GetName()}.subject() + " needs it", nil
}

// neededBy gives the test for an object that cannot do without e.
func neededBy(e Entry, live *unstructured.Unstructured) func(Entry) bool {
	switch e.kind().String() {
	case namespaceKind:
		return func(other Entry) bool { return other.Namespace == e.Name }
	case crdKind:
		kind := definedKind(live)
		return func(other Entry) bool { return other.kind() == kind }
	case volumeKind:
		namespace, name := text(live.Object, "spec", "claimRef", "namespace"), text(live.Object, "spec", "claimRef", "name")
		return func(other Entry) bool {
			return other.Namespace == namespace && other.Name == name && other.is(claimKind)
		}
	}
	return func(Entry) bool { return false }
}

// survivingInstance finds a custom resource, whoever made it, that would only go because its CRD does.
func (p *pruner) survivingInstance(ctx context.Context, crd *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	served := servedBy(crd)
	if len(served) == 0 || !isEstablished(crd) {
		return nil, nil
	}
	return p.find(ctx, served[0].Resource, metav1.NamespaceAll, "", func(obj *unstructured.Unstructured) bool { return !p.isGoing(obj) })
}

func (p *pruner) isGoing(obj *unstructured.Unstructured) bool {
	owners := obj.GetOwnerReferences()
	collected := len(owners) > 0 && !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return !p.removed.Has(o.UID) })
	return collected || obj.GetDeletionTimestamp() != nil || p.removed.Has(obj.GetUID()) && p.mayRemove(obj)
}

// protectedTenant finds the inventory of another set that spans the namespace,
// or an object in it that is marked to be kept. A dynamic client cannot ask for
// every kind, so it looks at the set's kinds and those that hold data.
func (p *pruner) protectedTenant(ctx context.Context, namespace string) (*unstructured.Unstructured, error) {
	core := schema.GroupVersion{Version: "v1"}
	resources := []schema.GroupVersionResource{core.WithResource("configmaps"), core.WithResource("secrets")}
	for _, resource := range resources {
		parent, err := p.find(ctx, resource, metav1.NamespaceAll, inventory.IDLabel, func(parent *unstructured.Unstructured) bool {
			return parent.GetLabels()[inventory.IDLabel] != p.id && inventory.Namespaces(parent).Has(namespace)
		})
		if parent != nil || err != nil {
			return parent, err
		}
	}
	resources = append(resources, core.WithResource("persistentvolumeclaims"))
	for _, l := range p.listings {
		if l.mapping != nil && l.mapping.Scope.Name() == meta.RESTScopeNameNamespace && !slices.Contains(resources, l.mapping.Resource) {
			resources = append(resources, l.mapping.Resource)
		}
	}
	for _, resource := range resources {
		tenant, err := p.find(ctx, resource, namespace, "", func(obj *unstructured.Unstructured) bool {
			return isMarkedKeep(obj) && !p.isGoing(obj)
		})
		// A kind is not found once its CRD has gone.
		if err = ignoreNotFound(err); tenant != nil || err != nil {
			return tenant, err
		}
	}
	return nil, nil
}

func (p *pruner) find(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string,
	match func(*unstructured.Unstructured) bool) (*unstructured.Unstructured, error) {
	items, err := p.list(ctx, resource, namespace, selector)
	for i := range items {
		if match(&items[i]) {
			return &items[i], nil
		}
	}
	return nil, err
}
