package fieldset

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A Change is one difference between two states of an object. It shares its values with them.
type Change struct {
	Path     string
	Old, New any  // nil where the field is absent
	InSecret bool // the field lies in a Secret that the object embeds

	keys     []string // lead, in a Set, to the smallest part around the field that can have an owner
	inAtomic bool     // that part is larger than the field
	replaces bool     // that part had a value, and now has another or none
}

// Overwrites reports whether the change replaced or removed a value that owner had.
func (c Change) Overwrites(owner Set) bool {
	for _, key := range c.keys {
		owner = owner[key]
	}
	return c.replaces && owner != nil
}

// Changes returns where after differs from before, sorted by path. It leaves out what only others
// own: there, someone else wrote between the two states. A list's path comes once for each change of its members.
func Changes(before, after map[string]any, ours, others Set) []Change {
	var d differ
	d.compare(Change{}, before, after, ours, others)
	slices.SortFunc(d.changes, ByPath)
	return d.changes
}

// ByPath orders changes.
func ByPath(a, b Change) int { return strings.Compare(a.Path, b.Path) }

// Paths returns the paths of sorted changes, each once.
func Paths(changes []Change) (paths []string) {
	for _, c := range changes {
		paths = append(paths, c.Path)
	}
	return slices.Compact(paths)
}

// Diff returns the paths of the [Changes].
func Diff(before, after map[string]any, ours, others Set) []string {
	return Paths(Changes(before, after, ours, others))
}

// presentNull stands for a null field that the other state lacks.
var presentNull any = json.RawMessage("null")

type differ struct{ changes []Change }

func (d *differ) add(at Change, before, after any, replaces bool) {
	at.Old, at.New, at.keys, at.replaces = before, after, slices.Clone(at.keys), replaces || at.inAtomic
	d.changes = append(d.changes, at)
}

// below returns the place of the member of c that has that path, and that key in the owners' sets.
func (c Change) below(path, key string, ours, others Set) Change {
	if c.Path, c.inAtomic = path, ours.children()+others.children() == 0; !c.inAtomic {
		c.keys = append(c.keys, key)
	}
	return c
}

func (d *differ) compare(at Change, before, after any, ours, others Set) {
	if at.Path != "" && ours == nil && others != nil || reflect.DeepEqual(before, after) {
		return
	}
	both := func(is func(any) bool) bool { return (before == nil || is(before)) && (after == nil || is(after)) }
	switch {
	case both(func(v any) bool { return AsMap(v) != nil }) && len(AsMap(before))+len(AsMap(after)) > 0:
		d.compareFields(at, AsMap(before), AsMap(after), ours, others)
	case both(func(v any) bool { return AsList(v) != nil }) && len(AsList(before))+len(AsList(after)) > 0:
		d.compareItems(at, before, after, ours, others)
	default:
		d.add(at, before, after, before != nil)
	}
}

func (d *differ) compareFields(at Change, before, after map[string]any, ours, others Set) {
	at.InSecret = at.InSecret || isSecret(before) || isSecret(after)
	for name := range sets.KeySet(before).Union(sets.KeySet(after)) {
		old, had := before[name]
		now, has := after[name]
		if !has && old == nil {
			old = presentNull
		} else if !had && now == nil {
			now = presentNull
		}
		d.compare(at.below(joinField(at.Path, name), fieldPrefix+name, ours, others), old, now, ours.Field(name), others.Field(name))
	}
}

// isSecret tells a Secret, or a list of them, from a reference to one.
func isSecret(fields map[string]any) bool {
	return fields["kind"] == "Secret" && (fields["data"] != nil || fields["stringData"] != nil) || fields["kind"] == "SecretList"
}

func (d *differ) compareItems(at Change, before, after any, ours, others Set) {
	all := ours.Union(others)
	old, oldOrder, oldRest := all.index(AsList(before))
	now, nowOrder, nowRest := all.index(AsList(after))
	for key := range all {
		switch item := at.below(at.Path+itemName(key), key, ours, others); {
		case old[key] != nil && now[key] != nil:
			d.compare(item, old[key], now[key], ours[key], others[key])
		case old[key] == nil && now[key] == nil || ours[key] == nil:
		case item.Path == at.Path: // a member of a set has no path of its own
			d.add(item, before, after, old[key] != nil)
		default:
			d.add(item, old[key], now[key], old[key] != nil)
		}
	}
	oldOrder = slices.DeleteFunc(oldOrder, func(key string) bool { return now[key] == nil })
	nowOrder = slices.DeleteFunc(nowOrder, func(key string) bool { return old[key] == nil })
	if !slices.Equal(oldOrder, nowOrder) || !reflect.DeepEqual(oldRest, nowRest) {
		d.add(at, before, after, all.children() == 0 && before != nil) // nobody owns the order of keyed items
	}
}
