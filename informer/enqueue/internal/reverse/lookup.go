package reverse

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Referrers calls found once for each referrer of any of the targets.
func (x *Index) Referrers(found func(types.NamespacedName), targets ...Object) {
	names, ok := x.results.Get().(*[]types.NamespacedName)
	if !ok {
		names = new([]types.NamespacedName)
	}
	defer x.results.Put(names)

	*names = x.appendReferrers((*names)[:0], targets)
	for _, name := range *names {
		found(name)
	}
}

func (x *Index) appendReferrers(names []types.NamespacedName, targets []Object) []types.NamespacedName {
	x.mu.Lock()
	defer x.mu.Unlock()

	x.lookups++
	for _, target := range targets {
		if target.Namespace == "" {
			x.expectClusterScoped()
		}
		for _, t := range x.visit(target, make([]*term, 0, 16)) {
			for i := range t.entries {
				e := &t.entries[i]
				if passes(e.checks, x.visits, target.Labels) && (e.onlyEdge && len(targets) == 1 || x.markFound(e.entryRef.referrer)) {
					names = append(names, e.name)
				}
			}
		}
	}
	return names
}

func (x *Index) expectClusterScoped() {
	if x.clusterScoped {
		return
	}
	x.clusterScoped = true
	for _, r := range x.referrers.items {
		x.addClusterScoped(r)
	}
}

// visit marks the terms that the target has, and appends them to terms.
func (x *Index) visit(target Object, terms []*term) []*term {
	if name := x.byName.find(target.Namespace, target.Scope, target.Name); name != nil {
		terms = append(terms, name)
	}
	if scope := x.byLabels.find(target.Namespace, target.Scope); scope != nil {
		terms = append(terms, scope)
		for k, v := range target.Labels {
			if key := scope.find(k); key != nil {
				terms = append(terms, key)
				if value := key.find(v); value != nil {
					terms = append(terms, value)
				}
			}
		}
	}
	x.visits++
	for _, t := range terms {
		t.lastVisit = x.visits
	}
	return terms
}

func (x *Index) markFound(r *referrer) bool {
	first := r.lastLookup != x.lookups
	r.lastLookup = x.lookups
	return first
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
