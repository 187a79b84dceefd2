// Package enqueue wakes the objects that refer to a changed one.
//
// A controller whose objects name a Secret, select Pods or belong to a class
// must reconcile them when that other object changes. [Referrers] takes one
// declaration of who refers to what, a [Reference], and does the rest from an
// index in memory. It makes no API call and does not scan the referrers.
//
//	synced, err := enqueue.Referrers(ctx, ingresses, secrets,
//		enqueue.Reference[*networkingv1.Ingress, *corev1.Secret]{
//			Targets: func(ingress *networkingv1.Ingress) (targets []enqueue.Target) {
//				for _, tls := range ingress.Spec.TLS {
//					targets = append(targets, enqueue.Target{Name: tls.SecretName})
//				}
//				return targets
//			},
//		}, queue.Add)
//
// The object that holds the reference is the referrer, and the object that it
// refers to is the target. A [Target] gives a name or a label selector, and
// may give a namespace and a scope. The target need not exist yet.
//
// To cache only the targets that are referred to, use informer.NewReferenced in
// place of Referrers. To wake an owner from its children, use [Owners].
//
// # With controller-runtime
//
// ctrlruntime.Referrers wraps Referrers for the builder's WatchesRawSource. To
// call Referrers yourself, pass informers from the manager's cache: each is a [Source].
//
// # What stays your job
//
// Referrers reports changes to targets. Keep your own handler for changes to
// the referrers themselves. Read the targets from the informer that you pass
// here, or from the server: another cache may still hold the old object when
// the referrer wakes.
package enqueue
