package rollout

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
)

// WaitDeletedOptions adjusts [WaitDeleted].
type WaitDeletedOptions struct {
	// Progress is called each time the status of an object differs from its
	// previous one. No two calls overlap.
	Progress func(Ref, Status)

	// Scheme finds the kind of a custom Go type whose TypeMeta is empty.
	Scheme runtime.ObjectTyper

	// MaxRetryDelay is as in [WaitOptions].
	MaxRetryDelay time.Duration
}

// WaitDeleted blocks until every object is gone. It deletes nothing, and uses only
// the kind, namespace, name and any UID of each. An object is gone once it is
// absent, its name belongs to another UID, or its kind is no longer served. Its
// entry in the Report is then Complete. A 404 for its whole resource is no proof, as a gateway
// may have sent it: unless discovery or the absence of the kind's CRD bears it out, it is an error.
//
// Until then its message names the finalizers that hold it, and for a Namespace
// what remains inside. When ctx ends, the error wraps ctx.Err() and has those
// messages. Outages and refusals are handled as in [WaitAll].
//
// WaitDeleted needs the verbs list and watch on each kind, and get on a kind that
// the mapper does not know. With a mapper that cannot be reset, it needs get and list on
// customresourcedefinitions, and get on apiservices, to see that a kind has been removed.
func WaitDeleted[T runtime.Object](ctx context.Context, c dynamic.Interface, mapper meta.RESTMapper, objs []T, opts WaitDeletedOptions) (Report, error) {
	if err := validateSet(c, mapper, WaitOptions{MaxRetryDelay: opts.MaxRetryDelay}); err != nil {
		return Report{}, fmt.Errorf("wait for %s: %w", text.Count(len(objs), "object"), err)
	}
	var callbacks sync.Mutex
	return waitForSet(ctx, wait.NewSet(c, mapper, opts.MaxRetryDelay, true), opts.Scheme, objs, func(ref Ref, obj Object) (wait.Waiter, *outcome) {
		w := &deletionWaiter{newOutcome(ref, progressOf(ref, &callbacks, opts.Progress)), obj.GetUID()}
		return w, w.outcome
	})
}

// A deletionWaiter is the [wait.Waiter] that ends when its object is gone.
type deletionWaiter struct {
	*outcome
	uid types.UID
}

func (w *deletionWaiter) Observe(live object.Object, deleted bool) {
	w.uid = cmp.Or(w.uid, live.GetUID())
	switch {
	case live.GetUID() != "" && live.GetUID() != w.uid:
		w.report(Status{}.with(Complete, ReasonReplaced, "it is gone, and another object has its name"))
	case deleted:
		w.ObserveAbsence()
	case !verdict.IsDeleting(live):
		w.show(Status{}.with(Progressing, ReasonExists, "it exists and is not being deleted"))
	default:
		message := text.Detail("it is being deleted", text.Finalizers(live.GetFinalizers()), verdict.NamespaceRemains(live))
		w.show(Status{}.with(Terminating, ReasonDeleting, message))
	}
}

func (w *deletionWaiter) ObserveAbsence() {
	w.report(Status{}.with(Complete, ReasonDeleted, "it is gone"))
}
