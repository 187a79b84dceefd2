// Package convention judges a custom resource of any kind by the signals that
// controllers commonly give. It knows no vendor, and passes over any field
// whose type it does not expect.
//
// Explicit signals are conditions and fields with well-known names. Guesses are
// read from how other fields are named, and count only if no explicit signal
// says that the object is ready, or that it is not.
package convention

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// Judge gives the reason and the message of the gravest signal that an unstructured object gives.
func Judge(content map[string]any) (reason, message string) {
	found := read(content)
	because := func(signal Signal) string { return text.Line(found[signal]) }
	isWell := found.has(Ready, Healthy)
	switch {
	case found.has(Unobserved):
		return "NotObserved", text.NotObserved
	case found.has(Stalled):
		return "Stalled", because(Stalled)
	case found.has(Failure) && (isWell || found.has(Retrying)):
		// A failure that the object itself contradicts must not end a wait.
		return "Degraded", because(Failure)
	case found.has(Failure):
		return "Failed", because(Failure)
	case found.has(Paused) && (!isWell || found.has(NotReady)):
		return "Suspended", because(Paused)
	case found.has(Degraded):
		return "Degraded", because(Degraded)
	case found.has(Retrying):
		return "Reconciling", because(Retrying)
	case found.has(NotReady):
		return "NotReady", because(NotReady)
	case isWell || found.has(Accepted):
		return "Ready", cmp.Or(because(Ready), because(Healthy), because(Accepted))
	case isBlank(content["status"]):
		return "NoStatus", "it has no status"
	}
	return "NothingPending", "its status shows nothing pending"
}

// A Signal is one thing that an object says about itself.
type Signal int

// The signals. An object can give several, even ones that disagree.
const (
	none       Signal = iota
	Unobserved        // the status is about an earlier generation
	Stalled           // the controller has given up
	Failure           // something has failed
	Paused            // work is on hold
	Degraded          // something is wrong, and may mend
	Retrying          // the controller is still at work
	NotReady          // something is outstanding
	suspect           // a word that may mean trouble
	unfinished        // a word that may mean that something is outstanding
	activity          // an unknown word in -ing, which may mean work in progress
	Ready             // the whole is in order
	Healthy           // it is in good health, which does not say that the spec is in effect
	Accepted          // a step on the way is in order
	warning           // trouble, unless another word says more, as in "CompletedWithWarning"
	signals
)

// findings holds the first evidence for each signal, as raw text.
type findings [signals]string

func (f *findings) has(anyOf ...Signal) bool {
	return slices.ContainsFunc(anyOf, func(s Signal) bool { return f[s] != "" })
}

func (f *findings) add(s Signal, evidence string) {
	if s != none && !f.has(s) {
		f[s] = evidence
	}
}

// guess adds what is only a guess, and so at worst Degraded.
func (f *findings) guess(s Signal, evidence string) {
	switch {
	case s == Failure, s == Degraded, s == suspect, s == warning:
		f.add(Degraded, evidence)
	case s == Retrying, s == NotReady, s == unfinished, s == activity && !f.has(Accepted):
		f.add(NotReady, evidence)
	}
}

// read collects the signals of an unstructured object.
func read(content map[string]any) findings {
	f := findings{}
	spec, status := object(content["spec"]), object(content["status"])
	generation, _ := field.Integer(object(content["metadata"])["generation"])
	if observed, ok := field.Integer(status["observedGeneration"]); ok && observed < generation {
		f.add(Unobserved, "status.observedGeneration is behind")
	}
	own := conditionsOf(status, generation)
	f.readConditions(own)
	f.readParts(content, status, generation)
	f.add(classify(str(content["status"])), "status is "+str(content["status"]))
	f.readStates("status", status)
	f.readCounts(spec, status)
	for _, key := range []string{"ready", "healthy"} {
		if ok, found := status[key].(bool); found {
			f.add(either(ok, either(key == "ready", Ready, Healthy), NotReady), fmt.Sprintf("status.%s is %t", key, ok))
		}
	}
	// Good health outranks guesses about other fields, but not a word in the object's own state.
	if !f.has(Unobserved, Stalled, Failure, Paused, Degraded, Retrying, NotReady, Ready) {
		for _, word := range []Signal{suspect, warning, unfinished, activity} {
			f.guess(either(f.has(word), word, none), f[word])
		}
		if !f.has(Healthy) {
			hasGoodCondition := f.has(Accepted) || slices.ContainsFunc(own, func(c condition) bool { return c.is("True") && !c.stale })
			g := guesser{findings: &f, spec: spec, generation: generation, skipEntries: hasGoodCondition}
			g.readObject("status", status, 0)
		}
	}
	// A switch in the spec only explains why something else is outstanding.
	for _, key := range []string{"paused", "suspend"} {
		if spec[key] == true && f.has(NotReady, Retrying) {
			f.add(Paused, "spec."+key+" is true")
		}
	}
	return f
}

// readStates reads states such as status.phase and, one level down, status.health.status.
func (f *findings) readStates(path string, fields map[string]any) {
	for _, key := range []string{"phase", "state", "health", "status"} {
		at, state := path+"."+key, str(fields[key])
		if s := classify(state); s != none {
			f.add(either(s == Ready && strings.Contains(at, "health"), Healthy, s), text.Detail(at+" is "+state, str(fields["message"])))
		} else if path == "status" {
			f.readStates(at, object(fields[key]))
		}
	}
}

// readCounts compares spec.replicas with those counts that the status has.
func (f *findings) readCounts(spec, status map[string]any) {
	desired, _ := field.Integer(spec["replicas"])
	for _, key := range []string{"updatedReplicas", "readyReplicas", "availableReplicas"} {
		if n, ok := field.Integer(status[key]); ok && n < desired {
			f.add(NotReady, fmt.Sprintf("status.%s is %d of %d", key, n, desired))
		}
	}
}

// isBlank sees through the zero values that a Go type writes for no status.
func isBlank(v any) bool {
	for _, item := range object(v) {
		if !isBlank(item) {
			return false
		}
	}
	n, isNumber := field.Integer(v)
	items, isList := v.([]any)
	return object(v) != nil || v == nil || v == "" || v == false || isNumber && n == 0 || isList && len(items) == 0
}

func object(v any) map[string]any {
	m, _ := v.(map[string]any)
	return m
}

func list(v any) []any {
	l, _ := v.([]any)
	return l
}

func str(v any) string {
	s, _ := v.(string)
	return s
}

func either[T any](cond bool, then, otherwise T) T {
	if cond {
		return then
	}
	return otherwise
}
