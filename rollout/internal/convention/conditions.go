package convention

import (
	"cmp"
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

type condition struct {
	kind, status, reason, message string
	// stale is set when the condition says that it is about an earlier spec.
	stale bool
}

func (f *Findings) readConditions(status map[string]any, generation int64) {
	own := conditionsOf(status, generation)
	for _, c := range own {
		f.addCondition(c, c.signal())
	}
	// The Gateway API reports per parent, listener or ancestor. One of them
	// failing does not settle the fate of the whole.
	for _, key := range []string{"parents", "listeners", "ancestors"} {
		for _, part := range list(status[key]) {
			for _, c := range conditionsOf(object(part), generation) {
				s := c.signal()
				f.addCondition(c, either(s == Failure || s == Stalled, Degraded, s))
			}
		}
	}
	// Conditions that are all out of date say nothing about this spec.
	stale := 0
	for _, c := range own {
		if c.stale {
			stale++
		}
	}
	if stale > 0 && stale == len(own) {
		f.add(Unobserved, "every condition is behind")
	}
}

func (f *Findings) addCondition(c condition, s Signal) {
	switch {
	case !c.stale:
		f.add(s, text.Detail(c.kind+" is "+cmp.Or(c.status, "Unknown"), cmp.Or(c.message, c.reason)))
	case s == Ready || s == NotReady:
		f.add(Unobserved, c.kind+" is behind")
	}
}

func (c condition) signal() Signal {
	isTrue, isFalse := strings.EqualFold(c.status, "true"), strings.EqualFold(c.status, "false")
	switch c.kind {
	case "Ready", "Available", "Synced", "Accepted", "Programmed", "ResolvedRefs",
		"Healthy", "Reconciled", "Established", "Complete", "Completed":
		return either(isTrue, Ready, NotReady)
	case "Succeeded":
		if isFalse && classify(c.reason) == Failure {
			return Failure
		}
		return either(isTrue, Ready, NotReady)
	case "Progressing":
		if isFalse && c.reason == "ProgressDeadlineExceeded" {
			return Failure
		}
		// Some kinds follow Deployments, and leave this true when they finish.
		finished := strings.HasSuffix(c.reason, "Available") || classify(c.reason) == Ready
		return either(isTrue && !finished, Retrying, none)
	}
	if !isTrue {
		return none
	}
	switch c.kind {
	case "Stalled":
		return Stalled
	case "Failed", "Failure", "Error":
		return Failure
	case "Reconciling":
		return Retrying
	case "Paused", "Suspended":
		return Paused
	}
	// Such as ReconcileError: a part has failed, which may be tried again.
	s := classify(c.kind)
	return either(s == Failure || s == Degraded, Degraded, none)
}

func conditionsOf(holder map[string]any, generation int64) []condition {
	var all []condition
	for _, item := range list(holder["conditions"]) {
		m := object(item)
		c := condition{kind: str(m["type"]), status: str(m["status"]), reason: str(m["reason"]), message: str(m["message"])}
		// An unquoted True in YAML is a boolean.
		switch m["status"] {
		case true:
			c.status = "True"
		case false:
			c.status = "False"
		}
		observed, _ := field.Integer(m["observedGeneration"])
		c.stale = observed > 0 && observed < generation
		if c.kind != "" {
			all = append(all, c)
		}
	}
	return all
}
