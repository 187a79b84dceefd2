// Package intern makes objects point at one copy of whatever they have in common.
//
// An object is walked bottom-up. Each node (a pointer, slice, map or interface value) is described by a key,
// which spells out its scalars and strings, and gives its nodes by their ids in a table. Equal keys mean
// equal values, so nothing is ever compared in depth. If the table has the key, its value is used.
// If not, a copy of the exact size is built from the canonical parts, and offered to the table.
//
// Only the object's outermost struct is written to. What lies below may be shared already, and others
// may be reading it.
package intern

import (
	"reflect"
	"sync"
)

// An Interner remembers recent values, within Budget. Its zero value is ready, and it is safe for
// concurrent use.
type Interner struct {
	mu sync.Mutex
	w  walker
}

// Struct replaces the parts of the struct that ptr points to. It ignores any other argument.
func (in *Interner) Struct(ptr any) {
	v := reflect.ValueOf(ptr)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.w.begin()
	defer in.w.end()
	in.w.replaceIn(v.Elem())
}

// Content returns an interned copy of an unstructured object's content. The outermost map and the
// metadata map are never shared, just as in a typed object, so the object's setters stay safe to call.
func (in *Interner) Content(content map[string]any) map[string]any {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.w.begin()
	defer in.w.end()

	out := make(map[string]any, len(content))
	for key, value := range content {
		if metadata, ok := value.(map[string]any); ok && key == "metadata" && metadata != nil {
			value = in.metadata(metadata)
		} else {
			value = in.value(value)
		}
		out[in.w.table.text(key)] = value
	}
	return out
}

func (in *Interner) metadata(metadata map[string]any) map[string]any {
	out := make(map[string]any, len(metadata))
	for key, value := range metadata {
		if key != "name" && key != "uid" && key != "resourceVersion" {
			value = in.value(value)
		}
		out[in.w.table.text(key)] = value
	}
	return out
}

func (in *Interner) value(value any) any {
	in.w.replaceIn(reflect.ValueOf(&value).Elem())
	return value
}
