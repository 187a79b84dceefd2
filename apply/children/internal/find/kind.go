// Package find lists the objects that may be an owner's children, from caches
// where it can. Whether one is a child is for package decide to judge.
package find

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
)

// Kind is one kind of child, with what has been learnt of it from discovery. It is safe for concurrent use.
type Kind struct {
	GVK     schema.GroupVersionKind
	Name    string       // "Kind.group"
	Example apply.Object // empty, and of the Go type in which the kind is cached

	cluster    apply.Cluster
	index      apply.Index
	namespaces []string // those to list from the server in any case

	scope           atomic.Int32
	absentAt        atomic.Pointer[time.Time]  // when the server last proved the kind absent; nil if it serves it
	listsEverywhere atomic.Bool                // a child was admitted because the server allowed a list across namespaces
	shownLabels     atomic.Pointer[labels.Set] // what all the children have in common that the cache was seen to show
}

// The scopes of a kind.
const (
	unknown int32 = iota
	namespaced
	clusterScoped
)

// NewKind makes no request.
func NewKind(c apply.Cluster, gvk schema.GroupVersionKind, example apply.Object, namespaces []string) *Kind {
	empty := reflect.New(reflect.TypeOf(example).Elem()).Interface().(apply.Object)
	empty.GetObjectKind().SetGroupVersionKind(gvk)
	return &Kind{GVK: gvk, Name: gvk.GroupKind().String(), Example: empty, cluster: c, index: ownerIndex(gvk.GroupKind()), namespaces: namespaces}
}

// CachedAs returns an example of the Go type in which to read child from a cache. The kind's own
// cache is the one whose events wake the owner. A second one might not yet show what woke it.
func (k *Kind) CachedAs(gvk schema.GroupVersionKind, child apply.Object) apply.Object {
	if _, partial := k.Example.(*metav1.PartialObjectMetadata); partial || gvk != k.GVK {
		return child
	}
	return k.Example
}

// NamespaceOf returns the namespace that the server will give child. With an error it returns child's own.
func (k *Kind) NamespaceOf(ctx context.Context, gvk schema.GroupVersionKind, child apply.Object) (string, error) {
	switch scope, err := k.scopeAt(ctx, gvk); {
	case err != nil:
		return child.GetNamespace(), err
	case scope == clusterScoped:
		return "", nil
	case scope == namespaced && child.GetNamespace() == "":
		return "", errors.New("the kind is namespaced, and the object has no namespace")
	}
	return child.GetNamespace(), nil
}

// scopeAt returns unknown on a fake that cannot tell.
func (k *Kind) scopeAt(ctx context.Context, gvk schema.GroupVersionKind) (int32, error) {
	if k.scope.Load() == unknown {
		switch isNamespaced, err := k.cluster.IsNamespaced(ctx, gvk); {
		case errors.Is(err, errors.ErrUnsupported):
		case err != nil:
			return unknown, err
		case isNamespaced:
			k.scope.Store(namespaced)
		default:
			k.scope.Store(clusterScoped)
		}
	}
	return k.scope.Load(), nil
}

// SetServed notes that a child of the kind has been applied.
func (k *Kind) SetServed() { k.absentAt.Store(nil) }

// Absence reports whether the server's last word was that the kind is absent, and whether that is recent enough to act on.
func (k *Kind) Absence() (absent, recent bool) {
	at := k.absentAt.Load()
	return at != nil, at != nil && time.Since(*at) < rediscoverAfter
}

// Discover asks the server afresh whether it serves the kind. False without an error is proof that the kind has no objects.
func (k *Kind) Discover(ctx context.Context) (served bool, _ error) {
	versions, err := k.cluster.ServedVersions(ctx, k.GVK)
	if err != nil {
		return false, err
	}
	if len(versions) > 0 {
		if k.SetServed(); !slices.Contains(versions, k.GVK.Version) {
			return false, fmt.Errorf("the server has the kind only at %q", versions)
		}
		return true, nil
	}
	if absent, _ := k.Absence(); !absent {
		if err := k.checkNoDefinition(ctx); err != nil {
			return false, err
		}
	}
	k.absentAt.Store(new(time.Now()))
	return false, nil
}

func (k *Kind) idOf(obj apply.Object) mark.ID {
	return mark.ID{Kind: k.GVK.GroupKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// KindIsAbsent reports whether a request failed with err because the server has the kind at no version. It also
// returns the error to pass on, for which meta.IsNoMatchError holds only on proof that gvk is not served.
func KindIsAbsent(ctx context.Context, c apply.Cluster, gvk schema.GroupVersionKind, err error) (bool, error) {
	if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) && !errors.Is(err, absence.ErrDoubt) {
		return false, err
	}
	versions, discoveryErr := c.ServedVersions(ctx, gvk)
	switch served := slices.Contains(versions, gvk.Version); {
	case discoveryErr != nil:
		return false, fmt.Errorf("%s, and the server cannot say whether it has the kind: %w", err.Error(), discoveryErr)
	case served && meta.IsNoMatchError(err):
		return false, fmt.Errorf("%s, although the server has the kind", err.Error())
	case served:
		return false, err
	case !meta.IsNoMatchError(err): // the definition went after the mapper had seen it
		err = fmt.Errorf("%w: %w", err, &meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}})
	}
	if len(versions) > 0 {
		return false, fmt.Errorf("%w (the server has the kind only at %q)", err, versions)
	}
	return true, err
}

