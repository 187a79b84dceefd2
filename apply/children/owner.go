package children

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/hook"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// OwnerLabel is the key of a label that every child has: "oarlock-go.github.io/owner".
// A cache that selects objects with this label holds all the children that a Set has applied.
const OwnerLabel = mark.Key

// OwnerOf returns a function that tells which owner of that kind an event on a
// child should wake, by the child's mark or else its controller reference. It fits
// enqueue.Owners. Without a mark, the owner is taken to be in the child's namespace.
func OwnerOf(owner schema.GroupKind) func(child metav1.Object) (types.NamespacedName, bool) {
	return func(child metav1.Object) (types.NamespacedName, bool) {
		if object.IsNil(child) {
			return types.NamespacedName{}, false
		}
		m, _, ok := mark.Of(child)
		if ok && m.Owner.Kind == owner && m.Child.Name == child.GetName() && m.Child.Namespace == child.GetNamespace() {
			return types.NamespacedName{Namespace: m.Owner.Namespace, Name: m.Owner.Name}, true
		}
		if ref := metav1.GetControllerOfNoCopy(child); ref != nil && mark.KindOf(*ref) == owner {
			return types.NamespacedName{Namespace: child.GetNamespace(), Name: ref.Name}, true
		}
		return types.NamespacedName{}, false
	}
}

// UpdateStatus is apply.UpdateStatus for the Set's owner. desired needs only its
// status, as in &Database{Status: status}: the name, namespace and UID are the
// owner's. It makes no request if the Cluster caches the owner's kind and nothing has changed.
// If this pass has found its copy of the owner outdated, it writes nothing and returns that Conflict.
func UpdateStatus[T apply.Object](ctx context.Context, s *Set, desired T, opts apply.Options) (apply.Result[T], error) {
	if err := s.check(); err != nil {
		return apply.Result[T]{}, fmt.Errorf("update the owner's status: %w", err)
	}
	schemeErr := s.checkScheme(desired, opts.Scheme)
	desired, err := asOwner(s, desired)
	if err = cmp.Or(schemeErr, err, s.fillInWriter(&opts), s.owner.FoundOutdated()); err != nil {
		return apply.Result[T]{}, fmt.Errorf("update the status of %s: %w", s.owner.Describe(), err)
	}
	example := s.owner.Object
	if desired.GetObjectKind().GroupVersionKind().Version != s.owner.Version {
		example = desired
	}
	cached := cachedCopy(ctx, s.applier, example, desired)
	hook.Set(&opts, hook.Options{Cache: s.applier.cacheOf(desired, cached, s.owner.Kind.String())})
	result, err := apply.UpdateStatus(ctx, apply.ClientFor(ctx, s.applier.cluster, desired, nil), desired, opts)
	if result.Action == apply.Updated && !opts.DryRun {
		s.owner.WroteStatus.Store(true)
	}
	return result, err
}

// asOwner returns a copy of desired with the owner's identity.
func asOwner[T apply.Object](s *Set, desired T) (T, error) {
	if object.IsNil(desired) {
		return desired, errors.New("the object is nil")
	}
	if err := checkPointer(desired); err != nil {
		return desired, err
	}
	desired = encode.ShallowCopy(desired)
	if _, ok := any(desired).(runtime.Unstructured); ok && desired.GetObjectKind().GroupVersionKind() == (schema.GroupVersionKind{}) {
		desired.GetObjectKind().SetGroupVersionKind(s.owner.Kind.WithVersion(s.owner.Version))
	}
	gvk, err := kind.Of(desired, s.applier.cluster.Scheme())
	if err != nil {
		return desired, err
	}
	differs := func(given, owners string) bool { return given != "" && given != owners }
	if gvk.GroupKind() != s.owner.Kind || differs(desired.GetName(), s.owner.Name) || differs(desired.GetNamespace(), s.owner.Namespace) {
		return desired, fmt.Errorf("%s is not the Set's owner", object.Describe(gvk.Kind, desired.GetNamespace(), desired.GetName()))
	}
	desired.GetObjectKind().SetGroupVersionKind(gvk)
	desired.SetName(s.owner.Name)
	desired.SetNamespace(s.owner.Namespace)
	desired.SetUID(s.owner.UID)
	return desired, nil
}
