package children

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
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

// ownerState is what the server says of the owner.
type ownerState struct {
	leaving   bool // it is being deleted, or has gone
	replaced  bool // another object has its name
	orphaning bool // it is being deleted without its dependents
	unknown   bool // it is absent, and the caller gave only its name
}

func stateOf(owner metav1.Object) ownerState {
	leaving := owner.GetDeletionTimestamp() != nil
	return ownerState{leaving: leaving, orphaning: leaving && slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)}
}

// ownerOnServer reads the owner, once in a pass. The caller's copy comes from a
// cache. If it is stale, a new child would outlive the finalizer that should delete
// it, and the children of a later owner of the same name would look like its own.
func (s *Set) ownerOnServer(ctx context.Context) (ownerState, error) {
	s.readOwner.Lock()
	defer s.readOwner.Unlock()
	if s.liveOwner != nil {
		return *s.liveOwner, nil
	}
	var state ownerState
	switch live, err := s.applier.cluster.Client(s.ownerObject, s.owner.Namespace).Get(ctx, s.owner.Name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		// An owner without a resourceVersion was never read from the server, as in a unit test, so it has not been deleted.
		state = stateOf(s.ownerObject)
		state.leaving = state.leaving || s.ownerObject.GetResourceVersion() != ""
		state.unknown = s.owner.UID == ""
	case err != nil:
		return state, fmt.Errorf("read the owner, %s: %w", s.owner.Describe(), err)
	case s.owner.UID != "" && live.GetUID() != s.owner.UID:
		state = ownerState{leaving: true, replaced: true}
	default:
		state = stateOf(live)
		// A caller who found no owner in its cache may clean up by name, while the server has a new one.
		state.replaced = s.owner.UID == "" && live.GetUID() != "" && !state.leaving
	}
	s.liveOwner = &state
	return state, nil
}

// admitNewChild returns an error if the owner may not gain a child.
func (s *Set) admitNewChild(ctx context.Context) error {
	if s.owner.Terminating {
		return engine.OwnerTerminating(s.owner)
	}
	state, err := s.ownerOnServer(ctx)
	if err == nil && state.leaving {
		return engine.OwnerTerminating(s.owner)
	}
	return err
}
