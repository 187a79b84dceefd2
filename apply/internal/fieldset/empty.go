package fieldset

import (
	"maps"
	"reflect"
	"slices"
)

// EmptyValues deals with the empty lists and maps that manifests are full of, such as
// "annotations: {}". Most have no effect. Yet they defeat [Set.Satisfied], since the
// server records no owner for an empty keyed list. And where the server stores a Go
// type, an apply that has one moves the resourceVersion although it changes nothing.
type EmptyValues struct {
	Ours, Others Set
	// Type is the Go type that the server stores the value as, as far as it has one.
	Type reflect.Type
}

// ToSend returns desired without the empty values that the server's Go type cannot store, and that clear nothing in live.
func (e EmptyValues) ToSend(desired, live map[string]any) map[string]any {
	return e.fields(desired, live, false)
}

// ToCompare returns desired as [Set.Satisfied] should see it. An empty value that has no
// effect is left out or, if we own it, replaced by the live one.
func (e EmptyValues) ToCompare(desired, live map[string]any) map[string]any {
	return e.fields(desired, live, true)
}

func (e EmptyValues) fields(desired, live map[string]any, compare bool) map[string]any {
	kept := maps.Clone(desired)
	for name, value := range desired {
		if asMap(value) == nil && asList(value) == nil {
			continue
		}
		child := EmptyValues{Ours: e.Ours.Field(name), Others: e.Others.Field(name)}
		if e.Type != nil {
			child.Type = fieldType(e.Type, name)
		}
		switch {
		case child.Type == nil && !compare:
			continue
		case asMap(value) != nil:
			kept[name] = child.fields(asMap(value), asMap(live[name]), compare)
		default:
			kept[name] = child.items(asList(value), asList(live[name]), compare)
		}
		switch {
		case !isZero(kept[name]):
		case !compare:
			if child.cannotBeStored() && (child.clearsNothing(live[name]) || child.Ours.children() > 0) {
				delete(kept, name)
			}
		case child.Ours == nil:
			// A map that held only such values has no effect either, once it exists.
			exists := live[name] != nil && (len(asMap(value)) > 0 || child.clearsNothing(live[name]) && reflect.TypeOf(value) == reflect.TypeOf(live[name]))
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
		item := EmptyValues{Ours: e.Ours[key], Others: e.Others[key]}
		if e.Type != nil && e.Type.Kind() == reflect.Slice {
			item.Type = e.Type.Elem()
		}
		if fields := asMap(desired[i]); fields != nil {
			kept[i] = item.fields(fields, asMap(liveItems[key]), compare)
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
