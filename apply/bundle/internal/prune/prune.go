// Package prune removes the live members of a set that are no longer wanted.
package prune

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
)

// Options are those of bundle.DeleteOptions that concern pruning.
type Options struct {
	AllowDataLoss bool
}

type pruner struct {
	*plan.Run
	Options
	incomplete bool                // some kind could not be listed
	staying    []plan.Entry        // wanted members, and candidates that remain
	removed    sets.Set[types.UID] // in the stages so far
	deleted    bool                // the run has removed a member that was not already terminating

	otherSets func() (map[string]*unstructured.Unstructured, error) // lists once
}

// Unwanted removes the members that are not among wanted, reports each, and
// drops from the inventory the kinds and namespaces that no longer have any.
func Unwanted(ctx context.Context, run *plan.Run, wanted []*plan.Member, opts Options) error {
	p := &pruner{Run: run, Options: opts, removed: sets.New[types.UID]()}
	p.otherSets = sync.OnceValues(func() (map[string]*unstructured.Unstructured, error) { return p.listOtherSets(ctx) })
	if err := p.forgetJobs(ctx, wanted); err != nil {
		return err
	}
	before := p.Inventory.Clone()
	used, listErr := p.listAll(ctx)
	p.incomplete = listErr != nil
	for _, m := range wanted {
		p.staying = append(p.staying, m.Entry)
	}
	p.removeAll(ctx, p.candidates(wanted))

	err := errors.Join(listErr, p.Failures(ctx))
	if len(p.staying) == 0 && !p.incomplete || ctx.Err() != nil {
		return err
	}
	if len(wanted) > 0 && p.deleted {
		if overlap := p.Inventory.Commit(ctx, inventory.Record{}, true); overlap != nil {
			return errors.Join(err, overlap)
		}
	}
	for _, entry := range p.staying {
		used.Add(entry.Kind(), entry.Namespace)
	}
	return errors.Join(err, shrinkInventory(ctx, run, before.Without(used)))
}

// One removes a single member ahead of the others, unless it holds data or is
// marked to be kept. It returns the outcome, and does not report it.
func One(ctx context.Context, run *plan.Run, entry plan.Entry, live *unstructured.Unstructured) plan.Entry {
	return (&pruner{Run: run}).remove(ctx, &candidate{plan.Step{Entry: entry}, live}, false)
}

// forgetJobs drops the records of the Jobs that are not wanted. It comes before
// they are deleted, so that a Job that was cut short runs again if it returns.
func (p *pruner) forgetJobs(ctx context.Context, wanted []*plan.Member) error {
	dropped := maps.Clone(p.Inventory.Jobs)
	for _, m := range wanted {
		if m.JobHash != "" {
			delete(dropped, m.JobKey())
		}
	}
	return p.Inventory.Remove(ctx, inventory.Record{Jobs: dropped})
}

// listAll lists every recorded kind. It returns the places that could not be listed, and why.
func (p *pruner) listAll(ctx context.Context) (inventory.Record, error) {
	kinds := map[schema.GroupKind]*meta.RESTMapping{}
	for kind := range p.Inventory.Kinds {
		kinds[kind] = nil
	}
	p.Lister.List(ctx, kinds)

	unknown := inventory.NewRecord()
	var errs []error
	for kind, listing := range p.Lister.Listings {
		if listing.Err != nil {
			errs = append(errs, listing.Err)
			unknown.Kinds.Insert(kind)
			maps.Copy(unknown.Namespaces, p.Inventory.Namespaces)
		}
	}
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return unknown, errors.Join(errs...)
}

// candidate is a live member that is no longer wanted.
type candidate struct {
	plan.Step
	live *unstructured.Unstructured
}

// candidates returns what to remove, in the order to remove it.
func (p *pruner) candidates(wanted []*plan.Member) []*candidate {
	// Some objects are served in two groups, and only the UID shows it.
	keys, uids := sets.New[plan.Key](), sets.New[types.UID]()
	for _, m := range wanted {
		keys.Insert(m.Key())
		if m.Object != nil && m.Object.GetUID() != "" {
			uids.Insert(m.Object.GetUID())
		}
	}
	var candidates []*candidate
	for _, listing := range p.Lister.Listings {
		for _, live := range listing.Objects {
			entry := plan.EntryOf(live)
			entry.Resource = listing.Mapping.Resource
			if keys.Has(entry.Key()) || uids.Has(live.GetUID()) || !p.Inventory.Owns(live) {
				continue
			}
			keys.Insert(entry.Key())
			stage := plan.StageOf(entry.Kind())
			if p.HoldsInventory(entry) {
				stage = plan.Foundations - 1 // It goes last, since it takes the inventory with it.
			}
			candidates = append(candidates, &candidate{plan.Step{Entry: entry, Stage: stage}, live})
		}
	}
	plan.Sort(candidates)
	slices.Reverse(candidates)
	return candidates
}
