package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
)

// document is the text between two markers.
type document struct {
	text []byte
	line int // of the first byte
}

// documents splits text at the lines that YAML reads as markers wherever they
// stand. Splitting first lets JSON, which is not quite YAML, stand between them.
func documents(text []byte) iter.Seq[document] {
	return func(yield func(document) bool) {
		start, startLine, offset, number := 0, 1, 0, 0
		for line := range bytes.Lines(text) {
			number++
			if width := markerWidth(line); width > 0 {
				if !yield(document{text[start:offset], startLine}) {
					return
				}
				start, startLine = offset+width, number
			}
			offset += len(line)
		}
		yield(document{text[start:], startLine})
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

// parse gives the top-level values, with lines that count from the start of the file.
func (d document) parse() ([]*yaml.Node, error) {
	content := bytes.TrimSpace(d.text)
	if len(content) == 0 {
		return nil, nil
	}
	var jsonErr error
	if content[0] == '{' || content[0] == '[' {
		roots, err := parseJSON(d)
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
		return nil, d.explainYAML(err)
	}
	for _, root := range roots {
		shiftLines(root, d.line-1)
	}
	return roots, nil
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

func shiftLines(n *yaml.Node, by int) {
	n.Line += by
	for _, child := range n.Content {
		shiftLines(child, by)
	}
}
