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
	mu        sync.Mutex
	referrers shrinkingMap[types.NamespacedName, *referrer]
	table     table
	// clusterScoped is set by the first target without a namespace. Until then,
	// and so for ever with most kinds, edges are filed only in their namespace.
	clusterScoped bool
	lookups       uint64
}

type referrer struct {
	name       types.NamespacedName
	lastLookup uint64 // keeps one lookup from finding it twice
	edges      []Edge
	entries    []*entry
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
		x.table.remove(old)
	}
	if len(edges) == 0 {
		x.referrers.delete(name)
		return false
	}

	r := &referrer{name: name, edges: edges}
	x.referrers.set(name, r)
	for _, edge := range edges {
		x.table.file(r, edge, edge.Namespace)
	}
	if x.clusterScoped {
		x.fileClusterScoped(r)
	}
	return gains(before, edges)
}

func (x *Index) fileClusterScoped(r *referrer) {
	for _, edge := range r.edges {
		if edge.OrClusterScoped {
			x.table.file(r, edge, "")
		}
	}
}

// Referrers calls found once for each referrer of any of the targets.
func (x *Index) Referrers(found func(types.NamespacedName), targets ...Object) {
	matches := make([]*referrer, 0, 128) // on the stack

	x.mu.Lock()
	x.lookups++
	for _, target := range targets {
		if target.Namespace == "" && !x.clusterScoped {
			x.clusterScoped = true
			for _, r := range x.referrers.items {
				x.fileClusterScoped(r)
			}
		}
		x.table.matching(target, func(r *referrer) {
			if r.lastLookup != x.lookups {
				r.lastLookup = x.lookups
				matches = append(matches, r)
			}
		})
	}
	x.mu.Unlock()

	for _, r := range matches {
		found(r.name)
	}
}

// PossibleReferrers calls found once for each referrer that the named target
// could have had, whatever its labels and scope. It scans, so it is for the
// rare tombstone that carries no object.
func (x *Index) PossibleReferrers(found func(types.NamespacedName), target types.NamespacedName) {
	possible := func(edge Edge) bool {
		return edge.covers(target.Namespace) && (edge.byLabels || edge.text == target.Name)
	}
	var names []types.NamespacedName

	x.mu.Lock()
	for name, r := range x.referrers.items {
		if slices.ContainsFunc(r.edges, possible) {
			names = append(names, name)
		}
	}
	x.mu.Unlock()

	for _, name := range names {
		found(name)
	}
}
