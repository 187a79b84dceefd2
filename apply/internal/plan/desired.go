package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Desired is what the caller wants, encoded. Its methods do not change it.
type Desired struct {
	GVK  schema.GroupVersionKind
	Body map[string]any // source, less the nulls that the server would not store

	source  map[string]any // the caller's object
	initial []initialPath
	// emptyStructs gives source with the empty structs of a custom Go type. They are sent
	// with every write, as Create sends them, but are no reason for one. It may be nil.
	emptyStructs func() map[string]any
}

// NewDesired encodes obj. source is the caller's object, of which obj may be an unstructured copy.
// initial and ifAbsent are the paths of apply.Options.
func NewDesired(obj, source object.Object, typer runtime.ObjectTyper, initial, ifAbsent []string) (Desired, error) {
	u, err := encode.Object(obj, typer)
	if err != nil {
		return Desired{}, err
	}
	d := Desired{GVK: u.GroupVersionKind(), source: u.Object, Body: u.Object}
	if _, untyped := source.(runtime.Unstructured); !untyped && !object.IsBuiltInGroup(d.GVK.Group) {
		d.emptyStructs = sync.OnceValue(func() map[string]any {
			full, err := encode.WithEmptyStructs(source, typer)
			if err != nil || reflect.DeepEqual(fieldset.WithEmptyMaps(u.Object, full.Object, nil, nil, keepAll), u.Object) {
				return nil
			}
			return full.Object
		})
	}
	d.initial, err = d.parseInitial(initial, ifAbsent, source)
	return d, err
}

func keepAll(_, _ fieldset.Set) bool { return true }

// Is reports whether the object has that kind, written like "Secret" or "Job.batch".
func (d Desired) Is(groupKind string) bool {
	return d.GVK.GroupKind() == schema.ParseGroupKind(groupKind)
}

