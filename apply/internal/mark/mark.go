// Package mark records on a child which owner it belongs to, and judges from
// that record and the controller reference whether an object is an owner's.
//
// A controller reference alone is not enough. It cannot cross a namespace or
// point from a cluster-scoped object to a namespaced one, its UID does not
// survive a restore from backup, and a copy of the child carries it too. A label
// alone is not enough either, since controllers pass labels on to what they make.
// So the mark names the child as well as the owner: on any other object it is void.
//
// The mark is a stored format. See docs/compatibility.md.
package mark

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

const (
	// Key is the key of the annotation that holds the mark, and of the label that makes it selectable.
	Key = "oarlock-go.github.io/owner"

	version = "v1"

	// DetachedKey is the annotation of a child whose owner reference was left off so
	// that it outlives its owner. It tells such a child from one that the garbage collector has orphaned.
	DetachedKey = "oarlock-go.github.io/detached"
	// DetachedValue is the version of that annotation.
	DetachedValue = "v1"
)

// IsDetached reports whether obj has the annotation [DetachedKey].
func IsDetached(obj metav1.Object) bool { return obj.GetAnnotations()[DetachedKey] == DetachedValue }

// ID identifies an object across API versions and restores.
type ID struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// String gives "Kind.group/namespace/name". None of the three can contain a slash.
func (id ID) String() string { return id.Kind.String() + "/" + id.Namespace + "/" + id.Name }

// Describe names the object in a message.
func (id ID) Describe() string { return object.Describe(id.Kind.Kind, id.Namespace, id.Name) }

// Label returns the value of the label on the children of this object. It is a
// hash, since a name may have 253 characters and a label's value only 63.
func (id ID) Label() string {
	sum := sha256.Sum256([]byte(id.String()))
	return hex.EncodeToString(sum[:16])
}

// Mark says that Manager made Child for Owner.
type Mark struct {
	Owner, Child ID
	Manager      string
}

// String returns the annotation's value. The manager comes last, since it may contain slashes.
func (m Mark) String() string {
	return version + "/" + m.Owner.String() + "/" + m.Child.String() + "/" + m.Manager
}

// Of reads the mark on obj. present is true and ok false if the annotation is
// damaged, or was written by a later release.
func Of(obj metav1.Object) (m Mark, present, ok bool) {
	rest, present := obj.GetAnnotations()[Key]
	var parts [7]string
	for i := range parts {
		if parts[i], rest, ok = strings.Cut(rest, "/"); !ok {
			return Mark{}, present, false
		}
	}
	if parts[0] != version {
		return Mark{}, true, false
	}
	return Mark{
		Owner:   ID{schema.ParseGroupKind(parts[1]), parts[2], parts[3]},
		Child:   ID{schema.ParseGroupKind(parts[4]), parts[5], parts[6]},
		Manager: rest,
	}, true, true
}

// A Relation says that a field manager wants an object to be the owner's child.
type Relation struct {
	Owner   Owner
	Child   ID
	Manager string
	// Adopt lists other managers whose marks count as Manager's.
	Adopt []string
	// TakeOver has labels by which the caller knows the object. With them it needs
	// neither mark nor reference, but it still must not be someone else's.
	TakeOver labels.Set
	// Detached means that the child must outlive the owner, and so gets no reference to it.
	Detached bool
	// NoBlock leaves blockOwnerDeletion out of that reference.
	NoBlock bool
}

// NeedsReference reports whether the child is to have a controller reference to the owner.
func (r Relation) NeedsReference() bool { return !r.Detached && r.Owner.CanControl(r.Child.Namespace) }

// Judge returns why live is not the child, or nil if it is.
// marked reports whether it is the child by its own mark.
func (r Relation) Judge(live metav1.Object) (marked bool, _ error) {
	controller := metav1.GetControllerOfNoCopy(live)
	if controller != nil && !r.Owner.Controls(live) && (!r.Owner.IsNamedBy(*controller) || !r.Owner.CanControl(live.GetNamespace())) {
		return false, fmt.Errorf("it is controlled by %s", object.Describe(controller.Kind, "", controller.Name))
	}
	switch m, present, ok := Of(live); {
	case present && !ok:
		return false, fmt.Errorf("its annotation %s is not in format %s", Key, version)
	case !present || m.Child != r.Child && m.Owner != r.Owner.ID:
		// A mark that names neither was inherited from some third object, and says nothing.
	case m.Child != r.Child:
		return false, fmt.Errorf("it is a copy of %s", m.Child.Describe())
	case m.Owner != r.Owner.ID:
		return false, fmt.Errorf("it belongs to %s", m.Owner.Describe())
	case m.Manager != r.Manager && !slices.Contains(r.Adopt, m.Manager):
		return false, fmt.Errorf("the field manager %q keeps it for this owner (to take it over, list that in Options.Adopt)", m.Manager)
	default:
		return true, nil
	}
	switch {
	case r.Owner.Controls(live) || len(r.TakeOver) > 0 && labels.SelectorFromValidatedSet(r.TakeOver).Matches(labels.Set(live.GetLabels())):
		return false, nil
	case controller != nil:
		return false, fmt.Errorf("it is controlled by another %s, with UID %q", r.Owner.Describe(), controller.UID)
	}
	return false, fmt.Errorf("it has neither the controller reference nor the mark of %s (to take it over, name its labels in Options.TakeOverLabels)", r.Owner.Describe())
}

