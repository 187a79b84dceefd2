package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

const (
	causeTemplate = "an unrendered template: render it first, or quote the value if the braces are meant"
	causeOddSpace = "a no-break space where YAML needs a plain one"
	causeNoAnchor = "invalid YAML: an alias without an anchor: quote a value that starts with *"
)

// mistakes are what people leave in manifests, and parsers describe badly.
var mistakes = []struct {
	pattern *regexp.Regexp
	above   bool // it can also be above the line where the parser stopped
	cause   string
}{
	{regexp.MustCompile("^ *(```|~~~)"), true, "a Markdown code fence: remove it and any text around it"},
	{regexp.MustCompile(`^ *<<<<<<<`), true, "a merge conflict marker: resolve the conflict"},
	{regexp.MustCompile(`^ */[/*]`), true, "JSON has no comments, and those of YAML start with #"},
	{regexp.MustCompile(`(^ *|:)\x{a0}`), true, causeOddSpace},
	{regexp.MustCompile(`^ *\{[{%]`), true, causeTemplate},
	{regexp.MustCompile(`[:-] \{\{`), false, causeTemplate},
}

var yamlPrefix = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// maxSearched is the size of the largest document that is parsed again to find the exact line of an error.
const maxSearched = 256 << 10

// explainYAML finds the line at fault. The parser names the start of the
// enclosing block, which can be far above, so this searches for the shortest
// run of lines that fails in the same way.
func explainYAML(text []byte, err error) error {
	cause := "invalid YAML: " + yamlPrefix.ReplaceAllString(err.Error(), "")
	if strings.Contains(cause, "exceeded max depth") {
		return tooDeep(1)
	}
	lines := slices.Collect(bytes.Lines(text))
	var index int
	if len(text) <= maxSearched {
		index = sort.Search(len(lines)-1, func(i int) bool {
			_, shorter := parseYAML(bytes.Join(lines[:i+1], nil))
			return shorter != nil && shorter.Error() == err.Error()
		})
	} else {
		if match := yamlPrefix.FindStringSubmatch(err.Error()); match != nil {
			named, _ := strconv.Atoi(match[1])
			index = min(max(named-1, 0), len(lines)-1)
		}
		if strings.Contains(cause, "tab character") {
			index += max(slices.IndexFunc(lines[index:], hasTabIndent), 0)
		}
		cause += " (at or below this line)"
	}
	switch {
	case hasTabIndent(lines[index]):
		cause = "indented with a tab: YAML needs spaces"
	case strings.Contains(cause, "unknown anchor"):
		cause = causeNoAnchor
	}
	return explain(text, index+1, cause)
}

func hasTabIndent(line []byte) bool { return bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")) }

// explain names the first of the usual mistakes at or above the line where a
// parser stopped. If there is none it gives the parser's own cause.
func explain(text []byte, stop int, cause string) error {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; number > stop {
			break
		}
		// Further up than the previous line, an indented line may be part of a string.
		for _, m := range mistakes {
			if (number == stop || m.above && (number == stop-1 || line[0] != ' ')) && m.pattern.Match(line) {
				return errorAt(number, "%s", m.cause)
			}
		}
	}
	return errorAt(min(stop, number), "%s", cause)
}

func tooDeep(line int) error {
	return errorAt(line, "nested deeper than the limit of %d levels", maxDepth)
}
