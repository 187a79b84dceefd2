package selector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/oarlock-go/oarlock/internal/object"
)

// conjoin returns the terms of all the selectors, sorted and without repeats. It also reports
// whether a part was labels.Nothing() or fields.Nothing(), which have no terms.
func conjoin(selectors ...Selector) (all Selector, nothing bool) {
	var fieldTerms fields.Requirements
	labelTerms := map[string]labels.Requirement{} // by a text that sorts as key, operator and values do
	for _, s := range selectors {
		if s.Labels != nil {
			requirements, selectable := s.Labels.Requirements()
			nothing = nothing || !selectable
			for _, r := range requirements {
				r = canonicalLabel(r)
				labelTerms[strings.TrimSuffix(fmt.Sprintf("%q %q %q", r.Key(), r.Operator(), r.ValuesUnsorted()), "]")] = r
			}
		}
		if s.Fields != nil {
			nothing = nothing || holdsNothing(s.Fields)
			fieldTerms = append(fieldTerms, s.Fields.Requirements()...)
		}
	}
	var sorted labels.Requirements
	for _, key := range slices.Sorted(maps.Keys(labelTerms)) {
		sorted = append(sorted, labelTerms[key])
	}
	return Selector{Labels: labels.NewSelector().Add(sorted...), Fields: canonicalFields(fieldTerms)}, nothing
}

// canonicalLabel spells == as = and sorts the values. It leaves an invalid term for validate.
func canonicalLabel(r labels.Requirement) labels.Requirement {
	operator, values := r.Operator(), r.ValuesUnsorted()
	if operator == selection.DoubleEquals {
		operator = selection.Equals
	}
	slices.Sort(values)
	canonical, err := labels.NewRequirement(r.Key(), operator, slices.Compact(values))
	if err != nil {
		return r
	}
	return *canonical
}

// holdsNothing finds fields.Nothing() at any depth. It is invisible to String and Requirements,
// but it is all that remains when every real term is removed.
func holdsNothing(s fields.Selector) bool {
	rest, err := s.Transform(func(string, string) (string, string, error) { return "", "", nil })
	return err != nil || !rest.Empty()
}

func canonicalFields(terms fields.Requirements) fields.Selector {
	slices.SortFunc(terms, func(a, b fields.Requirement) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.Operator, b.Operator), cmp.Compare(a.Value, b.Value))
	})
	terms = slices.Compact(terms)
	parts := make([]fields.Selector, len(terms))
	for i, r := range terms {
		if r.Operator == selection.NotEquals {
			parts[i] = fields.OneTermNotEqualSelector(r.Field, r.Value)
		} else {
			parts[i] = fields.OneTermEqualSelector(r.Field, r.Value)
		}
	}
	return fields.AndSelectors(parts...)
}

// validate refuses any term of a conjoined selector that a server would read as something else once it is printed.
func (s Selector) validate() error {
	requirements, _ := s.Labels.Requirements()
	for _, r := range requirements {
		if _, err := labels.NewRequirement(r.Key(), r.Operator(), r.ValuesUnsorted()); err != nil {
			return badSelector("label", s.Labels.String(), err)
		}
	}
	for _, r := range s.Fields.Requirements() {
		if err := validateField(r); err != nil {
			return badSelector("field", s.Fields.String(), err)
		}
	}
	return nil
}

func validateField(r fields.Requirement) error {
	if r.Field == "" {
		return errors.New("a term has no field name")
	}
	if strings.ContainsAny(r.Field, `,=!\`) {
		return fmt.Errorf(`the field name %.100q contains one of , = ! \`, r.Field)
	}
	// Unescaping replaces the bytes that are not UTF-8, which would select another value.
	if value, err := fields.UnescapeValue(fields.EscapeValue(r.Value)); err != nil || value != r.Value {
		return fmt.Errorf("the value %.100q is not valid UTF-8", r.Value)
	}
	return nil
}

// maxLength is all that kube-apiserver allows for a request's URL and headers.
const maxLength = 1 << 20

// Parse reads a label selector and a field selector, as a request or kubectl's -l and
// --field-selector carry them. Either may be empty. An error is a BadRequest that says which of
// the two is wrong and why. Together they may be at most 1 MiB long.
//
// Whether a field exists depends on the kind, so [Selector.Matches] checks that.
func Parse(label, field string) (Selector, error) {
	if len(label)+len(field) > maxLength {
		return Selector{}, apierrors.NewBadRequest(fmt.Sprintf("the selectors are over the limit of %d MiB", maxLength>>20))
	}
	byLabel, err := parseLabels(label)
	if err != nil {
		return Selector{}, badSelector("label", label, err)
	}
	byField, err := fields.ParseSelector(field)
	if err != nil {
		return Selector{}, badSelector("field", field, explainFieldError(err))
	}
	s, _ := conjoin(Selector{Labels: byLabel, Fields: byField})
	if err := s.validate(); err != nil {
		return Selector{}, err
	}
	return s, nil
}

// parseLabels first refuses what the label parser handles badly. It takes NUL for the end of its input,
// and so drops the terms after it. And its time grows with the square of a set's invalid values.
func parseLabels(text string) (labels.Selector, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it contains a NUL character")
	}
	for _, rest := range strings.Split(text, "(")[1:] {
		set, _, _ := strings.Cut(rest, ")")
		for value := range strings.FieldsFuncSeq(set, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) }) {
			if problems := content.IsLabelValue(value); len(problems) > 0 {
				return nil, fmt.Errorf("the value %.100q: %s", value, problems[0])
			}
		}
	}
	return labels.Parse(text)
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
	if list, ok := errors.AsType[utilerrors.Aggregate](cause); ok {
		cause = list.Errors()[0] // Printing them all takes quadratic time.
	}
	// The cause may echo the input, control characters included.
	return apierrors.NewBadRequest(fmt.Sprintf("invalid %s selector %.200q: %.600s", which, text, object.Escape(cause.Error())))
}
