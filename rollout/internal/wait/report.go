package wait

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// maxListed bounds the objects that an error's text names, in each of its parts.
const maxListed = 20

// conclude gives an entry for each object, and an error that names those that failed or are outstanding.
func (s *set) conclude(ctx context.Context, lastErr error) ([]Entry, error) {
	entries := make([]Entry, len(s.waiters))
	var failures []error
	var waiting []string
	for i, w := range s.waiters {
		o := Entry{Ref: w.ref, Status: w.status}
		if w.err != nil {
			o.Err = waitError(w.ref, w.err)
			failures = append(failures, o.Err)
		} else if !w.ended {
			waiting = append(waiting, fmt.Sprintf("%s (%s)", w.ref, w.status))
			lastErr = cmp.Or(lastErr, w.lastErr)
		}
		entries[i] = o
	}
	outstanding := "outstanding: " + listSome(waiting, ", ")
	switch {
	case len(failures) > 0:
		texts := make([]string, len(failures))
		for i, err := range failures {
			texts[i] = err.Error()
		}
		message := listSome(texts, "; ")
		if len(waiting) > 0 {
			message += "; " + outstanding
		}
		return entries, text.Error(errors.Join(failures...), "%s", message)
	case len(waiting) > 0:
		return entries, fmt.Errorf("wait for %s: %w", text.Count(len(s.waiters), "object"), interrupted(ctx, outstanding, lastErr))
	}
	return entries, nil
}

func listSome(items []string, separator string) string {
	if len(items) <= maxListed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxListed], separator), separator, len(items)-maxListed)
}
