package selector

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
	t := termsOf(present, s)
	if err := t.validate(); err != nil {
		return err
	}
	opts.LabelSelector, opts.FieldSelector = t.labelText(), t.fieldText()
	if t.nothing {
		opts.LabelSelector = contradiction
	}
	return nil
}
