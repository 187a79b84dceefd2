package engine

import (
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// statusWriter classifies the entries of managedFields for a status apply.
type statusWriter struct {
	name, subresource string
	adopt             []string
}

func (r *Request[T]) statusWriter(live T) statusWriter {
	if FromRealServer(live) {
		return statusWriter{r.Options.FieldManager, statusField, r.Options.Adopt}
	}
	// A fake knows no subresources. Under the same name, this apply would remove the spec that the manager applied.
	return statusWriter{r.Options.FieldManager + "/status", "", r.Options.Adopt}
}

func (w statusWriter) applied(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == w.name && entry.Subresource == w.subresource && entry.Operation == metav1.ManagedFieldsOperationApply
}

func (w statusWriter) adopts(entry metav1.ManagedFieldsEntry) bool {
	return slices.Contains(w.adopt, entry.Manager) && !w.applied(entry) && fieldsOf(entry).Field(statusField) != nil
}

// adoptedEntries moves the status fields of the adopted managers into the writer's entry. Their other fields stay theirs.
func (w statusWriter) adoptedEntries(entries []metav1.ManagedFieldsEntry, apiVersion string) (adopted []metav1.ManagedFieldsEntry, _ error) {
	var status fieldset.Set
	add := func(entry metav1.ManagedFieldsEntry, fields fieldset.Set) error {
		data, err := json.Marshal(fields)
		entry.FieldsV1 = &metav1.FieldsV1{}
		entry.FieldsV1.SetRawBytes(data)
		adopted = append(adopted, entry)
		return err
	}
	for _, entry := range entries {
		if !w.applied(entry) && !w.adopts(entry) {
			adopted = append(adopted, entry)
			continue
		}
		rest := maps.Clone(fieldsOf(entry))
		status = status.Union(rest.Field(statusField))
		if delete(rest, "f:status"); len(rest) > 0 && !w.applied(entry) {
			if err := add(entry, rest); err != nil {
				return nil, err
			}
		}
	}
	err := add(metav1.ManagedFieldsEntry{
		Manager: w.name, Operation: metav1.ManagedFieldsOperationApply, Subresource: w.subresource,
		APIVersion: apiVersion, FieldsType: "FieldsV1",
	}, fieldset.Set{"f:status": status})
	return adopted, err
}
