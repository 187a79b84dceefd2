package engine

import (
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Desired is what the caller wants, encoded. Its methods make no request, and do not change it.
type Desired struct {
	gvk     schema.GroupVersionKind
	source  map[string]any // the caller's object
	body    map[string]any // source, less the nulls that the server would not store
	initial []initialPath
	// emptyStructs gives source with the empty structs of a custom Go type. They are sent
	// with every write, as Create sends them, but are no reason for one. It may be nil.
	emptyStructs func() map[string]any
}

// newDesired encodes obj. source is [Hook.Source], and may be nil.
func newDesired(obj, source Object, opts Options) (Desired, error) {
	u, err := encode.Object(obj, opts.Scheme)
	if err != nil {
		return Desired{}, err
	}
	d := Desired{gvk: u.GroupVersionKind(), source: u.Object, body: u.Object}
	if source == nil {
		source = obj
	}
	if _, untyped := source.(runtime.Unstructured); !untyped && !object.IsBuiltInGroup(d.gvk.Group) {
		d.emptyStructs = sync.OnceValue(func() map[string]any {
			full, err := encode.WithEmptyStructs(source, opts.Scheme)
			if err != nil || reflect.DeepEqual(fieldset.WithEmptyMaps(u.Object, full.Object, nil, nil, keepAll), u.Object) {
				return nil
			}
			return full.Object
		})
	}
	d.initial, err = d.parseInitial(opts, source)
	return d, err
}

func (d Desired) hasEmptyStructs() bool { return d.emptyStructs != nil && d.emptyStructs() != nil }

func keepAll(_, _ fieldset.Set) bool { return true }

// is reports whether the object has that kind, written like "Secret" or "Job.batch".
func (d Desired) is(groupKind string) bool {
	return d.gvk.GroupKind() == schema.ParseGroupKind(groupKind)
}

// SatisfiedBy reports whether an apply would leave live as it is. It needs no
// memory of earlier calls, and says no when in doubt.
func (d Desired) SatisfiedBy(live State) bool {
	otherVersion := slices.ContainsFunc(live.entries, func(entry metav1.ManagedFieldsEntry) bool {
		return live.manager.applied(entry) && entry.APIVersion != d.gvk.GroupVersion().String()
	})
	if otherVersion {
		return false
	}
	body := d.leaveInitial(d.body, live)
	if !d.ownedAndEqual(body, live) {
		if !d.hasEmptyStructs() {
			return false
		}
		body = fieldset.WithEmptyMaps(d.body, d.emptyStructs(), live.Applied, nil, func(ours, _ fieldset.Set) bool { return ours != nil })
		return d.ownedAndEqual(d.leaveInitial(body, live), live)
	}
	if goType, builtIn := scheme.Scheme.AllKnownTypes()[d.gvk]; builtIn && live.Applied.LacksZero(body, live.Content, goType) {
		return false
	}
	return len(d.staleDefaults(body, live)) == 0 && d.checkHeadless(body, live) == nil
}

func (d Desired) ownedAndEqual(body map[string]any, live State) bool {
	return live.Applied.Satisfied(body, live.Content) ||
		live.Applied != nil && live.Applied.Satisfied(d.emptyValues(live).ToCompare(body, live.Content), live.Content)
}

// Clears reports whether an empty list or map is desired where live has content that must go.
// The manager's fields do not show that, since an empty value is sent only when it is needed.
func (d Desired) Clears(live State) bool {
	body := d.WithoutInitial()
	return !reflect.DeepEqual(d.emptyValues(live).ToSend(body, live.Content), d.emptyValues(State{}).ToSend(body, nil))
}

func (d Desired) emptyValues(live State) fieldset.EmptyValues {
	goType, builtIn := scheme.Scheme.AllKnownTypes()[d.gvk]
	if !builtIn {
		goType = reflect.TypeFor[metav1.PartialObjectMetadata]()
	}
	return fieldset.EmptyValues{Ours: live.Applied, Others: live.others(), Type: goType}
}

// bodyForCreate returns what to create.
func (d Desired) bodyForCreate() map[string]any {
	body := d.body
	if d.hasEmptyStructs() {
		body = fieldset.WithEmptyMaps(body, d.emptyStructs(), nil, nil, keepAll)
	}
	return d.emptyValues(State{}).ToSend(body, nil)
}

// bodyFor returns what to apply to an existing object.
func (d Desired) bodyFor(live State) map[string]any {
	body := d.body
	if d.hasEmptyStructs() {
		// An empty struct would wipe an atomic value that another writer has set.
		body = fieldset.WithEmptyMaps(body, d.emptyStructs(), live.Applied, live.others(), func(ours, others fieldset.Set) bool { return ours != nil || others == nil })
	}
	return d.emptyValues(live).ToSend(d.leaveInitial(body, live), live.Content)
}

// replacementFor returns what to create in place of old: its initial fields keep their values.
func (d Desired) replacementFor(old State) map[string]any {
	body := runtime.DeepCopyJSON(d.bodyForCreate())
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
