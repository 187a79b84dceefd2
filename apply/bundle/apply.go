package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
)

// ErrEmpty is the error of applying no objects, which would prune everything. [Bundle.Delete] does that on purpose.
var ErrEmpty = errors.New("the set is empty")

// ApplyOptions change what one call of [Bundle.Apply] may do.
type ApplyOptions struct {
	// Adopt lets an existing object that is in no set join this one. A Namespace never does.
	Adopt bool
	// AdoptManagers names field managers, such as "kubectl-client-side-apply",
	// whose fields become the set's, and so go unless the set states them. It needs Adopt.
	AdoptManagers []string
	// Recreate deletes and creates a member whose immutable field differs, as
	// [apply.Options] describes, unless it is marked to be kept.
	Recreate bool
	// SkipPrune leaves the members that are no longer given. A later call still finds them.
	SkipPrune bool
	// AllowDataLoss lets pruning remove Namespaces, CRDs, PersistentVolumes and their claims.
	AllowDataLoss bool
	// DryRun changes nothing, and reports what would happen.
	DryRun bool
	// Progress is given each entry as soon as it and those before it are known.
	// It runs on the caller's goroutine.
	Progress func(Entry)
}

func (o ApplyOptions) check() error {
	switch {
	case len(o.AdoptManagers) > 0 && !o.Adopt:
		return errors.New("the option AdoptManagers needs Adopt")
	case o.AllowDataLoss && o.SkipPrune:
		return errors.New("the option AllowDataLoss has no effect with SkipPrune")
	}
	return nil
}

// Apply makes the set consist of objects, which may be typed or unstructured
// and in any order. It applies them stage by stage and then, if all of that
// succeeded, prunes the members that are no longer among them. It waits for
// CRDs to be established, but never for a workload.
//
// One object's failure does not stop the others. The error joins the entries'
// errors, so errors.Is finds [apply.ErrNotOwned] among them. A set that is
// malformed (empty, or with an object that is nil, nameless or given twice) is
// refused before any write, with an empty report. Nor are objects tried when the
// inventory cannot be read or written.
//
// However a call ends, the next one completes it.
func (b *Bundle) Apply(ctx context.Context, objects []apply.Object, opts ApplyOptions) (Report, error) {
	err := opts.check()
	if len(objects) == 0 {
		err = ErrEmpty
	}
	if err != nil {
		return Report{}, fmt.Errorf("apply bundle %s/%s: %w", b.opts.Namespace, b.opts.Name, err)
	}
	members, err := b.encodeMembers(objects)
	if err != nil {
		return Report{}, err
	}
	r, err := b.start(ctx, DeleteOptions{DryRun: opts.DryRun, AllowDataLoss: opts.AllowDataLoss, Progress: opts.Progress})
	if err != nil {
		return Report{}, err
	}
	if err := r.place(ctx, members); err != nil {
		return Report{}, err
	}
	w := &writer{run: r, ApplyOptions: opts}
	if err = w.applyAll(ctx, members); err == nil && !opts.SkipPrune {
		err = r.prune(ctx, members)
	}
	return Report{Entries: r.entries}, err
}

// writer is the applying half of a run.
type writer struct {
	*run
	ApplyOptions
	crdsReady time.Time
}

func (w *writer) applyAll(ctx context.Context, members []*member) error {
	before := w.inventory.Clone()
	if err := w.recordPlaces(ctx, members); err != nil {
		for _, m := range members {
			if m.isSettled() {
				w.report(m.Entry)
			}
		}
		return errors.Join(failures(ctx, w.entries), err)
	}
	var errs []error
	for current, batch := range stages(members) {
		w.listKindsOf(ctx, batch)
		earlier := w.entries
		w.inParallel(len(batch), func(i int) { w.settle(ctx, batch[i], earlier) }, func(i int) { w.report(batch[i].Entry) })
		switch current {
		case foundations:
			w.awaitDiscovery(ctx, batch)
			w.crdsReady = time.Now()
		case workloads:
			errs = append(errs, w.recordJobs(ctx, batch))
		}
	}
	err := w.commit(ctx, members)
	if err == nil {
		err = w.forgetForbidden(ctx, members, before)
	}
	return errors.Join(failures(ctx, w.entries), errors.Join(errs...), err)
}

// recordPlaces widens the inventory to cover every write that is to come.
func (w *writer) recordPlaces(ctx context.Context, members []*member) error {
	home := slices.IndexFunc(members, func(m *member) bool { return w.isHome(m.Entry) })
	if home >= 0 && w.isNew {
		w.settle(ctx, members[home], nil)
	}
	places := inventory.NewRecord()
	for _, m := range members {
		if m.mapping != nil {
			places.Add(m.kind(), m.Namespace)
		}
	}
	err := w.inventory.Add(ctx, places)
	if err == nil && w.dryRun && w.isNew && home < 0 {
		err = w.inventory.CheckCreate(ctx)
	}
	if w.isNew && apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: create the namespace, or add it to the set", err)
	}
	return err
}

func (b *Bundle) isHome(e Entry) bool { return e.is(namespaceKind) && e.Name == b.opts.Namespace }

// forgetForbidden takes back the kinds and namespaces that this run recorded and
// was then not allowed to write to. Every later prune would fail to list them.
func (w *writer) forgetForbidden(ctx context.Context, members []*member, before inventory.Record) error {
	refused, used := inventory.NewRecord(), before
	for _, m := range members {
		if m.refused {
			refused.Add(m.kind(), m.Namespace)
		} else {
			used.Add(m.kind(), m.Namespace)
		}
	}
	return w.forget(ctx, refused, used)
}

// forget drops from the inventory the places that are in known but not in used.
func (r *run) forget(ctx context.Context, known, used inventory.Record) error {
	kinds, namespaces := known.Kinds.Difference(used.Kinds), known.Namespaces.Difference(used.Namespaces).Delete(r.opts.Namespace)
	if len(kinds) == 0 && len(namespaces) == 0 {
		return nil
	}
	return r.inventory.Remove(ctx, inventory.Record{Kinds: kinds, Namespaces: namespaces})
}
