package reverse

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// table files edges by term.
type table struct {
	buckets shrinkingMap[term, *bucket]
	kinds   [termKinds]int // how many buckets there are of each
}

type bucket struct {
	term    term
	entries []*entry
	// mentions counts the edges that could have been filed here. It says how
	// common the term is, and the bucket goes when it reaches zero.
	mentions int
}

// An entry is one edge's mention of one term.
type entry struct {
	referrer     *referrer
	requirements labels.Requirements
	bucket       *bucket
	position     int // in bucket.entries, or notFiled
}

const notFiled = -1

// file records an edge under its rarest choice of terms. A term that many
// selectors share, such as env=prod, would bring them all up for every target.
func (t *table) file(r *referrer, edge Edge, namespace string) {
	choices := edge.choices(namespace)
	slices.SortStableFunc(choices, func(a, b []term) int { return cmp.Compare(t.mentions(a), t.mentions(b)) })
	for rank, terms := range choices {
		for _, term := range terms {
			e := &entry{referrer: r, requirements: edge.requirements, bucket: t.mention(term), position: notFiled}
			if rank == 0 {
				e.position = len(e.bucket.entries)
				e.bucket.entries = append(e.bucket.entries, e)
			}
			r.entries = append(r.entries, e)
		}
	}
}

func (t *table) mentions(terms []term) (sum int) {
	for _, term := range terms {
		if b := t.buckets.items[term]; b != nil {
			sum += b.mentions
		}
	}
	return sum
}

func (t *table) mention(term term) *bucket {
	b := t.buckets.items[term]
	if b == nil {
		b = &bucket{term: term}
		t.buckets.set(term, b)
		t.kinds[term.kind]++
	}
	b.mentions++
	return b
}

// remove undoes every filing of a referrer.
func (t *table) remove(r *referrer) {
	for _, e := range r.entries {
		b := e.bucket
		if e.position != notFiled {
			b.drop(e)
		}
		if b.mentions--; b.mentions == 0 {
			t.buckets.delete(b.term)
			t.kinds[b.term.kind]--
		}
	}
}

func (b *bucket) drop(e *entry) {
	last := len(b.entries) - 1
	b.entries[last].position = e.position
	b.entries[e.position] = b.entries[last]
	b.entries = slices.Delete(b.entries, last, last+1)
	if len(b.entries) < cap(b.entries)/shrinkFactor {
		b.entries = append([]*entry(nil), b.entries...)
	}
}

// matching calls found for each edge that matches the target.
func (t *table) matching(target Object, found func(*referrer)) {
	base := term{namespace: target.Namespace, scope: target.Scope}
	visit := func(kind termKind, key, value string) {
		if t.kinds[kind] == 0 {
			return
		}
		if b := t.buckets.items[base.with(kind, key, value)]; b != nil {
			for _, e := range b.entries {
				if meetsAll(e.requirements, target.Labels) {
					found(e.referrer)
				}
			}
		}
	}
	visit(hasName, "", target.Name)
	visit(anything, "", "")
	if t.kinds[hasLabel]+t.kinds[hasKey] == 0 {
		return
	}
	for key, value := range target.Labels {
		visit(hasLabel, key, value)
		visit(hasKey, key, "")
	}
}
