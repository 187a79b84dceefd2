// Package apply makes one object what you say, or deletes it if it is yours.
//
// Build an ordinary typed struct on every reconcile and hand it over:
//
//	opts := apply.Options{FieldManager: "my-operator"}
//	result, err := apply.CreateOrUpdate(ctx, client.AppsV1().Deployments(namespace), deployment, opts)
//
// Fields you set converge, so drift is repaired. Fields you stop setting go.
// Fields you never set stay: an autoscaler's replicas, an injected sidecar, a
// finalizer. A repeat changes nothing and reports [Unchanged].
//
// Each call prunes what a struct leaks, such as status and zero values, reads the
// live object, decides from its managedFields whether anything would change,
// and only then sends one server-side apply. Where the server refuses to merge
// a valid object, as after someone has renumbered one of its ports, the call
// replaces the part that is in the way. If the server forbids the change itself,
// the error is an [ImmutableError], or else the server's own refusal. A call adds
// annotations of its own only for [Options].Owner and during a recreation.
//
// The [Result] says what changed and whose values were overwritten. With
// [Options].Diff it also has the old and the new values.
//
// # Clients
//
// Any generated per-resource client is a [Client]. [Dynamic] serves unstructured
// objects, and custom types that have no clientset. [Cached] reads from an
// informer's cache, so that an unchanged object costs no request at all. Helpers
// such as [CreateOrUpdateSecret] take a whole clientset, for the common kinds.
// [ClientFor] serves any kind from a [Cluster]. [UpdateStatus] writes a status.
// Package children applies all that one owner needs, and package bundle a set of manifests.
//
// # Moving from Create and Update
//
// These calls need the verb patch, also the named helpers. They never remove what Create or
// Update wrote: if you rename a webhook in a configuration that your old code made, the old
// webhook stays beside the new one. To have it go, list the old field manager in [Options].AdoptOnce.
//
// # Errors
//
// An error names the object and wraps its cause, so apierrors.IsForbidden and
// errors.Is work. No error, log line, [Result].Changed or [Diff] holds a Secret's value.
//
// # Testing
//
// Everything works on fake.NewClientset. On fake.NewSimpleClientset, fields that
// you stop setting are not removed. The dynamic fake needs package applytest.
// Fakes ignore dry runs and preconditions: on them a dry run writes.
package apply
