package fieldset

import (
	"fmt"
	"maps"
	"slices"
)

// Missing finds the first step of the path that content lacks. It returns the
// name that the step asks for, and the names that content has in its place: the
// keys of that map, or of that list's items. A name is left out if the path,
// written with it, would be one of known.
func (p Path) Missing(content map[string]any, known []Path) (wanted string, present []string) {
	for i, s := range p {
		isKnown := func(other step) bool {
			return slices.ContainsFunc(known, slices.Concat(p[:i], Path{other}, p[i+1:]).equal)
		}
		value, ok := content[s.field]
		if !ok {
			return s.field, slices.DeleteFunc(slices.Sorted(maps.Keys(content)), func(name string) bool { return isKnown(step{name, s.item}) })
		}
		if s.item != nil {
			j := s.find(asList(value))
			if j < 0 {
				for _, item := range asList(value) {
					if name, ok := asMap(item)["name"]; ok && !isKnown(step{s.field, map[string]string{"name": fmt.Sprint(name)}}) {
						present = append(present, fmt.Sprint(name))
					}
				}
				return s.item["name"], present
			}
			value = asList(value)[j]
		}
		content = asMap(value)
	}
	return "", nil
}

func (p Path) equal(other Path) bool {
	return slices.EqualFunc(p, other, func(a, b step) bool { return a.field == b.field && maps.Equal(a.item, b.item) })
}
