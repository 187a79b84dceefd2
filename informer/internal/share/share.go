// Package share makes objects point at one copy of whatever they have in common.
//
// An object is walked bottom-up. Each node (a pointer, slice, map or interface value) is described by a key,
// which spells out its scalars and strings, and gives its nodes by their ids in a table. Equal keys mean
// equal values, so nothing is ever compared in depth. If the table has the key, its value is used.
// If not, a copy of the exact size is built from the canonical parts, and offered to the table.
//
// Only the object's outermost struct is written to. What lies below may be shared already, and others
// may be reading it.
package share

import (
	"reflect"
	"sync"
)

// A Sharer remembers recent values, within Budget. Its zero value is ready, and it is safe for
// concurrent use.
type Sharer struct {
	mu sync.Mutex
	w  walker
}

// Struct replaces the parts of the struct that ptr points to. It ignores any other argument.
func (s *Sharer) Struct(ptr any) {
	v := reflect.ValueOf(ptr)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w.begin()
	defer s.w.end()
	s.w.replaceIn(v.Elem())
}

// Content returns the equal of an unstructured object's content. Its outermost map and its metadata
// map are its own, as the same parts of a typed object are, so that setters stay safe on it.
func (s *Sharer) Content(content map[string]any) map[string]any {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w.begin()
	defer s.w.end()

	out := make(map[string]any, len(content))
	for key, value := range content {
		if metadata, ok := value.(map[string]any); ok && key == "metadata" && metadata != nil {
			value = s.metadata(metadata)
		} else {
			value = s.value(value)
		}
		out[s.w.table.text(key)] = value
	}
	return out
}

func (s *Sharer) metadata(metadata map[string]any) map[string]any {
	out := make(map[string]any, len(metadata))
	for key, value := range metadata {
		if key != "name" && key != "uid" && key != "resourceVersion" {
			value = s.value(value)
		}
		out[s.w.table.text(key)] = value
	}
	return out
}

func (s *Sharer) value(value any) any {
	s.w.replaceIn(reflect.ValueOf(&value).Elem())
	return value
}
