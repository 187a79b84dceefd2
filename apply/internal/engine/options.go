package engine

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// Options has the fields of apply.Options, which documents them and converts to it.
type Options struct {
	FieldManager   string
	Scheme         runtime.ObjectTyper
	IfHasLabels    labels.Set
	Owner          metav1.Object
	Adopt          []string
	Initial        []string
	IfAbsent       []string
	Recreate       bool
	FailOnConflict bool
	DryRun         bool
}

// DeleteOptions has the fields of apply.DeleteOptions.
type DeleteOptions struct {
	Propagation        metav1.DeletionPropagation
	GracePeriodSeconds *int64
	DryRun             bool
}

func dryRunOption(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// HasLabels reports whether obj carries all of want.
func HasLabels(obj metav1.Object, want labels.Set) bool {
	return len(missingLabels(obj, want)) == 0
}

func missingLabels(obj metav1.Object, want labels.Set) labels.Set {
	if len(want) == 0 {
		return nil
	}
	missing, has := labels.Set{}, obj.GetLabels()
	for key, value := range want {
		if got, ok := has[key]; !ok || got != value {
			missing[key] = value
		}
	}
	return missing
}
