// Package informer keeps a fresh, small cache of one kind, and says so when it cannot.
//
// # Watching
//
// Choose a constructor by what you want to cache:
//
//   - a common built-in kind: [NewInformer]
//   - any resource of a generated clientset: [NewTypedInformer] or [NewClusterScopedInformer]
//   - a struct that has no clientset, such as a kubebuilder type: [NewCustomInformer]
//   - any resource, as unstructured objects: [NewDynamicInformer]
//   - only the metadata of any resource: [NewMetadataInformer]
//
// Each takes [WatchOptions], whose scopes the server applies. The result is client-go's shared informer,
// with typed reads:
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
// Every cache reads alike. Its Get returns NotFound only if the server has said that the object is absent, and
// [ErrNotSynced] with the cause while it cannot tell.
//
// An informer needs the verbs list and watch. It stops when its context ends, and cannot be run again.
//
// # Watching only what is needed
//
//   - To watch a set of namespaces that changes at run time, use [NewMultiNamespace].
//   - To cache only the objects that others name, such as Secrets, use [NewReferenced].
//   - To cache only the metadata of those, such as the owners of one node's pods, use [NewReferencedMetadata].
//   - To make pods roll when those change, put their [DigestOf] in the pod template.
//   - To work whether or not a CRD is installed, set [WatchOptions.Optional] and ask [Informer.Served].
//
// # Connecting
//
//   - To queue the names of changed objects, add a [NameHandler].
//   - To queue their referrers or their owners, use [enqueue.Referrers] or [enqueue.Owners].
//   - To wait for the result of Referrers, pass it to [WaitForSync].
//   - To put an informer behind the generated listers of an informer factory, call [AddToFactory].
//   - To let apply.Cached read from an informer, give it [Informer.Getter].
//   - To feed a controller-runtime controller, use the sources of package ctrlruntime.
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
// [WatchOptions.Packed] keeps objects encoded, in a small fraction of the memory, and decodes a copy for each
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
