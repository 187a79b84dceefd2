package fieldset

import (
	"reflect"
	"slices"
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
			for _, names := range missingZeros(value, asMap(live)[name]) {
				missing = append(missing, append(names, name))
			}
		}
	case []any:
		for i, item := range desired[:min(len(desired), len(asList(live)))] {
			missing = append(missing, missingZeros(item, asList(live)[i])...)
		}
	default:
		if live == nil && isZero(desired) {
			return [][]string{nil}
		}
	}
	return missing
}
