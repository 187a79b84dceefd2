package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/retry"
)

// leaver is a live member that is no longer wanted.
type leaver struct {
	item
	live *unstructured.Unstructured
}

// pruner is the removing half of a run.
type pruner struct {
	*run
	incomplete bool                // some kind could not be listed
	staying    []Entry             // members, and leavers that remain
	removed    sets.Set[types.UID] // in the stages so far
	deleted    bool                // some member that was not terminating yet
}

func (e Entry) remains() bool { return e.Action != apply.Deleted && e.Action != apply.Absent }

// prune removes what is in the set but not among members, and then narrows the inventory.
func (r *run) prune(ctx context.Context, members []*member) error {
	if err := r.forgetJobs(ctx, members); err != nil {
		return err
	}
	known := r.inventory.Clone()
	kinds := map[schema.GroupKind]*meta.RESTMapping{}
	for kind := range known.Kinds {
		kinds[kind] = nil
	}
	r.listKinds(ctx, kinds)

	var errs []error
	used := inventory.NewRecord()
	for kind, l := range r.listings {
		if l.err != nil {
			errs = append(errs, l.err)
			used.Kinds.Insert(kind)
			used.Namespaces = known.Namespaces.Clone()
		}
	}
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })

	p := &pruner{run: r, incomplete: len(errs) > 0, removed: sets.New[types.UID]()}
	for _, m := range members {
		p.staying = append(p.staying, m.Entry)
	}
	p.removeAll(ctx, r.leavers(members))
	errs = append(errs, failures(ctx, r.entries))
	if len(p.staying) == 0 && !p.incomplete || ctx.Err() != nil {
		return errors.Join(errs...)
	}
	for _, entry := range p.staying {
		used.Add(entry.kind(), entry.Namespace)
	}
	var err error
	if len(members) > 0 && p.deleted {
		err = r.inventory.Commit(ctx, inventory.Record{}, true)
	}
	if err == nil {
		err = r.forget(ctx, known, used)
	}
	if err == nil {
		err = r.recheck(ctx, known, r.inventory.Record)
	}
	return errors.Join(append(errs, err)...)
}

// leavers gives what to remove, in the order to remove it.
func (r *run) leavers(members []*member) []*leaver {
	// Some objects are served in two groups, and only the UID shows it.
	keys, uids := sets.New[key](), sets.New[types.UID]()
	for _, m := range members {
		keys.Insert(m.key())
		if m.Object != nil && m.Object.GetUID() != "" {
			uids.Insert(m.Object.GetUID())
		}
	}
	var leavers []*leaver
	for _, l := range r.listings {
		for name, live := range l.objects {
			entry := Entry{GroupVersionKind: live.GroupVersionKind(), Resource: l.mapping.Resource, Namespace: name.Namespace, Name: name.Name}
			if keys.Has(entry.key()) || uids.Has(live.GetUID()) || !r.mayRemove(live) {
				continue
			}
			keys.Insert(entry.key())
			at := stageOf(entry.kind())
			if r.isHome(entry) {
				at = foundations - 1 // It takes the inventory with it.
			}
			leavers = append(leavers, &leaver{item{entry, at}, live})
		}
	}
	slices.SortFunc(leavers, compareItems)
	slices.Reverse(leavers)
	return leavers
}

func (p *pruner) removeAll(ctx context.Context, leavers []*leaver) {
	held := false
	for current, batch := range stages(leavers) {
		await := current == custom && leavers[len(leavers)-1].stage != custom
		p.inParallel(len(batch), func(i int) {
			if l := batch[i]; held {
				l.Entry = l.skipped("a custom resource that could not be removed may need it")
			} else {
				l.Entry = p.remove(ctx, l, await)
			}
		}, func(i int) { p.report(batch[i].Entry) })
		for _, l := range batch {
			if l.remains() {
				p.staying = append(p.staying, l.Entry)
			} else {
				p.removed.Insert(l.live.GetUID())
				p.deleted = p.deleted || l.live.GetDeletionTimestamp() == nil
			}
			held = held || current == custom && l.Err != nil && ctx.Err() == nil
		}
	}
}

// remove deletes exactly the version of the object that it has judged. With
// await it then waits until the object's finalizers have run.
func (p *pruner) remove(ctx context.Context, l *leaver, await bool) Entry {
	client := p.client.Resource(l.Resource).Namespace(l.Namespace)
	entry, live := l.Entry, l.live
	entry.Action = apply.Deleted
	stale := false
	attempt := func() (err error) {
		if stale {
			if live, err = client.Get(ctx, l.Name, metav1.GetOptions{}); err != nil {
				return ignoreNotFound(err)
			}
		}
		stale = true
		if !p.mayRemove(live) {
			entry = entry.skipped("it is no longer in this set")
			return nil
		}
		if live.GetDeletionTimestamp() == nil {
			reason, err := p.reasonToKeep(ctx, entry, live)
			if err != nil {
				return retry.Never(fmt.Errorf("look for objects that need it: %w", err))
			}
			if reason != "" {
				entry = entry.skipped(reason)
				return nil
			}
			if err := p.sendDelete(ctx, entry, live); err != nil {
				return ignoreNotFound(err)
			}
		}
		if finalizers := live.GetFinalizers(); await && !p.dryRun && len(finalizers) > 0 {
			return retry.Again(fmt.Errorf("%w: waiting for the finalizers %s", apply.ErrTerminating, strings.Join(finalizers, ", ")))
		}
		return nil
	}
	if err := p.budget.Do(ctx, attempt); err != nil {
		return entry.failed("delete", err)
	}
	return entry
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (p *pruner) sendDelete(ctx context.Context, entry Entry, live *unstructured.Unstructured) error {
	opts := metav1.DeleteOptions{
		Preconditions: preconditions(live),
		// A Job's default is to orphan its pods.
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if p.dryRun {
		if live.GetResourceVersion() == "" {
			return nil // A fake would delete it.
		}
		opts.DryRun = []string{metav1.DryRunAll}
	}
	klog.FromContext(ctx).V(2).Info("Deleting", "kind", live.GetKind(), "object", klog.KObj(live), "dryRun", p.dryRun)
	return p.client.Resource(entry.Resource).Namespace(entry.Namespace).Delete(ctx, entry.Name, opts)
}
