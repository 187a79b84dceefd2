package fieldset

import (
	"reflect"
	"strings"
)

// Shape returns the set that an apply of desired would own. The server works that
// out from its schema. Here guide stands in for it: the union of every manager's
// set on an object that already has desired's content.
func Shape(desired map[string]any, guide Set) Set {
	return shapeFields(withoutIdentity(desired), guide)
}

func shapeFields(desired map[string]any, guide Set) Set {
	s := Set{}
	for name, value := range desired {
		s[fieldPrefix+name] = shape(value, guide.Field(name))
	}
	return s
}

func shape(desired any, guide Set) Set {
	// Without a guide a map is taken for granular, which the server corrects where it is wrong.
	if fields := AsMap(desired); fields != nil && (guide == nil || len(guide) > 0) {
		return shapeFields(fields, guide)
	}
	s := Set{}
	for i, key := range guide.keys(AsList(desired)) {
		if key == "" {
			continue
		}
		item := shapeFields(AsMap(AsList(desired)[i]), guide[key])
		if len(item) > 0 {
			item[self] = Set{}
		}
		s[key] = s[key].Union(item)
	}
	return s
}

// WithMaps returns s, owning each map below it too, and not only the map's fields. An apply
// does so in a free-form part, where a map that it did not own would be left behind as null.
func (s Set) WithMaps() Set {
	with := make(Set, len(s)+1)
	for key, child := range s {
		with[key] = child.WithMaps()
		for childKey := range child {
			if strings.HasPrefix(childKey, fieldPrefix) {
				with[key][self] = Set{}
			}
		}
	}
	return with
}

// Minus returns the nodes of s that other lacks, or nil if there is none.
func (s Set) Minus(other Set) Set {
	if other == nil {
		return s
	}
	var rest Set
	for key, child := range s {
		if child = child.Minus(other[key]); child != nil {
			if rest == nil {
				rest = Set{}
			}
			rest[key] = child
		}
	}
	if rest.children() == 0 && s.children() > 0 && other.children() > 0 {
		return nil // a map goes with the last of its fields
	}
	return rest
}

// Empties reports whether applying desired removes all that s owns inside a map or list
// which has to stay: because desired has it empty, or because others own it, but nothing
// in it. The server's merge turns such a value into null.
func (s Set) Empties(desired any, others Set) bool {
	if s.children() == 0 {
		return false
	}
	for key, child := range s {
		if name, isField := strings.CutPrefix(key, fieldPrefix); isField && child.Empties(AsMap(desired)[name], others[key]) {
			return true
		}
	}
	for i, key := range s.keys(AsList(desired)) {
		if s[key].Empties(AsList(desired)[i], others[key]) {
			return true
		}
	}
	return isZero(desired) && (AsMap(desired) != nil || AsList(desired) != nil) || desired == nil && others != nil && others.children() == 0
}

// WithEmptyMaps returns desired with the empty maps that only full has, where keep
// accepts what ours and others own there. full has the same lists as desired.
func WithEmptyMaps(desired, full map[string]any, ours, others Set, keep func(ours, others Set) bool) map[string]any {
	filled := make(map[string]any, len(full))
	for name, value := range desired {
		filled[name] = value
		if fields := AsMap(value); fields != nil {
			filled[name] = WithEmptyMaps(fields, AsMap(full[name]), ours.Field(name), others.Field(name), keep)
		}
		if items, fullItems := AsList(value), AsList(full[name]); len(items) > 0 && len(items) == len(fullItems) {
			ours, others := ours.Field(name), others.Field(name)
			filledItems := make([]any, len(items))
			for i, key := range ours.Union(others).keys(items) {
				if filledItems[i] = items[i]; AsMap(items[i]) != nil {
					filledItems[i] = WithEmptyMaps(AsMap(items[i]), AsMap(fullItems[i]), ours[key], others[key], keep)
				}
			}
			filled[name] = filledItems
		}
	}
	for name, value := range full {
		if _, ok := desired[name]; !ok && IsEmptyMap(value) && keep(ours.Field(name), others.Field(name)) {
			filled[name] = WithEmptyMaps(nil, AsMap(value), ours.Field(name), others.Field(name), keep)
		}
	}
	return filled
}

// IsEmptyMap reports whether value is a map that holds nothing but such maps.
func IsEmptyMap(value any) bool {
	for _, child := range AsMap(value) {
		if !IsEmptyMap(child) {
			return false
		}
	}
	return AsMap(value) != nil
}

// Unchanged returns the part of s whose values are the same in before and after, or nil if there is none.
func (s Set) Unchanged(before, after any) Set {
	if s.children() == 0 {
		if after == nil || s[self] == nil && !reflect.DeepEqual(before, after) {
			return nil
		}
		return s
	}
	oldItems, _, _ := s.index(AsList(before))
	items, _, _ := s.index(AsList(after))
	kept := Set{}
	for key, child := range s {
		switch name, isField := strings.CutPrefix(key, fieldPrefix); {
		case isField:
			child = child.Unchanged(AsMap(before)[name], AsMap(after)[name])
		case key != self:
			child = child.Unchanged(oldItems[key], items[key])
		case after == nil:
			child = nil
		}
		if child != nil {
			kept[key] = child
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}
