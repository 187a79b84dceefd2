package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/oarlock-go/oarlock/apply/bundle"
)

// printLine keeps text from manifests and from the server from driving the
// terminal, and indents its further lines.
func printLine(w io.Writer, format string, args ...any) {
	line := strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, fmt.Sprintf(format, args...))
	fmt.Fprintln(w, strings.ReplaceAll(line, "\n", "\n  "))
}

func summary(report bundle.Report, dryRun bool) string {
	counts := map[string]int{}
	for _, entry := range report.Entries {
		switch {
		case errors.Is(entry.Err, context.Canceled):
			counts["interrupted"]++
		case entry.Err != nil:
			counts["failed"]++
		default:
			counts[strings.ToLower(string(entry.Action))]++
		}
	}
	var parts []string
	for _, outcome := range []string{"created", "updated", "recreated", "unchanged", "deleted", "absent", "skipped", "failed", "interrupted"} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	if dryRun {
		return strings.Join(parts, ", ") + " (dry run: nothing was changed)"
	}
	return strings.Join(parts, ", ")
}
