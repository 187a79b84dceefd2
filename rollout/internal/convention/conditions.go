package convention

import (
	"cmp"
	"slices"
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

type condition struct {
	kind, status, reason, message, since string
	// stale is set when the condition says that it is about an earlier spec.
	stale bool
}

// conditionsOf gives one condition of each type, since some controllers append to the list.
func conditionsOf(holder map[string]any, generation int64) []condition {
	var all []condition
	index := map[string]int{}
	for _, item := range list(holder["conditions"]) {
		m := object(item)
		observed, _ := field.Integer(m["observedGeneration"])
		c := condition{str(m["type"]), str(m["status"]), str(m["reason"]), str(m["message"]), str(m["lastTransitionTime"]), observed > 0 && observed < generation}
		if status, ok := m["status"].(bool); ok { // an unquoted True in YAML
			c.status = either(status, "True", "False")
		}
		if i, seen := index[c.kind]; seen {
			all[i] = either(c.isOlderThan(all[i]), all[i], c)
		} else if c.kind != "" {
			index[c.kind], all = len(all), append(all, c)
		}
	}
	return all
}

// isOlderThan goes by the generation, and then by the time, whose format sorts as text.
func (c condition) isOlderThan(other condition) bool {
	return either(c.stale == other.stale, c.since != "" && c.since < other.since, c.stale)
}

func (f *findings) readConditions(own []condition) {
	for _, c := range own {
		f.addCondition(c, c.signal())
	}
	// With no condition that sums up, those about parts and steps decide, such
	// as DatabaseReady being false or Pending being true.
	for _, c := range own {
		if s, holds, fails := c.statement(); !f.has(Ready) && (s == Ready && fails || s == NotReady && holds && c.kind != "Progressing") {
			f.addCondition(c, NotReady)
		}
	}
	// Conditions that are all out of date say nothing about this spec.
	if len(own) > 0 && allStale(own) {
		f.add(Unobserved, "every condition is behind")
	}
}

func allStale(conditions []condition) bool {
	return !slices.ContainsFunc(conditions, func(c condition) bool { return !c.stale })
}

func (f *findings) addCondition(c condition, s Signal) {
	switch {
	case !c.stale:
		f.add(s, c.String())
	case s == Ready || s == Accepted || s == NotReady:
		f.add(Unobserved, c.kind+" is behind")
	}
}

func (c condition) String() string {
	return text.Detail(c.kind+" is "+cmp.Or(c.status, "Unknown"), cmp.Or(c.message, c.reason))
}

func (c condition) is(status string) bool { return strings.EqualFold(c.status, status) }

// statement gives the signal of the type's words, and whether the condition affirms or denies it.
// A negated type means the opposite: if NoErrors is true, Failure is denied.
func (c condition) statement() (s Signal, holds, fails bool) {
	words := split(c.kind)
	i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(negations, word) })
	if i >= 0 && classify(strings.Join(words[:i], "_")) == none {
		if negated := classify(strings.Join(words[i+1:], "_")); negated != none && negated != activity {
			return negated, c.is("False"), c.is("True")
		}
	}
	s = classify(c.kind)
	return either(s == none && i < 0 && isStep(lastOf(words)), Accepted, s), c.is("True"), c.is("False")
}

// signal reads a condition of a well-known type, or one that states a failure.
func (c condition) signal() Signal {
	isTrue, hasFailed := c.is("True"), c.is("False") && classify(c.reason) == Failure
	switch c.kind {
	case "Ready", "Available", "Healthy", "Complete", "Completed":
		return either(isTrue, Ready, NotReady)
	case "Synced", "Accepted", "Programmed", "ResolvedRefs", "Reconciled", "Established":
		return either(isTrue, Accepted, NotReady)
	case "Succeeded":
		return either(hasFailed, Failure, either(isTrue, Ready, NotReady))
	case "Progressing":
		if c.is("False") && c.reason == "ProgressDeadlineExceeded" {
			return Failure
		}
		// Some kinds follow Deployments, and leave this true when they finish.
		finished := strings.HasSuffix(c.reason, "Available") || classify(c.reason) == Ready
		return either(hasFailed, Degraded, either(isTrue && !finished, Retrying, none))
	case "Stalled":
		return either(isTrue, Stalled, none)
	case "Reconciling":
		return either(isTrue, Retrying, none)
	case "Failed", "Failure", "Error", "Paused", "Suspended":
		return either(isTrue, classify(c.kind), none)
	}
	// Such as ReconcileError: a part has failed, which may be tried again.
	s, holds, _ := c.statement()
	return either(holds && (s == Failure || s == Degraded), Degraded, none)
}

// guess reads a condition of any type, at any depth, by the words of its type and reason.
func (c condition) guess() Signal {
	s, holds, fails := c.statement()
	isGood := s == Ready || s == Accepted
	switch {
	case c.kind == "Progressing":
		return c.signal()
	case holds:
		return s
	case fails && (isGood || s == none) && classify(c.reason) == Failure:
		return Degraded
	}
	return either(isGood, NotReady, none)
}
