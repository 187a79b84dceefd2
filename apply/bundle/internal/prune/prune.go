// Package prune removes the live members of a set that are no longer wanted.
package prune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// Pruner decides about the candidates: the live objects with the set's label that are no longer wanted.
type Pruner struct {
	*plan.Run
	mayLoseData bool
	deletesSet  bool
	candidates  []*plan.Step          // in the order to remove them
	known       sets.Set[types.UID]   // the candidates and the wanted members
	neededBy    map[string]*plan.Step // for each need, the first object that has it and stays
	ownerOf     map[types.UID]string  // the candidates that own an object that stays, and that object
	doomedBy    map[types.UID]string  // the objects that should stay but are about to be collected, and the owner at fault
	removed     sets.Set[types.UID]   // in the stages so far

	otherSets func() (map[string]*unstructured.Unstructured, error) // lists once
}

// newPruner finds the candidates, and those of them that must stay as owners. It fails if
// a kind cannot be listed, since a member of that kind may need any candidate, or be owned by it.
func newPruner(ctx context.Context, run *plan.Run, wanted []*plan.Member, mayLoseData bool) (*Pruner, error) {
	if err := run.Lister.ListAll(ctx); err != nil {
		return nil, err
	}
	p := &Pruner{
		Run: run, mayLoseData: mayLoseData, deletesSet: len(wanted) == 0, known: sets.New[types.UID](), removed: sets.New[types.UID](),
		neededBy: map[string]*plan.Step{}, ownerOf: map[types.UID]string{}, doomedBy: map[types.UID]string{},
	}
	p.otherSets = sync.OnceValues(func() (map[string]*unstructured.Unstructured, error) { return p.listOtherSets(ctx) })
	p.findCandidates(wanted)
	return p, p.keepOwners(ctx, wanted)
}

// Early returns a Pruner for use while wanted is being applied. It lists for itself, and removes no data.
func Early(ctx context.Context, run *plan.Run, wanted []*plan.Member) (*Pruner, error) {
	names := make([]*plan.Member, len(wanted)) // without the outcomes, which are being written
	for i, m := range wanted {
		names[i] = &plan.Member{Step: plan.Step{GVK: m.GVK, Resource: m.Resource, Namespace: m.Namespace, Name: m.Name}}
	}
	return newPruner(ctx, &plan.Run{Client: run.Client, Inventory: run.Inventory, Lister: run.Inventory.NewLister(), DryRun: run.DryRun}, names, false)
}

// Unwanted removes the members that are not among wanted, reports each, and
// drops from the inventory the kinds and namespaces that no longer have any.
func Unwanted(ctx context.Context, run *plan.Run, wanted []*plan.Member, mayLoseData bool) error {
	p, err := newPruner(ctx, run, wanted, mayLoseData)
	if err == nil && run.Waited && len(p.candidates) > 0 { // They may have got dependents meanwhile, or be another run's.
		if err = run.Inventory.Commit(ctx, inventory.Record{}, false); err == nil {
			clear(run.Lister.Listings)
			p, err = newPruner(ctx, run, wanted, mayLoseData)
		}
	}
	if err != nil {
		return err
	}
	// Interceptors may refuse writes to the inventory. The records of Jobs and hooks
	// go before these do, so that one that was cut short runs again if it returns.
	n := slices.IndexFunc(append(slices.Clip(p.candidates), &plan.Step{}), func(c *plan.Step) bool { return c.Stage != plan.Interceptors })
	p.removeAll(ctx, p.candidates[:n])
	if err = run.Inventory.Remove(ctx, run.LeavingJobs(wanted)); err == nil && p.deletesSet && run.Inventory.Release != nil {
		err = run.Inventory.ExpectInstall(ctx)
	}
	if err != nil {
		return errors.Join(p.Failures(ctx), err)
	}
	p.removeAll(ctx, p.candidates[n:])

	used := inventory.NewRecord()
	used.Jobs = run.Inventory.Jobs
	for _, m := range wanted {
		used.Add(m.Kind(), m.Namespace)
	}
	deleted := false
	for _, c := range p.candidates {
		if c.Remains() {
			used.Add(c.Kind(), c.Namespace)
		} else {
			deleted = deleted || c.Listed.GetDeletionTimestamp() == nil
		}
	}
	err = p.Failures(ctx)
	if len(used.Kinds) == 0 || ctx.Err() != nil {
		return err
	}
	before := p.Inventory.Clone()
	if len(wanted) > 0 && deleted {
		if overlap := p.Inventory.Commit(ctx, inventory.Record{}, true); overlap != nil {
			return errors.Join(err, overlap)
		}
	}
	if failed := p.Inventory.Remove(ctx, before.Without(used)); failed != nil {
		return errors.Join(err, failed)
	}
	return errors.Join(err, checkDropped(ctx, run, before, p.Inventory.Record, p.known))
}

