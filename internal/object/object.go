// Package object answers the small questions that every package has about a Kubernetes object: is it
// nil, is it built in, and how is it named in a message. It imports no client and no API types.
package object

import "reflect"

// IsNil reports whether v is nil, or an interface that holds a nil pointer.
func IsNil(v any) bool {
	value := reflect.ValueOf(v)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
