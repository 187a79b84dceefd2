package fieldset

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
)

// Location is the position of a value in one particular content: field names
// and, in decimal, list indexes. Unlike a [Path], it does not carry over to another.
type Location []string

var locationStep = regexp.MustCompile(`\[([^\]]*)\]|([^.\[\]]+)`)

// ParseLocation reads the field of a validation error, such as spec.ports[1].name or data[a.yaml].
func ParseLocation(field string) (l Location) {
	for _, match := range locationStep.FindAllStringSubmatch(field, -1) {
		l = append(l, match[1]+match[2])
	}
	return l
}

func (l Location) child(step string) Location { return append(slices.Clip(l), step) }

// StepsUpTo counts the steps from l up to the smallest part that also encloses other.
func (l Location) StepsUpTo(other Location) int {
	shared := 0
	for shared < min(len(l), len(other)) && l[shared] == other[shared] {
		shared++
	}
	return len(l) - shared
}

// member returns the field or item of value that step names. index is -1 for a field.
func member(value any, step string) (_ any, index int) {
	if index, err := strconv.Atoi(step); err == nil && index >= 0 && index < len(AsList(value)) {
		return AsList(value)[index], index
	}
	return AsMap(value)[step], -1
}

// EnclosingItem returns the innermost list item of content that l lies in, or nil.
func (l Location) EnclosingItem(content map[string]any) (item Location) {
	value, index := any(content), 0
	for i, step := range l {
		if value, index = member(value, step); index >= 0 {
			item = l[:i+1]
		}
	}
	return item
}

// Members returns the locations of the fields or items of the value at l.
func (l Location) Members(content map[string]any) (members []Location) {
	var value any = content
	for _, step := range l {
		value, _ = member(value, step)
	}
	for _, name := range slices.Sorted(maps.Keys(AsMap(value))) {
		members = append(members, l.child(name))
	}
	for i := range AsList(value) {
		members = append(members, l.child(strconv.Itoa(i)))
	}
	return members
}

// Describe returns l in the notation of [Diff], and whether owner has a part of the value
// there. The path ends at a list whose keys guide does not show.
func (l Location) Describe(content map[string]any, guide, owner Set) (path string, owned bool) {
	var value any = content
	for _, step := range l {
		owned = owned || owner != nil && guide.children() == 0 // it lies in an atomic value
		child, index := member(value, step)
		key := fieldPrefix + step
		if index < 0 {
			path = joinField(path, step)
		} else if key = guide.keys(AsList(value))[index]; key == "" {
			return path, owned
		}
		path, value, guide, owner = path+itemName(key), child, guide[key], owner[key]
	}
	return path, owned || owner != nil
}

// Extras returns the largest parts of merged that are not from desired: what other
// writers have set, and defaults. all is the union of every manager's set.
func Extras(merged, desired map[string]any, all Set) []Location {
	return appendExtras(nil, nil, merged, desired, all)
}

func appendExtras(extras []Location, at Location, merged, desired any, all Set) []Location {
	for _, name := range slices.Sorted(maps.Keys(AsMap(merged))) {
		if want, ok := AsMap(desired)[name]; ok {
			extras = appendExtras(extras, at.child(name), AsMap(merged)[name], want, all.Field(name))
		} else {
			extras = append(extras, at.child(name))
		}
	}
	if all.children() == 0 {
		return extras // an atomic list is desired's own
	}
	desiredItems, _, newItems := all.index(AsList(desired))
	for i, key := range all.keys(AsList(merged)) {
		item := AsList(merged)[i]
		switch {
		case slices.ContainsFunc(newItems, func(other any) bool { return reflect.DeepEqual(item, other) }):
		case desiredItems[key] != nil:
			extras = appendExtras(extras, at.child(strconv.Itoa(i)), item, desiredItems[key], all[key])
		default:
			extras = append(extras, at.child(strconv.Itoa(i)))
		}
	}
	return extras
}

// Without returns a copy of content that lacks the given parts.
func Without(content map[string]any, parts []Location) map[string]any {
	return AsMap(without(runtime.DeepCopyJSON(content), parts))
}

func without(value any, parts []Location) any {
	below, removed := map[string][]Location{}, map[string]bool{}
	for _, part := range parts {
		if len(part) == 1 {
			removed[part[0]] = true
		} else {
			below[part[0]] = append(below[part[0]], part[1:])
		}
	}
	switch value := value.(type) {
	case map[string]any:
		for name, parts := range below {
			if child, ok := value[name]; ok {
				value[name] = without(child, parts)
			}
		}
		maps.DeleteFunc(value, func(name string, _ any) bool { return removed[name] })
	case []any:
		kept := []any{}
		for i, item := range value {
			if step := strconv.Itoa(i); !removed[step] {
				kept = append(kept, without(item, below[step]))
			}
		}
		return kept
	}
	return value
}
