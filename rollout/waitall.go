package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
)

// WaitAllOptions adjusts [WaitAll]. No two calls of Progress and Check overlap.
type WaitAllOptions struct {
	// Progress is called each time the status of an object differs from its
	// previous one. It should return quickly.
	Progress func(Ref, Status)

	// Check takes the place of StatusOf, as in [WaitOptions]. It is given every
	// object, as *unstructured.Unstructured, and may leave most to StatusOf.
	Check func(runtime.Object) (Status, error)

	// Grace is as in [WaitOptions].
	Grace time.Duration

	// OldPodsGone, Explain and FailFast are as in [WaitOptions], for those
	// objects of the set that they suit. They need Client.
	OldPodsGone, Explain, FailFast bool

	// RequireStatus is as in [WaitOptions]. Here it needs Client, since a set
	// usually has kinds that never get a status.
	RequireStatus bool

	// StatusOptional is as in [WaitOptions].
	StatusOptional []schema.GroupKind

	// MaxRetryDelay is as in [WaitOptions].
	MaxRetryDelay time.Duration

	// Client reads pods, revisions and events for the options above.
	Client kubernetes.Interface

	// Scheme finds the kind of a custom Go type whose TypeMeta is empty.
	Scheme runtime.ObjectTyper
}

// WaitAll is [Wait] for objects of any kinds, typed or unstructured, under the
// one deadline of ctx. It opens at most one watch per kind and namespace at a time.
//
// It returns when all are complete together, when ctx ends, or as soon as it sees that one
// has failed, is deleted or may not be read. The error wraps that cause and names what is
// outstanding; the Report, which is returned with it, has the details.
//
// A custom resource whose CRD prints a column from .status is not complete until it has
// a status. To see that, WaitAll needs get on the CRD. For an updated StatefulSet it needs list on pods, as [Wait] does.
//
// It always needs list and watch on each kind. It has at most 16
// requests and 100 watches open at a time, and keeps no object that is not in objs.
// To wait for a bundle, pass the Objects of its report.
func WaitAll[T runtime.Object](ctx context.Context, c dynamic.Interface, mapper meta.RESTMapper, objs []T, opts WaitAllOptions) (Report, error) {
	var callbacks sync.Mutex
	each := WaitOptions{
		Grace: opts.Grace, OldPodsGone: opts.OldPodsGone, Explain: opts.Explain, FailFast: opts.FailFast,
		RequireStatus: opts.RequireStatus, StatusOptional: opts.StatusOptional, MaxRetryDelay: opts.MaxRetryDelay, Client: opts.Client,
	}
	if opts.Check != nil {
		each.Check = func(obj runtime.Object) (Status, error) {
			callbacks.Lock()
			defer callbacks.Unlock()
			return opts.Check(obj)
		}
	}
	if err := validateSet(c, mapper, each); err != nil {
		return Report{}, fmt.Errorf("wait for %s: %w", text.Count(len(objs), "object"), err)
	}
	set := wait.NewSet(c, mapper, opts.MaxRetryDelay, false)
	statusKinds := &wait.StatusKinds{Required: opts.RequireStatus, Client: opts.Client, Dynamic: c, Set: set}
	return waitForSet(ctx, set, opts.Scheme, objs, func(ref Ref, obj Object) (wait.Waiter, *outcome) {
		suited, explainable := each, kinds.Explainable.Has(ref.GroupKind)
		suited.Explain, suited.FailFast = each.Explain && explainable, each.FailFast && explainable
		suited.OldPodsGone = each.OldPodsGone && kinds.ReplacingPods.Has(ref.GroupKind)
		suited.Progress = progressOf(ref, &callbacks, opts.Progress)
		w := newWaiter(ref, obj, suited, c, statusKinds)
		return w, w.outcome
	})
}

func validateSet(c dynamic.Interface, mapper meta.RESTMapper, each WaitOptions) error {
	switch {
	case object.IsNil(c):
		return errNilClient
	case object.IsNil(mapper):
		return errors.New("the REST mapper is nil")
	case each.RequireStatus && object.IsNil(each.Client):
		return errors.New("the option RequireStatus needs Client, to learn which kinds never have a status")
	}
	return each.validate()
}

// progressOf reports the statuses of one object of a set to progress, which may be nil.
func progressOf(ref Ref, oneAtATime *sync.Mutex, progress func(Ref, Status)) func(Status) {
	return func(s Status) {
		if progress != nil {
			oneAtATime.Lock()
			defer oneAtATime.Unlock()
			progress(ref, s)
		}
	}
}

// waitForSet gives each object a waiter from start, runs them all, and reports.
func waitForSet[T runtime.Object](ctx context.Context, set *wait.Set, scheme runtime.ObjectTyper, objs []T, start func(Ref, Object) (wait.Waiter, *outcome)) (Report, error) {
	outcomes := make([]*outcome, len(objs))
	for i, item := range objs {
		ref, mapping, err := locate(ctx, set, scheme, item)
		if err != nil {
			return Report{}, objectError("wait for", item, err)
		}
		var w wait.Waiter
		w, outcomes[i] = start(ref, any(item).(Object))
		set.Add(w, mapping)
	}
	return reportOn(ctx, outcomes, set.Run(ctx))
}

// locate finds the resource of item, and names item as the server does.
func locate(ctx context.Context, set *wait.Set, scheme runtime.ObjectTyper, item runtime.Object) (Ref, *meta.RESTMapping, error) {
	ref := refOf(item)
	obj, ok := item.(Object)
	gvk, err := kind.Of(item, scheme)
	switch {
	case object.IsNil(item):
		return ref, nil, verdict.ErrNilObject
	case !ok:
		return ref, nil, verdict.ErrNotOneObject
	case err != nil:
		return ref, nil, errors.New("its kind is unknown: set apiVersion and kind, or the option Scheme")
	case ref.Name == "":
		return ref, nil, errNoName
	}
	mapping, err := set.Mapping(ctx, gvk, obj)
	if err != nil || mapping == nil {
		return ref, nil, err
	}
	if ref.GroupKind = mapping.GroupVersionKind.GroupKind(); mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		ref.Namespace = ""
	} else if ref.Namespace == "" {
		err = errNoNamespace
	}
	return ref, mapping, err
}
