// Package fieldset reasons about an object's content with its managedFields as
// the only guide: they show which maps are granular and how lists are keyed, so
// no schema is needed. Content is decoded JSON. Functions change no argument
// unless they say so.
package fieldset

import (
	"maps"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// Set is a decoded FieldsV1. Its keys are "f:name" for a field, "k:{...}" for a
// keyed list item, "v:..." for an item of a set, and "." for the node itself.
// A nil Set owns nothing, and an empty one owns its value whole.
type Set map[string]Set

const (
	self        = "."
	fieldPrefix = "f:"
	keyPrefix   = "k:"
	valuePrefix = "v:"
)

// Of returns the union of the entries that keep accepts, or nil if there is none.
func Of(entries []metav1.ManagedFieldsEntry, keep func(metav1.ManagedFieldsEntry) bool) Set {
	var all Set
	for _, entry := range entries {
		if entry.FieldsV1 != nil && keep(entry) {
			all = all.Union(parse(entry.FieldsV1.GetRawBytes()))
		}
	}
	return all
}

// FieldsV1 encodes the set.
func (s Set) FieldsV1() *metav1.FieldsV1 {
	data, _ := json.Marshal(s) // maps of strings always encode
	return metav1.NewFieldsV1(string(data))
}

// Union returns the nodes of both sets.
func (s Set) Union(other Set) Set {
	if len(s) == 0 && other != nil {
		return other
	}
	if len(other) == 0 {
		return s
	}
	union := maps.Clone(s)
	for key, child := range other {
		union[key] = union[key].Union(child)
	}
	return union
}

// Field returns the node at a path of field names, or nil.
func (s Set) Field(names ...string) Set {
	for _, name := range names {
		s = s[fieldPrefix+name]
	}
	return s
}

// children counts the nodes below s. With none, its value is atomic as far as s can tell.
func (s Set) children() int {
	if _, ok := s[self]; ok {
		return len(s) - 1
	}
	return len(s)
}

// AsMap returns the fields of v, or nil if it is no map.
func AsMap(v any) map[string]any {
	m, _ := v.(map[string]any)
	return m
}

// AsList returns the items of v, or nil if it is no list.
func AsList(v any) []any {
	l, _ := v.([]any)
	return l
}

// parse decodes a FieldsV1, or returns nil. Every call that reads an object does this,
// so the compact form that the server writes is read directly. BenchmarkParse shows
// that to be two to three times as fast as json.Unmarshal.
func parse(data []byte) (s Set) {
	if s, rest := parseCompact(string(data), Set{}); s != nil && rest == "" {
		return s
	}
	if json.Unmarshal(data, &s) != nil {
		return nil
	}
	return s
}

// parseCompact reads nested objects with no white space from the start of text. It returns nil for anything else.
// Most nodes are empty, and they all share leaf.
func parseCompact(text string, leaf Set) (_ Set, rest string) {
	if rest, empty := strings.CutPrefix(text, "{}"); empty {
		return leaf, rest
	}
	s := Set{}
	for separator := `{"`; strings.HasPrefix(text, separator); separator = `,"` {
		end := strings.Index(text, `":{`)
		if end < len(separator) {
			break
		}
		key, err := strconv.Unquote(text[1 : end+1])
		if err != nil {
			break
		}
		var child Set
		if child, text = parseCompact(text[end+2:], leaf); child == nil {
			break
		}
		s[key] = child
		if rest, done := strings.CutPrefix(text, "}"); done {
			return s, rest
		}
	}
	return nil, ""
}
