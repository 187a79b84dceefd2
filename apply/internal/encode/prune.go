package encode

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// dropNulls removes null fields, since applying one clears another writer's value.
func dropNulls(encoded any) {
	switch encoded := encoded.(type) {
	case map[string]any:
		for name, value := range encoded {
			if value == nil {
				delete(encoded, name)
			}
			dropNulls(value)
		}
	case []any:
		for _, item := range encoded {
			dropNulls(item)
		}
	}
}

// dropZeroStructs walks v beside its encoding and honours omitempty on
// non-pointer structs, which encoding/json ignores: that is how "targetPort: 0"
// and "strategy: {}" leak. A pointer to an empty struct is a choice, and stays.
func dropZeroStructs(v reflect.Value, encoded any, root bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		dropZeroStructs(v.Elem(), encoded, root)
	case reflect.Slice, reflect.Array:
		if items, ok := encoded.([]any); ok && len(items) == v.Len() {
			for i, item := range items {
				dropZeroStructs(v.Index(i), item, false)
			}
		}
	case reflect.Map:
		if entries, ok := encoded.(map[string]any); ok && v.Type().Key().Kind() == reflect.String {
			for key, value := range v.Seq2() {
				if value.Type() == reflect.TypeFor[[]byte]() && value.IsNil() {
					entries[key.String()] = "" // an empty value of a Secret, which JSON made null
				}
				dropZeroStructs(value, entries[key.String()], false)
			}
		}
	case reflect.Struct:
		fields, ok := encoded.(map[string]any)
		if ok && !reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Marshaler]()) {
			dropZeroFields(v, fields, root, nil)
		}
	}
}

// dropZeroFields leaves alone the names in hidden, which an embedding struct has taken.
func dropZeroFields(v reflect.Value, fields map[string]any, root bool, hidden []string) {
	var embedded []reflect.Value
	for field, value := range v.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if inner := reflect.Indirect(value); field.Anonymous && name == "" && inner.Kind() == reflect.Struct {
			embedded = append(embedded, inner)
			continue
		}
		name = cmp.Or(name, field.Name)
		encoded, ok := fields[name]
		if !ok || !field.IsExported() || slices.Contains(hidden, name) {
			continue
		}
		hidden = append(hidden, name)
		dropZeroStructs(value, encoded, false)
		if value.Kind() != reflect.Struct || !strings.Contains(options, "omitempty") {
			continue
		}
		// A spec whose required fields are all zero, such as "replicas: 0", is still meant.
		zero := value.IsZero() && (!root || name != "spec")
		if members, ok := encoded.(map[string]any); zero || ok && len(members) == 0 {
			delete(fields, name)
		}
	}
	for _, inner := range embedded {
		dropZeroFields(inner, fields, root, hidden)
	}
}
