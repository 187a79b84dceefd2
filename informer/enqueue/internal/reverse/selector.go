package reverse

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// A check is one term of a label requirement. A requirement is a run of checks,
// and is met when any of them holds or, if negated, when none does.
type check struct {
	term       *term
	comparison *labels.Requirement // for > and <, which need the label's value
	negated    bool
	last       bool // of its requirement
}

// compile turns requirements into checks. It also returns where to index them:
// terms of which every matching target has exactly one. These are the rarest
// requirement's, since one that many selectors share, such as env=prod, would
// bring them all up for every target. A selector that only excludes is indexed
// under the whole scope.
func compile(requirements labels.Requirements, acquire func(path ...string) *term) (checks []check, under []*term) {
	required := false
	for i := range requirements {
		terms, c := termsOf(&requirements[i], acquire)
		for j, t := range terms {
			c.term, c.last = t, j == len(terms)-1
			checks = append(checks, c)
		}
		if !c.negated && (!required || totalRefs(terms) < totalRefs(under)) {
			required, under = true, terms
		}
	}
	if !required {
		under = []*term{acquire()}
	}
	return checks, under
}

// termsOf returns a requirement's terms, and how to check each.
func termsOf(r *labels.Requirement, acquire func(path ...string) *term) (terms []*term, c check) {
	switch operator := r.Operator(); operator {
	case selection.Equals, selection.DoubleEquals, selection.In, selection.NotEquals, selection.NotIn:
		for _, value := range valuesOf(r) {
			terms = append(terms, acquire(r.Key(), value))
		}
		return terms, check{negated: operator == selection.NotEquals || operator == selection.NotIn}
	case selection.Exists, selection.DoesNotExist:
		return []*term{acquire(r.Key())}, check{negated: operator == selection.DoesNotExist}
	default:
		return []*term{acquire(r.Key())}, check{comparison: r}
	}
}

func valuesOf(r *labels.Requirement) []string {
	values := r.ValuesUnsorted()
	slices.Sort(values)
	return slices.Compact(values)
}

func totalRefs(terms []*term) (sum int) {
	for _, t := range terms {
		sum += t.refs
	}
	return sum
}

// passes reports whether the target of a visit, whose terms have been marked, passes the checks.
func passes(checks []check, visit uint64, set labels.Set) bool {
	holds := false
	for i := range checks {
		c := &checks[i]
		holds = holds || c.term.lastVisit == visit && (c.comparison == nil || c.comparison.Matches(set))
		if c.last {
			if holds == c.negated {
				return false
			}
			holds = false
		}
	}
	return true
}
