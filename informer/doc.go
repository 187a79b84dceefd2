// Package informer keeps a fresh, small cache of one kind, and says so when it cannot.
//
// # Watching
//
// [NewInformer] serves the common built-in kinds, [NewMetadataInformer] the metadata of any resource, and
// [NewDynamicInformer] any resource whole. [NewTypedInformer] serves any generated clientset, and
// [NewCustomInformer] a struct that has none. Each takes [WatchOptions], whose scopes the server applies.
// The result is client-go's shared informer, with typed reads:
//
//	pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{
//		Node:   nodeName,
//		Packed: true,
//	})
//	if err != nil {
//		return err
//	}
//	go pods.RunWithContext(ctx)
//	if err := informer.WaitForSync(ctx, pods); err != nil {
//		return err // such as: list pods ...: pods is forbidden
//	}
//	pod, err := pods.Get("shop", "web-0")
//
// An informer needs the verbs list and watch. It stops when its context ends, and cannot be run again.
//
// # Watching only what is needed
//
// A [MultiNamespace] watches a set of namespaces that changes at run time. A [Referenced] caches only the
// Secrets or ConfigMaps that other objects name, and [Digest] makes pods roll when those change. With
// [WatchOptions.Optional], an informer works whether or not its CRD is installed.
//
// # Failures
//
// A missing permission, an absent CRD or a bad selector makes [WaitForSync] fail at once, with the reason.
// Later, [Informer.Err] shows an outage for as long as it lasts. In both cases the informer keeps trying,
// and recovers by itself: within seconds after a restart of the server, and within 30 seconds after an error
// that lasted. See [WatchOptions.MaxRetryDelay].
//
// # Memory
//
// [WatchOptions.Packed] keeps objects encoded, often in a tenth of the memory, and decodes a copy for each
// read. [Informer.Matching] and [NameHandler] decode no more than is needed, and [Packed] gives the same
// cache to controller-runtime.
//
// [Compact] is a transform that stores what objects have in common only once. It saves less, but reads cost
// nothing. Both drop managedFields. Unless the cache is packed, its objects are read-only: call DeepCopy
// before changing one.
//
// # Tests
//
// All of this works on client-go's fake clients. They ignore most selectors, unless they are passed to
// selectortest.Enforce.
package informer
