// Package keep says which objects must not be deleted as a side effect of pruning or recreating.
package keep

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// annotation is documented as bundle.KeepAnnotation.
const annotation = "oarlock-go.github.io/keep"

// IsMarked reports whether obj has our keep annotation, or Helm's.
func IsMarked(obj metav1.Object) bool {
	annotations := obj.GetAnnotations()
	value, ok := annotations[annotation]
	return ok && value != "false" || annotations["helm.sh/resource-policy"] == "keep"
}

// HoldsData reports whether kind is a built-in one whose deletion destroys a volume or other objects.
func HoldsData(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Namespace", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition.apiextensions.k8s.io":
		return true
	}
	return false
}
