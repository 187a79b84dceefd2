// Package keep says which objects must not be deleted as a side effect of pruning or recreating.
package keep

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// annotation is documented as bundle.KeepAnnotation.
const annotation = "oarlock-go.github.io/keep"

// IsMarked reports whether obj has our keep annotation, or Helm's, in any spelling that helm uninstall accepts.
func IsMarked(obj metav1.Object) bool {
	annotations := obj.GetAnnotations()
	value, ok := annotations[annotation]
	return ok && value != "false" || strings.EqualFold(strings.TrimSpace(annotations["helm.sh/resource-policy"]), "keep")
}

// HoldsData reports whether deleting an object of that kind destroys a volume, a snapshot or other objects.
func HoldsData(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Namespace", "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition.apiextensions.k8s.io":
		return true
	}
	return IsSnapshot(kind)
}

// IsSnapshot reports whether objects of that kind are snapshots of volumes, or their contents.
func IsSnapshot(kind schema.GroupKind) bool {
	return (kind.Group == "snapshot.storage.k8s.io" || kind.Group == "groupsnapshot.storage.k8s.io") && !strings.HasSuffix(kind.Kind, "Class")
}
