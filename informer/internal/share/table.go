package share

import (
	"reflect"
	"strings"
)

const (
	// Budget bounds the bytes that a Sharer keeps alive, its own bookkeeping included.
	Budget = 3 << 20

	// Longer strings, and larger slices, maps and structs, never enter the table.
	maxString = 2 << 10
	maxNode   = 16 << 10

	// slotCost is what an entry takes in a Go map of average load.
	slotCost = 80
)

// A text is a canonical string, and a node is a canonical pointer, slice, map or interface value.
// The id stands for the entry in the keys of its holders, and is never used again.
type (
	text struct {
		id    uint64
		value string
	}
	node struct {
		id    uint64
		value reflect.Value
		size  int
	}
)

type generation struct {
	texts map[string]text
	nodes map[string]node
	bytes int
	full  bool
}

// A table holds canonical values in two generations of half the budget each. Whatever is used
// moves to the young one. When that is full, the old one is dropped whole.
//
// A value's parts are looked up just before the value is, and a full generation takes nothing more.
// So a generation holds the parts of all its values, and the sum of their shallow sizes is all the
// memory that it keeps alive.
type table struct {
	young, old generation
	lastID     uint64
}

// age makes room if there is none. It must not be called in the middle of an object.
func (t *table) age() {
	if t.young.full || t.young.texts == nil {
		t.old, t.young = t.young, generation{texts: map[string]text{}, nodes: map[string]node{}}
	}
}

// reserve takes room for an entry in the young generation, if it has any.
func (t *table) reserve(size int) bool {
	size += size/8 + slotCost // the allocator rounds sizes up
	if t.young.full || t.young.bytes+size > Budget/2 {
		t.young.full = true
		return false
	}
	t.young.bytes += size
	return true
}

// text returns the canonical form of s. Its id is 0 if the table did not take it.
func (t *table) text(s string) text {
	if len(s) > maxString {
		return text{value: s}
	}
	if e, ok := t.young.texts[s]; ok {
		return e
	}
	e, known := t.old.texts[s]
	if t.reserve(len(s)) {
		if !known {
			t.lastID++
			e = text{id: t.lastID, value: strings.Clone(s)} // s may be a piece of a large string
		}
		t.young.texts[e.value] = e
	} else if !known {
		return text{value: s}
	}
	return e
}

func (t *table) find(key []byte) (node, bool) {
	if e, ok := t.young.nodes[string(key)]; ok {
		return e, true
	}
	e, ok := t.old.nodes[string(key)]
	if ok && t.reserve(len(key)+e.size) {
		t.young.nodes[string(key)] = e
	}
	return e, ok
}

// add offers a value that holds size bytes besides its parts. The id is 0 if the table did not take it.
func (t *table) add(key []byte, value reflect.Value, size int) (id uint64) {
	if len(key)+size > maxNode || !t.reserve(len(key)+size) {
		return 0
	}
	t.lastID++
	t.young.nodes[string(key)] = node{id: t.lastID, value: value, size: size}
	return t.lastID
}
