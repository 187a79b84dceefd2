package fieldset

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Path names a field in the notation of Diff:
//
//	spec.template.spec.containers[name=app].image
//	metadata.annotations["example.com/owner"]
type Path []step

// step is a field and, if that is a list, the key of one of its items.
type step struct {
	field string
	item  map[string]string
}

const (
	quotedText = `"(?:[^"\\]|\\.)*"`
	keyTerm    = `([\w-]+|` + quotedText + `)=(` + quotedText + `|[^\],]+)`
)

var (
	plainField = regexp.MustCompile(`^[\w-]+$`)
	plainValue = regexp.MustCompile(`^[\w./:-]+$`)
	termSyntax = regexp.MustCompile(keyTerm)
	stepSyntax = regexp.MustCompile(`^(?:\.([^.\[\]\s]+)|\[(` + quotedText + `)\])(?:\[(` + keyTerm + `(?:,` + keyTerm + `)*)\])?`)
)

func joinField(path, name string) string {
	switch {
	case !plainField.MatchString(name):
		return path + "[" + strconv.Quote(name) + "]"
	case path == "":
		return name
	}
	return path + "." + name
}

// itemName is empty for an item of a set, whose key is its value.
func itemName(key string) string {
	if !strings.HasPrefix(key, keyPrefix) {
		return ""
	}
	var terms []string
	fields := AsMap(decodeKey(key))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := fmt.Sprint(fields[name])
		if !plainValue.MatchString(value) {
			value = strconv.Quote(value)
		}
		if !plainField.MatchString(name) {
			name = strconv.Quote(name)
		}
		terms = append(terms, name+"="+value)
	}
	return "[" + strings.Join(terms, ",") + "]"
}

// ParsePath reads a path that ends in a field.
func ParsePath(text string) (Path, error) {
	var path Path
	if !strings.HasPrefix(text, "[") {
		text = "." + text
	}
	for rest := text; rest != ""; {
		match := stepSyntax.FindStringSubmatch(rest)
		if match == nil {
			return nil, errors.New(`write a path like spec.replicas, spec.ports[name=http].port or data["a.yaml"]`)
		}
		rest = rest[len(match[0]):]
		s := step{field: unquote(match[1] + match[2])}
		if match[3] != "" {
			s.item = map[string]string{}
			for _, term := range termSyntax.FindAllStringSubmatch(match[3], -1) {
				s.item[unquote(term[1])] = unquote(term[2])
			}
		}
		path = append(path, s)
	}
	if path[len(path)-1].item != nil {
		return nil, errors.New("a path must end in a field, not in a list item")
	}
	return path, nil
}

func unquote(text string) string {
	if unquoted, err := strconv.Unquote(text); err == nil {
		return unquoted
	}
	return text
}

// find returns the index of the step's item in list, or -1.
func (s step) find(list []any) int {
	return slices.IndexFunc(list, func(item any) bool {
		for name, want := range s.item {
			got, ok := AsMap(item)[name]
			if !ok && name == "protocol" {
				got, ok = "TCP", true // the default, which the server puts into a port's key
			}
			if !ok || fmt.Sprint(got) != want {
				return false
			}
		}
		return true
	})
}

// Root returns the top-level field that the path lies in.
func (p Path) Root() string { return p[0].field }

// Encloses reports whether l, which must not pass through a list, is the field or lies in it.
func (p Path) Encloses(l Location) bool {
	return len(p) <= len(l) && slices.EqualFunc(p, l[:len(p)], func(s step, name string) bool { return s.item == nil && s.field == name })
}

// Get returns the field's value in content, or nil.
func (p Path) Get(content map[string]any) any {
	var value any = content
	for _, s := range p {
		if value = AsMap(value)[s.field]; s.item != nil {
			i := s.find(AsList(value))
			if i < 0 {
				return nil
			}
			value = AsList(value)[i]
		}
	}
	return value
}

