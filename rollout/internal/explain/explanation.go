package explain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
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

// add counts a pod under its cause, which is hopeless if it is so for any pod.
func (e *Explanation) add(found podcause.Cause, pod string) {
	cause := Cause{Reason: found.Reason, Message: found.Message, Hopeless: found.Hopeless}
	i := slices.IndexFunc(e.Causes, func(c Cause) bool { return groupKey(c) == groupKey(cause) })
	if i < 0 {
		i, e.Causes = len(e.Causes), append(e.Causes, cause)
	}
	if len(cause.Message) > len(e.Causes[i].Message) {
		e.Causes[i].Message = cause.Message
	}
	e.Causes[i].Pods = append(e.Causes[i].Pods, pod)
	e.Causes[i].Hopeless = e.Causes[i].Hopeless || cause.Hopeless
}

// groupKey is what pods with the same trouble have in common. A pull that fails
// alternates between an error and a back-off, so only the image counts.
func groupKey(c Cause) string {
	if c.Reason == podcause.ReasonImagePull {
		statement, _, _ := strings.Cut(c.Message, `": `)
		return statement
	}
	return c.Message
}

func (e *Explanation) sort() {
	for _, c := range e.Causes {
		slices.Sort(c.Pods)
	}
	slices.SortFunc(e.Causes, func(a, b Cause) int {
		return cmp.Or(cmp.Compare(len(b.Pods), len(a.Pods)), cmp.Compare(a.Message, b.Message))
	})
}
