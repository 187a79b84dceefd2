package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

const (
	causeTemplate = "an unrendered template: render it first, or quote the value if the braces are meant"
	causeOddSpace = "a no-break space where YAML needs a plain one"
)

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// checkCharacters refuses what the JSON parser would replace silently, and the
// YAML parser refuse without a line.
func checkCharacters(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return errorAt(number, "not UTF-8 text: save it as UTF-8, or as UTF-16 with a byte order mark")
		}
	}
	return nil
}

// explainYAML finds the line at fault. The parser names the start of the
// enclosing block, which can be far above, so this searches for the shortest
// run of lines that fails in the same way.
func (d document) explainYAML(err error) error {
	cause := yamlPrefix.ReplaceAllString(err.Error(), "")
	if strings.HasPrefix(cause, "exceeded max depth") {
		return tooDeep(d.line)
	}
	if strings.HasPrefix(cause, "unknown anchor") {
		cause = "an alias without an anchor: quote a value that starts with *"
	}
	var ends []int
	end := 0
	for line := range bytes.Lines(d.text) {
		end += len(line)
		ends = append(ends, end)
	}
	index := sort.Search(len(ends)-1, func(i int) bool {
		_, shorter := parseYAML(d.text[:ends[i]])
		return shorter != nil && shorter.Error() == err.Error()
	})
	cause = "invalid YAML: " + cause
	if line := d.text[bytes.LastIndexByte(d.text[:ends[index]-1], '\n')+1:]; bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")) {
		cause = "indented with a tab: YAML needs spaces"
	}
	return d.explain(index, cause)
}

// explain names the usual reasons why a parser stops at the line with this
// index, and otherwise gives the parser's own.
func (d document) explain(index int, cause string) error {
	lines := slices.Collect(strings.Lines(string(d.text)))
	index = min(index, len(lines)-1)
	for i, line := range lines[:index+1] {
		indented := strings.TrimLeft(line, " ")
		near := i >= index-1
		if !near {
			indented = line // Further up, an indented line may be part of a string.
		}
		switch {
		case strings.HasPrefix(indented, "```"), strings.HasPrefix(indented, "~~~"):
			return errorAt(d.line+i, "a Markdown code fence: remove it and any text around it")
		case strings.HasPrefix(indented, "<<<<<<<"):
			return errorAt(d.line+i, "a merge conflict marker: resolve the conflict")
		case strings.HasPrefix(indented, "//"), strings.HasPrefix(indented, "/*"):
			return errorAt(d.line+i, "JSON has no comments, and those of YAML start with #")
		case strings.HasPrefix(indented, "\u00a0"), near && strings.Contains(line, ":\u00a0"):
			return errorAt(d.line+i, causeOddSpace)
		case strings.HasPrefix(indented, "{{"), strings.HasPrefix(indented, "{%"),
			i == index && (strings.Contains(line, ": {{") || strings.Contains(line, "- {{")):
			return errorAt(d.line+i, causeTemplate)
		}
	}
	return errorAt(d.line+index, "%s", cause)
}

func tooDeep(line int) error {
	return errorAt(line, "nested deeper than the limit of %d levels", maxDepth)
}