// Remove deletes the field from content.
func (p Path) Remove(content map[string]any) {
	last := len(p) - 1
	delete(AsMap(p[:last].Get(content)), p[last].field)
}

// Leave changes desired so that applying it leaves the field as it is in live.
// Omitting a field that is ours would reset it, and so would omitting part of an
// atomic value, so those take the live value. Any other is omitted, which hands
// it over. all is the union of every manager's set.
func (p Path) Leave(desired, live map[string]any, ours, all Set) {
	s := p[0]
	value := live[s.field]
	switch {
	case len(p) == 1 && value != nil && ours.Field(s.field) != nil:
		desired[s.field] = runtime.DeepCopyJSONValue(ours.Field(s.field).Extract(value))
	case len(p) == 1 && value != nil && all.children() == 0:
		desired[s.field] = runtime.DeepCopyJSONValue(value)
	case len(p) == 1:
		delete(desired, s.field)
	case s.item == nil:
		child := AsMap(desired[s.field])
		if child == nil && ours.Field(s.field).children() == 0 {
			return
		}
		explicitlyEmpty := child != nil && len(child) == 0
		if child == nil {
			child = map[string]any{}
		}
		p[1:].Leave(child, AsMap(value), ours.Field(s.field), all.Field(s.field))
		if desired[s.field] = child; len(child) == 0 && !explicitlyEmpty {
			delete(desired, s.field)
		}
	default:
		// An item that live lacks is being created, and gets its initial value.
		items, liveItems := AsList(desired[s.field]), AsList(value)
		if i, j := s.find(items), s.find(liveItems); i >= 0 && j >= 0 {
			key := all.Field(s.field).keys(liveItems)[j]
			p[1:].Leave(AsMap(items[i]), AsMap(liveItems[j]), ours.Field(s.field)[key], all.Field(s.field)[key])
		}
	}
}

// Copy gives the field in desired the value that it has in live, or none.
func (p Path) Copy(desired, live map[string]any) {
	s := p[0]
	value := live[s.field]
	switch {
	case len(p) == 1 && value == nil:
		delete(desired, s.field)
	case len(p) == 1:
		desired[s.field] = runtime.DeepCopyJSONValue(value)
	case s.item != nil:
		items, liveItems := AsList(desired[s.field]), AsList(value)
		if i, j := s.find(items), s.find(liveItems); i >= 0 && j >= 0 {
			p[1:].Copy(AsMap(items[i]), AsMap(liveItems[j]))
		}
	case AsMap(desired[s.field]) != nil:
		p[1:].Copy(AsMap(desired[s.field]), AsMap(value))
	default:
		child := map[string]any{}
		if p[1:].Copy(child, AsMap(value)); len(child) > 0 {
			desired[s.field] = child
		}
	}
}

// Missing finds the first step of the path that content lacks. It returns the
// name that the step asks for, and the names that content has in its place: the
// keys of that map, or of that list's items. A name is left out if the path,
// written with it, would be one of known.
func (p Path) Missing(content map[string]any, known []Path) (wanted string, present []string) {
	for i, s := range p {
		isKnown := func(other step) bool {
			variant := slices.Concat(p[:i], Path{other}, p[i+1:])
			return slices.ContainsFunc(known, func(path Path) bool { return reflect.DeepEqual(path, variant) })
		}
		value, ok := content[s.field]
		if !ok {
			return s.field, slices.DeleteFunc(slices.Sorted(maps.Keys(content)), func(name string) bool { return isKnown(step{name, s.item}) })
		}
		if s.item != nil {
			j := s.find(AsList(value))
			if j < 0 {
				for _, item := range AsList(value) {
					if name, ok := AsMap(item)["name"]; ok && !isKnown(step{s.field, map[string]string{"name": fmt.Sprint(name)}}) {
						present = append(present, fmt.Sprint(name))
					}
				}
				return s.item["name"], present
			}
			value = AsList(value)[j]
		}
		content = AsMap(value)
	}
	return "", nil
}
