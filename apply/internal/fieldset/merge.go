package fieldset

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Merge predicts an apply of desired by the owner of ours, before defaulting:
// desired is laid over live, and what only ours held and desired lacks is gone.
// Unlike the server's merge, it accepts list items with one key, and leaves a map
// that desired has emptied as an empty map.
func Merge(live, desired map[string]any, ours, others Set) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, desired)
	for name, value := range live {
		ours, others := ours.Field(name), others.Field(name)
		switch want, wanted := desired[name]; {
		case wanted:
			merged[name] = merge(value, want, ours, others)
		case ours == nil:
			merged[name] = value
		case others != nil:
			merged[name] = withdraw(value, ours, others)
		}
	}
	return merged
}

// merge takes a map that nobody owns for granular, as most are.
func merge(live, desired any, ours, others Set) any {
	granular := ours.children()+others.children() > 0
	switch {
	case AsMap(live) != nil && AsMap(desired) != nil && (granular || ours == nil && others == nil):
		return Merge(AsMap(live), AsMap(desired), ours, others)
	case AsList(live) != nil && AsList(desired) != nil && granular:
		return mergeItems(AsList(live), AsList(desired), ours, others)
	}
	return desired
}

// withdraw returns what is left of a value that is no longer desired, but that others own too.
func withdraw(live any, ours, others Set) any {
	switch {
	case ours.children() > 0 && AsMap(live) != nil:
		return Merge(AsMap(live), nil, ours, others)
	case ours.children() > 0 && AsList(live) != nil:
		return mergeItems(AsList(live), nil, ours, others)
	}
	return live
}

// mergeItems puts desired's items, in their order, into the places that they
// have in live, and new ones after them. If all are new they go first, as they
// would be had other writers added theirs to a first install.
func mergeItems(live, desired []any, ours, others Set) []any {
	all := ours.Union(others)
	liveItems, _, _ := all.index(live)
	desiredItems, _, _ := all.index(desired)
	keys, waiting := all.keys(desired), make([]any, len(desired))
	for i, key := range keys {
		waiting[i] = merge(liveItems[key], desired[i], ours[key], others[key])
	}

	merged := []any{}
	take := func(n int) { merged, waiting, keys = append(merged, waiting[:n]...), waiting[n:], keys[n:] }
	exists := func(key string) bool { return liveItems[key] != nil }
	if !slices.ContainsFunc(keys, exists) {
		take(len(keys))
	}
	for i, key := range all.keys(live) {
		if desiredItems[key] != nil {
			take(cmp.Or(slices.IndexFunc(keys, exists)+1, len(keys))) // up to the next that exists, or else all
		} else if ours[key] == nil {
			merged = append(merged, live[i])
		} else if theirs := others[key]; theirs != nil && (len(theirs) == 0 || theirs[self] != nil) {
			// Others own the item itself, and not only a field of it.
			merged = append(merged, withdraw(live[i], ours[key], theirs))
		}
	}
	return append(merged, waiting...)
}

// Undescribed returns the parts of live that desired must be merged with although s,
// the union of every manager's set, does not show how. Nobody owns what a webhook or
// a default has added, so such a list may be keyed or atomic. The result is nil if
// there is no such part. Otherwise it is a body whose apply changes nothing.
func (s Set) Undescribed(live, desired any) any {
	liveFields, liveItems := AsMap(live), AsList(live)
	switch {
	case len(liveFields) > 0 && AsMap(desired) != nil && (s == nil || s.children() > 0):
		parts := map[string]any{}
		for name, want := range AsMap(desired) {
			if part := s.Field(name).Undescribed(liveFields[name], want); part != nil {
				parts[name] = part
			}
		}
		if len(parts) == 0 {
			return nil
		} else if s != nil {
			return parts
		}
		return live // the map may be atomic, and then a part of it would be a change
	case len(liveItems) > 0 && s.children() > 0:
		desiredItems, _, _ := s.index(AsList(desired))
		var parts []any
		for i, key := range s.keys(liveItems) {
			if key == "" {
				parts = append(parts, liveItems[i])
			} else if part := AsMap(s[key].Undescribed(liveItems[i], desiredItems[key])); part != nil {
				part = maps.Clone(part)
				maps.Copy(part, AsMap(decodeKey(key)))
				parts = append(parts, part)
			}
			delete(desiredItems, key) // an apply must not repeat a key
		}
		if parts != nil {
			return parts
		}
	case len(liveFields)+len(liveItems) > 0 && desired != nil && !reflect.DeepEqual(live, desired):
		return live
	}
	return nil
}

