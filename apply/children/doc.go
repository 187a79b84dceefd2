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
// Each child gets a controller reference where Kubernetes allows one, and always
// a mark that names its owner and itself. So a child may be cluster-scoped or in
// another namespace, and stays the owner's through a restore from backup. An object
// with the owner's controller reference and no mark, as earlier code made it, is
// the owner's too. Nothing else is changed or deleted: not an object of the same
// name, a copy of a child, or an object that inherited a child's labels. The
// one exception is an object that you ask [Apply] to take over, with IfHasLabels.
//
// # Waking the owner
//
// Watch every kind in [Options].Kinds, and map its events with [OwnerOf]. A Set
// repairs a child when its cache shows the drift, so something must start that pass.
package children
