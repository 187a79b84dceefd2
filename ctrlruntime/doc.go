// Package ctrlruntime connects oarlock to controller-runtime. It is a module of
// its own, so that programs on plain client-go do not depend on controller-runtime.
//
// # Children and status
//
// [FromManager] gives packages apply and children the manager's client and cache:
//
//	applier, err := children.New(ctrlruntime.FromManager(manager), children.Options{
//		FieldManager: "db-operator",
//		Kinds:        []apply.Object{&appsv1.StatefulSet{}, &rbacv1.ClusterRole{}},
//	})
//
// In unit tests, give [FromClient] the fake client instead. The builder's Owns
// wakes an owner from the children in its namespace, and [EnqueueOwner] from any.
//
// # Sources
//
// The sources of this package feed a controller from oarlock's informers and
// references. Pass them to the builder's WatchesRawSource.
package ctrlruntime
