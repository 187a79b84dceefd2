package selector

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/oarlock-go/oarlock/internal/object"
)

// Parse reads a label selector and a field selector, as a request or kubectl's -l and
// --field-selector carry them. Either may be empty. An error is a BadRequest that says which of
// the two is wrong and why.
//
// Whether a field exists depends on the kind, so [Selector.Matches] checks that.
func Parse(label, field string) (Selector, error) {
	// The label parser takes NUL for the end of its input, and would drop the terms after it.
	if strings.ContainsRune(label, 0) {
		return Selector{}, badSelector("label", label, errors.New("it contains a NUL character"))
	}
	byLabel, err := labels.Parse(label)
	if err != nil {
		return Selector{}, badSelector("label", label, err)
	}
	byField, err := fields.ParseSelector(field)
	if err != nil {
		return Selector{}, badSelector("field", field, explainFieldError(err))
	}
	t := termsOf(Selector{Labels: byLabel, Fields: byField})
	if err := t.validate(); err != nil {
		return Selector{}, err
	}
	return t.selector(), nil
}

// explainFieldError replaces the field parser's messages, which give a character as its number
// and do not say what was expected.
func explainFieldError(err error) error {
	if errors.As(err, &fields.UnescapedRune{}) || errors.As(err, &fields.InvalidEscapeSequence{}) {
		return errors.New(`in a value, write = , and \ as \= \, and \\, and escape nothing else`)
	}
	return errors.New("each term must be field=value, field==value or field!=value")
}

func badSelector(which, text string, cause error) error {
	// The cause may echo the input, control characters included.
	return apierrors.NewBadRequest(fmt.Sprintf("invalid %s selector %q: %s", which, text, object.Escape(cause.Error())))
}
