package convention

import (
	"cmp"
	"slices"
)

// readParts reads the conditions that the Gateway API reports for each parent,
// listener or ancestor. One of them failing does not settle the fate of the whole.
func (f *findings) readParts(content, status map[string]any, generation int64) {
	spec, namespace := object(content["spec"]), str(object(content["metadata"])["namespace"])
	named := map[partRef]bool{}
	for _, ref := range slices.Concat(list(spec["parentRefs"]), list(spec["listeners"]), list(spec["targetRefs"]), []any{spec["targetRef"]}) {
		named[refOf(object(ref), namespace)] = ref != nil
	}
	for _, key := range []string{"parents", "listeners", "ancestors"} {
		parts := list(status[key])
		anyCurrent := slices.ContainsFunc(parts, func(part any) bool { return !allStale(conditionsOf(object(part), generation)) })
		for _, part := range parts {
			conditions := conditionsOf(object(part), generation)
			// Controllers leave the entry of a parent behind when the spec drops it.
			if anyCurrent && allStale(conditions) && !named[refOf(object(part), namespace)] {
				continue
			}
			for _, c := range conditions {
				s := c.signal()
				f.addCondition(c, either(s == Failure || s == Stalled, Degraded, s))
			}
		}
	}
}

// A partRef identifies a parent, a listener or the target of a policy.
type partRef struct{ namespace, name, section string }

// refOf reads a reference, or a part that holds one. A controller may or may not fill in a namespace that the spec leaves out.
func refOf(part map[string]any, namespace string) partRef {
	for _, key := range []string{"parentRef", "ancestorRef"} {
		if ref := object(part[key]); ref != nil {
			part = ref
		}
	}
	return partRef{cmp.Or(str(part["namespace"]), namespace), str(part["name"]), str(part["sectionName"])}
}
