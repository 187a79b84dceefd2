// Package bundle installs, upgrades and removes a set of Kubernetes objects.
//
// [Read] and [ReadFS] turn manifests into objects. [New] names a set.
// [Bundle.Apply] makes the cluster hold exactly the objects that you give, typed
// or unstructured, and [Bundle.Delete] removes them. Both report on each object.
//
//	objects, err := bundle.ReadFS(manifests) // an embed.FS
//	...
//	b, err := bundle.New(dynamicClient, mapper, bundle.Options{Name: "shop", Namespace: "shop"})
//	...
//	report, err := b.Apply(ctx, objects, bundle.ApplyOptions{})
//
// # Order
//
// Objects are applied in stages, and within a stage concurrently: namespaces and
// CRDs; accounts, roles and policies; bindings, configuration and Services;
// workloads; custom resources; APIServices and admission configuration. They are
// removed in reverse. Apply waits for CRDs, so that the first pass works.
//
// To wait for workloads too, set [ApplyOptions].Await. The objects then go in waves, as
// [WaveAnnotation] says, and pruning waits for the last. The hooks of Helm and Argo CD
// run before and after the waves, each at its own event, and only when the set has changed.
//
// # Ownership
//
// A set is an ApplySet (KEP-3659). Its members carry the label
// applyset.kubernetes.io/part-of, and its inventory, the ConfigMap
// oarlock-bundle-NAME, records their kinds and namespaces before they are
// written. So the next run finds every member, wherever this one is cut short.
//
// An existing object outside the set is an [apply.ErrNotOwned], unless
// [ApplyOptions].AdoptObjects is set; another set's object always is. An existing
// Namespace is used as it is, and never joins the set.
//
// # What is never removed
//
// Nothing is pruned after a failed apply. (A webhook, policy or quota that is leaving the set
// is deleted early if it blocks a write, once its successor is in force.) An object with [KeepAnnotation] stays, and so does one
// whose label no bundle wrote. A Namespace, CRD, PersistentVolume, claim or volume snapshot is
// removed only with AllowDataLoss, and not while something that stays needs it. If the garbage
// collector would delete a member that stays, then that member's owner stays too.
//
// # Testing
//
// A Bundle works on client-go's dynamic fake once applytest.Enable has been
// called on it, as the examples show.
package bundle
