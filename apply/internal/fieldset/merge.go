package fieldset

import "maps"

// Merge predicts an apply of desired by the owner of ours, before defaulting:
// desired is laid over live, and what only ours held and desired lacks is gone.
func Merge(live, desired map[string]any, ours, others Set) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, desired)
	for name, value := range live {
		if value = merge(value, desired[name], ours.Field(name), others.Field(name), name == "metadata"); value != nil {
			merged[name] = value
		}
	}
	return merged
}

// merge returns nil for a value that goes. A nil desired is an absent one.
func merge(live, desired any, ours, others Set, granular bool) any {
	granular = granular || ours.Union(others).children() > 0
	switch {
	case desired == nil && ours == nil:
		return live
	case desired == nil && others == nil:
		return nil
	case granular && asMap(live) != nil:
		return Merge(asMap(live), asMap(desired), ours, others)
	case granular && asList(live) != nil:
		return mergeItems(asList(live), asList(desired), ours, others)
	case desired == nil:
		return live
	}
	return desired
}

// mergeItems puts desired's items, in their order, into the places that they
// have in live, and new ones after them.
func mergeItems(live, desired []any, ours, others Set) []any {
	all := ours.Union(others)
	liveItems, _, _ := all.index(live)
	desiredItems, _, _ := all.index(desired)
	desiredKeys := all.keys(desired)

	merged, next := []any{}, 0
	takeDesired := func() (existed bool) {
		key := desiredKeys[next]
		merged = append(merged, merge(liveItems[key], desired[next], ours[key], others[key], false))
		next++
		return liveItems[key] != nil
	}
	for i, key := range all.keys(live) {
		if desiredItems[key] != nil {
			for done := false; next < len(desired) && !done; {
				done = takeDesired()
			}
		} else if item := merge(live[i], nil, ours[key], others[key], false); item != nil {
			merged = append(merged, item)
		}
	}
	for next < len(desired) {
		takeDesired()
	}
	return merged
}
