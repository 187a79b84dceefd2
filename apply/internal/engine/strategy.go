package engine

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// releaseRollingUpdate handles a switch to the Recreate or OnDelete strategy. The
// server refuses one while rollingUpdate is set, and that is usually a default,
// which no apply removes. It returns a copy of live's managedFields in which no
// other manager has rollingUpdate, and an entry that has it, to be adopted.
// The entry is nil when there is no such switch.
func (d Desired) releaseRollingUpdate(live State, failOnConflict bool) (managers []metav1.ManagedFieldsEntry, released *metav1.ManagedFieldsEntry, err error) {
	managers = slices.Clone(live.entries)
	strategy, ok := d.leavesRollingUpdate(live)
	if !ok {
		return managers, nil, nil
	}
	path := fieldpath.MakePathOrDie("spec", strategy, "rollingUpdate")
	rollingUpdate := fieldpath.NewSet(path)
	for i, entry := range managers {
		if live.manager.applied(entry) || live.manager.adopts(entry) || entry.FieldsV1 == nil {
			continue
		}
		var owned fieldpath.Set
		if err := owned.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
			return nil, nil, fmt.Errorf("read the fields of %q: %w", entry.Manager, err)
		}
		rest := owned.RecursiveDifference(rollingUpdate)
		if rest.Equals(&owned) {
			continue
		}
		if failOnConflict {
			message := fmt.Sprintf("conflict with %q", entry.Manager)
			cause := metav1.StatusCause{Type: metav1.CauseTypeFieldManagerConflict, Message: message, Field: path.String()}
			return nil, nil, apierrors.NewApplyConflict([]metav1.StatusCause{cause}, message+": "+cause.Field)
		}
		if managers[i].FieldsV1, err = toFieldsV1(rest); err != nil {
			return nil, nil, err
		}
	}
	fields, err := toFieldsV1(rollingUpdate)
	return managers, &metav1.ManagedFieldsEntry{FieldsType: "FieldsV1", FieldsV1: fields}, err
}

// leavesRollingUpdate returns the name of the strategy field, if the request is such a switch.
func (d Desired) leavesRollingUpdate(live State) (field string, ok bool) {
	switch d.gvk.GroupKind() {
	case schema.GroupKind{Group: "apps", Kind: "Deployment"}:
		field = "strategy"
	case schema.GroupKind{Group: "apps", Kind: "StatefulSet"}:
		field = "updateStrategy"
	default:
		return "", false
	}
	body := d.bodyFor(live)
	wanted, _, _ := unstructured.NestedString(body, "spec", field, "type")
	_, wantsRolling, _ := unstructured.NestedFieldNoCopy(body, "spec", field, "rollingUpdate")
	_, hasRolling, _ := unstructured.NestedFieldNoCopy(live.Content, "spec", field, "rollingUpdate")
	return field, (wanted == "Recreate" || wanted == "OnDelete") && !wantsRolling && hasRolling
}

func toFieldsV1(set *fieldpath.Set) (*metav1.FieldsV1, error) {
	raw, err := set.ToJSON()
	return metav1.NewFieldsV1(string(raw)), err
}
