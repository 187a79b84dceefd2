// Package rollout tells whether an object has rolled out, says why it has not,
// waits for it, and goes back.
//
// # The verdict
//
// [StatusOf] judges any object, typed or unstructured, without a request. It
// asks in this order: is the object being deleted, has its controller observed
// the latest spec, is it complete, and only then, has it failed. A workload is
// complete when it has exactly the pods that its spec asks for, all updated and
// available. A custom resource is judged by the conventions that controllers
// share, and is Failed only on a clear signal.
//
// A reconciler judges the objects that its writes returned with [StatusOfAll],
// records the result with [Status.Condition], and returns. Its watch on the
// objects wakes it again.
//
// # Waiting
//
// Installers and tests block instead. [Wait] follows one write through a typed
// or dynamic client, and [WaitAll] a mixed set under one deadline:
//
//	written, err := deployments.Update(ctx, web, metav1.UpdateOptions{})
//	...
//	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
//	defer cancel()
//	status, err := rollout.Wait(ctx, deployments, written, rollout.WaitOptions{})
//
// [WaitPods] waits for the pods that a selector matches. [WaitDeleted] waits for
// objects to go, and names the finalizers that hold them.
// All work on fake clientsets, where the test must write the status that a
// controller would.
//
// # When it is stuck
//
// [Explain] reads the new revision's pods and names the cause, such as an image
// that cannot be pulled. [ExplainPods] does so from pods that you have cached. A
// wait can show the cause as it goes, and stop early when it is hopeless.
//
// [ReplaceNext] replaces a StatefulSet's pods in your own order, and frees a
// rollout that is stuck on a broken old pod.
//
// [History] and [Undo] go back; they, [Restart], [Pause]
// and [Resume] interoperate with "kubectl rollout". A [StatusViewer] prints the
// lines of "kubectl rollout status" without importing kubectl.
//
// docs/rollout.md has the rules for each kind, and docs/rbac.md the permissions.
package rollout
