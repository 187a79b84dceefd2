package explain

import (
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// maxCauses is how many causes a one-line summary spells out.
const maxCauses = 3

// Explanation is rollout.Explanation.
type Explanation struct {
	Causes []Cause
}

// Cause is rollout.Cause, which documents its fields.
type Cause struct {
	Reason, Message string
	Pods            []string
	Hopeless        bool
}

// String gives the message, after the pod's name or the number of pods.
func (c Cause) String() string {
	switch len(c.Pods) {
	case 0:
		return c.Message
	case 1:
		return text.Detail("pod "+c.Pods[0], c.Message)
	}
	return text.Detail(text.Count(len(c.Pods), "pod"), c.Message)
}

// String gives the first few causes on one line, or "" if there are none.
func (e Explanation) String() string { return e.AppendTo("") }

// AppendTo adds the first few causes to message, but none that it already has.
func (e Explanation) AppendTo(message string) string {
	var parts []string
	if message != "" {
		parts = append(parts, message)
	}
	for i, c := range e.Causes {
		if i == maxCauses {
			parts = append(parts, "and "+text.Count(len(e.Causes)-i, "more cause"))
			break
		}
		if !strings.Contains(message, c.Message) {
			parts = append(parts, c.String())
		}
	}
	return strings.Join(parts, "; ")
}
