package enqueue

import "reflect"

// isNil also sees a nil pointer inside an interface.
func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || value.Kind() == reflect.Pointer && value.IsNil()
}

// isSamePointer is ==, except that it cannot panic on a type that is not comparable.
func isSamePointer(a, b any) bool {
	return reflect.ValueOf(a).Kind() == reflect.Pointer && a == b
}
