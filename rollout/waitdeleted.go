package rollout

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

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
// entry in the Report is then Complete.
//
// Until then its message names the finalizers that hold it, and for a Namespace
// what remains inside. When ctx ends, the error wraps ctx.Err() and has those
// messages. Outages and refusals are handled as in [WaitAll].
//
// WaitDeleted needs the verbs list and watch on each kind, and get on a kind that
// the mapper does not know.
func WaitDeleted[T runtime.Object](ctx context.Context, c dynamic.Interface, mapper meta.RESTMapper, objs []T, opts WaitDeletedOptions) (Report, error) {
	entries, err := wait.ForAll(ctx, c, mapper, objs, wait.SetOptions{
		Each: wait.Options{MaxRetryDelay: opts.MaxRetryDelay}, Progress: internalProgress(opts.Progress), Scheme: opts.Scheme, UntilDeleted: true,
	})
	return publicReport(entries), err
}
