package rollout

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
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

	// MaxRetryDelay is as in [WaitOptions].
	MaxRetryDelay time.Duration

	// Client reads pods, revisions and events for the options above.
	Client kubernetes.Interface

	// Scheme finds the kind of a custom Go type whose TypeMeta is empty.
	Scheme runtime.ObjectTyper
}

// Report is the result of [WaitAll] or [WaitDeleted].
type Report struct {
	// Entries has one for each object, in the order given.
	Entries []Entry
}

// Entry is how far one object of a set had come when the wait ended.
type Entry struct {
	Ref    Ref
	Status Status
	// Err is what [Wait] would have returned, but nil for an object that was
	// still being waited for.
	Err error
}

// Outstanding returns the objects that are not complete.
func (r Report) Outstanding() []Entry {
	var outstanding []Entry
	for _, o := range r.Entries {
		if !o.Status.Done() {
			outstanding = append(outstanding, o)
		}
	}
	return outstanding
}

// WaitAll is [Wait] for objects of any kinds, typed or unstructured, under the
// one deadline of ctx. It opens at most one watch per kind and namespace. An
// object that has been complete once is not looked at again.
//
// It returns when all are complete, when ctx ends, or as soon as one fails, is
// deleted or may not be read. The error wraps that cause and names what is
// outstanding; the Report, which is returned with it, has the details. An absent
// Job counts as Complete only if it could have finished and expired (see
// [ReasonVanished]).
//
// WaitAll needs the verbs list and watch on each kind. It has at most 16
// requests and 100 watches open at a time, and keeps no object that is not in objs.
// To wait for a bundle, pass the Objects of its report.
func WaitAll[T runtime.Object](ctx context.Context, c dynamic.Interface, mapper meta.RESTMapper, objs []T, opts WaitAllOptions) (Report, error) {
	each := wait.Options{
		Check: internalCheck(opts.Check), Grace: opts.Grace,
		OldPodsGone: opts.OldPodsGone, Explain: opts.Explain, FailFast: opts.FailFast, Client: opts.Client,
		RequireStatus: opts.RequireStatus, MaxRetryDelay: opts.MaxRetryDelay,
	}
	entries, err := wait.ForAll(ctx, c, mapper, objs, wait.SetOptions{Each: each, Progress: internalProgress(opts.Progress), Scheme: opts.Scheme})
	return publicReport(entries), err
}

func internalProgress(progress func(Ref, Status)) func(workload.Ref, verdict.Status) {
	if progress == nil {
		return nil
	}
	return func(ref workload.Ref, s verdict.Status) { progress(Ref(ref), publicStatus(s)) }
}

func publicReport(entries []wait.Entry) Report {
	var report Report
	for _, e := range entries {
		report.Entries = append(report.Entries, Entry{Ref: Ref(e.Ref), Status: publicStatus(e.Status), Err: e.Err})
	}
	return report
}
