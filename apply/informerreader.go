package apply

import (
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
)

// informerReader reads an Informer.
type informerReader struct {
	Informer
	get     func(name cache.ObjectName) (item any, found bool, err error)
	byIndex func(index, value string) ([]any, error)
}

func newInformerReader(informer Informer) (*informerReader, error) {
	r := &informerReader{Informer: informer}
	if single, ok := informer.(interface{ GetIndexer() cache.Indexer }); ok {
		r.get = func(name cache.ObjectName) (any, bool, error) { return single.GetIndexer().GetByKey(name.String()) }
		r.byIndex = func(index, value string) ([]any, error) { return single.GetIndexer().ByIndex(index, value) }
		return r, nil
	}

	// A MultiNamespace's methods return its type argument, which no interface can stand for.
	get, byIndex := lookupFunc(reflect.ValueOf(informer).MethodByName("Get")), lookupFunc(reflect.ValueOf(informer).MethodByName("ByIndex"))
	if get == nil || byIndex == nil {
		return nil, fmt.Errorf("a %T has no GetIndexer method", informer)
	}
	r.get = func(name cache.ObjectName) (any, bool, error) {
		item, err := get(name.Namespace, name.Name)
		if apierrors.IsNotFound(err) {
			return nil, false, nil
		}
		return item.Interface(), err == nil, err
	}
	r.byIndex = func(index, value string) (items []any, _ error) {
		list, err := byIndex(index, value)
		if list.Kind() != reflect.Slice {
			return nil, fmt.Errorf("the ByIndex method of %T returns no slice", informer)
		}
		for _, item := range list.Seq2() {
			items = append(items, item.Interface())
		}
		return items, err
	}
	return r, nil
}

// lookupFunc wraps a method of the form func(string, string) (T, error). For anything else it returns nil.
func lookupFunc(method reflect.Value) func(a, b string) (reflect.Value, error) {
	text := reflect.TypeFor[string]()
	if !method.IsValid() || method.Type().NumOut() == 0 ||
		method.Type() != reflect.FuncOf([]reflect.Type{text, text}, []reflect.Type{method.Type().Out(0), reflect.TypeFor[error]()}, false) {
		return nil
	}
	return func(a, b string) (reflect.Value, error) {
		out := method.Call([]reflect.Value{reflect.ValueOf(a), reflect.ValueOf(b)})
		err, _ := out[1].Interface().(error)
		return out[0], err
	}
}
