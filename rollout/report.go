package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/internal/errlist"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/wait"
)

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
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return e.Status.Done() })
}

// An outcome is the part of a waiter that faces the caller: the status so far, and how the wait has ended.
type outcome struct {
	ref              Ref
	progress         func(Status) // may be nil
	status, reported Status
	ended            bool
	err              error
	lookupErr        error // why the last look-up failed, if it will be tried again
}

func newOutcome(ref Ref, progress func(Status)) *outcome {
	return &outcome{ref: ref, progress: progress, status: Status{}.with(Progressing, ReasonNotRead, "it has not been read yet")}
}

func (o *outcome) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: o.ref.Namespace, Name: o.ref.Name}
}

func (o *outcome) Result() (bool, error) { return o.ended, o.err }

func (o *outcome) End(err error) { o.ended, o.err = true, err }

// Settled is false for an object that is complete, but need not stay so.
func (o *outcome) Settled() bool {
	return o.ended && (o.err != nil || slices.Contains([]string{ReasonSucceeded, ReasonDeleted, ReasonReplaced}, o.status.Reason))
}

func (o *outcome) Reopen() {
	o.ended, o.status = false, o.status.with(Progressing, ReasonChecking, "it was complete, and is being read again")
}

// report passes s on, and ends the wait if its phase is Complete, Failed or Terminating.
func (o *outcome) report(s Status) {
	o.ended = false
	switch o.show(s); s.Phase {
	case Complete:
		o.End(nil)
	case Failed:
		o.End(fmt.Errorf("%w: %s", ErrFailed, cmp.Or(s.Message, text.Line(s.Reason))))
	case Terminating:
		o.End(fmt.Errorf("%w: %s", ErrDeleted, cmp.Or(s.Message, text.Line(s.Reason))))
	}
}

func (o *outcome) show(s Status) {
	if o.status = s; s != o.reported && o.progress != nil {
		o.reported = s
		o.progress(s)
	}
}

// finish ends a wait that ctx has interrupted, perhaps while it was retrying lastErr.
func (o *outcome) finish(ctx context.Context, lastErr error) {
	if !o.ended {
		o.End(wait.Interrupted(ctx, "last status "+o.status.String(), cmp.Or(lastErr, o.lookupErr)))
	}
}

func (o *outcome) entry() Entry {
	if o.err == nil {
		return Entry{Ref: o.ref, Status: o.status}
	}
	return Entry{Ref: o.ref, Status: o.status, Err: fmt.Errorf("wait for %s: %w", o.ref, o.err)}
}

// reportOn gives an entry for each object, and an error that names those that failed or are outstanding.
func reportOn(ctx context.Context, outcomes []*outcome, lastErr error) (Report, error) {
	const maxListed = 20
	var report Report
	var failures []error
	var waiting []string
	for _, o := range outcomes {
		entry := o.entry()
		report.Entries, failures = append(report.Entries, entry), append(failures, entry.Err)
		if !o.ended {
			waiting, lastErr = append(waiting, fmt.Sprintf("%s (%s)", o.ref, o.status)), cmp.Or(lastErr, o.lookupErr)
		}
	}
	if more := len(waiting) - maxListed; more > 0 {
		waiting = append(waiting[:maxListed], fmt.Sprintf("and %d more", more))
	}
	err, outstanding := errlist.Join(failures), "outstanding: "+strings.Join(waiting, ", ")
	switch {
	case len(waiting) == 0:
		return report, err
	case err != nil:
		return report, fmt.Errorf("%w; %s", err, outstanding)
	}
	return report, fmt.Errorf("wait for %s: %w", text.Count(len(outcomes), "object"), wait.Interrupted(ctx, outstanding, lastErr))
}
