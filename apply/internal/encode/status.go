package encode

import (
	"errors"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
)

// StatusValue returns obj's status as it is held in memory, or nil if it has none.
func StatusValue(obj runtime.Object) any {
	if u, ok := obj.(runtime.Unstructured); ok {
		return u.UnstructuredContent()["status"]
	}
	v := reflect.Indirect(reflect.ValueOf(obj))
	if l := layoutOf(v.Type()); l.kind == reflect.Struct && !l.opaque {
		for _, f := range l.fields() {
			if f.name != "status" {
				continue
			}
			if status, err := v.FieldByIndexErr(f.index); err == nil && status.CanAddr() {
				return status.Addr().Interface()
			}
		}
		return nil
	}
	content, _ := new(converter).viaJSON(obj).(map[string]any)
	return content["status"]
}

// Status returns a copy of the status fields that obj sets, pruned like Object's. It is never nil.
func Status(obj runtime.Object) (map[string]any, error) {
	var c converter
	var converted any
	switch value := StatusValue(obj).(type) {
	case nil, map[string]any:
		converted = c.decoded(value)
	default:
		converted = c.value(reflect.ValueOf(value), layoutOf(reflect.TypeOf(value)))
	}
	status, ok := converted.(map[string]any)
	switch {
	case c.err != nil:
		return nil, c.err
	case converted == nil:
		return map[string]any{}, nil
	case !ok:
		return nil, errors.New("the status does not encode as a JSON object")
	}
	return status, nil
}