// checkNoDefinition returns an error if a kind that discovery lacks has a CustomResourceDefinition, which then serves no
// version and still holds its objects. Discovery has the last word for a caller who may not read definitions.
// A list of them all would be many megabytes, so this tries the names that a plural takes.
func (k *Kind) checkNoDefinition(ctx context.Context) error {
	example := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}}
	singular := strings.ToLower(k.GVK.Kind)
	for _, plural := range []string{singular + "s", singular + "es", strings.TrimSuffix(singular, "y") + "ies", singular} {
		name := plural + "." + k.GVK.Group
		switch _, err := k.cluster.Client(example, "").Get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			return fmt.Errorf("CustomResourceDefinition %s exists, but serves no version of the kind", name)
		case apierrors.IsForbidden(err) || meta.IsNoMatchError(err):
			return nil
		case !absence.Proven(err, name):
			return absence.Doubt(err)
		}
	}
	return nil
}

const (
	showWithin = 5 * time.Second // how long Apply waits for a cache to show a child
	anyValue   = "*"             // in Kind.shownLabels; no label can have this value
)

// CheckReach returns an error if it is known beforehand that [Kind.Children] would miss child after a restart.
func (k *Kind) CheckReach(ctx context.Context, owner, child mark.ID) error {
	if child.Namespace == "" || child.Namespace == owner.Namespace || slices.Contains(k.namespaces, child.Namespace) {
		return nil
	}
	switch _, cacheErr := k.getCached(ctx, child); {
	case errors.Is(cacheErr, absence.ErrDoubt): // one of client-go's informers, which covers either one namespace or all
	case cacheErr == nil || apierrors.IsNotFound(cacheErr):
		return nil
	default:
		if cached, err := k.cluster.ListCached(ctx, k.Example, k.index, owner.String()); err == nil {
			if slices.ContainsFunc(cached, func(obj apply.Object) bool { return k.idOf(obj) == child }) {
				return nil
			}
			return outOfReach(child, cacheErr)
		}
	}
	if k.listsEverywhere.Load() {
		return nil
	}
	_, err := k.cluster.List(ctx, k.Example, metav1.NamespaceAll, labelOf(owner))
	if apierrors.IsForbidden(err) {
		return outOfReach(child, err)
	}
	k.listsEverywhere.CompareAndSwap(false, err == nil)
	return err
}

// AwaitCached returns an error unless the cache soon shows a child, since a cache does not say what it selects.
// It waits only if the child differs from those that were shown in a label or namespace that they all share, or is overdue.
func (k *Kind) AwaitCached(ctx context.Context, owner mark.ID, child apply.Object, overdue bool) error {
	id := k.idOf(child)
	if slices.Contains(k.namespaces, id.Namespace) || !fakes.FromRealServer(child) && (id.Namespace == "" || id.Namespace == owner.Namespace) {
		return nil
	}
	shared := labels.Merge(child.GetLabels(), labels.Set{"/namespace": id.Namespace})
	if shown := k.shownLabels.Load(); shown != nil {
		for key, value := range shared {
			if other, ok := (*shown)[key]; !ok {
				delete(shared, key)
			} else if other != value {
				shared[key] = anyValue
			}
		}
		if !overdue && maps.Equal(shared, *shown) {
			return nil
		}
	}
	err := wait.PollUntilContextTimeout(ctx, time.Millisecond, showWithin, true, func(ctx context.Context) (bool, error) {
		cached, err := k.getCached(ctx, id)
		if err != nil {
			return !apierrors.IsNotFound(err), nil // where no cache answers, Children reads the server
		}
		if isOlder(cached, child.GetResourceVersion()) {
			return false, nil
		}
		k.shownLabels.Store(&shared)
		return true, nil
	})
	if err != nil && ctx.Err() == nil {
		return outOfReach(id, errors.New("it exists, but the cache lags or does not select it"))
	}
	return err
}

func (k *Kind) getCached(ctx context.Context, id mark.ID) (apply.Object, error) {
	return k.cluster.GetCached(ctx, k.Example, types.NamespacedName{Namespace: id.Namespace, Name: id.Name})
}

func outOfReach(child mark.ID, cause error) error {
	if child.Namespace == "" {
		return fmt.Errorf("it could not be found again to be pruned: %w", cause)
	}
	return fmt.Errorf("it could not be found again to be pruned, so widen the cache or list %q in Options.Namespaces: %w", child.Namespace, cause)
}
