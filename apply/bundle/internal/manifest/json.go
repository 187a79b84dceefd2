package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// jsonParser gives JSON values as YAML nodes, so that both formats share the
// limits, the checks and the line numbers.
type jsonParser struct {
	text    []byte
	decoder *json.Decoder
	offset  int64
	line    int
}

func parseJSON(text []byte) ([]*yaml.Node, error) {
	p := jsonParser{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	var roots []*yaml.Node
	for len(bytes.TrimSpace(text[p.decoder.InputOffset():])) > 0 {
		root, err := p.value(0)
		if err != nil {
			return nil, err
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, tooDeep(p.line)
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		n.Kind = yaml.SequenceNode
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = p.token()
	case string:
		n.Value, n.Style = token, yaml.DoubleQuotedStyle
	case nil:
		n.Value = "null"
	default:
		n.Value = fmt.Sprint(token)
	}
	return n, err
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	offset := p.decoder.InputOffset()
	p.line += bytes.Count(p.text[p.offset:offset], []byte("\n"))
	p.offset = offset
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errorAt(p.line, "invalid JSON: the text ends inside a value")
	case err != nil:
		return nil, explain(p.text, p.line, "invalid JSON: "+err.Error())
	}
	return token, nil
}
