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
	// edges are indexed only under their own namespace. For most kinds it is never set.
	clusterScoped bool

	lookups, visits uint64    // a lookup visits one or more targets
	results         sync.Pool // of *[]types.NamespacedName
}

type referrer struct {
	name       types.NamespacedName
	lastLookup uint64 // the latest lookup that found it
	edges      []Edge
	acquired   []*term
	entryRefs  []*entryRef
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
		old.removeEntries()
	}
	if len(edges) == 0 {
		x.referrers.delete(name)
		return false
	}

	r := &referrer{name: name, edges: edges}
	x.referrers.set(name, r)
	for _, edge := range edges {
		x.addEdge(r, edge, edge.Namespace)
	}
	if x.clusterScoped {
		x.addClusterScoped(r)
	}
	return hasNewEdge(before, edges)
}

func (x *Index) addClusterScoped(r *referrer) {
	for _, edge := range r.edges {
		if edge.OrClusterScoped {
			x.addEdge(r, edge, "")
		}
	}
}

func (x *Index) addEdge(r *referrer, edge Edge, namespace string) {
	if !edge.byLabels {
		r.entryRefs = append(r.entryRefs, r.acquire(&x.byName, namespace, edge.Scope, edge.text).addEntry(r, nil))
		return
	}
	scope := r.acquire(&x.byLabels, namespace, edge.Scope)
	checks, under := compile(edge.requirements, func(path ...string) *term { return r.acquire(scope, path...) })
	for _, t := range under {
		r.entryRefs = append(r.entryRefs, t.addEntry(r, checks))
	}
}

func (r *referrer) acquire(root *term, path ...string) *term {
	t := root.acquire(path...)
	r.acquired = append(r.acquired, t)
	return t
}

func (r *referrer) removeEntries() {
	for _, f := range r.entryRefs {
		f.remove()
	}
	for _, t := range r.acquired {
		t.release()
	}
}
