// Package reverse finds the referrers of a target without scanning them.
package reverse

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Index maps targets to their referrers. The zero value is empty. It is safe
// for concurrent use, and calls back only after releasing its lock.
type Index struct {
	mu               sync.Mutex
	referrers        shrinkingMap[types.NamespacedName, *referrer]
	byName, byLabels term
	// clusterScoped is set by the first target without a namespace. Until then,
	// and so for ever with most kinds, edges are filed only in their namespace.
	clusterScoped bool

	lookups, visits uint64    // a lookup visits one or more targets
	results         sync.Pool // of *[]types.NamespacedName
}

type referrer struct {
	name      types.NamespacedName
	foundBy   uint64 // the latest lookup that found it
	edges     []Edge
	mentioned []*term
	filings   []*filing
}

// Set replaces a referrer's edges, and reports whether it gained one. With no
// edges the referrer is forgotten. The index keeps the slice.
func (x *Index) Set(name types.NamespacedName, edges []Edge) (gained bool) {
	x.mu.Lock()
	defer x.mu.Unlock()

	var before []Edge
	if old := x.referrers.items[name]; old != nil {
		if before = old.edges; slices.EqualFunc(before, edges, sameEdge) {
			return false
		}
		old.unfile()
	}
	if len(edges) == 0 {
		x.referrers.delete(name)
		return false
	}

	r := &referrer{name: name, edges: edges}
	x.referrers.set(name, r)
	for _, edge := range edges {
		x.file(r, edge, edge.Namespace)
	}
	if x.clusterScoped {
		x.fileClusterScoped(r)
	}
	return gains(before, edges)
}

func (x *Index) fileClusterScoped(r *referrer) {
	for _, edge := range r.edges {
		if edge.OrClusterScoped {
			x.file(r, edge, "")
		}
	}
}

func (x *Index) file(r *referrer, edge Edge, namespace string) {
	if !edge.byLabels {
		r.filings = append(r.filings, r.mention(&x.byName, namespace, edge.Scope, edge.text).file(r, nil))
		return
	}
	scope := r.mention(&x.byLabels, namespace, edge.Scope)
	checks, under := compile(edge.requirements, func(path ...string) *term { return r.mention(scope, path...) })
	for _, t := range under {
		r.filings = append(r.filings, t.file(r, checks))
	}
}

func (r *referrer) mention(root *term, path ...string) *term {
	t := root.mention(path...)
	r.mentioned = append(r.mentioned, t)
	return t
}

func (r *referrer) unfile() {
	for _, f := range r.filings {
		f.remove()
	}
	for _, t := range r.mentioned {
		t.release()
	}
}
