package write

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// makeWay deletes the Job or Pod that would keep m from running: an earlier release's hook, or one that would hold up
// every later run. It then records a hook as started, so that the next run knows that the live one is this release's.
func (w *Writer) makeWay(ctx context.Context, m *plan.Member) (err error) {
	var inTheWay func(live *unstructured.Unstructured) bool
	switch {
	case m.HasOutcome():
		return nil
	case m.Runs() && w.failed(): // It would run with the old version of what it needs.
		m.Skip(apply.ReasonNotReached, notReached)
		return nil
	case m.Runs() && w.Inventory.Overlap() != nil: // The release may be gone, and the live hook the other run's.
		return w.Inventory.Overlap()
	case m.Runs():
		resumes := w.Inventory.Release.Hooks[m.RunID()] == inventory.Started
		inTheWay = func(live *unstructured.Unstructured) bool {
			return !resumes || endOf(live).failed || live.GetDeletionTimestamp() != nil
		}
	case w.isStuck(ctx, m):
		inTheWay = holdsUpItsWave
		err = w.Inventory.Remove(ctx, inventory.Record{Jobs: map[string]string{m.JobKey(): m.JobHash}})
	default:
		return nil
	}
	if err == nil {
		m.Replaces, err = w.remove(ctx, m, true, inTheWay)
	}
	switch {
	case err != nil:
		return fmt.Errorf("replace it, to run it again: %w", err)
	case m.Replaces && w.DryRun:
		m.Action = apply.Recreated
	case m.Runs():
		return w.Inventory.SetHook(ctx, m.RunID(), inventory.Started)
	}
	return nil
}

func holdsUpItsWave(live *unstructured.Unstructured) bool {
	return endOf(live).failed || !endOf(live).succeeded && cluster.Condition(live, "Ready")["status"] != "True"
}

// isStuck reports whether m's live Job or Pod would stop its wave: it has failed, or it holds the wave up and cannot be changed into m.
func (w *Writer) isStuck(ctx context.Context, m *plan.Member) bool {
	if w.Await == nil || !m.Is(plan.JobKind) && !m.Is("Pod") {
		return false
	}
	live, _ := w.listed(m)
	if live == nil || !w.Inventory.Owns(live) || plan.IsKept(live) || !holdsUpItsWave(live) {
		return false
	} else if failed := endOf(live).failed; failed || w.hasRun(m) || m.Options.Recreate {
		return failed
	}
	_, err := w.predictChange(ctx, m) // Applying m reports any other error.
	return errors.Is(err, apply.ErrImmutable)
}

// followHook waits for a hook's Job or Pod, which on a fake would never end.
func (w *Writer) followHook(ctx context.Context, m *plan.Member, stop <-chan struct{}) end {
	if !fakes.RunsControllers(m.Object) {
		return end{succeeded: true}
	}
	limited, cancel := context.WithTimeout(ctx, w.HookTimeout)
	defer cancel()
	seen := w.follow(limited, m, stop)
	if ctx.Err() == nil && errors.Is(seen.err, context.DeadlineExceeded) {
		seen.err = fmt.Errorf("it has not ended after %s: %w", w.HookTimeout, context.DeadlineExceeded)
	}
	return seen
}

// endHook records a hook's success, or reports its failure in a further entry.
func (w *Writer) endHook(ctx context.Context, m *plan.Member, seen end) error {
	if plan.HasTTL(m.Object) {
		m.Object = nil // It is about to go, so nobody should wait for it.
	}
	if seen.succeeded {
		return inventory.EvenIfCancelled(ctx, func(ctx context.Context) error { return w.Inventory.SetHook(ctx, m.RunID(), inventory.Succeeded) })
	}
	if step := m.Step; seen.err != nil {
		step.Fail("run the hook", seen.err)
		w.Report(&step)
	}
	if seen.failed && m.Hook.DeleteOnFailure {
		w.discard(ctx, m, nil)
	}
	return nil
}