func (p *Pruner) findCandidates(wanted []*plan.Member) {
	keys := sets.New[plan.Key]()
	for _, m := range wanted {
		keys.Insert(m.Key())
		p.noteNeeds(&m.Step)
		if live := p.live(m); live != nil {
			p.known.Insert(live.GetUID())
		}
	}
	for _, listing := range p.Lister.Listings {
		for _, live := range listing.Objects {
			c := plan.StepOf(live, listing.Mapping.Resource)
			if p.HoldsInventory(&c) {
				c.Stage = plan.Foundations - 1 // It is removed last, since it takes the inventory with it.
			}
			if !keys.Has(c.Key()) && p.Inventory.Labels(live) {
				keys.Insert(c.Key())
				p.candidates = append(p.candidates, &c)
			}
		}
	}
	p.sortCandidates()
	// Some objects are served in two groups, and only the UID shows it. A fake sets none.
	p.candidates = slices.DeleteFunc(p.candidates, func(c *plan.Step) bool {
		seen := p.known.Delete("").Has(c.Listed.GetUID())
		p.known.Insert(c.Listed.GetUID())
		return seen
	})
	p.known.Delete("")
}

// sortCandidates reverses the order of an apply, which the live objects' annotations give. Whatever their waves, interceptors
// go first and foundations last, and a custom resource's finalizers get to run before what may be its operator goes.
func (p *Pruner) sortCandidates() {
	var all, workloads []order.Wave
	for _, c := range p.candidates {
		annotations := c.Listed.GetAnnotations()
		c.Wave, _ = order.WaveOf(annotations, order.HookOf(annotations), true) // A wave that is no integer is 0.
		if all = append(all, c.Wave); c.GVK.Group == "apps" {
			workloads = append(workloads, c.Wave)
		}
	}
	slices.SortFunc(all, order.Wave.Compare)
	slices.SortFunc(workloads, order.Wave.Compare)
	for _, c := range p.candidates {
		switch {
		case c.Stage == plan.Interceptors:
			c.Wave = all[len(all)-1]
		case c.Stage <= plan.Foundations:
			c.Wave = all[0]
		case len(workloads) > 0 && c.Wave.Compare(workloads[0]) < 0 && len(c.Listed.GetFinalizers()) > 0 &&
			p.Lister.Find(schema.ParseGroupKind(plan.CRDKind), "", c.Resource.GroupResource().String()) != nil:
			c.Wave = workloads[len(workloads)-1]
		}
	}
	slices.SortStableFunc(p.candidates, plan.Compare)
	slices.Reverse(p.candidates)
}

// live returns the latest state that the run has seen of a wanted member, or nil.
func (p *Pruner) live(m *plan.Member) *unstructured.Unstructured {
	return cmp.Or(m.Object, p.Lister.Find(m.Kind(), m.Namespace, m.Name))
}

// Inventory deletes the inventory of a set that has no members left.
func Inventory(ctx context.Context, run *plan.Run) error {
	if err := run.Inventory.Delete(ctx); err != nil {
		return err
	}
	return checkDropped(ctx, run, run.Inventory.Clone(), inventory.NewRecord(), nil)
}

// checkDropped lists the kinds and namespaces that the inventory no longer covers. If another run has written a
// member there, it restores the earlier record. A known object is no such member: it is served in two groups.
//
// A run that applies writes members and then reads the inventory. A run that
// prunes writes the inventory and then lists members. So one of them sees the other.
func checkDropped(ctx context.Context, run *plan.Run, before, after inventory.Record, known sets.Set[types.UID]) error {
	if run.DryRun {
		return nil
	}
	dropped := before.Without(after)
	kinds := slices.Collect(maps.Keys(run.Lister.Listings))
	found := make([]bool, len(kinds))
	run.Client.InParallel(len(kinds), func(i int) {
		mapping, namespaces := run.Lister.Listings[kinds[i]].Mapping, before.Namespaces
		if !dropped.Kinds.Has(kinds[i]) {
			namespaces = dropped.Namespaces
		}
		if mapping == nil || !dropped.Kinds.Has(kinds[i]) && mapping.Scope.Name() == meta.RESTScopeNameRoot {
			return
		}
		// An error is ignored, since the run may have just removed the kind, or its own right to list it.
		objects, _ := run.Lister.Labelled(ctx, mapping, namespaces, cluster.Query{MetadataOf: mapping.GroupVersionKind.Kind, NoRetry: true})
		for _, live := range objects {
			found[i] = found[i] || live.GetDeletionTimestamp() == nil && run.Inventory.Owns(live) && !known.Has(live.GetUID())
		}
	}, func(int) {})
	if !slices.Contains(found, true) {
		return nil
	}
	before.Jobs = nil
	return run.Inventory.Restore(ctx, before)
}

