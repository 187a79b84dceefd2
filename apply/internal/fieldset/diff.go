package fieldset

import (
	"reflect"
	"slices"
	"strings"
)

// Diff returns the sorted paths at which after differs from before. It leaves
// out what only others own: there, someone else wrote between the two states.
func Diff(before, after map[string]any, ours, others Set) []string {
	var d differ
	d.compare("", before, after, ours, others)
	slices.Sort(d.paths)
	return slices.Compact(d.paths)
}

// presentNull stands for a null field that the other state lacks.
type presentNull struct{}

type differ struct{ paths []string }

func (d *differ) compare(path string, before, after any, ours, others Set) {
	if path != "" && ours == nil && others != nil || reflect.DeepEqual(before, after) {
		return
	}
	both := func(is func(any) bool) bool { return (before == nil || is(before)) && (after == nil || is(after)) }
	switch {
	case both(func(v any) bool { return asMap(v) != nil }) && len(asMap(before))+len(asMap(after)) > 0:
		d.compareFields(path, asMap(before), asMap(after), ours, others)
	case both(func(v any) bool { return asList(v) != nil }) && len(asList(before))+len(asList(after)) > 0:
		d.compareItems(path, asList(before), asList(after), ours, others)
	default:
		d.paths = append(d.paths, path)
	}
}

func (d *differ) compareFields(path string, before, after map[string]any, ours, others Set) {
	for name, old := range before {
		if _, ok := after[name]; !ok && old == nil {
			old = presentNull{}
		}
		d.compare(joinField(path, name), old, after[name], ours.Field(name), others.Field(name))
	}
	for name, now := range after {
		if _, ok := before[name]; !ok {
			if now == nil {
				now = presentNull{}
			}
			d.compare(joinField(path, name), nil, now, ours.Field(name), others.Field(name))
		}
	}
}

func (d *differ) compareItems(path string, before, after []any, ours, others Set) {
	all := ours.Union(others)
	old, oldOrder, oldRest := all.index(before)
	now, nowOrder, nowRest := all.index(after)
	for key := range all {
		switch {
		case old[key] != nil && now[key] != nil:
			d.compare(path+itemName(key), old[key], now[key], ours[key], others[key])
		case (old[key] != nil || now[key] != nil) && ours[key] != nil:
			d.paths = append(d.paths, path+itemName(key))
		}
	}
	oldOrder = slices.DeleteFunc(oldOrder, func(key string) bool { return now[key] == nil })
	nowOrder = slices.DeleteFunc(nowOrder, func(key string) bool { return old[key] == nil })
	if !slices.Equal(oldOrder, nowOrder) || !reflect.DeepEqual(oldRest, nowRest) {
		d.paths = append(d.paths, path)
	}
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

// itemName is empty for an item of a set, whose key is its value.
func itemName(key string) string {
	if !strings.HasPrefix(key, keyPrefix) {
		return ""
	}
	return formatItem(asMap(decodeKey(key)))
}
