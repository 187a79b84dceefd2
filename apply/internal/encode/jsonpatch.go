package encode

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// maxItemOperations keeps a patch far below the server's limit of 10,000 operations.
const maxItemOperations = 200

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// JSONPatch returns the operations that turn before into after. They touch no more
// than they must, because before may have come through a Go type that is older
// than the server, and so lack fields that have to stay.
func JSONPatch(before, after map[string]any) []Operation { return patchFields("", before, after) }

func patchFields(path string, before, after map[string]any) (ops []Operation) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, ok := after[name]; !ok {
			// A Go type can also show a field that the server lacks, and removing that would fail.
			ops = append(ops, Operation{"add", pointer(path, name), ""}, Operation{"remove", pointer(path, name), nil})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		old, existed := before[name]
		oldFields, wasMap := old.(map[string]any)
		fields, isMap := after[name].(map[string]any)
		oldItems, wasList := old.([]any)
		items, isList := after[name].([]any)
		switch {
		case existed && reflect.DeepEqual(old, after[name]):
		case wasMap && isMap && len(oldFields) > 0:
			ops = append(ops, patchFields(pointer(path, name), oldFields, fields)...)
		case wasList && isList && len(oldItems) > 0:
			ops = append(ops, patchItems(pointer(path, name), oldItems, items)...)
		default:
			ops = append(ops, Operation{"add", pointer(path, name), after[name]})
		}
	}
	return ops
}

// patchItems keeps or patches the items that stay in order, and removes or inserts the others.
func patchItems(path string, before, after []any) (ops []Operation) {
	for i, item := range after {
		at := pointer(path, strconv.Itoa(i))
		skip := slices.IndexFunc(before, func(old any) bool { return sameItem(old, item) })
		if skip < 0 {
			ops = append(ops, Operation{"add", at, item})
		} else {
			ops = append(ops, slices.Repeat([]Operation{{"remove", at, nil}}, skip)...)
			oldFields, _ := before[skip].(map[string]any)
			fields, _ := item.(map[string]any)
			ops = append(ops, patchFields(at, oldFields, fields)...)
			before = before[skip+1:]
		}
		if len(ops)+len(before)-len(after) > maxItemOperations {
			return []Operation{{"add", path, after}}
		}
	}
	return append(ops, slices.Repeat([]Operation{{"remove", pointer(path, strconv.Itoa(len(after))), nil}}, len(before))...)
}

func sameItem(a, b any) bool {
	aFields, _ := a.(map[string]any)
	bFields, _ := b.(map[string]any)
	if name, ok := aFields["name"].(string); ok {
		return bFields["name"] == name
	}
	return reflect.DeepEqual(a, b)
}

func pointer(path, name string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
}
