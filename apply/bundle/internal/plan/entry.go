package plan

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Entry names an object and holds its outcome. It converts to package bundle's
// Entry, which documents the fields.
type Entry struct {
	GroupVersionKind schema.GroupVersionKind
	Resource         schema.GroupVersionResource
	Namespace, Name  string

	Action  apply.Action
	Changed []string
	Reason  string
	Err     error
	Object  *unstructured.Unstructured
}

// EntryOf names obj. It leaves Resource empty.
func EntryOf(obj apply.Object) Entry {
	return Entry{GroupVersionKind: obj.GetObjectKind().GroupVersionKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Key identifies an object, whatever its version.
type Key struct {
	resource        schema.GroupResource
	namespace, name string
}

// Key returns the identity of the entry's object.
func (e Entry) Key() Key { return Key{e.Resource.GroupResource(), e.Namespace, e.Name} }

// Describe names the object in a message.
func (e Entry) Describe() string {
	return object.Describe(e.GroupVersionKind.Kind, e.Namespace, e.Name)
}

// Kind returns the object's group and kind.
func (e Entry) Kind() schema.GroupKind { return e.GroupVersionKind.GroupKind() }

// Is reports whether the object is of a kind such as NamespaceKind.
func (e Entry) Is(kind string) bool { return e.Kind().String() == kind }

// HasOutcome reports whether the run is finished with the object.
func (e Entry) HasOutcome() bool { return e.Action != "" || e.Err != nil }

// Wrote reports whether applying changed the object.
func (e Entry) Wrote() bool {
	return e.Action == apply.Created || e.Action == apply.Updated || e.Action == apply.Recreated
}

// Remains reports whether the object may still exist after a prune.
func (e Entry) Remains() bool { return e.Action != apply.Deleted && e.Action != apply.Absent }

// Skipped returns the entry of an object that was left alone on purpose.
func (e Entry) Skipped(reason string) Entry {
	e.Action, e.Reason = apply.Skipped, reason
	return e
}

// Failed returns the entry with an error that names the object once.
func (e Entry) Failed(verb string, err error) Entry {
	if !strings.HasPrefix(err.Error(), verb+" "+e.Describe()+":") {
		err = fmt.Errorf("%s %s: %w", verb, e.Describe(), err)
	}
	e.Action, e.Changed, e.Object, e.Err = "", nil, nil, err
	return e
}

// IsLost reports whether a recreation deleted the object and could not create it again.
func IsLost(err error) bool {
	_, lost := errors.AsType[*apply.LostError](err)
	return lost
}
