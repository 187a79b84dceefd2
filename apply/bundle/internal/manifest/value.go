package manifest

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unique"

	"go.yaml.in/yaml/v3"
)

// converter turns nodes into the values that kubectl gets from them, which
// follow YAML 1.1. It counts the values, and what aliases expand to.
type converter struct {
	values      int
	aliasLine   int // of the outermost alias being expanded, or zero
	aliasValues int
	aliasBytes  int
}

func (c *converter) value(n *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, tooDeep(n.Line)
	}
	if c.values++; n.Kind == yaml.MappingNode {
		c.values += mapWeight - 1
	}
	if c.values > maxValues {
		return nil, errorAt(n.Line, "the input is over the limit of %d values", maxValues)
	}
	if c.aliasLine != 0 {
		c.aliasValues++
		c.aliasBytes += len(n.Value)
		if c.aliasValues > maxAliasValues || c.aliasBytes > maxAliasBytes {
			return nil, errorAt(c.aliasLine, "aliases expand past the limit of %d values or %d MiB", maxAliasValues, maxAliasBytes>>20)
		}
	}
	switch n.Kind {
	case yaml.AliasNode:
		if c.aliasLine == 0 {
			c.aliasLine = n.Line
			defer func() { c.aliasLine = 0 }()
		}
		return c.value(n.Alias, depth)
	case yaml.MappingNode:
		return c.mapping(n, depth)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, child := range n.Content {
			var err error
			if items[i], err = c.value(child, depth+1); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return scalar(n)
	}
}

func (c *converter) mapping(n *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(n.Content)/2)
	lines := make(map[string]int, len(n.Content)/2)
	for pair := range slices.Chunk(n.Content, 2) {
		key, err := c.key(pair[0], depth+1)
		if err != nil {
			return nil, err
		}
		value, err := c.value(pair[1], depth+1)
		if err != nil {
			return nil, err
		}
		line := pair[0].Line
		if pair[0].Tag == "!!merge" {
			if err := merge(fields, value, line); err != nil {
				return nil, err
			}
			continue
		}
		// kubectl lets the later value win, and so loses a whole object when a separator is missing.
		if first, ok := lines[key]; ok && !reflect.DeepEqual(fields[key], value) {
			hint := ""
			if depth == 0 {
				hint = `: is a "---" missing?`
			}
			return nil, errorAt(line, "the key %q already has another value on line %d%s", key, first, hint)
		}
		fields[key], lines[key] = value, line
	}
	return fields, nil
}

func (c *converter) key(n *yaml.Node, depth int) (string, error) {
	if n.Kind == yaml.MappingNode {
		return "", errorAt(n.Line, causeTemplate) // {{ x }} is a map whose key is a map.
	}
	if n.Style == 0 && strings.HasPrefix(n.Value, "\u00a0") {
		return "", errorAt(n.Line, causeOddSpace)
	}
	c.values-- // A key is part of its value's cost.
	key, err := c.value(n, depth)
	if err != nil {
		return "", err
	}
	switch key := key.(type) {
	case string:
		return unique.Make(key).Value(), nil // Keys repeat, so they share their memory.
	case bool, int64:
		return fmt.Sprint(key), nil
	case float64:
		return strconv.FormatFloat(key, 'g', -1, 32), nil
	default:
		return "", errorAt(n.Line, "a key must be a string")
	}
}

// merge applies a "<<" key. As in kubectl, it overrides the keys above it.
func merge(fields map[string]any, value any, line int) error {
	sources, ok := value.([]any)
	if !ok {
		sources = []any{value}
	}
	for _, source := range slices.Backward(sources) {
		from, ok := source.(map[string]any)
		if !ok {
			return errorAt(line, `"<<" takes a map or a list of maps`)
		}
		maps.Copy(fields, from)
	}
	return nil
}

func scalar(n *yaml.Node) (any, error) {
	tag := n.ShortTag()
	if n.Style == 0 || tag == "!!bool" {
		switch n.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if tag == "!!str" || tag == "!!timestamp" {
		return n.Value, nil
	}
	if tag == "!!int" && !strings.HasPrefix(strings.TrimLeft(n.Value, "+-"), "0") {
		if number, err := strconv.ParseInt(n.Value, 10, 64); err == nil {
			return number, nil // Decode gives the same, but is slow.
		}
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, errorAt(n.Line, "the value is not a valid %s", tag)
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, errorAt(n.Line, "not a finite number: quote it if it is text")
		}
		if number == math.Trunc(number) && math.Abs(number) < math.MaxInt64 {
			return int64(number), nil
		}
	}
	return value, nil
}
