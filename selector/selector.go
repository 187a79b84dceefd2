package selector

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/selector/internal/kinds"
)

// Selector selects the objects that match both its Labels and its Fields. A nil half matches
// everything, and so does the zero value. In the selectors that this package builds, neither
// half is nil. No method changes its receiver, so a Selector is safe for concurrent use.
type Selector struct {
	Labels labels.Selector
	Fields fields.Selector
}

// ForNode selects the objects whose spec.nodeName is name, such as Pods and ResourceSlices.
// An empty name selects those on no node. To select the Node itself, use [ForName].
func ForNode(name string) Selector {
	return forField("spec.nodeName", name)
}

// ForName selects the objects called name. An empty name selects none.
func ForName(name string) Selector {
	return forField(kinds.NameField, name)
}

// ForNamespace selects the objects in a namespace. An empty name selects those that have no
// namespace, not those in all. To select the Namespace itself, use [ForName].
func ForNamespace(name string) Selector {
	return forField(kinds.NamespaceField, name)
}

func forField(field, value string) Selector {
	return Selector{Labels: labels.Everything(), Fields: fields.OneTermEqualSelector(field, value)}
}

// And selects what s and all the others select. It sorts the terms and drops repeats. Terms
// that contradict each other are all kept, and match nothing.
func (s Selector) And(others ...Selector) Selector {
	all, nothing := conjoin(append([]Selector{s}, others...)...)
	if nothing {
		all.Labels = labels.Nothing()
	}
	return all
}

// Empty reports whether s has no terms, and so matches everything.
func (s Selector) Empty() bool {
	return (s.Labels == nil || s.Labels.Empty()) && (s.Fields == nil || s.Fields.Empty())
}

// String describes s for people: `labels "app=web" and fields "spec.nodeName=node-1"`, either
// half alone, `everything` or `nothing`. The same terms always print in the same order.
// For the text that a server or [Parse] reads, use [Selector.ApplyTo].
func (s Selector) String() string {
	all, nothing := conjoin(s)
	label, field := all.Labels.String(), all.Fields.String()
	switch {
	case nothing:
		return "nothing"
	case label == "" && field == "":
		return "everything"
	case field == "":
		return fmt.Sprintf("labels %q", label)
	case label == "":
		return fmt.Sprintf("fields %q", field)
	default:
		return fmt.Sprintf("labels %q and fields %q", label, field)
	}
}

// contradiction is how "nothing" is sent: no object both has and lacks a label. Labels serve
// better than fields, since every kind and even a plain fake's List honours them.
const contradiction = "!nothing,nothing"

// ApplyTo narrows opts to what both s and the selectors already in opts select. It writes the
// terms sorted and without repeats, so applying s again changes nothing.
//
// Field values are escaped. Label terms cannot be, so an invalid one is a BadRequest, as is a
// malformed selector in opts. After an error opts is unchanged and must not be sent.
// labels.Nothing() and fields.Nothing() are written as a label selector that no object satisfies.
func (s Selector) ApplyTo(opts *metav1.ListOptions) error {
	if opts == nil {
		return errors.New("apply selector: the list options are nil")
	}
	present, err := Parse(opts.LabelSelector, opts.FieldSelector)
	if err != nil {
		return err
	}
	all, nothing := conjoin(present, s)
	if err := all.validate(); err != nil {
		return err
	}
	opts.LabelSelector, opts.FieldSelector = all.Labels.String(), all.Fields.String()
	if nothing {
		opts.LabelSelector = contradiction
	}
	return nil
}

// Matches reports whether kube-apiserver would select obj, which may be typed or unstructured.
//
// A field that the kind lacks is a BadRequest that lists the ones it has. That does not depend
// on what obj holds, so matching an empty object checks a selector ahead of time.
// See [FieldsOf] for the fields, and [CustomResource] for kinds that declare their own.
func (s Selector) Matches(obj runtime.Object) (bool, error) {
	return s.matches(obj, nil)
}

// FieldsOf returns every field that obj can be selected by, with the value that the server
// compares. The kind comes from the Go type of a built-in object, and otherwise from its
// apiVersion and kind. A kind with no fields of its own, an unknown kind and a
// PartialObjectMetadata have only those of their metadata.
//
// Where the API has a fixed default, such as a Secret's type, an unset field reads as that
// default, so an object written for a test is selected as its stored form would be.
func FieldsOf(obj runtime.Object) (fields.Set, error) {
	return fieldsOf(obj, nil)
}

// CustomResource holds what a CustomResourceDefinition says about selecting one version of its
// objects, which may be typed or unstructured.
type CustomResource struct {
	// Namespaced is the resource's scope. Only a namespaced one has metadata.namespace.
	Namespaced bool
	// SelectableFields are the jsonPath values of the version's selectableFields. The path
	// ".spec.color" is selected as "spec.color", and may be given in either form.
	SelectableFields []string
}

// Matches is [Selector.Matches] for an object of this resource.
func (c CustomResource) Matches(s Selector, obj runtime.Object) (bool, error) {
	return s.matches(obj, &c)
}

// FieldsOf is [FieldsOf] for an object of this resource. An absent field is "" whatever its
// type, so it matches neither false nor 0.
func (c CustomResource) FieldsOf(obj runtime.Object) (fields.Set, error) {
	return fieldsOf(obj, &c)
}

func (s Selector) matches(obj runtime.Object, custom *CustomResource) (bool, error) {
	o, err := inspect(obj, custom)
	if err != nil {
		return false, err
	}
	if s.Fields != nil && !s.Fields.Empty() {
		var names []string
		for _, r := range s.Fields.Requirements() {
			names = append(names, r.Field)
		}
		values, err := o.Values(names)
		if err != nil || !s.Fields.Matches(values) {
			return false, err
		}
	}
	return s.Labels == nil || s.Labels.Matches(labels.Set(o.Meta.GetLabels())), nil
}

func fieldsOf(obj runtime.Object, custom *CustomResource) (fields.Set, error) {
	o, err := inspect(obj, custom)
	if err != nil {
		return nil, err
	}
	return o.Values(o.FieldNames())
}

func inspect(obj runtime.Object, c *CustomResource) (kinds.Object, error) {
	o, err := kinds.Inspect(obj)
	if err != nil || c == nil {
		return o, err
	}
	return o.AsCustom(c.Namespaced, c.SelectableFields)
}
