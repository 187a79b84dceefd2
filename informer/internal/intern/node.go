package intern

import (
	"math/bits"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// sliceHeader is the size of the header that a reflect.Value of a slice points to.
const sliceHeader = 24

// describeNode records the replacement for a pointer, slice, map or interface value that is not nil.
func (w *walker) describeNode(p *plan, v reflect.Value) {
	if w.cyclic = w.cyclic || w.depth == maxDepth; w.cyclic {
		w.use(0, v)
		return
	}
	w.depth++
	start := w.mark()
	w.number(p.id)

	var n node
	switch p.op {
	case opPointer:
		n = w.pointer(p, v, start)
	case opSlice:
		n = w.slice(p, v, start)
	case opMap:
		n = w.stringMap(p, v, start)
	case opInterface:
		n = w.boxed(p, v, start)
	case opBytes:
		w.key = append(w.key, v.Bytes()...)
		n = w.canonical(start, sliceHeader+v.Len(), func([]reflect.Value) reflect.Value {
			return reflect.ValueOf(slices.Clip(slices.Clone(v.Bytes())))
		})
	}

	w.depth--
	w.rewind(start)
	w.use(n.id, n.value)
}

// canonical looks up the value described since start. If the table lacks it, build makes it from
// the value's parts. size is the memory that such a value holds besides its parts.
func (w *walker) canonical(start mark, size int, build func(parts []reflect.Value) reflect.Value) node {
	key, parts := w.key[start.key:], w.parts[start.parts:]
	if w.uninterned != start.uninterned {
		return node{value: build(parts)}
	}
	if n, ok := w.table.find(key, start.found); ok {
		return n
	}
	value := build(parts)
	return node{id: w.table.add(key, value, size), value: value}
}

func (w *walker) pointer(p *plan, v reflect.Value, start mark) node {
	w.describe(p.elem, v.Elem())
	return w.canonical(start, int(p.elem.typ.Size()), func(parts []reflect.Value) reflect.Value {
		out := reflect.New(p.elem.typ)
		out.Elem().Set(v.Elem())
		w.fill(p.elem, out.Elem(), parts)
		return out
	})
}

func (w *walker) slice(p *plan, v reflect.Value, start mark) node {
	n := v.Len()
	w.number(uint64(n))
	for i := range n {
		w.describe(p.elem, v.Index(i))
	}
	return w.canonical(start, sliceHeader+n*int(p.elem.typ.Size()), func(parts []reflect.Value) reflect.Value {
		out := reflect.MakeSlice(p.typ, n, n) // with no spare capacity, an append copies
		reflect.Copy(out, v)
		for i := range n {
			parts = w.fill(p.elem, out.Index(i), parts)
		}
		return out
	})
}

func (w *walker) boxed(p *plan, v reflect.Value, start mark) node {
	held := w.plans.of(v.Elem().Type())
	w.number(held.id)
	w.describe(held, v.Elem())
	return w.canonical(start, int(p.typ.Size()+held.typ.Size()), func(parts []reflect.Value) reflect.Value {
		value, out := reflect.New(held.typ).Elem(), reflect.New(p.typ).Elem()
		value.Set(v.Elem())
		w.fill(held, value, parts)
		out.Set(value)
		return out
	})
}

// An entry is a copy of one key of a map and of its value.
type entry struct{ key, value reflect.Value }

// maxSpare is how many entries a map type keeps for its next value.
const maxSpare = 32

func (p *plan) borrowEntry() entry {
	if last := len(p.spare) - 1; last >= 0 {
		e := p.spare[last]
		p.spare = p.spare[:last]
		return e
	}
	return entry{reflect.New(p.key.typ).Elem(), reflect.New(p.elem.typ).Elem()}
}

func (p *plan) returnEntries(entries []entry) {
	for _, e := range entries {
		e.key.SetZero() // even if it is not kept: the array behind spare may still point at it
		e.value.SetZero()
		if len(p.spare) < maxSpare {
			p.spare = append(p.spare, e)
		}
	}
}

func (w *walker) stringMap(p *plan, v reflect.Value, start mark) node {
	entries := make([]entry, 0, 8)
	for it := v.MapRange(); it.Next(); {
		e := p.borrowEntry()
		e.key.SetIterKey(it)
		e.value.SetIterValue(it)
		entries = append(entries, e)
	}
	defer p.returnEntries(entries)
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key.String(), b.key.String()) })

	for _, e := range entries {
		w.describe(p.key, e.key)
		if mayHoldSecret(e) {
			w.uninterned++
		} else {
			w.describe(p.elem, e.value)
		}
	}
	return w.canonical(start, mapSize(p, len(entries)), func(parts []reflect.Value) reflect.Value {
		out := reflect.MakeMapWithSize(p.typ, len(entries))
		for _, e := range entries {
			parts = w.fill(p.key, e.key, parts)
			if !mayHoldSecret(e) {
				parts = w.fill(p.elem, e.value, parts)
			}
			out.SetMapIndex(e.key, e.value)
		}
		return out
	})
}

// mayHoldSecret reports whether e is kubectl's last-applied annotation. That is a copy of the whole object,
// so it can hold a Secret's data even in a metadata informer, where the kind is unknown.
func mayHoldSecret(e entry) bool { return e.key.String() == corev1.LastAppliedConfigAnnotation }

// mapSize estimates the memory of a Go map: a header, and a power of two of slots, at most 7/8 used.
func mapSize(p *plan, entries int) int {
	slots := 8
	if entries > slots {
		slots = 1 << bits.Len(uint(entries*8/7))
	}
	return 96 + slots*int(1+p.key.typ.Size()+p.elem.typ.Size())
}
