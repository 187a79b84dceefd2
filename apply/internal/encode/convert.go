package encode

import (
	"encoding/base64"
	"errors"
	"reflect"
	"slices"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// maxDepth is encoding/json's limit. It ends the conversion of a value that contains itself.
const maxDepth = 10000

// converter copies an object into decoded JSON, as a trip through encoding/json
// would, in a fraction of the time. It differs from that trip in three ways:
//
//   - It leaves out null fields, since applying one clears another writer's value.
//   - It honours omitempty on structs, which encoding/json ignores: that is how
//     "targetPort: 0" and "strategy: {}" leak. A pointer to an empty struct is a choice, and stays.
//   - It skips status and the metadata that the server sets, which are large and never applied.
type converter struct {
	// nulls keeps the nulls that were written as such: in unstructured content, or in
	// a field that holds raw JSON. A nil pointer, map or slice in a struct still goes.
	nulls bool
	// emptyStructs keeps, as {}, a struct that is tagged omitempty and has no field set.
	emptyStructs bool

	nesting
}

func (c converter) object(obj runtime.Object) (map[string]any, error) {
	var converted any
	v := reflect.Indirect(reflect.ValueOf(obj))
	if u, ok := obj.(runtime.Unstructured); ok {
		converted = c.decoded(withoutServerFields(u.UnstructuredContent()))
	} else if l := layoutOf(v.Type()); l.kind == reflect.Struct && !l.opaque {
		converted = c.fields(v, l, true, serverFields)
	} else {
		converted = c.viaJSON(reflect.ValueOf(obj))
	}
	content, ok := converted.(map[string]any)
	if c.err == nil && !ok {
		c.err = errors.New("the object does not encode as a JSON object")
	}
	return dropServerFields(content), c.err
}

// decoded converts unstructured content. People also put ints, []string and whole structs there.
func (c *converter) decoded(value any) any {
	switch typed := value.(type) {
	case nil, bool, int64:
		return value
	case string:
		if utf8.ValidString(typed) {
			return value
		}
	case map[string]any:
		if typed == nil || !c.descend() {
			return nil
		}
		defer c.ascend()
		fields := make(map[string]any, len(typed))
		for name, child := range typed {
			if converted := c.decoded(child); converted != nil || c.nulls && child == nil {
				fields[name] = converted
			}
		}
		return fields
	case []any:
		if typed == nil || !c.descend() {
			return nil
		}
		defer c.ascend()
		items := make([]any, len(typed))
		for i, item := range typed {
			items[i] = c.decoded(item)
		}
		return items
	}
	return c.viaJSON(reflect.ValueOf(value))
}

// viaJSON converts whatever has an encoding of its own, or is too rare to be worth a short cut.
func (c *converter) viaJSON(v reflect.Value) (decoded any) {
	data, err := marshal(v)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	if err != nil {
		c.err = err
		return nil
	}
	switch decoded.(type) {
	case map[string]any, []any:
		return c.decoded(decoded)
	}
	return decoded
}

func marshal(v reflect.Value) ([]byte, error) {
	if v.CanAddr() {
		v = v.Addr() // MarshalJSON may have a pointer receiver
	}
	return json.Marshal(v.Interface())
}

func (c *converter) value(v reflect.Value, l *layout) any {
	switch {
	case l.opaque, l.kind == reflect.String && !utf8.ValidString(v.String()):
		return c.viaJSON(v)
	case l.kind == reflect.Bool:
		return v.Bool()
	case v.CanInt():
		return v.Int()
	case l.kind == reflect.String:
		return v.String()
	case l.kind == reflect.Struct:
		return c.fields(v, l, false, nil)
	case v.IsNil() || !c.descend():
		return nil
	}
	defer c.ascend()
	return c.contents(v, l)
}

// contents converts a pointer, interface, slice or map that is not nil.
func (c *converter) contents(v reflect.Value, l *layout) any {
	switch {
	case l.kind == reflect.Pointer:
		return c.value(v.Elem(), l.elem())
	case l.kind == reflect.Interface:
		return c.value(v.Elem(), layoutOf(v.Elem().Type()))
	case l.bytes:
		return base64.StdEncoding.EncodeToString(v.Bytes())
	case l.kind == reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = c.value(v.Index(i), l.elem())
		}
		return items
	}
	entries := make(map[string]any, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		switch converted := c.value(entry.Value(), l.elem()); {
		case converted != nil, c.nulls && l.elem().kind == reflect.Interface:
			entries[entry.Key().String()] = converted
		case l.elem().bytes:
			entries[entry.Key().String()] = "" // an empty value of a Secret
		}
	}
	return entries
}

func (c *converter) fields(v reflect.Value, l *layout, root bool, skipped []string) map[string]any {
	fields, declared := map[string]any{}, l.fields()
	for i := range declared {
		field := &declared[i]
		value, ok := field.in(v)
		if !ok || slices.Contains(skipped, field.name) {
			continue
		}
		optionalStruct := field.omitEmpty && field.kind == reflect.Struct && (!field.omitZero || !field.zeroer)
		// A spec whose required fields are all zero, such as "replicas: 0", is still meant.
		zero := optionalStruct && value.IsZero() && (!root || field.name != "spec")
		if zero && !c.emptyStructs {
			continue
		}
		var converted any
		if root && field.name == "metadata" && field.kind == reflect.Struct && !field.opaque {
			converted = c.fields(value, field.layout, false, serverMetadata)
		} else {
			converted = c.value(value, field.layout)
		}
		members, isMap := converted.(map[string]any)
		switch {
		case converted == nil, zero && !fieldset.IsEmptyMap(converted), optionalStruct && isMap && len(members) == 0 && !c.emptyStructs:
		case field.quoted:
			data, _ := json.Marshal(converted) // it came from JSON
			fields[field.name] = string(data)
		default:
			fields[field.name] = converted
		}
	}
	return fields
}

// nesting ends a walk at its first error, or once it is too deep.
type nesting struct {
	depth int
	err   error
}

func (n *nesting) descend() bool {
	if n.depth++; n.depth > maxDepth {
		n.err = errors.New("the object is nested too deeply, or contains itself")
	}
	return n.err == nil
}

func (n *nesting) ascend() { n.depth-- }