// discardSpent deletes the hooks that ask for that once they have succeeded. Those that
// Helm runs only before the waves go early, at the end of their phase. The others go after the last wave.
func (w *Writer) discardSpent(ctx context.Context, members []*plan.Member, early bool) {
	lastRun := map[plan.Key]*plan.Member{}
	for _, m := range slices.Backward(members) {
		if !m.Hook.At(w.event) || m.Mapping == nil || early != (m.Hook.Helm && !slices.Contains(m.Hook.Phases[w.event], order.Post)) {
			continue
		}
		if later := lastRun[m.Key()]; later != nil {
			m.Object = later.Object
		} else if lastRun[m.Key()] = m; m.Hook.DeleteOnSuccess {
			w.discard(ctx, m, members)
		}
	}
}

// discard deletes a hook as its policy asks, and reports that in a further entry.
func (w *Writer) discard(ctx context.Context, m *plan.Member, members []*plan.Member) {
	step := m.Step
	step.Result, step.Reason, step.Message = plan.Result{Action: apply.Deleted}, apply.ReasonDeletePolicy, "as its delete policy asks"
	removed, err := w.remove(ctx, m, false, func(live *unstructured.Unstructured) bool {
		return w.Inventory.Owns(live) && !slices.ContainsFunc(members, func(other *plan.Member) bool { // The garbage collector would take it.
			return other.Hook == nil && other.Object != nil &&
				slices.ContainsFunc(other.Object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == live.GetUID() })
		})
	})
	switch skip, stays := errors.AsType[skipError](err); {
	case stays:
		step.Skip(skip.reason, skip.message)
	case err != nil:
		step.Fail("delete", err)
	case !removed && (!w.DryRun || !m.Wrote()):
		return
	default:
		m.Object = nil
	}
	w.Report(&step)
}

// remove deletes m's live object if a fresh read satisfies when. To replace it,
// remove first has the server check the new one, and then waits until the old one has gone.
func (w *Writer) remove(ctx context.Context, m *plan.Member, replace bool, when func(*unstructured.Unstructured) bool) (removed bool, err error) {
	var old *unstructured.Unstructured
	err = w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		live, err := w.Client.Get(ctx, m.Resource, m.Namespace, m.Name)
		switch {
		case live == nil:
			return absence.Doubt(err)
		case old != nil && live.GetUID() != old.GetUID(), !removed && !when(live):
			return nil
		case plan.IsKept(live):
			return skipError{apply.ReasonKeepAnnotation, "it is marked to be kept, so a hook's rules do not delete it"}
		case keep.HoldsData(m.Kind()):
			return skipError{apply.ReasonHoldsData, "it holds data, so a hook's rules do not delete it"}
		}
		if old = live; live.GetDeletionTimestamp() == nil {
			err = w.delete(ctx, m, live, replace)
		}
		if removed = err == nil; removed && replace && !w.DryRun && fakes.RunsControllers(live) {
			return retry.Transient(apply.ErrTerminating)
		}
		return err
	})
	return removed, err
}

func (w *Writer) delete(ctx context.Context, m *plan.Member, live *unstructured.Unstructured, replace bool) error {
	if err := w.admit(m, live); err != nil {
		return err
	}
	if replace && fakes.HonorsWriteOptions(live) { // The server validates before it finds the name in use.
		opts := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
		if _, err := w.Client.Resource(m.Resource).Namespace(m.Namespace).Create(ctx, m.Desired, opts); apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return err
		}
	}
	if w.DryRun {
		return nil
	}
	var opts metav1.DeleteOptions
	active, _, _ := unstructured.NestedInt64(live.Object, "status", "active")
	if terminating, _, _ := unstructured.NestedInt64(live.Object, "status", "terminating"); replace && active+terminating > 0 {
		opts.PropagationPolicy = new(metav1.DeletePropagationForeground) // Two migrations must not run at once.
	}
	klog.FromContext(ctx).V(2).Info("Deleting", "kind", live.GetKind(), "object", klog.KObj(live))
	_, err := deletion.Exactly(ctx, w.Client.Objects(m.Resource, m.Namespace), live, opts)
	return err
}
