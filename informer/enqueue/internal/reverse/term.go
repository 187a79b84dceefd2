package reverse

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// A term is a fact about a target that some edge mentions. Terms form two trees,
// in which each narrows its parent:
//
//	namespace → scope → name
//	namespace → scope → label key → label value
type term struct {
	holdsFor uint64  // the latest visit whose target had this term
	entries  []entry // the edges to try on a target that has it
	children shrinkingMap[string, *term]

	parent   *term
	word     string // its key in parent.children
	mentions int    // how common it is; at zero, and without children, it goes
}

// An entry is an edge as filed under one term. It holds all that a lookup
// usually needs, because following pointers is most of a lookup's cost.
type entry struct {
	name   types.NamespacedName
	checks []check
	filing *filing
	// sole is set when the referrer has no other edge by which to be found twice.
	sole bool
}

// A filing is a referrer's record of where one of its entries is.
type filing struct {
	referrer *referrer
	term     *term
	position int
}

// find returns the descendant at the end of path, or nil.
func (t *term) find(path ...string) *term {
	for _, word := range path {
		if t = t.children.items[word]; t == nil {
			break
		}
	}
	return t
}

// mention returns the descendant at the end of path, and keeps it until release.
func (t *term) mention(path ...string) *term {
	for _, word := range path {
		child := t.children.items[word]
		if child == nil {
			child = &term{parent: t, word: word}
			t.children.set(word, child)
		}
		t = child
	}
	t.mentions++
	return t
}

func (t *term) release() {
	for t.mentions--; t.parent != nil && t.mentions == 0 && len(t.children.items) == 0; t = t.parent {
		t.parent.children.delete(t.word)
	}
}

func (t *term) file(r *referrer, checks []check) *filing {
	f := &filing{referrer: r, term: t, position: len(t.entries)}
	t.entries = append(t.entries, entry{name: r.name, checks: checks, filing: f, sole: len(r.edges) == 1})
	return f
}

func (f *filing) remove() {
	entries := f.term.entries
	last := len(entries) - 1
	entries[last].filing.position = f.position
	entries[f.position] = entries[last]
	entries = slices.Delete(entries, last, last+1)
	if len(entries) < cap(entries)/shrinkFactor {
		entries = append([]entry(nil), entries...)
	}
	f.term.entries = entries
}
