package find

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
)

// rediscoverAfter is how often, at most, a pass that writes asks again for a kind that was not served.
const rediscoverAfter = time.Minute

// Effort says which requests a listing may make for a kind that is cached or not served.
type Effort int

const (
	// Cached makes none. A kind that was not served has no children until one is applied.
	Cached Effort = iota
	// Rediscover also asks whether such a kind has arrived, as it may have with a restore.
	Rediscover
	// Live asks the server for everything.
	Live
)

// Query asks for one owner's children.
type Query struct {
	owner      mark.ID
	indexValue string
	effort     Effort
}

// NewQuery returns a Query.
func NewQuery(owner mark.ID, effort Effort) Query { return Query{owner, owner.String(), effort} }

// Child is an object that may be the owner's child.
type Child struct {
	mark.ID
	// Object must not be changed. It is nil for a child that the cache has yet to show.
	Object apply.Object
}

// Compare orders children of one kind.
func Compare(a, b Child) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// ownerIndex finds an object under the owner in its mark, or else under its controller.
func ownerIndex(kind schema.GroupKind) apply.Index {
	return apply.Index{Name: mark.Key, Values: func(obj apply.Object) []string {
		if m, _, ok := mark.Of(obj); ok && m.Child == (mark.ID{Kind: kind, Namespace: obj.GetNamespace(), Name: obj.GetName()}) {
			return []string{m.Owner.String()}
		}
		ref := metav1.GetControllerOfNoCopy(obj)
		if ref == nil {
			return nil
		}
		// A reference does not say whether its target is in the same namespace or in none.
		controller := mark.ID{Kind: mark.KindOf(*ref), Name: ref.Name}
		values := []string{controller.String()}
		if controller.Namespace = obj.GetNamespace(); controller.Namespace != "" {
			values = append(values, controller.String())
		}
		return values
	}}
}

// Children lists the objects of this kind whose mark or controller reference names the owner.
func (k *Kind) Children(ctx context.Context, q Query) ([]Child, error) {
	k.mu.Lock()
	notServed, servedAsOther := k.notServed, k.servedAsOther
	k.mu.Unlock()
	if !notServed.IsZero() && (q.effort == Cached || q.effort == Rediscover && time.Since(notServed) < rediscoverAfter) {
		return nil, nil
	}
	objects, err := k.list(ctx, q)
	switch {
	case k.IsNotServed(err) && servedAsOther:
		return nil, fmt.Errorf("the server has the kind, but not at the version in Options.Kinds: %w", err)
	case k.IsNotServed(err):
		k.setNotServed(time.Now())
		return nil, nil
	case err != nil:
		return nil, err
	case !notServed.IsZero():
		k.setNotServed(time.Time{})
	}
	children := make([]Child, len(objects))
	for i, obj := range objects {
		children[i] = Child{mark.ID{Kind: k.GVK.GroupKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}, obj}
	}
	return children, nil
}

func (k *Kind) setNotServed(when time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notServed = when
}

func (k *Kind) list(ctx context.Context, q Query) ([]apply.Object, error) {
	scope, err := k.scopeAt(ctx, k.GVK)
	if err != nil {
		return nil, err
	}
	objects, err := k.cluster.ListCached(ctx, k.Example, k.index, q.indexValue)
	cached := err == nil
	if cached && q.effort != Live {
		return objects, nil
	}
	if !cached && !errors.Is(err, errors.ErrUnsupported) {
		klog.FromContext(ctx).V(4).Info("Listing from the server, since the cache failed", "kind", k.GVK.Kind, "err", err)
	}

	// No selector finds a controller reference, so without a cache the owner's whole namespace is read.
	if !cached && (scope != clusterScoped || q.owner.Namespace == "") {
		if objects, err = k.cluster.List(ctx, k.Example, q.owner.Namespace, labels.Everything()); err != nil {
			return nil, err
		}
	}
	if cached || q.owner.Namespace != "" {
		marked, err := k.listMarked(ctx, q.owner, scope, objects)
		if err != nil {
			return nil, err
		}
		objects = append(marked, objects...) // the newer copy comes first
	}
	seen := map[[2]string]bool{}
	return slices.DeleteFunc(objects, func(obj apply.Object) bool {
		key := [2]string{obj.GetNamespace(), obj.GetName()}
		repeated := seen[key]
		seen[key] = true
		return repeated || !slices.Contains(k.index.Values(obj), q.indexValue)
	}), nil
}

// listMarked asks the server for the objects with the owner's label. A controller that
// may not list across namespaces asks in the owner's, and in those of the known objects.
func (k *Kind) listMarked(ctx context.Context, owner mark.ID, scope scope, known []apply.Object) ([]apply.Object, error) {
	selector := labels.SelectorFromValidatedSet(labels.Set{mark.Key: owner.Label()})
	marked, err := k.cluster.List(ctx, k.Example, metav1.NamespaceAll, selector)
	if !apierrors.IsForbidden(err) || scope == clusterScoped {
		return marked, err
	}
	namespaces := []string{owner.Namespace}
	for _, obj := range known {
		namespaces = append(namespaces, obj.GetNamespace())
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		if namespace == "" {
			continue
		}
		more, err := k.cluster.List(ctx, k.Example, namespace, selector)
		if err != nil {
			return nil, err
		}
		marked = append(marked, more...)
	}
	return marked, nil
}
