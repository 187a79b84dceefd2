// Package children keeps everything that one owner needs: it applies the owner's
// children, deletes those that are no longer wanted, and reports what it did.
// When nothing has changed it answers from caches, and makes no request.
//
// Make one [Applier] for each controller, and one [Set] for each reconcile:
//
//	set := r.children.For(db)
//	for _, child := range childrenOf(db) {
//		if _, err := children.Apply(ctx, set, child, apply.Options{}); err != nil {
//			return err
//		}
//	}
//	report, err := set.Prune(ctx)
//
// Then give [Report.Objects] to rollout.StatusOfAll, and the verdict to [UpdateStatus].
// With controller-runtime, package ctrlruntime supplies the apply.Cluster.
//
// # Whose child
//
// Each child gets a mark that names its owner and itself, and a controller reference
// where Kubernetes allows one. So a child may be cluster-scoped or in another namespace,
// and stays the owner's through a restore from backup. A child that holds data or has
// a keep annotation gets no reference, so that it outlives its owner.
//
// [Apply] also takes over an object with the owner's controller reference and no mark,
// as earlier code made it, or one whose labels you name in TakeOverLabels. Nothing else is
// changed or deleted: not an object of the same name, a copy of a child, or an object that
// inherited a child's labels. To prune what earlier code made, see [Options].PreviousManagers.
//
// # Why it wrote
//
// A child's [Entry] says what changed, whose values were overwritten, and whether the
// write is part of a [Loop]. [Options].Observe gets each such entry as it happens.
//
// # Waking the owner
//
// A Set repairs a child when its cache shows the drift, so something must start that
// pass. With controller-runtime, ctrlruntime.Children watches every kind in
// [Options].Kinds. Otherwise watch each kind, and map its events with [OwnerOf].
package children
