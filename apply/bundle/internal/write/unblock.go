package write

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/prune"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// admissionLag is how long the server may go on refusing after a blocker was changed or deleted.
const admissionLag = 5 * time.Second

// unblocker changes or prunes a blocker ahead of its turn. In the usual order that
// step comes after the write that the blocker refuses, so this run and every later
// one would fail before reaching it. The unblocker acts only once a write is refused.
type unblocker struct {
	*Writer
	members []*plan.Member
	wanted  map[plan.Key]*plan.Member
	// mayDelete is false if a member is known to fail, as after a mistake in its apiVersion. The run may not recognise its live object.
	mayDelete bool
	pruner    func() (*prune.Pruner, error) // lists once

	mu       sync.Mutex
	live     map[string]map[string][]*blocker // by kind, and then by each of their identifiers
	deleted  []*plan.Step
	inForce  sets.Set[*plan.Member] // the guards that need no further proof
	unproven error                  // why a proof has failed
}

// blocker is a live member, and what the run has done about it.
type blocker struct {
	plan.Step
	changedAt time.Time // zero unless the run has changed or deleted it
}

// wouldUnblock is the error of a dry run, which cannot see past a blocker that it did not really change.
type wouldUnblock struct {
	error
	blocker *plan.Step
}

func newUnblocker(ctx context.Context, w *Writer, members []*plan.Member) *unblocker {
	u := &unblocker{Writer: w, members: members, wanted: map[plan.Key]*plan.Member{}, mayDelete: w.MayPrune, live: map[string]map[string][]*blocker{}}
	u.inForce = sets.New[*plan.Member]()
	u.pruner = sync.OnceValues(func() (*prune.Pruner, error) { return prune.Early(ctx, w.Run, members) })
	for _, m := range members {
		u.mayDelete = u.mayDelete && m.Err == nil
		if u.wanted[m.Key()] == nil || m.Mapping != nil {
			u.wanted[m.Key()] = m
		}
	}
	return u
}

// unblock takes the error of writing m. It returns that error, marked as
// transient if it has just removed the cause. It handles each blocker once in a run.
func (u *unblocker) unblock(ctx context.Context, m *plan.Member, err error) error {
	status, refused := retry.Status(err)
	if !refused || m.Early || m.GVK.Group == admissionGroup { // Admission exempts its own configuration.
		return err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, kind := range blockerKinds {
		latest := &blocker{}
		for _, b := range u.find(ctx, kind, kind.suspects(status.Message, m.Desired)) {
			member := u.wanted[b.Key()]
			switch {
			case b.HasOutcome() || member == m:
			case member != nil:
				if refused := u.applyEarly(ctx, b, member, m, status.Message); refused != nil {
					return fmt.Errorf("%w; %s holds it up and is to change, but %w", err, b.Describe(), refused)
				}
			case u.mayDelete:
				if refused := u.deleteEarly(ctx, kind, b, m, status.Message); refused != nil {
					return fmt.Errorf("%w; %s holds it up and is leaving the set, but %w", err, b.Describe(), refused)
				}
			}
			if member != m && b.changedAt.After(latest.changedAt) {
				latest = b
			}
		}
		switch {
		case latest.changedAt.IsZero():
		case u.DryRun:
			return retry.Final(wouldUnblock{err, &latest.Step})
		case time.Since(latest.changedAt) < admissionLag:
			return retry.Transient(err)
		}
	}
	return err
}

// find returns the live members of a kind that have one of the identifiers. It lists the kind once in a run, and prefers
// the list from before its stage, because a member that has changed since may have caused the refusal.
func (u *unblocker) find(ctx context.Context, k blockerKind, ids []string) (found []*blocker) {
	kind := schema.GroupKind{Group: k.group, Kind: k.kind}
	if len(ids) > 0 && u.live[k.kind] == nil && !u.Inventory.IsNew && u.Inventory.Kinds.Has(kind) {
		listing := u.Lister.Listings[kind]
		if listing == nil {
			listing = &inventory.Listing{}
			if listing.Mapping, listing.Err = u.Client.Mapping(ctx, kind); listing.Err == nil {
				listing.Objects, _ = u.Lister.Labelled(ctx, listing.Mapping, u.Inventory.Namespaces, cluster.Query{})
			}
		}
		index := map[string][]*blocker{}
		for _, live := range listing.Objects {
			b := &blocker{Step: plan.StepOf(live, listing.Mapping.Resource)}
			for _, id := range identifiers(live) {
				index[id] = append(index[id], b)
			}
		}
		u.live[k.kind] = index
	}
	for _, id := range ids {
		found = append(found, u.live[k.kind][id]...)
	}
	return found
}

func (u *unblocker) applyEarly(ctx context.Context, b *blocker, member, blocked *plan.Member, refusal string) error {
	switch {
	case b.Is("Service") && allocations(member.Desired).Intersection(allocations(blocked.Desired)).Len() == 0:
		// It is being written in this same stage, and may give up the port.
		b.Action, b.changedAt = apply.Updated, time.Now()
	case member.GoesWith(&blocked.Step) || member.HasOutcome():
	case b.GVK.Group == admissionGroup && mayStopRefusing(b.Listed, member.Desired, refusal), b.Is(quotaKind):
		member.Early = true
		if err := u.applySuccessors(ctx, b, blocked, refusal); err != nil {
			return err
		}
		if u.applyMember(ctx, member); member.Wrote() {
			b.Action, b.changedAt = member.Action, time.Now()
		}
	}
	return nil
}

// deleteEarly deletes b if a prune would. It returns an error if the caller can do something to let it go.
func (u *unblocker) deleteEarly(ctx context.Context, kind blockerKind, b *blocker, blocked *plan.Member, refusal string) error {
	pruner, err := u.pruner()
	switch {
	case err != nil:
		return fmt.Errorf("it cannot be deleted first: %s", err.Error())
	case pruner.Keeps(&b.Step):
		return nil
	case kind.servesTraffic && !blocked.Options.Recreate:
		return errors.New("deleting that first interrupts traffic, so it needs the option to recreate")
	case b.Is("Service") && !u.isValidService(ctx, blocked):
		return nil
	}
	if err := u.applySuccessors(ctx, b, blocked, refusal); err != nil {
		return err
	}
	if pruner.Remove(ctx, &b.Step, false); !b.Remains() {
		if b.changedAt = time.Now(); !u.DryRun {
			u.deleted = append(u.deleted, &b.Step)
		}
	}
	return nil
}

// isValidService asks the server whether m would be accepted with any ports and addresses.
// The server allocates those before it validates, so a clash may hide another mistake.
func (u *unblocker) isValidService(ctx context.Context, m *plan.Member) bool {
	service := m.Desired.DeepCopy()
	eachAllocation(service, func(holder map[string]any, field string) { delete(holder, field) })
	_, err := u.Client.Resource(m.Resource).Namespace(m.Namespace).Create(ctx, service, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil || apierrors.IsAlreadyExists(err)
}

// reportDeleted reports the blockers that were deleted early, and keeps the prune from finding them again.
func (u *unblocker) reportDeleted() {
	slices.SortFunc(u.deleted, func(a, b *plan.Step) int { return strings.Compare(b.Describe(), a.Describe()) })
	for _, step := range u.deleted {
		if listing := u.Lister.Listings[step.Kind()]; listing != nil {
			delete(listing.Objects, types.NamespacedName{Namespace: step.Namespace, Name: step.Name})
		}
		u.Report(step)
	}
}