// removeAll removes batch by batch, and skips the waves after one that failed. A custom resource's finalizers need
// its operator, so the later batches wait for them. Those are skipped if the resource is stuck, or stays only for what it owns.
func (p *Pruner) removeAll(ctx context.Context, candidates []*plan.Step) {
	blocked, hasWorkloads := false, slices.ContainsFunc(candidates, func(c *plan.Step) bool { return c.Stage == plan.Workloads })
	var failed *plan.Step
	for _, batch := range plan.Batches(candidates, (*plan.Step).GoesWith) {
		stage := batch[0].Stage
		waitForFinalizers := stage == plan.Custom && !candidates[len(candidates)-1].GoesWith(batch[0])
		p.Client.InParallel(len(batch), func(i int) {
			if c := batch[i]; blocked && !p.isCollected(c.Listed) {
				c.Skip(apply.ReasonNeeded, "a custom resource that could not be removed may need it")
			} else if failed != nil && failed.Wave != c.Wave {
				c.Skip(apply.ReasonNotReached, failed.Describe()+", of a later wave, could not be removed")
			} else {
				p.Remove(ctx, c, waitForFinalizers)
			}
		}, func(i int) { p.Report(batch[i]) })
		for _, c := range batch {
			if c.Remains() {
				p.noteNeeds(c)
			} else {
				p.removed.Insert(c.Listed.GetUID())
			}
			if failed == nil && c.Err != nil {
				failed = c
			}
			needsOperator := hasWorkloads && p.ownerOf[c.Listed.GetUID()] != "" && len(c.Listed.GetFinalizers()) > 0
			blocked = blocked || stage == plan.Custom && (c.Err != nil || needsOperator) && ctx.Err() == nil
		}
	}
}

// Remove deletes exactly the version of the object that it has checked. If the
// object has changed since it was listed, it is read and checked again. It does not report the outcome.
func (p *Pruner) Remove(ctx context.Context, c *plan.Step, waitForFinalizers bool) {
	c.Action = apply.Deleted
	live, stale := c.Listed, false
	reason, message, checkErr := p.reasonToKeep(ctx, c, live)
	err := p.Client.Budget.DoWithContext(ctx, func(attempt context.Context) (err error) {
		if stale {
			if live, err = p.Client.Get(attempt, c.Resource, c.Namespace, c.Name); live == nil {
				return absence.Doubt(err)
			}
			reason, message, checkErr = p.reasonToKeep(ctx, c, live)
		}
		stale = true
		switch {
		case checkErr != nil:
			return retry.Final(fmt.Errorf("look for objects that need it: %w", absence.Doubt(checkErr)))
		case reason != "" && p.doomedBy[live.GetUID()] != "":
			return retry.Final(fmt.Errorf("%w: it should stay, but the garbage collector will delete it with %s, which is gone or terminating; remove the owner reference to save it",
				apply.ErrTerminating, p.doomedBy[live.GetUID()]))
		case reason != "":
			c.Skip(reason, message)
			return nil
		case p.DryRun && !fakes.HonorsWriteOptions(live):
			return nil
		case live.GetDeletionTimestamp() == nil:
			klog.FromContext(ctx).V(2).Info("Deleting", "kind", live.GetKind(), "object", klog.KObj(live), "dryRun", p.DryRun)
			existed, err := deletion.Exactly(attempt, p.Client.Objects(c.Resource, c.Namespace), live, metav1.DeleteOptions{DryRun: server.DryRun(p.DryRun)})
			if err != nil || !existed {
				return err
			}
		}
		if finalizers := live.GetFinalizers(); waitForFinalizers && !p.DryRun && len(finalizers) > 0 {
			return retry.Transient(fmt.Errorf("%w: waiting for the finalizers %s", apply.ErrTerminating, strings.Join(finalizers, ", ")))
		}
		return nil
	})
	if err != nil {
		c.Fail("delete", err)
	}
}
