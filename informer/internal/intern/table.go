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
	size  int32 // its key, itself and its strings, but not the nodes that it holds
}

// A text is a canonical string. Its id is in no key.
type text struct {
	id    uint64
	value string
}

type generation struct {
	texts map[string]text
	nodes map[string]node
	room  int // in bytes; negative once an entry did not fit, and then no other does
	used  int
}

func newGeneration(budget int) generation {
	return generation{texts: map[string]text{}, nodes: map[string]node{}, room: budget}
}

func (g *generation) reserve(size int) bool {
	if g.room >= 0 {
		size += size/8 + slotCost // the allocator rounds sizes up
		g.room, g.used = g.room-size, g.used+size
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
	found               []use  // by the present object
}

func (t *table) size() int { return t.nursery.used + t.young.used + t.old.used }

// nextObject makes room if there is none.
func (t *table) nextObject() {
	t.earlier, t.found = t.lastID, t.found[:0]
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
	e, isYoung := t.young.texts[s]
	ok := isYoung
	if !ok {
		e, ok = t.nursery.texts[s]
	}
	if !ok {
		e, ok = t.old.texts[s]
	}
	if !ok {
		t.lastID++
		e = text{id: t.lastID, value: strings.Clone(s)} // s may be a piece of a large string
		if t.nursery.reserve(len(s)) {
			t.nursery.texts[e.value] = e
		}
		return e.value
	}
	if !isYoung && e.id <= t.earlier && t.young.reserve(len(s)) {
		t.young.texts[e.value] = e
	}
	t.found = append(t.found, use{uint32(e.id), int32(len(s))})
	return e.value
}

// find looks up a node. If it is there, one use of it replaces those of its parts, which start at found[parts].
func (t *table) find(key []byte, parts int) (node, bool) {
	e, ok := t.young.nodes[string(key)]
	if !ok {
		if e, ok = t.nursery.nodes[string(key)]; !ok {
			e, ok = t.old.nodes[string(key)]
		}
		if ok && e.id <= t.earlier && t.young.reserve(int(e.size)) {
			t.young.nodes[string(key)] = e
		}
	}
	if ok {
		whole := use{uint32(e.id), e.size - int32(len(key))}
		for _, part := range t.found[parts:] {
			whole.size += part.size
		}
		t.found = append(t.found[:parts], whole)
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
	t.nursery.nodes[string(key)] = node{id: t.lastID, value: value, size: int32(size)}
	return t.lastID
}
