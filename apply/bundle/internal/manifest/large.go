package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A parser's tree takes about twenty times the memory of its text. So a large
// List, such as kubectl prints, is parsed one item at a time.

// largeDocument is the size from which a document is split.
const largeDocument = 1 << 20

// errNotSplit means that the document must be parsed whole.
var errNotSplit = errors.New("the document cannot be split")

// addInParts adds a large List, or a large stream of JSON values.
func (r *Reader) addInParts(doc document) error {
	split := splitYAMLList
	if bytes.HasPrefix(bytes.TrimSpace(doc.text), []byte("{")) {
		values, err := splitJSONStream(doc)
		if err != nil {
			return err
		}
		if len(values) > 1 {
			for _, value := range values {
				if err := r.addDocument(value); err != nil {
					return err
				}
			}
			return nil
		}
		split = splitJSONList
	}
	items, from, to := split(doc)
	if len(items) == 0 {
		return errNotSplit
	}
	list, ok := r.parseListHead(document{text: slices.Concat(doc.text[:from], doc.text[to:])})
	if !ok {
		return errNotSplit
	}
	for _, item := range items {
		err := r.eachValue(item, func(n *yaml.Node, value any) error {
			if one, ok := value.([]any); ok && len(one) == 1 { // YAML's item comes with its dash.
				n, value = n.Content[0], one[0]
			}
			return r.addItem(n, list, value)
		})
		if at, ok := errors.AsType[*lineError](err); ok && at.cause == causeNoAnchor {
			return errNotSplit // The anchor may be in another item. Those added so far count as repeats.
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseListHead parses what is left of a document without its items. It reports whether that is a List.
func (r *Reader) parseListHead(head document) (list *unstructured.Unstructured, ok bool) {
	err := r.eachValue(head, func(_ *yaml.Node, value any) error {
		fields, _ := value.(map[string]any)
		list = &unstructured.Unstructured{Object: fields}
		return nil
	})
	return list, err == nil && list != nil && isList(list)
}

// cutter cuts consecutive parts out of a document, and keeps count of the lines.
type cutter struct {
	doc         document
	offset      int
	linesBefore int
}

func (c *cutter) cut(from, to int) document {
	c.linesBefore += bytes.Count(c.doc.text[c.offset:from], []byte("\n"))
	c.offset = from
	return document{c.doc.text[from:to], c.doc.linesBefore + c.linesBefore}
}

// splitYAMLList returns the entries of the block sequence under the top-level key items, and the bytes that they span.
func splitYAMLList(doc document) (items []document, from, to int) {
	c := cutter{doc: doc}
	var dash []byte // with its indentation
	inItems, start := false, 0
	for line := range bytes.Lines(doc.text) {
		content := bytes.TrimLeft(line, " ")
		indent := len(line) - len(content)
		isEntry := bytes.HasPrefix(content, []byte("- ")) || bytes.HasPrefix(content, []byte("-\n"))
		switch {
		case !inItems:
			inItems = string(bytes.TrimRight(line, " \n")) == "items:"
		case len(content) == 0 || strings.ContainsRune("#\n\t", rune(content[0])):
		case dash == nil && isEntry:
			dash, from, start = line[:indent+1], to, to
		case dash == nil || len(items) > maxSeparators:
			return nil, 0, 0
		case isEntry && bytes.HasPrefix(line, dash):
			items, start = append(items, c.cut(start, to)), to
		case indent == 0:
			return append(items, c.cut(start, to)), from, to
		}
		to += len(line)
	}
	if dash == nil {
		return nil, 0, 0
	}
	return append(items, c.cut(start, to)), from, to
}

// valueSize decodes a JSON value as its length.
type valueSize int

func (s *valueSize) UnmarshalJSON(data []byte) error {
	*s = valueSize(len(data))
	return nil
}

// cutJSONValues cuts out the decoder's values up to the end of their array or stream. All must be objects.
func cutJSONValues(doc document, decoder *json.Decoder) ([]document, error) {
	c := cutter{doc: doc}
	var values []document
	for decoder.More() {
		var size valueSize
		if err := decoder.Decode(&size); err != nil {
			return nil, err
		}
		end := int(decoder.InputOffset())
		if values = append(values, c.cut(end-int(size), end)); doc.text[end-1] != '}' || len(values) > maxSeparators {
			return nil, errNotSplit
		}
	}
	return values, nil
}

func splitJSONStream(doc document) ([]document, error) {
	decoder := json.NewDecoder(bytes.NewReader(doc.text))
	values, err := cutJSONValues(doc, decoder)
	start := int(decoder.InputOffset())
	switch {
	case err == nil && len(bytes.TrimSpace(doc.text[start:])) == 0:
		return values, nil
	case err == nil || errors.Is(err, errNotSplit) || separators(doc.text) <= maxSeparators:
		return nil, errNotSplit
	}
	// A whole parse would name the limit, and not the mistake.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(doc.text[start:], new(valueSize))); ok {
		line := bytes.Count(doc.text[:start+int(syntax.Offset)], []byte("\n")) + 1
		return nil, explain(doc.text, line, "invalid JSON: "+syntax.Error())
	}
	return nil, errNotSplit
}

// splitJSONList is splitYAMLList for a valid JSON object.
func splitJSONList(doc document) (items []document, from, to int) {
	decoder := json.NewDecoder(bytes.NewReader(doc.text))
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(valueSize)) {
		if key, _ := decoder.Token(); key != "items" {
			continue
		}
		if open, _ := decoder.Token(); open == json.Delim('[') {
			from = int(decoder.InputOffset())
			items, _ = cutJSONValues(doc, decoder)
		}
		break
	}
	return items, from, int(decoder.InputOffset())
}
