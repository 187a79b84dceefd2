package fieldset

import (
	"maps"
	"reflect"
)

// Satisfied reports whether applying desired would leave live as it is: s, the
// applier's set, holds exactly desired's fields, each has the same value in
// live, and list items are in the same order. When in doubt it says no.
func (s Set) Satisfied(desired, live map[string]any) bool {
	desired = withoutIdentity(desired)
	return len(desired) == s.children() && s.matchesFields(desired, live)
}

// withoutIdentity leaves out the fields that identify an object, which nobody owns.
func withoutIdentity(desired map[string]any) map[string]any {
	desired = maps.Clone(desired)
	metadata := maps.Clone(AsMap(desired["metadata"]))
	delete(desired, "apiVersion")
	delete(desired, "kind")
	delete(metadata, "name")
	delete(metadata, "namespace")
	if desired["metadata"] = metadata; len(metadata) == 0 {
		delete(desired, "metadata")
	}
	return desired
}

func (s Set) matches(desired, live any) bool {
	if s.children() == 0 {
		// The server stores an owned false, 0 or "" of most built-in types as nothing.
		// Had another writer removed the field, it would no longer be in s.
		return reflect.DeepEqual(desired, live) || live == nil && isZero(desired)
	}
	switch desired := desired.(type) {
	case map[string]any:
		return len(desired) == s.children() && s.matchesFields(desired, AsMap(live))
	case []any:
		return s.matchesItems(desired, AsList(live))
	}
	return false
}

func (s Set) matchesFields(desired, live map[string]any) bool {
	for name, value := range desired {
		if child := s.Field(name); child == nil || !child.matches(value, live[name]) {
			return false
		}
	}
	return true
}

func (s Set) matchesItems(desired, live []any) bool {
	table := s.keyTable()
	keys, count := table.keys(desired), make(map[string]int, len(desired))
	for _, key := range keys {
		count[key]++
	}
	if len(count) != s.children() {
		return false
	}
	next := 0
	for i, key := range table.keys(live) {
		switch {
		case key == "":
			continue // another writer's item
		case next == len(keys) || key != keys[next]:
			return false
		case count[key] == 1 && !s[key].matches(desired[next], live[i]):
			return false
		case count[key] > 1 && !s[key].matchesRepeated(key, desired[next], live[i]):
			return false
		}
		next++
	}
	return next == len(keys)
}

// matchesRepeated compares one of several items with the same key. s has the fields of them all.
func (s Set) matchesRepeated(key string, desired, live any) bool {
	if AsMap(desired) == nil {
		return true // an item of a set is its key
	}
	keyFields := AsMap(decodeKey(key))
	for name := range AsMap(live) {
		if AsMap(desired)[name] == nil && keyFields[name] == nil && s.Field(name) != nil {
			return false
		}
	}
	return s.matchesFields(AsMap(desired), AsMap(live))
}

func isZero(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return v == false || v == "" || v == int64(0)
}

// Extract returns the part of live that s owns, with list items in live's order.
// It shares its leaves with live.
func (s Set) Extract(live any) any {
	if s.children() == 0 {
		return live
	}
	switch live := live.(type) {
	case map[string]any:
		owned := map[string]any{}
		for name, value := range live {
			if child := s.Field(name); child != nil {
				owned[name] = child.Extract(value)
			}
		}
		return owned
	case []any:
		owned := []any{}
		for i, key := range s.keys(live) {
			if key != "" {
				owned = append(owned, s[key].Extract(live[i]))
			}
		}
		return owned
	}
	return live
}

// index splits list into the items that have a key in s, with their order, and the rest.
func (s Set) index(list []any) (items map[string]any, order []string, rest []any) {
	items = map[string]any{}
	for i, key := range s.keys(list) {
		if key == "" || items[key] != nil {
			rest = append(rest, list[i])
			continue
		}
		items[key] = list[i]
		order = append(order, key)
	}
	return items, order, rest
}
