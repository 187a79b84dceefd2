package children

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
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
	case keep.IsMarked(child):
		return reasonAnnotated
	case p.set.applier.protectsData(id.Kind):
		return reasonHoldsData
	// To orphan children, the garbage collector first removes their references and then the owner's
	// orphan finalizer. After that, the missing reference is the only sign of what the user asked for.
	case owner.orphaning, owner.leaving && p.set.owner.LacksReference(child):
		return reasonOrphaned
	case owner.unknown && p.set.owner.CanControl(id.Namespace) && metav1.GetControllerOfNoCopy(child) == nil:
		return reasonOrphaned
	}
	return ""
}

// protectsData reports whether children of that kind hold data that the Applier may not delete.
func (a *Applier) protectsData(kind schema.GroupKind) bool {
	return !a.allowDataLoss && (keep.HoldsData(kind) || isSnapshot(kind))
}

func isSnapshot(kind schema.GroupKind) bool {
	return (kind.Group == "snapshot.storage.k8s.io" || kind.Group == "groupsnapshot.storage.k8s.io") &&
		kind.Kind != "VolumeSnapshotClass" && kind.Kind != "VolumeGroupSnapshotClass"
}
