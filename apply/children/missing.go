package children

import "github.com/oarlock-go/oarlock/apply"

// Missing names the children that were passed to [Set.Keep] and that Prune did not find, as in "StatefulSet shop/db".
// [Report.Objects] lacks them, so while there are any, a verdict on those objects must not make the owner ready.
func (r Report) Missing() (names []string) {
	for _, entry := range r.Entries {
		if entry.Reason == apply.ReasonKept && entry.Object == nil {
			names = append(names, entry.id().Describe())
		}
	}
	return names
}
