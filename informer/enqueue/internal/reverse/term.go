package reverse

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A term is a fact about a target that can be looked up. An edge is filed under
// terms such that every target that it matches has one of them.
type term struct {
	kind             termKind
	namespace, scope string
	key, value       string
}

type termKind uint8

const (
	hasName  termKind = iota // value is the name
	hasLabel                 // the label key has this value
	hasKey                   // the label key has any value
	anything                 // for selectors that require no label
	termKinds
)

// choices returns the ways to file an edge in a namespace. Any one will do.
func (e Edge) choices(namespace string) [][]term {
	base := term{namespace: namespace, scope: e.Scope}
	if !e.byLabels {
		return [][]term{{base.with(hasName, "", e.text)}}
	}
	var choices [][]term
	for _, requirement := range e.requirements {
		if terms := base.requiredBy(requirement); len(terms) > 0 {
			choices = append(choices, terms)
		}
	}
	if len(choices) == 0 {
		return [][]term{{base.with(anything, "", "")}}
	}
	return choices
}

// requiredBy returns the terms of which a target needs one to meet r. There are
// none when a target without labels meets it.
func (t term) requiredBy(r labels.Requirement) (terms []term) {
	switch r.Operator() {
	case selection.Equals, selection.DoubleEquals, selection.In:
		for _, value := range r.ValuesUnsorted() {
			terms = append(terms, t.with(hasLabel, r.Key(), value))
		}
	case selection.Exists, selection.GreaterThan, selection.LessThan:
		terms = append(terms, t.with(hasKey, r.Key(), ""))
	case selection.NotEquals, selection.NotIn, selection.DoesNotExist:
	}
	return terms
}

func (t term) with(kind termKind, key, value string) term {
	t.kind, t.key, t.value = kind, key, value
	return t
}
