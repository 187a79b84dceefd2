package intern

import (
	"reflect"
	"strings"
)

const (
	// Budget bounds the bytes that an Interner keeps alive, its own bookkeeping included.
	Budget        = nurseryBudget + 2*reusedBudget
	nurseryBudget = 1024 << 10
	reusedBudget  = 1280 << 10

	// Longer strings, and larger slices, maps and structs, never enter the table.
	maxString = 2 << 10
	maxNode   = 16 << 10

	// slotCost is what an entry takes in a Go map of average load.
	slotCost = 80
)

// A node is a canonical pointer, slice, map or interface value.
type node struct {
	id    uint64 // stands for the node in the keys of its holders, and is never used again
	value reflect.Value
	size  int // its key, itself and its strings, but not the nodes that it holds
}

// A text is a canonical string. Its id only tells which object brought it.
type text struct {
	id    uint64
	value string
}

type generation struct {
	texts map[string]text
	nodes map[string]node
	room  int // in bytes; negative once an entry did not fit, and then no other does
}

func newGeneration(budget int) generation {
	return generation{texts: map[string]text{}, nodes: map[string]node{}, room: budget}
}

func (g *generation) reserve(size int) bool {
	if g.room >= 0 {
		g.room -= size + size/8 + slotCost // the allocator rounds sizes up
	}
	return g.room >= 0
}

// A table holds canonical values. Most are never seen again, so they start in the nursery, which is
// emptied often. A value that a second object uses moves to the young generation.
// When that is full it becomes the old one, and whatever was left unused in the old one is dropped.
//
// The nodes that a node holds are looked up, and so moved, just before it is. It therefore never
// outlasts them in the table, and the sum of the sizes bounds all the memory that the table keeps alive.
type table struct {
	nursery, young, old generation
	lastID              uint64
	earlier             uint64 // the last id given out before the present object
}

// nextObject makes room if there is none.
func (t *table) nextObject() {
	t.earlier = t.lastID
	switch {
	case t.young.room < 0 || t.young.texts == nil:
		t.nursery, t.young, t.old = newGeneration(nurseryBudget), newGeneration(reusedBudget), t.young
	case t.nursery.room < 0:
		t.nursery = newGeneration(nurseryBudget)
	}
}

// text returns the canonical form of s.
func (t *table) text(s string) string {
	if len(s) > maxString {
		return s
	}
	e, ok := t.young.texts[s]
	if ok {
		return e.value
	}
	if e, ok = t.nursery.texts[s]; !ok {
		e, ok = t.old.texts[s]
	}
	if !ok {
		t.lastID++
		e = text{id: t.lastID, value: strings.Clone(s)} // s may be a piece of a large string
		if t.nursery.reserve(len(s)) {
			t.nursery.texts[e.value] = e
		}
	} else if e.id <= t.earlier && t.young.reserve(len(s)) {
		t.young.texts[e.value] = e
	}
	return e.value
}

func (t *table) find(key []byte) (node, bool) {
	e, ok := t.young.nodes[string(key)]
	if ok {
		return e, true
	}
	if e, ok = t.nursery.nodes[string(key)]; !ok {
		e, ok = t.old.nodes[string(key)]
	}
	if ok && e.id <= t.earlier && t.young.reserve(e.size) {
		t.young.nodes[string(key)] = e
	}
	return e, ok
}

// add offers a value that holds size bytes besides its parts. The id is 0 if the table did not take it.
func (t *table) add(key []byte, value reflect.Value, size int) (id uint64) {
	size += 2 * len(key) // the key spells out the value's strings, so it is as long as they are
	if size > maxNode || !t.nursery.reserve(size) {
		return 0
	}
	t.lastID++
	t.nursery.nodes[string(key)] = node{id: t.lastID, value: value, size: size}
	return t.lastID
}
