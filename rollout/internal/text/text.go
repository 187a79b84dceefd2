// Package text prepares words for messages that people read.
package text

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oarlock-go/oarlock/internal/object"
)

// MaxLine is the number of bytes after which Line cuts its input off.
const MaxLine = 2048

// NotObserved is the message for an object whose status is about an earlier spec.
const NotObserved = "the controller has not yet seen the latest spec"

// Line makes text from the cluster safe to print: one line of valid UTF-8 and
// bounded length, with control and formatting characters spelt as Go escapes.
func Line(s string) string {
	if len(s) <= MaxLine && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	s = strings.TrimSpace(s)
	s = object.Escape(strings.Map(spaceToBlank, s[:min(len(s), MaxLine+utf8.UTFMax)]))
	if len(s) > MaxLine {
		return strings.ToValidUTF8(s[:MaxLine], "") + "..."
	}
	return s
}

func spaceToBlank(r rune) rune {
	if unicode.IsSpace(r) {
		return ' '
	}
	return r
}

// Detail joins a statement and those of its details that are not empty, with
// colons, into one Line.
func Detail(statement string, details ...string) string {
	for _, d := range details {
		if d != "" {
			statement += ": " + d
		}
	}
	return Line(statement)
}

// Count gives "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// Of gives "1 of 3 " and then rest.
func Of(n, total int32, rest string) string {
	return strconv.Itoa(int(n)) + " of " + strconv.Itoa(int(total)) + " " + rest
}

// Finalizers names the finalizers that hold an object, or gives "" for none.
func Finalizers(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return "held by the finalizer " + names[0]
	}
	return "held by the finalizers " + strings.Join(names, ", ")
}
