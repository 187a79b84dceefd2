package fieldset

import (
	"maps"
	"slices"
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
	case asMap(live) != nil && asMap(desired) != nil && (granular || ours == nil && others == nil):
		return Merge(asMap(live), asMap(desired), ours, others)
	case asList(live) != nil && asList(desired) != nil && granular:
		return mergeItems(asList(live), asList(desired), ours, others)
	}
	return desired
}

// withdraw returns what is left of a value that is no longer desired, but that others own too.
func withdraw(live any, ours, others Set) any {
	switch {
	case ours.children() > 0 && asMap(live) != nil:
		return Merge(asMap(live), nil, ours, others)
	case ours.children() > 0 && asList(live) != nil:
		return mergeItems(asList(live), nil, ours, others)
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
	desiredKeys := all.keys(desired)

	merged, next := []any{}, 0
	takeDesired := func() (existed bool) {
		key := desiredKeys[next]
		merged = append(merged, merge(liveItems[key], desired[next], ours[key], others[key]))
		next++
		return liveItems[key] != nil
	}
	if !slices.ContainsFunc(desiredKeys, func(key string) bool { return liveItems[key] != nil }) {
		for next < len(desired) {
			takeDesired()
		}
	}
	for i, key := range all.keys(live) {
		if desiredItems[key] != nil {
			for done := false; next < len(desired) && !done; {
				done = takeDesired()
			}
		} else if ours[key] == nil {
			merged = append(merged, live[i])
		} else if theirs := others[key]; theirs != nil && (len(theirs) == 0 || theirs[self] != nil) {
			// Others own the item itself, and not only a field of it.
			merged = append(merged, withdraw(live[i], ours[key], theirs))
		}
	}
	for next < len(desired) {
		takeDesired()
	}
	return merged
}
