package plan

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/manifest"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Member is an object that the caller wants in the set.
type Member struct {
	Step
	Given   apply.Object // the caller's, which is never changed
	Desired *unstructured.Unstructured
	Mapping *meta.RESTMapping // nil if the member is not to be written; its outcome then says why
	CRD     *Member           // the CRD of the set that defines its kind, if any
	JobHash string            // empty unless it is a Job
	// Initial and IfAbsent are as in apply.Options.
	Initial, IfAbsent []string
	// Forbidden means that the server refused the first request, and so nothing was written.
	Forbidden bool
}

// JobKey is the key of a Job in the inventory.
func (m *Member) JobKey() string { return m.Namespace + "/" + m.Name }

// EncodeOptions are those of package bundle's options that concern the caller's objects.
type EncodeOptions struct {
	Scheme            runtime.ObjectTyper
	Initial, IfAbsent func(apply.Object) []string
}

// Encode copies the caller's objects, and checks what it can without a server. It drops an exact repeat.
func Encode(objects []apply.Object, opts EncodeOptions) ([]*Member, error) {
	members := make([]*Member, 0, len(objects))
	first := map[string]*Member{}
	var errs []error
	for i, obj := range objects {
		m, err := newMember(obj, opts.Scheme)
		if err != nil {
			errs = append(errs, fmt.Errorf("apply %s: %w", describeAt(i, obj), err))
			continue
		}
		m.Initial = pathsOf(m.Desired, initialAnnotation, obj, opts.Initial)
		m.IfAbsent = pathsOf(m.Desired, ifAbsentAnnotation, obj, opts.IfAbsent)
		key := m.GroupVersionKind.Group + " " + m.Describe() + " " + m.Reason
		if !reflect.DeepEqual(first[key], m) {
			first[key], members = m, append(members, m)
		}
	}
	return members, errors.Join(errs...)
}

// describeAt names an object that may be nil, or lack a kind or a name.
func describeAt(index int, obj apply.Object) string {
	where := fmt.Sprintf("the object at index %d", index)
	if object.IsNil(obj) || obj.GetName() == "" {
		return where
	}
	return EntryOf(obj).Describe() + ", " + where
}

func newMember(obj apply.Object, typer runtime.ObjectTyper) (*Member, error) {
	desired, err := encode.Object(obj, typer)
	if err != nil {
		return nil, err
	}
	if desired.GetName() == "" {
		return nil, fmt.Errorf("the %s has no name", desired.GetKind())
	}
	// Unstructured's getters read a value of the wrong type as an empty one.
	if _, _, err := unstructured.NestedString(desired.Object, "metadata", "namespace"); err != nil {
		return nil, errors.New("metadata.namespace must be a string")
	}
	if _, _, err := unstructured.NestedNullCoercingStringMap(desired.Object, "metadata", "labels"); err != nil {
		return nil, errors.New("metadata.labels must map strings to strings")
	}
	entry := EntryOf(desired)
	if reason := manifest.ReasonNotToInstall(desired); reason != "" {
		entry = entry.Skipped(reason)
	}
	return &Member{Step: Step{entry, StageOf(entry.Kind())}, Given: obj, Desired: desired}, nil
}

// Places returns the kinds and namespaces that members are written to.
func Places(members []*Member) inventory.Record {
	places := inventory.NewRecord()
	for _, m := range members {
		if m.Mapping != nil && !m.Forbidden {
			places.Add(m.Kind(), m.Namespace)
		}
	}
	return places
}