// Stamp adds the mark, and the controller reference if one is needed, to an encoded object.
func (r Relation) Stamp(body map[string]any) error {
	metadata, _ := body["metadata"].(map[string]any)
	if metadata == nil {
		return errors.New("the object has no metadata")
	}
	for field, value := range map[string]string{"labels": r.Owner.Label(), "annotations": Mark{r.Owner.ID, r.Child, r.Manager}.String()} {
		if metadata[field] == nil {
			metadata[field] = map[string]any{}
		}
		entries, ok := metadata[field].(map[string]any)
		if !ok {
			return fmt.Errorf("metadata.%s is not a map", field)
		}
		entries[Key] = value
		if field == "annotations" && r.Detached && r.Owner.CanControl(r.Child.Namespace) {
			entries[DetachedKey] = DetachedValue
		}
	}

	given, ok := metadata["ownerReferences"].([]any)
	if !ok && metadata["ownerReferences"] != nil {
		return errors.New("metadata.ownerReferences is not a list")
	}
	var refs []any
	for _, item := range given {
		var ref metav1.OwnerReference
		fields, _ := item.(map[string]any)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &ref); err != nil {
			return fmt.Errorf("metadata.ownerReferences: %w", err)
		}
		switch {
		case r.Owner.IsNamedBy(ref): // replaced below, or dropped where it would get the child collected at once
		case ref.Controller != nil && *ref.Controller:
			return fmt.Errorf("the object names another controller, %s", object.Describe(ref.Kind, "", ref.Name))
		default:
			refs = append(refs, item)
		}
	}
	if r.NeedsReference() {
		ref := map[string]any{
			"apiVersion": r.Owner.APIVersion(), "kind": r.Owner.Kind.Kind, "name": r.Owner.Name, "uid": string(r.Owner.UID),
			"controller": true, "blockOwnerDeletion": true,
		}
		if r.NoBlock {
			delete(ref, "blockOwnerDeletion")
		}
		refs = append(refs, ref)
	}
	if metadata["ownerReferences"] = refs; len(refs) == 0 {
		delete(metadata, "ownerReferences")
	}
	return nil
}

// Owner is an object that has children.
type Owner struct {
	ID
	Version     string
	UID         types.UID // empty on a fake
	Terminating bool
}

// NewOwner describes obj. typer may be nil.
func NewOwner(obj metav1.Object, typer runtime.ObjectTyper) (Owner, error) {
	whole, ok := obj.(runtime.Object)
	if !ok && obj != nil {
		return Owner{}, fmt.Errorf("the owner is a %T, which has no kind", obj)
	}
	gvk, err := kind.Of(whole, typer)
	switch {
	case err != nil:
		return Owner{}, fmt.Errorf("the owner: %w", err)
	case obj.GetName() == "":
		return Owner{}, errors.New("the owner has no name")
	case strings.Contains(obj.GetNamespace(), "/") || strings.Contains(obj.GetName(), "/"):
		return Owner{}, errors.New("the owner's name or namespace contains a slash")
	}
	return Owner{ID{gvk.GroupKind(), obj.GetNamespace(), obj.GetName()}, gvk.Version, obj.GetUID(), obj.GetDeletionTimestamp() != nil}, nil
}

// APIVersion returns the owner's group and version.
func (o Owner) APIVersion() string { return o.Kind.WithVersion(o.Version).GroupVersion().String() }

// CanControl reports whether a child in that namespace may have a controller reference to the owner.
func (o Owner) CanControl(namespace string) bool {
	return o.Namespace == "" || o.Namespace == namespace
}

// IsNamedBy reports whether ref has the owner's UID, or else its kind and name.
func (o Owner) IsNamedBy(ref metav1.OwnerReference) bool {
	return ref.UID != "" && ref.UID == o.UID || ref.Name == o.Name && KindOf(ref) == o.Kind
}

// KindOf returns the kind of the object that ref points to.
func KindOf(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// Controls reports whether obj has a controller reference to this very owner.
func (o Owner) Controls(obj metav1.Object) bool {
	ref := metav1.GetControllerOfNoCopy(obj)
	// Without UIDs, only the namespace tells the owner from a namesake.
	return ref != nil && o.IsNamedBy(*ref) && ref.UID == o.UID && (o.UID != "" || o.CanControl(obj.GetNamespace()))
}

// LacksReference reports whether obj could have a controller reference to the owner, and has none.
func (o Owner) LacksReference(obj metav1.Object) bool {
	return o.CanControl(obj.GetNamespace()) && !o.Controls(obj)
}
