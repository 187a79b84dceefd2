// Package intern makes objects point at one copy of whatever they have in common.
//
// An object is walked bottom-up. Each node (a pointer, slice, map or interface value) is described by a key,
// which spells out its scalars and strings, and gives its nodes by their ids in a table. Equal keys mean
// equal values, so nothing is ever compared in depth. If the table has the key, its value is used.
// If not, a copy of the exact size is built from the canonical parts, and offered to the table.
//
// Only the object's outermost struct is written to. What lies below may be shared already, and others
// may be reading it.
package intern

import (
	"encoding/binary"
	"math"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Struct replaces the parts of the struct that ptr points to. It ignores any other argument.
func (in *Interner) Struct(ptr any) {
	v := reflect.ValueOf(ptr)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return
	}
	var namespace, name string
	if obj, ok := ptr.(metav1.Object); ok {
		namespace, name = obj.GetNamespace(), obj.GetName()
	}
	in.walk(namespace, name, func(w *walker) reflect.Value {
		w.replaceIn(v.Elem())
		return v
	})
}

// Content returns an interned copy of an unstructured object's content. The outermost map and the
// metadata map are never shared, just as in a typed object, so the object's setters stay safe to call.
func (in *Interner) Content(content map[string]any) map[string]any {
	metadata, _ := content["metadata"].(map[string]any)
	namespace, _ := metadata["namespace"].(string)
	name, _ := metadata["name"].(string)
	in.walk(namespace, name, func(w *walker) reflect.Value {
		content = w.unshared(content, false)
		return reflect.ValueOf(content)
	})
	return content
}

func (w *walker) unshared(fields map[string]any, isMetadata bool) map[string]any {
	out := make(map[string]any, len(fields))
	for key, value := range fields {
		if metadata, _ := value.(map[string]any); !isMetadata && key == "metadata" && metadata != nil {
			value = w.unshared(metadata, true)
		} else if !isMetadata || key != "name" && key != "uid" && key != "resourceVersion" {
			value = w.value(value)
		}
		out[w.table.text(key)] = value
	}
	return out
}

func (w *walker) value(value any) any {
	w.replaceIn(reflect.ValueOf(&value).Elem())
	return value
}

const (
	// maxDepth is reached only by a cyclic value, which is then left as it is.
	maxDepth = 1000
	// Scratch space that one large object has grown past this many elements is not kept.
	maxScratch = 4 << 10

	planCost  = 300 // the bytes of an average plan, with its fields
	valueSize = 24  // of a reflect.Value
)

// A walker visits a value in two steps. describe appends the value's key to key, and the replacements
// for the nodes that it holds to parts. fill takes the same path through a copy, and sets those
// replacements. Only fill looks up strings, as most values are found whole and never filled.
type walker struct {
	table table
	plans plans

	key        []byte
	parts      []reflect.Value
	uninterned int // counts the values met that are not in the table; their holders cannot be either
	depth      int
	cyclic     bool
}

func (w *walker) begin() {
	w.table.nextObject()
	w.cyclic = false
}

func (w *walker) end() {
	clear(w.parts[:cap(w.parts)])
	if cap(w.parts) > maxScratch || cap(w.key) > 16*maxScratch || cap(w.table.found) > maxScratch {
		w.key, w.parts, w.table.found = nil, nil, nil
	}
}

// size estimates the bytes that the walker keeps alive.
func (w *walker) size() int {
	return w.table.size() + planCost*len(w.plans) + cap(w.key) + valueSize*cap(w.parts) + useCost*cap(w.table.found)
}

// replaceIn replaces what v holds, in place.
func (w *walker) replaceIn(v reflect.Value) {
	p, start := w.plans.of(v.Type()), w.mark()
	w.describe(p, v)
	if !w.cyclic {
		w.fill(p, v, w.parts[start.parts:])
	}
	w.rewind(start)
}

// A mark is the walker's position before a value.
type mark struct{ key, parts, uninterned, found int }

func (w *walker) mark() mark { return mark{len(w.key), len(w.parts), w.uninterned, len(w.table.found)} }

func (w *walker) rewind(to mark) {
	w.key, w.parts = w.key[:to.key], w.parts[:to.parts]
}

func (w *walker) number(n uint64) {
	if n < 0x80 {
		w.key = append(w.key, byte(n)) // as below, but in place: no pointer is written, so the collector is not told
		return
	}
	w.key = binary.AppendUvarint(w.key, n)
}

func (w *walker) text(s string) {
	if len(s) > maxString {
		w.uninterned++
		return
	}
	w.number(uint64(len(s)))
	if s != "" {
		w.key = append(w.key, s...)
	}
}

// use records the replacement for a value. An id of 0 says that it is not in the table.
func (w *walker) use(id uint64, replacement reflect.Value) {
	if id == 0 {
		w.uninterned++
	}
	w.number(id)
	w.parts = append(w.parts, replacement)
}

func (w *walker) describe(p *plan, v reflect.Value) {
	switch p.op {
	case opStruct:
		w.describeStruct(p, v)
	case opString:
		w.text(v.String())
	case opPointer, opSlice, opMap, opInterface, opBytes:
		if v.IsNil() {
			w.number(0)
		} else {
			w.describeNode(p, v)
		}
	case opBool:
		if v.Bool() {
			w.number(1)
		} else {
			w.number(0)
		}
	case opInt:
		w.key = binary.AppendVarint(w.key, v.Int())
	case opUint:
		w.number(v.Uint())
	case opFloat:
		w.number(math.Float64bits(v.Float()))
	case opOpaque:
		if !v.IsZero() {
			w.uninterned++
		}
	}
}

// fill sets the replacements that describe recorded for v, and returns those that are left.
func (w *walker) fill(p *plan, v reflect.Value, parts []reflect.Value) []reflect.Value {
	switch {
	case p.op == opStruct:
		return w.fillStruct(p, v, parts)
	case p.op == opString && v.Len() > 0:
		v.SetString(w.table.text(v.String()))
	case p.op > opString && !v.IsNil():
		v.Set(parts[0])
		return parts[1:]
	}
	return parts
}
