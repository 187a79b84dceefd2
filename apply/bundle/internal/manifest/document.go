package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// document is the text between two markers. Line numbers in its nodes and errors count from its start.
type document struct {
	text        []byte
	linesBefore int
}

// documents splits text at the lines that YAML reads as markers wherever they
// stand. Splitting first lets JSON, which is not quite YAML, stand between them.
func documents(text []byte) iter.Seq[document] {
	return func(yield func(document) bool) {
		start, linesBefore, offset, number := 0, 0, 0, 0
		for line := range bytes.Lines(text) {
			number++
			if width := markerWidth(line); width > 0 {
				if !yield(document{text[start:offset], linesBefore}) {
					return
				}
				start, linesBefore = offset+width, number-1
			}
			offset += len(line)
		}
		yield(document{text[start:], linesBefore})
	}
}

// markerWidth is the number of bytes at the start of line that belong to no document.
func markerWidth(line []byte) int {
	if bytes.HasPrefix(line, []byte("%YAML ")) {
		return len(line) - 1
	}
	rest, ok := bytes.CutPrefix(line, []byte("---"))
	if !ok {
		rest, ok = bytes.CutPrefix(line, []byte("..."))
	}
	if !ok || bytes.IndexByte([]byte(" \t\n#"), rest[0]) < 0 {
		return 0
	}
	return len(line) - len(bytes.TrimLeft(rest, " \t"))
}

// parse gives the top-level values.
func (d document) parse() ([]*yaml.Node, error) {
	content := bytes.TrimSpace(d.text)
	if len(content) == 0 {
		return nil, nil
	}
	// The JSON parser would replace invalid bytes silently, and the YAML parser names no line.
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		valid := d.text[:bytes.IndexFunc(d.text, func(r rune) bool { return r == 0 || r == utf8.RuneError })]
		return nil, errorAt(bytes.Count(valid, []byte("\n"))+1, "not UTF-8 text: save it as UTF-8, or as UTF-16 with a byte order mark")
	}
	if len(content) > maxSeparators && separators(content) > maxSeparators {
		return nil, errorAt(1, "the document is too large for one object: it is over the limit of %d commas, colons, dashes and brackets", maxSeparators)
	}
	var jsonErr error
	if content[0] == '{' || content[0] == '[' {
		roots, err := parseJSON(d.text)
		if err == nil {
			return roots, nil
		}
		// Otherwise it may be YAML's flow style, which seldom quotes its keys.
		if bytes.HasPrefix(bytes.TrimLeft(content, "{[ \t\n"), []byte(`"`)) {
			jsonErr = err
		}
	}
	roots, err := parseYAML(d.text)
	if err != nil {
		if jsonErr != nil {
			return nil, jsonErr
		}
		return nil, explainYAML(d.text, err)
	}
	return roots, nil
}

// separators counts the characters that can start a value. The parser has no
// limit of its own, so this bounds the size of its tree beforehand.
func separators(text []byte) (n int) {
	for _, separator := range []byte(",:-[{?") {
		n += bytes.Count(text, []byte{separator})
	}
	return n
}

func parseYAML(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, doc.Content...)
	}
}
