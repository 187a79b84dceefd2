package children

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
)

// The values of Entry.Reason.
const (
	reasonKept        = "kept"
	reasonNotServed   = "the server does not serve its kind"
	reasonTerminating = "it is being deleted already"
	reasonAnnotated   = "it has a keep annotation"
	reasonHoldsData   = "it holds data; see Options.AllowDataLoss"
	reasonOrphaned    = "it was orphaned when its owner was deleted"
)

// reasonToKeep says why an unwanted child must not be deleted, or is empty.
func (p *pruning) reasonToKeep(id mark.ID, child apply.Object, owner ownerState) string {
	switch {
	case child.GetDeletionTimestamp() != nil:
		return reasonTerminating
	case isMarkedKeep(child):
		return reasonAnnotated
	case holdsData(id.Kind) && !p.set.applier.allowDataLoss:
		return reasonHoldsData
	// The garbage collector removes the references, and then the finalizer that asked for that.
	case owner.orphaning, owner.leaving && p.set.owner.LacksReference(child):
		return reasonOrphaned
	}
	return ""
}

// isMarkedKeep knows the annotations of package bundle.
func isMarkedKeep(obj apply.Object) bool {
	annotations := obj.GetAnnotations()
	value, ok := annotations["oarlock-go.github.io/keep"]
	return ok && value != "false" || annotations["helm.sh/resource-policy"] == "keep"
}

func holdsData(kind schema.GroupKind) bool {
	switch kind.Group {
	case "":
		return kind.Kind == "PersistentVolumeClaim" || kind.Kind == "PersistentVolume" || kind.Kind == "Namespace"
	case "apiextensions.k8s.io":
		return true
	case "snapshot.storage.k8s.io", "groupsnapshot.storage.k8s.io":
		return kind.Kind != "VolumeSnapshotClass" && kind.Kind != "VolumeGroupSnapshotClass"
	}
	return false
}