func (d Desired) emptyValues(live *Live) fieldset.EmptyValues {
	goType, known := scheme.Scheme.AllKnownTypes()[d.GVK]
	builtIn := object.IsBuiltInGroup(d.GVK.Group) // programs add their own types to client-go's scheme
	if !known || !builtIn {
		goType = reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	defaulted := builtIn && live.Object != nil && fakes.FromRealServer(live.Object) // a fake fills in no default
	return fieldset.EmptyValues{Ours: live.Applied, Others: live.Others(), Type: goType, Defaulted: defaulted}
}

// BodyForCreate returns what to create.
func (d Desired) BodyForCreate() map[string]any {
	body := d.Body
	if d.hasEmptyStructs() {
		body = fieldset.WithEmptyMaps(body, d.emptyStructs(), nil, nil, keepAll)
	}
	return d.emptyValues(&Live{}).ToSend(body, nil)
}

// bodyFor returns what to apply to an existing object.
func (d Desired) bodyFor(live *Live) map[string]any {
	body := d.Body
	if d.hasEmptyStructs() {
		// An empty struct would wipe an atomic value that another writer has set.
		body = fieldset.WithEmptyMaps(body, d.emptyStructs(), live.Applied, live.Others(), func(ours, others fieldset.Set) bool { return ours != nil || others == nil })
	}
	return d.emptyValues(live).ToSend(d.leaveInitial(body, live), live.Content)
}

// ReplacementFor returns what to create in place of old: its initial fields keep their values.
func (d Desired) ReplacementFor(old *Live) map[string]any {
	body := runtime.DeepCopyJSON(d.BodyForCreate())
	for _, path := range d.initial {
		if !path.isDue(old.Content) {
			path.Copy(body, old.Content)
		}
	}
	return body
}

// WithoutInitial returns the content that matters to an existing object. It must not be changed.
func (d Desired) WithoutInitial() map[string]any {
	if len(d.initial) == 0 {
		return d.source
	}
	body := runtime.DeepCopyJSON(d.source)
	for _, path := range d.initial {
		path.Remove(body)
	}
	return body
}

// ReplicasToKeep returns the count of a live workload that has several replicas, if no count is desired. Otherwise it returns 0.
func (d Desired) ReplicasToKeep(live *Live) int64 {
	if count, _ := valueAt(live.Content, "spec", "replicas").(int64); count > 1 && d.LeavesReplicas() && !d.isInitial(fieldset.Location{"spec", "replicas"}) {
		return count
	}
	return 0
}

// LeavesReplicas reports whether the object is a workload whose count is left to someone else.
func (d Desired) LeavesReplicas() bool {
	return valueAt(d.Body, "spec", "replicas") == nil &&
		slices.ContainsFunc([]string{"Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps", "ReplicationController"}, d.Is)
}

// A write carries a custom type's empty structs, which the caller did not ask for. If the server refuses one, it is left out.

func (d Desired) hasEmptyStructs() bool { return d.emptyStructs != nil && d.emptyStructs() != nil }

// WithoutRefusedStructs returns d without the empty structs that err names, or without
// all of them if it names none. It reports false if they cannot be the cause of err.
func (d Desired) WithoutRefusedStructs(err error) (Desired, bool) {
	if !apierrors.IsInvalid(err) && refusal.UndeclaredFields(err) == "" || !d.hasEmptyStructs() {
		return d, false
	}
	full := runtime.DeepCopyJSON(d.emptyStructs())
	d.emptyStructs = nil
	if removeNamedStructs("", full, refusal.WithoutItems(err)) {
		d.emptyStructs = func() map[string]any { return full }
	}
	return d, true
}

// removeNamedStructs removes from value the innermost empty maps whose path is in message, and reports whether there was one.
func removeNamedStructs(path string, value any, message string) (removed bool) {
	for _, item := range fieldset.AsList(value) {
		removed = removeNamedStructs(path, item, message) || removed
	}
	maps.DeleteFunc(fieldset.AsMap(value), func(name string, child any) bool {
		at := strings.TrimPrefix(path+"."+name, ".")
		below := removeNamedStructs(at, child, message)
		named := !below && fieldset.IsEmptyMap(child) &&
			(strings.Contains(message, at+":") || strings.Contains(message, at+".") || strings.Contains(message, at+`"`))
		removed = removed || below || named
		return named
	})
	return removed
}

// SatisfiedBy reports whether an apply would leave live as it is. It needs no
// memory of earlier calls, and says no when in doubt.
func (d Desired) SatisfiedBy(live *Live) bool {
	otherVersion := slices.ContainsFunc(live.Entries, func(entry metav1.ManagedFieldsEntry) bool {
		return live.Manager.Applied(entry) && entry.APIVersion != d.GVK.GroupVersion().String()
	})
	if otherVersion {
		return false
	}
	body := d.leaveInitial(d.Body, live)
	if !d.ownedAndEqual(body, live) {
		if !d.hasEmptyStructs() {
			return false
		}
		body = fieldset.WithEmptyMaps(d.Body, d.emptyStructs(), live.Applied, nil, func(ours, _ fieldset.Set) bool { return ours != nil })
		return d.ownedAndEqual(d.leaveInitial(body, live), live)
	}
	if goType, builtIn := scheme.Scheme.AllKnownTypes()[d.GVK]; builtIn && live.Applied.LacksZero(body, live.Content, goType) {
		return false
	}
	return len(d.staleDefaults(body, live)) == 0 && d.checkHeadless(body, live) == nil
}

func (d Desired) ownedAndEqual(body map[string]any, live *Live) bool {
	return live.Applied.Satisfied(body, live.Content) ||
		live.Applied != nil && live.Applied.Satisfied(d.emptyValues(live).ToCompare(body, live.Content), live.Content)
}

// Clears reports whether an empty list or map is desired where live has content that must go.
// The manager's fields do not show that, since an empty value is sent only when it is needed.
func (d Desired) Clears(live *Live) bool {
	body := d.WithoutInitial()
	return !reflect.DeepEqual(d.emptyValues(live).ToSend(body, live.Content), d.emptyValues(&Live{}).ToSend(body, nil))
}

// Changes returns what an apply would change in live, before defaulting.
func (d Desired) Changes(live *Live) []fieldset.Change {
	return fieldset.Changes(live.Content, fieldset.Merge(live.Content, d.bodyFor(live), live.Applied, live.Others()), live.All(), nil)
}
