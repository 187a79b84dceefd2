// Package write applies the members of a set, wave by wave and stage by stage.
package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/recreate"
)

// Writer applies the members of one run.
type Writer struct {
	*plan.Run
	// Memo outlives the run, and saves requests in the next.
	Memo *apply.Memo
	// MayAdopt lets objects that are in no set join this one. MayLoseData lets a snapshot be recreated.
	// MayPrune means that the run goes on to prune, so a member that is in the way may be deleted early.
	MayAdopt, MayLoseData, MayPrune bool
	// Await and HookTimeout are the options of those names. Digest is what plan.SetDigests returned.
	Await       func(context.Context, []*unstructured.Unstructured) error
	HookTimeout time.Duration
	Digest      string
	// Keys are the Secrets that Apply adds to the set, which a prune must spare. No report shows them.
	Keys []*plan.Member

	event      order.Event
	hasHooks   bool
	secrets    []*plan.Member // those that Keys are for
	hasBackups bool           // an earlier run has left one
	backupErr  error          // why this run can make none
	crdsReady  time.Time
	setNames   func() map[string]string
	unblocker  *unblocker
	predicted  map[mention]*plan.Step // what a dry run would have created in the stages so far
}

// Apply records the members in the inventory, applies them, and reports each.
func (w *Writer) Apply(ctx context.Context, members []*plan.Member) error {
	w.setNames = sync.OnceValue(func() map[string]string { return inventory.SetNames(ctx, w.Client) })
	w.unblocker, w.predicted = newUnblocker(ctx, w, members), map[mention]*plan.Step{}
	store := &plan.Member{Step: *w.InventoryStep(), Desired: &unstructured.Unstructured{}}
	w.Inventory.Unblock = func(ctx context.Context, err error) error { return w.unblocker.unblock(ctx, store, err) }
	defer func() { w.Inventory.Unblock = nil }()
	defer w.unblocker.reportDeleted()

	w.hasHooks = slices.ContainsFunc(members, func(m *plan.Member) bool { return m.Hook.At(order.Install) || m.Hook.At(order.Upgrade) })
	if err := cmp.Or(w.checkRoom(members), w.planKeys(ctx, members)); err != nil {
		return err
	}
	members, before, err := w.record(ctx, members)
	if err != nil {
		for _, m := range members {
			if m.HasOutcome() {
				w.Report(&m.Step)
			}
		}
		return errors.Join(w.Failures(ctx), err)
	}
	w.findBackups(ctx, members)
	switch err = w.applyWaves(ctx, members); {
	case errors.Is(err, inventory.ErrConcurrentRun):
		return errors.Join(w.Failures(ctx), err)
	case err == nil && !w.failed():
		if err = w.endRelease(ctx); err == nil {
			err = w.unblocker.awaitSuccessorsOfLeaving(ctx)
		}
	case w.event == order.Install && w.Inventory.Release == nil: // It ended ahead of its guards. If this fails too, the first failure says more.
		_ = inventory.EvenIfCancelled(ctx, w.Inventory.ExpectInstall)
	}
	return errors.Join(w.Failures(ctx), err, w.forgetUnwritten(ctx, members, before))
}

func (w *Writer) applyStage(ctx context.Context, batch []*plan.Member) error {
	if batch[0].Stage == plan.Interceptors && !w.failed() { // A new webhook may refuse Secrets until its pods have started.
		w.writeKeys(ctx)
	}
	w.list(ctx, batch)
	for _, m := range batch {
		if err := w.makeWay(ctx, m); err != nil {
			m.Fail("apply", err)
		}
	}
	if rest := w.applyBatch(ctx, batch); len(rest) > 0 {
		// Secrets are recorded only if they can be listed, since every later prune would fail otherwise.
		if w.backupErr = w.listSecrets(ctx).Err; w.backupErr == nil {
			w.backupErr = w.Inventory.Add(ctx, inventory.Record{Kinds: sets.New(secretKind)})
		}
		w.applyBatch(ctx, rest)
	}
	for _, m := range batch {
		if w.DryRun && m.Action == apply.Created {
			w.predicted[mention{m.Resource.GroupResource().String(), m.Namespace, m.Name}] = &m.Step
			w.predicted[mention{strings.ToLower(m.GVK.Kind), m.Namespace, m.Name}] = &m.Step
		}
	}
	switch batch[0].Stage {
	case plan.Foundations:
		var defined []*meta.RESTMapping
		for _, m := range batch {
			if m.Is(plan.CRDKind) && m.Wrote() && !w.DryRun {
				defined = append(defined, cluster.ServedBy(m.Desired)...)
			}
		}
		w.Client.WaitDiscovered(ctx, defined)
		w.crdsReady = time.Now()
	case plan.Workloads:
		if w.Await == nil {
			return w.recordJobs(ctx, batch, true)
		}
	}
	return nil
}

// applyBatch applies members concurrently. It returns those that it could not report yet, since the first needs a backup.
func (w *Writer) applyBatch(ctx context.Context, batch []*plan.Member) (rest []*plan.Member) {
	w.Client.InParallel(len(batch), func(i int) { w.applyMember(ctx, batch[i]) }, func(i int) {
		if rest != nil || !batch[i].HasOutcome() {
			rest = append(rest, batch[i])
		} else {
			w.Report(&batch[i].Step)
		}
	})
	return rest
}

