// Package find lists the objects that may be an owner's children, from caches
// where it can. Whether one is a child is for package mark to judge.
package find

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Kind is one kind of child, with what has been learnt of it from discovery. It is safe for concurrent use.
type Kind struct {
	GVK     schema.GroupVersionKind
	Name    string       // "Kind.group"
	Example apply.Object // empty, and of the Go type in which the kind is cached

	cluster apply.Cluster
	index   apply.Index

	mu        sync.Mutex
	scope     scope
	notServed time.Time // when the server last said so; zero if it serves the kind
	// servedAsOther is set once a child has been applied at another version than GVK's.
	servedAsOther bool
}

type scope int

const (
	unknown scope = iota
	namespaced
	clusterScoped
)

// NewKind makes no request.
func NewKind(c apply.Cluster, gvk schema.GroupVersionKind, example apply.Object) *Kind {
	empty := reflect.New(reflect.TypeOf(example).Elem()).Interface().(apply.Object)
	empty.GetObjectKind().SetGroupVersionKind(gvk)
	return &Kind{GVK: gvk, Name: gvk.GroupKind().String(), Example: empty, cluster: c, index: ownerIndex(gvk.GroupKind())}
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
func (k *Kind) scopeAt(ctx context.Context, gvk schema.GroupVersionKind) (scope, error) {
	k.mu.Lock()
	known := k.scope
	k.mu.Unlock()
	if known != unknown {
		return known, nil
	}
	isNamespaced, err := k.cluster.IsNamespaced(ctx, gvk)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return unknown, nil
	case err != nil:
		return unknown, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.scope = clusterScoped; isNamespaced {
		k.scope = namespaced
	}
	return k.scope, nil
}

// IsNotServed reports whether err means that the server lacks the kind. A mapper says so,
// unless it has seen the CustomResourceDefinition before that was deleted.
func (k *Kind) IsNotServed(err error) bool {
	return meta.IsNoMatchError(err) || engine.IsUnknownPath(err) && !object.IsBuiltInGroup(k.GVK.Group)
}

// SetServed notes that a child has been applied at that version.
func (k *Kind) SetServed(gvk schema.GroupVersionKind) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notServed, k.servedAsOther = time.Time{}, gvk != k.GVK
}
