package encode

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// layout is what the converter needs to know of a Go type. Reading tags and method
// sets costs more than converting a value, so it is done once for each type.
type layout struct {
	kind   reflect.Kind
	opaque bool // it has an encoding of its own, or is too rare to be worth a short cut
	bytes  bool // it is a slice that encodes as base64
	zeroer bool // it has a method IsZero
	// These are worked out on first use, since a type may contain itself.
	elem   func() *layout
	fields func() []field
}

// layouts maps a reflect.Type to its *layout. An entry never changes.
var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	known, ok := layouts.Load(t)
	if !ok {
		known, _ = layouts.LoadOrStore(t, &layout{
			kind:   t.Kind(),
			opaque: isOpaque(t),
			bytes:  t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !marshalsItself(t.Elem()),
			zeroer: t.Implements(reflect.TypeFor[zeroer]()) || reflect.PointerTo(t).Implements(reflect.TypeFor[zeroer]()),
			elem:   sync.OnceValue(func() *layout { return layoutOf(t.Elem()) }),
			fields: sync.OnceValue(func() []field { return jsonFields(t) }),
		})
	}
	return known.(*layout)
}

func isOpaque(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Bool, reflect.Int, reflect.Int32, reflect.Int64, reflect.String, reflect.Struct, reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
		return marshalsItself(t) || t == reflect.TypeFor[json.Number]() || t.Kind() == reflect.Map && t.Key().Kind() != reflect.String
	}
	return true
}

func marshalsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// field is a struct's field as encoding/json sees it.
type field struct {
	*layout
	name                                string
	index                               []int
	tagged, omitEmpty, omitZero, quoted bool
	omitNil                             bool // it is omitted if the pointer that it starts with, at offset in its struct, is nil
	offset                              uintptr
}

// in returns the field's value in a struct, and false if encoding/json would leave it out.
func (f *field) in(parent reflect.Value) (reflect.Value, bool) {
	// Most fields are unset, and to learn that through reflection would be a third of a walk.
	if f.omitNil && parent.CanAddr() && *(*unsafe.Pointer)(unsafe.Add(unsafe.Pointer(parent.UnsafeAddr()), f.offset)) == nil {
		return reflect.Value{}, false
	}
	v, err := parent.FieldByIndexErr(f.index) // the error is for a field of an embedded nil pointer
	switch {
	case err != nil, f.omitZero && f.isZero(v):
		return v, false
	case !f.omitEmpty, f.kind == reflect.Struct:
		return v, true
	case f.kind == reflect.Slice, f.kind == reflect.Map, f.kind == reflect.Array:
		return v, v.Len() > 0
	}
	return v, !v.IsZero()
}

// isZero lets the type's own IsZero decide, if it has one.
func (l *layout) isZero(v reflect.Value) bool {
	if !l.zeroer || (l.kind == reflect.Pointer || l.kind == reflect.Interface) && v.IsNil() {
		return v.IsZero()
	}
	if l.kind == reflect.Interface && v.Elem().Kind() == reflect.Pointer && v.Elem().IsNil() {
		return true
	}
	if l.kind == reflect.Struct && v.CanAddr() {
		v = v.Addr()
	} else if !v.Type().Implements(reflect.TypeFor[zeroer]()) {
		pointer := reflect.New(v.Type()) // the method has a pointer receiver, and v may have no address
		pointer.Elem().Set(v)
		v = pointer
	}
	return v.Interface().(zeroer).IsZero()
}

type zeroer interface{ IsZero() bool }

// jsonFields returns the fields of a struct and of those that it embeds. Of several
// with one name, the least deeply embedded counts, then the tagged one, and in a tie none.
func jsonFields(t reflect.Type) (fields []field) {
	all := declaredFields(t, nil, nil)
	outranks := func(a, b field) bool {
		return len(a.index) < len(b.index) || len(a.index) == len(b.index) && a.tagged && !b.tagged
	}
	for _, f := range all {
		if !slices.ContainsFunc(all, func(other field) bool {
			return other.name == f.name && !slices.Equal(other.index, f.index) && !outranks(f, other)
		}) {
			fields = append(fields, f)
		}
	}
	return fields
}

func declaredFields(t reflect.Type, index []int, enclosing []reflect.Type) (fields []field) {
	if slices.Contains(enclosing, t) {
		return nil
	}
	for declared := range t.Fields() {
		tag, target := declared.Tag.Get("json"), declared.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		options := strings.Split(tag, ",")
		name, options, at := options[0], options[1:], slices.Concat(index, declared.Index)
		switch embedded := declared.Anonymous && target.Kind() == reflect.Struct; {
		case tag == "-", !declared.IsExported() && !embedded:
		case embedded && name == "":
			fields = append(fields, declaredFields(target, at, append(enclosing, t))...)
		default:
			scalar := target.Kind() <= reflect.Float64 || target.Kind() == reflect.String
			startsWithPointer := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map, reflect.Slice, reflect.String}, declared.Type.Kind())
			fields = append(fields, field{
				omitNil: startsWithPointer && len(at) == 1 && slices.Contains(options, "omitempty"), offset: declared.Offset,
				layout: layoutOf(declared.Type), name: cmp.Or(name, declared.Name), index: at, tagged: name != "",
				omitEmpty: slices.Contains(options, "omitempty"), omitZero: slices.Contains(options, "omitzero"),
				quoted: slices.Contains(options, "string") && scalar && !marshalsItself(target) && target != reflect.TypeFor[json.Number](),
			})
		}
	}
	return fields
}