// Exceeds reports whether s owns a field that value lacks, as it does if value came
// through a Go type that is older than the server.
func (s Set) Exceeds(value any) bool {
	for key, child := range s {
		if name, isField := strings.CutPrefix(key, fieldPrefix); isField {
			if field, ok := AsMap(value)[name]; !ok || child.Exceeds(field) {
				return true
			}
		}
	}
	for i, item := range s.Items(AsList(value)) {
		if item.Exceeds(AsList(value)[i]) {
			return true
		}
	}
	return false
}

// KeepAdmitted returns desired with live's value in each field that an apply
// would change although fresh, the object that creating desired gives, agrees
// with live. It reports whether there is such a field.
func KeepAdmitted(desired, fresh, live map[string]any, ours, others Set) (map[string]any, bool) {
	kept := keepAdmittedFields(desired, fresh, live, ours, ours.Union(others))
	return kept, !reflect.DeepEqual(kept, desired)
}

func keepAdmittedFields(desired, fresh, live map[string]any, ours, all Set) map[string]any {
	kept := map[string]any{}
	maps.Copy(kept, desired)
	for name, value := range live {
		if desired[name] == nil && ours.Field(name) == nil {
			continue // the apply leaves it alone
		}
		if value := keepAdmitted(desired[name], fresh[name], value, ours.Field(name), all.Field(name), name == "metadata"); value != nil {
			kept[name] = value
		}
	}
	return kept
}

func keepAdmitted(desired, fresh, live any, ours, all Set, granular bool) any {
	granular = granular || all.children() > 0
	switch {
	case !granular && reflect.DeepEqual(fresh, live):
		return live
	case AsMap(live) != nil && (granular || all == nil):
		if kept := keepAdmittedFields(AsMap(desired), AsMap(fresh), AsMap(live), ours, all); len(kept) > 0 {
			return kept
		}
	case granular && AsList(desired) != nil:
		freshItems, _, _ := all.index(AsList(fresh))
		liveItems, _, _ := all.index(AsList(live))
		kept := slices.Clone(AsList(desired))
		for i, key := range all.keys(kept) {
			if liveItems[key] != nil {
				kept[i] = keepAdmitted(kept[i], freshItems[key], liveItems[key], ours[key], all[key], false)
			}
		}
		return kept
	}
	return desired
}

// WhereEqual returns what a and b agree on, with otherwise's value in each place where they differ.
func WhereEqual(a, b, otherwise any) any {
	switch {
	case reflect.DeepEqual(a, b):
		return a
	case AsMap(a) != nil && AsMap(b) != nil:
		fields := map[string]any{}
		for _, keys := range []map[string]any{AsMap(a), AsMap(otherwise)} {
			for name := range keys {
				if value := WhereEqual(AsMap(a)[name], AsMap(b)[name], AsMap(otherwise)[name]); value != nil {
					fields[name] = value
				}
			}
		}
		return fields
	case len(AsList(a)) > 0 && len(AsList(a)) == len(AsList(b)):
		items := slices.Clone(AsList(a))
		for i := range min(len(items), len(AsList(otherwise))) {
			items[i] = WhereEqual(items[i], AsList(b)[i], AsList(otherwise)[i])
		}
		return items
	}
	return otherwise
}
