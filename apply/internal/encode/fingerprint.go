package encode

import (
	"cmp"
	"encoding/binary"
	"maps"
	"reflect"
	"slices"
	"strconv"
)

// AppendFingerprint appends bytes that two values share only if they have the same JSON, in a fraction of
// the time that JSON takes. They are only for comparing within one process. It returns nil if the value has no JSON.
func AppendFingerprint(data []byte, value any) []byte {
	f := fingerprint{data: data}
	if f.any(value); f.err != nil {
		return nil
	}
	return f.data
}

// fingerprint starts each value with a letter for its type, and with its length, so that no two values run together.
type fingerprint struct {
	nesting
	data []byte
}

func (f *fingerprint) start(letter byte, n int) {
	f.data = binary.AppendUvarint(append(f.data, letter), uint64(n))
}

func (f *fingerprint) text(text string) {
	f.start('s', len(text))
	f.data = append(f.data, text...)
}

func (f *fingerprint) any(value any) {
	if value == nil {
		f.start('n', 0)
	} else {
		f.value(reflect.ValueOf(value), layoutOf(reflect.TypeOf(value)))
	}
}

func (f *fingerprint) value(v reflect.Value, l *layout) {
	switch {
	case l.opaque:
		data, err := marshal(v)
		f.err = cmp.Or(f.err, err)
		f.start('j', len(data))
		f.data = append(f.data, data...)
	case l.kind == reflect.String:
		f.text(v.String())
	case l.kind == reflect.Bool:
		f.data = strconv.AppendBool(f.data, v.Bool())
	case v.CanInt():
		f.data = binary.AppendVarint(append(f.data, 'i'), v.Int())
	case l.kind == reflect.Struct:
		f.data = append(f.data, '{')
		fields := l.fields()
		for i := range fields {
			if value, ok := fields[i].in(v); ok {
				f.text(fields[i].name)
				f.value(value, fields[i].layout)
			}
		}
		f.data = append(f.data, '}')
	case v.IsNil():
		f.any(nil)
	case f.descend():
		f.contents(v, l)
		f.ascend()
	}
}

// contents takes a pointer, interface, slice or map that is not nil.
func (f *fingerprint) contents(v reflect.Value, l *layout) {
	switch {
	case l.kind == reflect.Pointer:
		f.value(v.Elem(), l.elem())
	case l.kind == reflect.Interface:
		f.any(v.Interface())
	case l.bytes:
		f.start('b', v.Len())
		f.data = append(f.data, v.Bytes()...)
	case l.kind == reflect.Slice:
		f.start('[', v.Len())
		for i := range v.Len() {
			f.value(v.Index(i), l.elem())
		}
	default:
		switch entries := v.Interface().(type) { // reflection copies each key and value to the heap
		case map[string]string:
			addEntries(f, entries, f.text)
		case map[string]any:
			addEntries(f, entries, f.any)
		default:
			values := map[string]reflect.Value{}
			for key, value := range v.Seq2() {
				values[key.String()] = value
			}
			addEntries(f, values, func(value reflect.Value) { f.value(value, l.elem()) })
		}
	}
}

func addEntries[V any](f *fingerprint, entries map[string]V, add func(V)) {
	keys := slices.AppendSeq(make([]string, 0, 8), maps.Keys(entries))
	slices.Sort(keys)
	f.start('m', len(keys))
	for _, key := range keys {
		f.text(key)
		add(entries[key])
	}
}