// list finds the live members of the batch's kinds. A kind that this run has defined has none.
func (w *Writer) list(ctx context.Context, batch []*plan.Member) {
	kinds := map[schema.GroupKind]*meta.RESTMapping{}
	for _, m := range batch {
		switch {
		case m.Mapping == nil || m.Runs():
		case m.CRD != nil && m.CRD.Action == apply.Created:
			w.Lister.Listings[m.Kind()] = &inventory.Listing{Mapping: m.Mapping}
		default:
			kinds[m.Kind()] = m.Mapping
		}
	}
	w.Lister.List(ctx, kinds)
}

// checkRoom refuses a set that its inventory could not record.
func (w *Writer) checkRoom(members []*plan.Member) error {
	needed := w.Inventory.Clone()
	needed.Merge(plan.RecordOf(members))
	for _, m := range members {
		if m.JobHash != "" && plan.HasTTL(m.Desired) {
			needed.Jobs[m.JobKey()] = m.JobHash
		}
	}
	var leaving inventory.Record
	if w.MayPrune {
		leaving = w.LeavingJobs(members)
	}
	return w.Inventory.CheckRoom(needed, leaving)
}

// record adds the members' kinds and namespaces, and the release, to the inventory before anything is written
// to them. It returns the members in the order of an apply, and what the inventory held until then.
func (w *Writer) record(ctx context.Context, members []*plan.Member) (_ []*plan.Member, before inventory.Record, err error) {
	namespace := slices.IndexFunc(members, func(m *plan.Member) bool { return w.HoldsInventory(&m.Step) && m.Mapping != nil })
	if namespace >= 0 {
		if err := w.createOwnNamespace(ctx, members[namespace]); err != nil {
			return members, before, err
		}
	}
	before = w.Inventory.Clone()
	members, release, err := w.beginRelease(ctx, members)
	if err != nil {
		return members, before, err
	} else if release == w.Inventory.Release {
		err = w.Inventory.Add(ctx, plan.RecordOf(members))
	} else {
		err = w.Inventory.SetRelease(ctx, plan.RecordOf(members), release)
	}
	if err == nil && w.DryRun && w.Inventory.IsNew && namespace < 0 {
		err = w.Inventory.CheckCreate(ctx)
	}
	if w.Inventory.IsNew && apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w: create the namespace, or add it to the set", err)
	}
	return members, before, err
}

// createOwnNamespace applies the Namespace that holds the inventory, if the inventory cannot be written without that.
func (w *Writer) createOwnNamespace(ctx context.Context, m *plan.Member) error {
	if w.Inventory.IsNew {
		w.applyMember(ctx, m)
		return nil
	}
	w.list(ctx, []*plan.Member{m})
	if live, _ := w.listed(m); live == nil || live.GetDeletionTimestamp() == nil {
		return nil
	}
	// The inventory that the run has read is removed with the old Namespace.
	w.applyMember(ctx, m)
	return w.Inventory.Reload(ctx)
}

// forgetUnwritten takes back the kinds and namespaces that this run recorded and then did not
// write to. If it may not list them either, every later prune would fail.
func (w *Writer) forgetUnwritten(ctx context.Context, members []*plan.Member, before inventory.Record) error {
	unwritten := inventory.NewRecord()
	for _, m := range members {
		if m.Unwritten {
			unwritten.Add(m.Kind(), m.Namespace)
		}
	}
	if unwritten = unwritten.Without(before).Without(plan.RecordOf(members)); len(unwritten.Kinds)+len(unwritten.Namespaces) == 0 {
		return nil
	}
	return w.Inventory.Remove(ctx, unwritten)
}

// The Secret in which a recreation backs up a member has the set's label, and its kind
// is recorded before it is written. So one that a killed run leaves behind is pruned like a member.

var (
	secretKind            = schema.GroupKind{Kind: "Secret"}
	errSecretsNotRecorded = errors.New("the inventory does not cover Secrets yet")
)

func (w *Writer) backupLabels() (map[string]string, error) {
	if !w.Inventory.Kinds.Has(secretKind) {
		return nil, cmp.Or(w.backupErr, errSecretsNotRecorded)
	}
	return map[string]string{inventory.PartOfLabel: w.Inventory.ID}, nil
}

// findBackups sets hasBackups. Applying and pruning use the same list, so it costs them no request.
// It lists the kinds of the first stage at the same time, so that it costs no round trip either.
func (w *Writer) findBackups(ctx context.Context, members []*plan.Member) {
	if w.Inventory.Kinds.Has(secretKind) {
		w.list(ctx, slices.DeleteFunc(slices.Clone(members), func(m *plan.Member) bool { return m.Kind() != secretKind && !m.GoesWith(&members[0].Step) }))
		for secret := range w.listSecrets(ctx).Objects {
			w.hasBackups = w.hasBackups || strings.HasPrefix(secret.Name, recreate.BackupPrefix)
		}
	}
}

func (w *Writer) listSecrets(ctx context.Context) *inventory.Listing {
	w.Lister.List(ctx, map[schema.GroupKind]*meta.RESTMapping{secretKind: nil})
	return w.Lister.Listings[secretKind]
}
