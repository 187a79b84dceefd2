package children

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/decide"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/internal/errlist"
)

// Prune deletes the owner's children that this pass neither applied nor kept.
// The report covers the whole pass, also when there is an error.
//
// If an Apply has failed, Prune deletes nothing and returns that error, unless you then pass that child to [Set.Keep].
// It also deletes nothing if the Set's copy of the owner is outdated, and the error is then a Conflict.
// If any Apply was a dry run, Prune is also a dry run. Each delete is conditional on the very
// state that was found to be the owner's child. It does not wait for finalizers.
//
// The error's text is fit for the owner's status. If the server's refusal of a child differs from try to try only in words
// with digits, such as a request ID, that text changes at most once a minute. Each [Entry] has the latest.
func (s *Set) Prune(ctx context.Context) (Report, error) {
	if err := s.check(); err != nil {
		return Report{}, fmt.Errorf("prune: %w", err)
	}
	s.mu.Lock()
	p := pruning{set: s, entries: slices.Clone(s.entries), dryRun: s.dryRun, occasion: decide.Pruned}
	failure := errlist.Join(slices.Collect(maps.Values(s.failed)))
	effort := find.Cached
	if s.wrote {
		effort = find.Rediscover
	}
	var unserved []Entry // only now is it known that the pass does not go on without them
	for id, err := range s.failed {
		if meta.IsNoMatchError(err) {
			unserved = append(unserved, Entry{GroupVersionKind: s.entries[s.position[id]].GroupVersionKind, Namespace: id.Namespace, Name: id.Name, Err: err})
		}
	}
	s.mu.Unlock()
	for _, entry := range unserved {
		s.observe(ctx, entry, p.dryRun)
	}
	if failure != nil {
		return Report{p.entries}, fmt.Errorf("%w; nothing was pruned", failure)
	}
	return p.run(ctx, effort)
}

// Delete deletes all of the owner's children, whatever this pass applied or kept. It
// is for a finalizer, since garbage collection cannot reach a child that is
// cluster-scoped or in another namespace. It asks the server, not only the caches.
// Once it returns no error every delete has been accepted, and the finalizer can go.
// If it cannot list one of the kinds, it deletes nothing.
//
// It leaves what Prune would: data without Options.AllowDataLoss, and children with a keep annotation,
// which outlive the owner. It also leaves the children of an owner that was deleted with --cascade=orphan.
func (s *Set) Delete(ctx context.Context) (Report, error) {
	if err := s.check(); err != nil {
		return Report{}, fmt.Errorf("delete the children: %w", err)
	}
	s.mu.Lock()
	p := pruning{set: s, dryRun: s.dryRun, occasion: decide.Finalized}
	s.mu.Unlock()
	return p.run(ctx, find.Live)
}

// pruning is one call of Prune or Delete.
type pruning struct {
	set       *Set
	entries   []Entry // at first the wanted children; the others are appended
	dryRun    bool
	occasion  decide.Occasion
	orphaned  bool // whether a child has lost its reference, as all do when their owner is deleted with --cascade=orphan
	readOwner bool // whether this call has read the owner
}

// run goes through the kinds in reverse, since what comes first in a list is often what the rest needs.
func (p *pruning) run(ctx context.Context, effort find.Effort) (Report, error) {
	var errs []error
	a, ownerID, wanted := p.set.applier, p.set.owner.ID, indexOf(p.entries)
	found := make([][]find.Child, len(a.kinds))
	for i, k := range a.kinds {
		listed, err := k.Children(ctx, ownerID, effort)
		if err != nil {
			err = fmt.Errorf("list the children of %s of kind %s: %w", ownerID.Describe(), k.GVK.Kind, err)
			errs = append(errs, p.observe(ctx, Entry{GroupVersionKind: k.GVK, Err: err}))
			continue
		}
		p.orphaned = p.orphaned || slices.ContainsFunc(listed, func(c find.Child) bool { return decide.ShowsOrphaning(p.set.owner.Owner, c.Object) })
		found[i] = a.unseen.Merge(ownerID, k.GVK.GroupKind(), listed)
		slices.SortFunc(found[i], func(a, b find.Child) int {
			return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	}
	if len(errs) > 0 && p.occasion == decide.Finalized { // the missing kind may be the only one to show that the children are orphans
		return Report{}, errlist.Join(errs)
	}
	for n, k := range slices.Backward(a.kinds) {
		for _, child := range found[n] {
			if i, ok := wanted(child.ID); !ok {
				if entry := p.prune(ctx, k, child); entry.Action != "" || entry.Err != nil {
					p.entries, errs = append(p.entries, entry), append(errs, p.observe(ctx, entry))
				}
			} else if p.entries[i].Reason == apply.ReasonKept {
				// The entry gets its object, without which a verdict on the report could wrongly be "complete".
				if verdict, obj, err := p.settle(ctx, k, child, decide.Kept); err != nil {
					failed := entryOf(k, child)
					failed.Err = fmt.Errorf("keep %s: %w", child.Describe(), err)
					errs = append(errs, p.observe(ctx, failed))
				} else if verdict.Action != decide.Ignore {
					p.entries[i].Namespace, p.entries[i].Object = child.Namespace, obj.DeepCopyObject().(apply.Object)
				}
			}
		}
	}
	return Report{p.entries}, errlist.Join(errs)
}

// indexOf returns a function that finds a child among entries. Keep does not know the scope
// of a kind, so it may have given a cluster-scoped child a namespace, or left out a namespace.
func indexOf(entries []Entry) func(mark.ID) (int, bool) {
	exact, keptByName := make(map[mark.ID]int, len(entries)), map[mark.ID]int{}
	for i, entry := range entries {
		if exact[entry.id()] = i; entry.Reason == apply.ReasonKept {
			keptByName[mark.ID{Kind: entry.id().Kind, Name: entry.Name}] = i
		}
	}
	return func(id mark.ID) (i int, ok bool) {
		if i, ok = exact[id]; ok {
			return i, true
		}
		if id.Namespace == "" {
			i, ok = keptByName[id]
			return i, ok
		}
		i, ok = exact[mark.ID{Kind: id.Kind, Name: id.Name}]
		return i, ok && entries[i].Reason == apply.ReasonKept
	}
}

// prune returns the entry for an unwanted object. That has no Action if the object is no child.
func (p *pruning) prune(ctx context.Context, k *find.Kind, child find.Child) Entry {
	entry := entryOf(k, child)
	switch verdict, _, err := p.settle(ctx, k, child, p.occasion); {
	case err != nil:
		entry.Err = fmt.Errorf("delete %s: %w", child.Describe(), err)
	case verdict.Action == decide.Delete:
		entry.Action = apply.Deleted
	case verdict.Action != decide.Ignore:
		entry = entry.skipped(verdict.Reason)
	}
	return entry
}

func entryOf(k *find.Kind, child find.Child) Entry {
	return Entry{GroupVersionKind: k.GVK, Namespace: child.Namespace, Name: child.Name}
}

// observe passes entry on if it is a change or a failure. It returns the error for the call to report, if any.
func (p *pruning) observe(ctx context.Context, entry Entry) error {
	if entry.isChange() || entry.Err != nil {
		p.set.observe(ctx, entry, p.dryRun)
	}
	return p.set.steady(entry.id(), entry.Err)
}
