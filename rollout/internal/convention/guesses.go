package convention

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// The search for guesses is bounded, since a status can be a megabyte.
const (
	maxDepth   = 3    // status.a.b.c, where a list and its items are one level
	maxObjects = 1000 // in the whole status
)

// A guesser looks through a status for the weaker conventions: fields that are
// named like a state, an error, a flag or a count.
type guesser struct {
	*findings
	spec       map[string]any
	generation int64
	// skipEntries leaves out the entries of lists and of maps, which are often about other objects.
	skipEntries bool
	visited     int
}

func (g *guesser) readObject(path string, fields map[string]any, depth int) {
	if g.visited++; g.visited > maxObjects || depth > either(g.skipEntries, 1, maxDepth) {
		return
	}
	for _, c := range conditionsOf(fields, g.generation) {
		// At the top, readConditions has judged the well-known types.
		if !c.stale && (depth > 0 || c.signal() == none) {
			g.guess(c.guess(), c.String())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key == "conditions" || isNotAboutThePresent(split(key)) {
			continue
		}
		if s, evidence := g.readField(key, fields, depth); s != none {
			g.guess(s, path+"."+key+evidence)
		}
		if nested := object(fields[key]); nested != nil {
			g.readObject(path+"."+key, nested, depth+1)
		}
		for i, item := range list(fields[key]) {
			if nested := object(item); nested != nil && !g.skipEntries && g.visited < maxObjects {
				g.readObject(fmt.Sprintf("%s.%s[%d]", path, key, i), nested, depth+1)
			}
		}
	}
}

// isNotAboutThePresent recognises the names of records of the past, and of copies of the spec.
func isNotAboutThePresent(name []string) bool {
	return hasAny(name, "previous", "history", "events", "desired", "target", "requested", "spec", "template") ||
		hasAny(name, "last") && lastOf(name) != "error"
}

// readField reads one field by its name. The evidence is what follows the field's path in a message.
func (g *guesser) readField(key string, fields map[string]any, depth int) (_ Signal, evidence string) {
	name, value := split(key), fields[key]
	endsIn := func(words ...string) bool { return slices.Contains(words, lastOf(name)) }
	if n, ok := field.Integer(value); ok && !hasAny(name, "max", "min", "seconds") {
		if hasAny(name, "unavailable", "unready", "unhealthy") || hasAny(name, "not") && hasAny(name, "ready") {
			return either(n > 0, NotReady, none), fmt.Sprint(" is ", n)
		}
		if wanted, ok := g.wantedFor(key, fields, depth); ok && n < wanted {
			return NotReady, fmt.Sprintf(" is %d of %d", n, wanted)
		}
	}
	if noun, ok := strings.CutPrefix(key, "current"); ok && depth == 0 && str(value) != "" {
		if wanted := cmp.Or(str(fields["desired"+noun]), str(fields["target"+noun])); wanted != "" && !strings.EqualFold(str(value), wanted) {
			return NotReady, fmt.Sprintf(" is %s, not yet %s", value, wanted)
		}
	}
	switch {
	case endsIn("state", "status", "phase", "health"):
		s := classify(str(value))
		return either(s == activity && depth > 0, none, s), text.Detail(" is "+str(value), cmp.Or(str(fields["message"]), str(fields["reason"])))
	case depth > 1 || hasAny(name, negations...):
		// Further down, errors and flags are often left over from parts that have recovered.
	case value == false && (key == "available" || hasAny(name, "ready", "healthy", "synced", "valid") && !hasAny(name, "update", "upgrade", "for")):
		return NotReady, " is false"
	case value == true && endsIn("failed", "error", "degraded", "aborted"):
		return Degraded, " is true"
	case hasAny(name, "error", "errors", "err", "failure") && endsIn("error", "errors", "err", "failure", "message", "msg", "reason", "description"):
		if items := list(value); len(items) > 0 {
			value = items[0]
		}
		message := cmp.Or(str(value), str(object(value)["message"]))
		return either(message == "" || strings.EqualFold(message, "none"), none, Degraded), ": " + message
	}
	return none, ""
}

// readyCount matches the name of a count such as readyMembers or nodesHealthy, and captures what it counts.
var readyCount = regexp.MustCompile(`^(?:ready|healthy)(\w*)$|^(\w+)(?:Ready|Healthy)$|^(?:available|updated)(Replicas)$`)

// wantedFor finds the count that one such as readyMembers is measured against: spec.members, or
// beside it desiredMembers, totalMembers or members.
func (g *guesser) wantedFor(key string, fields map[string]any, depth int) (int64, bool) {
	if key == "numberReady" || key == "numberAvailable" || key == "updatedNumberScheduled" { // as in a DaemonSet
		return field.Integer(fields["desiredNumberScheduled"])
	}
	if match := readyCount.FindStringSubmatch(key); match != nil {
		noun := strings.Join(match[1:], "")
		first, rest := noun[:min(1, len(noun))], noun[min(1, len(noun)):]
		lower, upper := strings.ToLower(first)+rest, strings.ToUpper(first)+rest
		for _, candidate := range []any{either(depth == 0, g.spec, nil)[lower], fields["desired"+upper], fields["total"+upper], fields[lower]} {
			if n, ok := field.Integer(candidate); ok {
				return n, true
			}
		}
	}
	return 0, false
}
