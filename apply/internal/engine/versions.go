package engine

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// An entry of managedFields has the paths of the API version that it was written at.

// namesUnservedVersion recognises the failure of an apply to a custom resource whose
// managedFields name a version that its definition no longer has.
func namesUnservedVersion(err error) bool {
	message := statusOf(err).Message
	return strings.Contains(message, "request to convert CR") && strings.Contains(message, "an invalid group/version")
}

// relabel moves every entry to the current version. The server names only one unserved
// version, and discards new managedFields in which another remains.
func relabel(entries []metav1.ManagedFieldsEntry, current string) []metav1.ManagedFieldsEntry {
	entries = slices.Clone(entries)
	for i := range entries {
		entries[i].APIVersion = current
	}
	return mergeNamesakes(entries)
}

// convertAutoscalerEntries returns live's entries with ours, and those to adopt, at the
// desired version of a HorizontalPodAutoscaler. The server cannot remove an autoscaler's
// target across versions: converting one without a target adds the default, which it
// then takes for a field to keep.
func (d Desired) convertAutoscalerEntries(live State) []metav1.ManagedFieldsEntry {
	if !d.is("HorizontalPodAutoscaler.autoscaling") {
		return live.entries
	}
	from, to := "f:targetCPUUtilizationPercentage", "f:metrics"
	if d.gvk.Version == "v1" {
		from, to = to, from
	}
	entries, version := slices.Clone(live.entries), d.gvk.GroupVersion().String()
	for i, entry := range entries {
		if entry.APIVersion == version || !live.manager.applied(entry) && !live.manager.adopts(entry) {
			continue
		}
		fields := fieldset.Set{}.Union(fieldsOf(entry))
		if spec := fields.Field("spec"); spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
		entries[i].APIVersion, entries[i].FieldsV1 = version, fields.FieldsV1()
	}
	return mergeNamesakes(entries)
}
