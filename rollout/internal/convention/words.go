package convention

import (
	"slices"
	"strings"
	"unicode"
)

// longestState is the length beyond which a value is prose, and not a state.
const longestState = 64

// classify gives the signal of a state such as "CreateFailed" or "not ready".
// The gravest word decides. A state with no known word gives none.
func classify(state string) Signal {
	if len(state) > longestState {
		return none
	}
	words, gravest := split(state), signals
	if hasAny(words, "retry", "retrying", "retryable", "transient", "temporary") {
		return Retrying
	}
	isOutcome := !strings.ContainsAny(state, " :,") && endsWell(words)
	for i, word := range words {
		s, before, previous := classifyWord(word), words[:i], words[max(i-1, 0):i]
		switch {
		case isOutcome && (strings.HasSuffix(word, "ing") || word == "failure"): // a noun, as in "NetworkingReady"
			continue
		case word == "available" && hasAny(previous, "update", "updates", "upgrade", "version"): // an offer
			continue
		case hasAny(previous, negations...):
			s = negate(previous[0], word)
		case s == Ready && hasAny(before, negations...): // "NoPodsReady"
			s = unfinished
		case s == activity && i > 0:
			continue
		}
		if s != none {
			gravest = min(gravest, s)
		}
	}
	return either(gravest == signals, none, gravest)
}

var negations = []string{"no", "not", "non", "without"}

// negate gives the signal of a word that follows a negation.
func negate(negation, word string) Signal {
	switch s := classifyWord(word); {
	case s == Ready:
		return NotReady
	case negation != "not", s != none && s != NotReady && s != activity, word == "required", word == "needed", word == "applicable":
		return none // "NoChanges", "NotDegraded"
	}
	return unfinished // "NotFound"
}

// endsWell recognises a name that states a good outcome, such as "ProvisioningSucceeded",
// and not one that looks forward to it, such as "WaitingForReady".
func endsWell(words []string) bool {
	last := lastOf(words)
	return (classifyWord(last) == Ready || isStep(last) || last == "active" || last == "enabled" || last == "finished") &&
		!hasAny(words, "to", "for", "pending", "waiting", "awaiting", "becoming", "getting", "missing", "failing")
}

func classifyWord(word string) Signal {
	switch word {
	case "failed", "failure", "error", "errors", "errored", "fatal", "invalid", "aborted", "rejected":
		return Failure
	case "paused", "suspended":
		return Paused
	case "degraded", "unhealthy", "failing", "broken", "stalled", "red", "yellow", "backoff":
		return Degraded
	case "init", "progress", "queued", "unknown", "unavailable", "unready", "unreachable",
		"incomplete", "missing", "blocked", "offline", "disconnected", "lost", "partial", "partially",
		"pending", "progressing", "reconciling", "provisioning", "preparing", "initializing", "bootstrapping", "applying",
		"creating", "installing", "deploying", "building", "starting", "restarting", "stopping", "updating", "upgrading", "rolling",
		"scaling", "resizing", "migrating", "restoring", "recovering", "deleting", "terminating":
		return NotReady
	case "critical", "stuck", "crash", "crashed", "canceled", "cancelled", "timeout", "timed", "expired",
		"denied", "forbidden", "unauthorized", "unschedulable", "unable", "cannot", "conflict", "mismatch", "exceeded",
		"abnormal", "faulted", "faulty", "killed", "unstable":
		return suspect
	case "new", "stopped", "waiting", "processing", "submitted", "inprogress":
		return unfinished
	case "ready", "healthy", "available", "succeeded", "success", "successful", "complete", "completed",
		"done", "bound", "established", "deployed", "synced", "green", "ok":
		return Ready
	case "warn", "warning":
		return warning
	case "running", "serving", "listening", "replicating", "streaming", "existing", "watching", "monitoring", "operating", "working":
		// The goal for some kinds, and on the way to it for others.
		return none
	}
	// A negation in one word, such as "Unsynced" or "NOTREADY".
	for _, prefix := range []string{"un", "not"} {
		if rest, ok := strings.CutPrefix(word, prefix); ok && (isStep(rest) || classifyWord(rest) == Ready) {
			return unfinished
		}
	}
	return either(len(word) > len("thing") && strings.HasSuffix(word, "ing"), activity, none)
}

// isStep recognises the last word of a condition that is true once a step has
// been taken, such as Admitted, ConfigValid or UpToDate.
func isStep(word string) bool {
	switch word {
	case "accepted", "admitted", "applied", "approved", "attached", "configured", "connected", "created", "date", "initialized",
		"installed", "issued", "launched", "programmed", "provisioned", "reachable", "reconciled", "registered", "resolved",
		"scheduled", "valid", "validated", "verified":
		return true
	}
	return false
}

// split cuts CamelCase, snake_case and plain words apart, in lower case. It gives "out of" as "not".
func split(state string) []string {
	var spaced strings.Builder
	var previous rune
	for _, r := range state {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(either(unicode.IsLetter(r), unicode.ToLower(r), ' '))
		previous = r
	}
	return strings.Fields(strings.ReplaceAll(" "+spaced.String(), " out of ", " not "))
}

func hasAny(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(wanted, word) })
}

func lastOf(words []string) string {
	if len(words) == 0 {
		return ""
	}
	return words[len(words)-1]
}
