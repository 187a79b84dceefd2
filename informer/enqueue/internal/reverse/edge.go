package reverse

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// Object is what decides who refers to a target.
type Object struct {
	Namespace, Name, Scope string
	Labels                 labels.Set
}

// Place is where an Edge looks for targets.
type Place struct {
	Namespace, Scope string
	// OrClusterScoped also accepts a target that has no namespace.
	OrClusterScoped bool
}

func (p Place) covers(namespace string) bool {
	return namespace == p.Namespace || namespace == "" && p.OrClusterScoped
}

// Edge is one reference, by name or by labels.
type Edge struct {
	identity
	requirements labels.Requirements
}

// identity is comparable, and equal for edges with the same place and the same name or selector.
type identity struct {
	Place
	byLabels bool
	text     string // the name, or the requirements
}

// ByName returns an edge to the object of that name.
func ByName(place Place, name string) Edge {
	return Edge{identity: identity{Place: place, text: name}}
}

// ByLabels returns an edge to every object that meets all the requirements.
func ByLabels(place Place, requirements labels.Requirements) Edge {
	// A selector's String does not quote, so two selectors can print alike.
	var text []byte
	for _, r := range requirements {
		text = fmt.Appendf(text, "%q%s%q", r.Key(), r.Operator(), valuesOf(&r))
	}
	return Edge{identity{Place: place, byLabels: true, text: string(text)}, slices.Clone(requirements)}
}

func sameEdge(a, b Edge) bool { return a.identity == b.identity }

// hasNewEdge reports whether after has an edge that before lacks.
func hasNewEdge(before, after []Edge) bool {
	known := make(map[identity]bool, len(before))
	for _, edge := range before {
		known[edge.identity] = true
	}
	return slices.ContainsFunc(after, func(edge Edge) bool { return !known[edge.identity] })
}
