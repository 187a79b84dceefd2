package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// ListWatcher is the part of a per-resource client that [Wait] calls. Generated
// clients and dynamic.ResourceInterface fit.
type ListWatcher[L runtime.Object] interface {
	List(ctx context.Context, opts metav1.ListOptions) (L, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// WaitOptions adjusts [Wait]. The zero value waits for what [StatusOf] calls
// Complete.
type WaitOptions struct {
	// Progress is called with each status that differs from the one before,
	// the last included. The wait does nothing else until it returns.
	Progress func(Status)

	// Check takes the place of StatusOf, which it may call. It is given the
	// live object, of the client's type, only once that has the UID and at least
	// the generation waited for. Its error ends the wait.
	Check func(runtime.Object) (Status, error)

	// Grace is how long a doubtful verdict must last before it ends the wait: a verdict that may be
	// left over from an earlier spec, a custom resource without status, or a hopeless cause. Zero means
	// three seconds, or ten for an APIService. A negative value means none.
	Grace time.Duration

	// Revision pins the revision of a Deployment, StatefulSet or DaemonSet. If
	// another is rolled out instead, the wait ends with ErrFailed. Zero follows
	// the latest. A StatefulSet or DaemonSet needs Client.
	Revision int64

	// OldPodsGone also waits until a workload's replaced and surplus pods have
	// finished terminating. It needs Client.
	OldPodsGone bool

	// Explain adds what [Explain] finds to the message of each status that is
	// not complete, looking again every few seconds. It needs Client.
	Explain bool

	// FailFast implies Explain, and ends the wait with ErrFailed on a cause
	// that is Hopeless. It needs Client.
	FailFast bool

	// RequireStatus also waits for an Ingress to have an address, and for a custom
	// resource to have a status. With Client, it does not wait for a status if the
	// kind has no status subresource.
	RequireStatus bool

	// StatusOptional names kinds of custom resource that need no status, although
	// their CRD prints a column from it, or RequireStatus is set.
	StatusOptional []schema.GroupKind

	// MaxRetryDelay is the longest pause between two attempts at a failing
	// request. Zero means the default policy, which docs/retries.md describes.
	MaxRetryDelay time.Duration

	// Client reads pods, revisions and events for the options above. It also lists a
	// StatefulSet's pods, and reads the CRD of a custom resource without status.
	Client kubernetes.Interface
}

// Wait blocks until obj is complete, and returns its last status. Pass the
// object that your write returned, and a client for its resource and namespace.
// Wait follows that write: it accepts only obj's UID, at obj's generation or a
// later one. If obj has no UID, Wait waits until an object of its name exists, and follows that.
//
// The error wraps [ErrFailed] for a failed rollout, and [ErrDeleted] for an
// object that is gone, terminating or replaced. A refusal such as Forbidden is
// returned at once. Closed watches, expired versions and outages are retried,
// and a Paused object is waited for, so give ctx a deadline: the error then
// wraps ctx.Err() and states the last status.
//
// A Job with ttlSecondsAfterFinished keeps the final verdict that it had when it
// was deleted, even before the wait began. If the server no longer remembers that,
// the error is ErrDeleted, and the reason [ReasonVanished].
//
// A StatefulSet's status does not show pods at the wrong ordinals, so Wait lists the pods of an updated set, through
// [WaitOptions.Client] or a generated c. If it cannot, it must see the set replace, remove or add pods, counting from obj.
// Otherwise it returns an error, as after a write that changes no pod. docs/rollout.md has the rules.
//
// Wait needs the verbs list and watch. A reconciler should not block: it calls
// [StatusOf] and returns.
func Wait[L runtime.Object](ctx context.Context, c ListWatcher[L], obj metav1.Object, opts WaitOptions) (Status, error) {
	err := opts.validate()
	switch {
	case object.IsNil(c):
		err = errNilClient
	case object.IsNil(obj):
		err = verdict.ErrNilObject
	case obj.GetName() == "":
		err = errNoName
	}
	if err != nil {
		return Status{}, objectError("wait for", obj, err)
	}
	var reader dynamic.Interface
	if !object.IsNil(opts.Client) {
		reader = workload.DynamicReader(opts.Client.CoreV1().RESTClient())
	} else if generated, ok := c.(interface{ GetClient() rest.Interface }); ok {
		reader = workload.DynamicReader(generated.GetClient())
	}
	w := newWaiter(refOf(obj), obj, opts, reader, &wait.StatusKinds{Required: opts.RequireStatus, Client: opts.Client, Dynamic: reader})
	w.finish(ctx, wait.One(ctx, wait.NewClient(c.List, c.Watch), w, opts.MaxRetryDelay))
	return w.status, w.entry().Err
}

// validate checks what does not depend on the kind.
func (o WaitOptions) validate() error {
	switch {
	case o.Revision < 0:
		return errNegativeRevision
	case (o.Explain || o.FailFast || o.OldPodsGone) && object.IsNil(o.Client):
		return errors.New("the options Explain, FailFast and OldPodsGone need Client")
	}
	return retry.CheckMaxDelay(o.MaxRetryDelay)
}

// validateFor checks that the options apply to the kind.
func (o WaitOptions) validateFor(gk schema.GroupKind) error {
	switch {
	case o.Revision != 0 && !kinds.WithRevisions.Has(gk):
		return fmt.Errorf("the option Revision is for %s: %w", kinds.WithRevisions, errors.ErrUnsupported)
	case o.Revision != 0 && gk.Kind != kinds.Deployment && object.IsNil(o.Client):
		return fmt.Errorf("the option Revision needs Client for a %s", gk.Kind)
	case o.OldPodsGone && !kinds.ReplacingPods.Has(gk):
		return fmt.Errorf("the option OldPodsGone is for %s: %w", kinds.ReplacingPods, errors.ErrUnsupported)
	case (o.Explain || o.FailFast) && !kinds.Explainable.Has(gk):
		return fmt.Errorf("the options Explain and FailFast are for %s: %w", kinds.Explainable, errors.ErrUnsupported)
	}
	return nil
}
