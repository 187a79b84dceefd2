package fieldset

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// LacksZero reports whether desired sets a false, 0 or "" that live lacks although
// their Go type t can store it, in a pointer. The server has then dropped the field,
// as it does while a feature gate is off. s is the applier's set, and [Set.Satisfied] holds.
func (s Set) LacksZero(desired, live map[string]any, t reflect.Type) bool {
	missing := missingZeros(desired, live)
	if len(missing) > 0 {
		// Other writers' list items may have put ours out of line.
		missing = missingZeros(desired, s.Extract(live))
	}
	return slices.ContainsFunc(missing, func(reversed []string) bool {
		field := t
		for _, name := range slices.Backward(reversed) {
			if field.Kind() == reflect.Slice {
				field = field.Elem()
			}
			if field = fieldType(field, name); field == nil {
				return false
			}
		}
		return field.Kind() == reflect.Pointer
	})
}

// missingZeros returns the field names, innermost first, that lead to each zero scalar that live lacks.
func missingZeros(desired, live any) (missing [][]string) {
	switch desired := desired.(type) {
	case map[string]any:
		for name, value := range desired {
			for _, names := range missingZeros(value, AsMap(live)[name]) {
				missing = append(missing, append(names, name))
			}
		}
	case []any:
		for i, item := range desired[:min(len(desired), len(AsList(live)))] {
			missing = append(missing, missingZeros(item, AsList(live)[i])...)
		}
	default:
		if live == nil && isZero(desired) {
			return [][]string{nil}
		}
	}
	return missing
}

// InType reports whether the Go type t declares the field.
func (p Path) InType(t reflect.Type) bool {
	for _, s := range p {
		if t = fieldType(t, s.field); t == nil || s.item != nil && t.Kind() != reflect.Slice {
			return false
		}
		if s.item != nil {
			t = t.Elem()
		}
		for name := range s.item {
			if fieldType(t, name) == nil {
				return false
			}
		}
	}
	return true
}

// fieldType returns the type of the field with that JSON name, or nil.
func fieldType(t reflect.Type, name string) reflect.Type {
	switch t.Kind() {
	case reflect.Pointer:
		return fieldType(t.Elem(), name)
	case reflect.Map:
		return t.Elem()
	case reflect.Struct:
		for field := range t.Fields() {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if tag == name {
				return field.Type
			}
			if tag == "" && field.Anonymous {
				if inlined := fieldType(field.Type, name); inlined != nil {
					return inlined
				}
			}
		}
	}
	return nil
}

// NotInType returns the sorted names of the fields in s that the Go type t lacks.
func (s Set) NotInType(t reflect.Type) (names []string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil // it may hold anything
	}
	for key, child := range s {
		name, isField := strings.CutPrefix(key, fieldPrefix)
		switch {
		case !isField && t.Kind() == reflect.Slice:
			names = append(names, child.NotInType(t.Elem())...)
		case !isField:
		case fieldType(t, name) == nil:
			names = append(names, name)
		default:
			names = append(names, child.NotInType(fieldType(t, name))...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// EmptyValues deals with the empty lists and maps that manifests are full of, such as
// "annotations: {}". Most have no effect. Yet they defeat [Set.Satisfied], since the
// server records no owner for an empty keyed list. And where the server stores a Go
// type, an apply that has one moves the resourceVersion although it changes nothing.
type EmptyValues struct {
	Ours, Others Set
	// Type is the Go type that the server stores the value as, as far as it has one.
	Type reflect.Type
	// Defaulted says that the server fills in the defaults of Type, as it does for a built-in kind.
	Defaulted bool
}

// ToSend returns desired without the empty values that the server's Go type cannot store, and that clear nothing in live.
func (e EmptyValues) ToSend(desired, live map[string]any) map[string]any {
	return e.fields(desired, live, false)
}

// ToCompare returns desired as [Set.Satisfied] should see it. An empty value that has no
// effect is left out or, if we own it, replaced by the live one. So is an atomic value that lacks only known defaults.
func (e EmptyValues) ToCompare(desired, live map[string]any) map[string]any {
	return e.fields(desired, live, true)
}

func (e EmptyValues) fields(desired, live map[string]any, compare bool) map[string]any {
	kept := maps.Clone(desired)
	for name, value := range desired {
		if AsMap(value) == nil && AsList(value) == nil {
			continue
		}
		child := EmptyValues{Ours: e.Ours.Field(name), Others: e.Others.Field(name), Defaulted: e.Defaulted}
		if e.Type != nil {
			child.Type = fieldType(e.Type, name)
		}
		switch {
		case child.Type == nil && !compare:
			continue
		case compare && e.Defaulted && child.Ours != nil && len(child.Ours) == 0 && defaultsTo(value, live[name], child.Type):
			kept[name] = live[name]
			continue
		case AsMap(value) != nil:
			kept[name] = child.fields(AsMap(value), AsMap(live[name]), compare)
		default:
			kept[name] = child.items(AsList(value), AsList(live[name]), compare)
		}
		switch {
		case !isZero(kept[name]):
		case !compare:
			if child.cannotBeStored() && (child.clearsNothing(live[name]) || child.Ours.children() > 0) {
				delete(kept, name)
			}
		case child.Ours == nil:
			// A map that held only such values has no effect either, once it exists.
			exists := live[name] != nil && (len(AsMap(value)) > 0 || child.clearsNothing(live[name]) && reflect.TypeOf(value) == reflect.TypeOf(live[name]))
			if exists || child.cannotBeStored() && child.clearsNothing(live[name]) {
				delete(kept, name)
			}
		case child.Ours.children() == 0 && child.Others.children() > 0:
			kept[name] = live[name]
		}
	}
	return kept
}

func (e EmptyValues) items(desired, live []any, compare bool) []any {
	all := e.Ours.Union(e.Others)
	if compare && all.children() == 0 {
		return desired // an atomic list is compared whole
	}
	liveItems, _, _ := all.index(live)
	kept := slices.Clone(desired)
	for i, key := range all.keys(desired) {
		item := EmptyValues{Ours: e.Ours[key], Others: e.Others[key], Defaulted: e.Defaulted}
		if e.Type != nil && e.Type.Kind() == reflect.Slice {
			item.Type = e.Type.Elem()
		}
		if fields := AsMap(desired[i]); fields != nil {
			kept[i] = item.fields(fields, AsMap(liveItems[key]), compare)
		}
	}
	return kept
}

// cannotBeStored reports whether the server takes an empty value for an absent one.
func (e EmptyValues) cannotBeStored() bool {
	return e.Type != nil && (e.Type.Kind() == reflect.Map || e.Type.Kind() == reflect.Slice)
}

// clearsNothing reports whether live is empty already, or is granular, so that what others have put there stays.
func (e EmptyValues) clearsNothing(live any) bool {
	return live == nil || isZero(live) || e.Others.children() > 0
}
