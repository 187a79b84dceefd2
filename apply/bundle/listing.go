package bundle

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// listing holds the objects of one kind that carry the set's label. One request
// serves both to see that members are unchanged, and to find what to prune.
type listing struct {
	mapping *meta.RESTMapping // nil if the kind is gone
	objects map[types.NamespacedName]*unstructured.Unstructured
	err     error // why nothing is known of the kind
}

func (r *run) listKindsOf(ctx context.Context, members []*member) {
	kinds := map[schema.GroupKind]*meta.RESTMapping{}
	for _, m := range members {
		switch {
		case m.mapping == nil:
		case m.crd != nil && m.crd.Action == apply.Created:
			r.listings[m.kind()] = &listing{mapping: m.mapping}
		default:
			kinds[m.kind()] = m.mapping
		}
	}
	r.listKinds(ctx, kinds)
}

// listKinds lists the kinds that have not been listed yet, or whose new version
// was not served at the time. A nil mapping is looked up.
func (r *run) listKinds(ctx context.Context, kinds map[schema.GroupKind]*meta.RESTMapping) {
	todo := slices.DeleteFunc(slices.Collect(maps.Keys(kinds)), func(kind schema.GroupKind) bool {
		l := r.listings[kind]
		return l != nil && !apierrors.IsNotFound(l.err)
	})
	results := make([]listing, len(todo))
	r.inParallel(len(todo),
		func(i int) { results[i] = r.listKind(ctx, todo[i], kinds[todo[i]]) },
		func(i int) { r.listings[todo[i]] = &results[i] })
}

func (r *run) listKind(ctx context.Context, kind schema.GroupKind, mapping *meta.RESTMapping) listing {
	l := listing{mapping: mapping}
	if r.isNew {
		return l
	}
	if l.mapping == nil {
		l.mapping, l.err = r.mapKind(ctx, kind)
	}
	if l.err == nil {
		l.objects, l.err = r.listLabelled(ctx, l.mapping)
	}
	if meta.IsNoMatchError(l.err) || apierrors.IsNotFound(l.err) {
		r.refreshMapper()
		if l.mapping, l.err = r.locate(ctx, kind); l.mapping != nil {
			l.objects, l.err = r.listLabelled(ctx, l.mapping)
		}
	}
	if apierrors.IsMethodNotSupported(l.err) {
		return listing{} // The server stores no such objects: it is a review, or the like.
	}
	if l.err != nil {
		l.err = fmt.Errorf("look for %s objects to remove: %w", kind, l.err)
	}
	return l
}

func (r *run) listLabelled(ctx context.Context, mapping *meta.RESTMapping) (map[types.NamespacedName]*unstructured.Unstructured, error) {
	objects := map[types.NamespacedName]*unstructured.Unstructured{}
	recorded := r.inventory.Namespaces
	add := func(namespace string) error {
		items, err := r.list(ctx, mapping.Resource, namespace, inventory.PartOfLabel+"="+r.id)
		for i := range items {
			if in := items[i].GetNamespace(); in == "" || recorded.Has(in) {
				objects[types.NamespacedName{Namespace: in, Name: items[i].GetName()}] = &items[i]
			}
		}
		return err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return objects, add(metav1.NamespaceAll)
	}
	if len(recorded) > 1 {
		// One request covers every namespace, if the caller may make it.
		if err := add(metav1.NamespaceAll); !apierrors.IsForbidden(err) {
			return objects, err
		}
	}
	for _, namespace := range sets.List(recorded) {
		if err := add(namespace); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (r *run) list(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string) (items []unstructured.Unstructured, err error) {
	err = r.budget.Do(ctx, func() error {
		list, err := r.client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err == nil {
			items = list.Items
		}
		return err
	})
	return items, err
}
