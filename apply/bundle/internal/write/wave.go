package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// awaitGrace is how long Await may go on after a hook has failed, so that it can say why.
const awaitGrace = 2 * time.Second

// applyWaves applies and reports every member. After a failure it skips the later waves.
// Its error is for the failures that are no member's.
func (w *Writer) applyWaves(ctx context.Context, members []*plan.Member) (err error) {
	waves := plan.Waves(members)
	for i, wave := range waves {
		if i > 0 && err == nil && !w.failed() {
			err = w.catchUp(ctx, wave, members)
		}
		if err == nil && !w.failed() {
			last := i+1 == len(waves)
			err = w.applyWave(ctx, wave, members)
			if err == nil && !w.failed() && wave[0].Wave.Phase == order.Pre && (last || waves[i+1][0].Wave.Phase != order.Pre) {
				w.discardSpent(ctx, members, true)
			}
			continue
		}
		for _, m := range wave {
			if !m.HasOutcome() || m.MayBeServedLater() {
				m.Err, m.Unwritten = nil, true
				m.Skip(apply.ReasonNotReached, notReached)
			}
			w.Report(&m.Step)
		}
	}
	if err == nil && !w.failed() {
		w.discardSpent(ctx, members, false)
	}
	return err
}

const notReached = "the run failed before its turn"

func (w *Writer) failed() bool {
	return slices.ContainsFunc(w.Reported, func(s *plan.Step) bool { return s.Err != nil })
}

// catchUp takes in what has happened during the earlier waves: new kinds, changes to members, and another run.
func (w *Writer) catchUp(ctx context.Context, wave, members []*plan.Member) error {
	if w.DryRun {
		for _, m := range wave {
			if m.MayBeServedLater() && slices.ContainsFunc(w.Reported, (*plan.Step).Wrote) {
				m.Action, m.Reason, m.Message, m.Err = apply.Created, apply.ReasonNotValidated, "not validated before an earlier wave defines its kind", nil
			}
		}
		return nil
	}
	if err := w.ResolveLate(ctx, wave); err != nil {
		return err
	}
	clear(w.Lister.Listings)
	return w.Inventory.Commit(ctx, plan.RecordOf(members), false)
}

func (w *Writer) applyWave(ctx context.Context, wave, members []*plan.Member) error {
	var errs []error
	// If nothing is waited for, the only wave ends an install.
	mayEnd := func() bool {
		return w.event == order.Install && !w.hasHooks && w.Await == nil && w.Inventory.Release != nil && !w.failed() && cmp.Or(errs...) == nil
	}
	for _, batch := range plan.Batches(wave, func(m, next *plan.Member) bool { return m.GoesWith(&next.Step) }) {
		// A guard of ConfigMaps may refuse the inventory's write until its pods have started.
		if slices.ContainsFunc(batch, func(m *plan.Member) bool { return guards(m.Desired, inventory.Resource.Resource, nil) }) && mayEnd() {
			errs = append(errs, w.endRelease(ctx))
		}
		errs = append(errs, w.applyStage(ctx, batch))
	}
	// If this wave may have written a member, it checks for an overlapping run. The write that ends a first install does that too.
	checked := w.Inventory.IsNew && mayEnd() && w.endRelease(ctx) == nil
	if changed := slices.ContainsFunc(wave, (*plan.Member).Wrote); !checked && (changed || w.failed()) {
		errs = append(errs, w.Inventory.Commit(ctx, plan.RecordOf(members), changed))
	}
	err := errors.Join(errs...)
	if err == nil && !w.failed() && !w.DryRun {
		err = w.wait(ctx, wave)
	}
	if w.Await != nil {
		err = errors.Join(err, w.recordJobs(ctx, wave, err == nil && !w.failed()))
	}
	return err
}

// wait calls Await, and meanwhile follows the wave's hooks, since a TTL may remove one as soon as it ends.
func (w *Writer) wait(ctx context.Context, wave []*plan.Member) (err error) {
	var objects []*unstructured.Unstructured
	var hooks []*plan.Member
	for _, m := range wave {
		if m.Object != nil && w.Await != nil && (m.Hook == nil || !m.Is(plan.ClaimKind)) { // It may bind only once a later wave uses it.
			objects = append(objects, m.Object.DeepCopy())
		}
		if m.Object != nil && m.Runs() {
			hooks = append(hooks, m)
		}
	}
	w.Waited = w.Waited || len(objects)+len(hooks) > 0
	awaiting, stopAwaiting := context.WithCancel(ctx)
	defer stopAwaiting()
	stopFollowing, ends := make(chan struct{}), make([]end, len(hooks))
	var following sync.WaitGroup
	following.Go(func() {
		w.Client.InParallel(len(hooks), func(i int) { ends[i] = w.followHook(ctx, hooks[i], stopFollowing) }, func(i int) {
			if ends[i].err != nil {
				time.AfterFunc(awaitGrace, stopAwaiting)
			}
		})
	})
	if len(objects) > 0 {
		if err = w.Await(awaiting, objects); err != nil {
			close(stopFollowing)
			err = fmt.Errorf("await the wave of %s: %w", wave[len(wave)-1].Describe(), err)
		}
		if awaiting.Err() != nil && ctx.Err() == nil {
			err = nil // The hook's own error says more.
		}
	}
	following.Wait()
	for i, m := range hooks {
		err = errors.Join(err, w.endHook(ctx, m, ends[i]))
	}
	return err
}
