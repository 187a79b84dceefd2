package encode

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// Into returns a new object of like's type, with that content. An unstructured one keeps content itself.
func Into[T runtime.Object](like T, content map[string]any) (T, error) {
	obj := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	if u, ok := runtime.Object(obj).(runtime.Unstructured); ok {
		u.SetUnstructuredContent(content)
		return obj, nil
	}
	// Unlike the unstructured converter, JSON knows every tag that a custom type may use.
	data, err := json.Marshal(content)
	if err != nil {
		return obj, err
	}
	return obj, json.Unmarshal(data, obj)
}
