package upgrade_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
)

type object = map[string]any

// step is a field and, if item is set, the item of that list whose key field has that
// value. With no key field the list is a set, and the item is the value itself.
type step struct{ field, key, item string }

// path is written like spec.containers[name=app].image or metadata.finalizers[=a].
type path []step

var stepSyntax = regexp.MustCompile(`([\w-]+)(?:\[(\w*)=([^\]]+)\])?`)

func parsePath(text string) (p path) {
	for _, match := range stepSyntax.FindAllStringSubmatch(text, -1) {
		p = append(p, step{match[1], match[2], match[3]})
	}
	return p
}

func (p path) last() step { return p[len(p)-1] }

// enclosing returns the paths of the maps, lists and list items on the way to the value, outermost first.
func (p path) enclosing() (parts []path) {
	for i, s := range p {
		if s.item != "" {
			parts = append(parts, append(slices.Clone(p[:i]), step{field: s.field}))
		}
		if s.key != "" || i < len(p)-1 {
			parts = append(parts, p[:i+1])
		}
	}
	return parts
}

func (s step) index(parent object) int {
	return slices.IndexFunc(asList(parent[s.field]), func(item any) bool {
		if s.key != "" {
			item = asObject(item)[s.key]
		}
		return fmt.Sprint(item) == s.item
	})
}

func (p path) get(content object) (value any, found bool) {
	value, found = content, true
	for _, s := range p {
		parent := asObject(value)
		if value, found = parent[s.field]; found && s.item != "" {
			i := s.index(parent)
			if i < 0 {
				return nil, false
			}
			value = asList(value)[i]
		}
	}
	return value, found
}

// set makes whatever leads to the value. A new item goes to the end of its list.
func (p path) set(content object, value any) {
	s := p[0]
	if len(p) > 1 {
		child, _ := p[:1].get(content)
		if child == nil {
			p[:1].set(content, object{})
			child, _ = p[:1].get(content)
		}
		p[1:].set(asObject(child), value)
		return
	}
	value = runtime.DeepCopyJSONValue(value)
	if s.item == "" {
		content[s.field] = value
		return
	}
	if number, err := strconv.ParseInt(s.item, 10, 64); s.key == "" {
		value = s.item
	} else if asObject(value)[s.key] = s.item; err == nil {
		asObject(value)[s.key] = number
	}
	if i := s.index(content); i >= 0 {
		asList(content[s.field])[i] = value
	} else {
		content[s.field] = append(asList(content[s.field]), value)
	}
}

// remove leaves the enclosing map or list in place, even if it is then empty.
func (p path) remove(content object) {
	parent, _ := p[:len(p)-1].get(content)
	if s, parent := p.last(), asObject(parent); s.item == "" {
		delete(parent, s.field)
	} else if i := s.index(parent); i >= 0 {
		parent[s.field] = slices.Delete(asList(parent[s.field]), i, i+1)
	}
}

func isEmpty(value any) bool {
	return asObject(value) != nil && len(asObject(value)) == 0 || asList(value) != nil && len(asList(value)) == 0
}

func asObject(value any) object {
	fields, _ := value.(object)
	return fields
}

func asList(value any) []any {
	items, _ := value.([]any)
	return items
}
