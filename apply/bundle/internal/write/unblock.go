package write

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/prune"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// admissionLag is how long the server may go on refusing after a blocker was changed or deleted.
const admissionLag = 5 * time.Second

// unblocker changes or prunes a blocker ahead of its turn. In the usual order that
// step comes after the write that the blocker refuses, so this run and every later
// one would fail before reaching it. The unblocker acts only once a write is refused.
type unblocker struct {
	*writer
	wanted map[plan.Key]*plan.Member
	// unresolved has the members that have no resource, and so no Key, as after a mistake in their apiVersion.
	unresolved sets.Set[kindAndName]

	mu      sync.Mutex
	live    map[schema.GroupKind][]blocker
	handled map[plan.Key]handled
	deleted []plan.Entry
}

type kindAndName struct{ kind, name string }

type blocker struct {
	plan.Entry
	live *unstructured.Unstructured
}

// handled is what the run did about a blocker, and when.
type handled struct {
	plan.Entry
	at time.Time
}

// wouldUnblock is the error of a dry run, which cannot see past a blocker that it did not really change.
type wouldUnblock struct {
	error
	blocker plan.Entry
}

func newUnblocker(w *writer, members []*plan.Member) *unblocker {
	u := &unblocker{writer: w, wanted: map[plan.Key]*plan.Member{}, live: map[schema.GroupKind][]blocker{}, handled: map[plan.Key]handled{}}
	u.unresolved = sets.New[kindAndName]()
	for _, m := range members {
		if m.Mapping == nil && m.Err != nil {
			u.unresolved.Insert(kindAndName{m.GroupVersionKind.Kind, m.Name})
		}
		if u.wanted[m.Key()] == nil || m.Mapping != nil {
			u.wanted[m.Key()] = m
		}
	}
	return u
}

// unblock takes the error of writing m. It returns that error, marked as
// transient if it has just removed the cause.
func (u *unblocker) unblock(ctx context.Context, m *plan.Member, err error) error {
	status, refused := retry.Status(err)
	if !refused || m.GroupVersionKind.Group == admissionGroup { // Admission exempts its own configuration.
		return err
	}
	for _, kind := range blockerKinds() {
		if !slices.ContainsFunc(kind.hints, func(hint string) bool { return strings.Contains(status.Message, hint) }) {
			continue
		}
		done, needsRecreate := u.handleKind(ctx, kind, m, status.Message)
		switch {
		case needsRecreate != "":
			return fmt.Errorf("%w; %s holds it and is leaving the set, but deleting that first interrupts traffic, so it needs the option to recreate", err, needsRecreate)
		case done.at.IsZero():
		case u.DryRun:
			return retry.Final(wouldUnblock{err, done.Entry})
		case time.Since(done.at) < admissionLag:
			return retry.Transient(err)
		}
	}
	return err
}

// handleKind handles each blocker of one kind once in a run, and returns the latest.
func (u *unblocker) handleKind(ctx context.Context, kind blockerKind, m *plan.Member, refusal string) (latest handled, needsRecreate string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, b := range u.listBlockers(ctx, kind.kind) {
		if b.Key() == m.Key() || !kind.blocks(b.live, refusal, m.Desired) {
			continue
		}
		if _, ok := u.handled[b.Key()]; !ok {
			switch member := u.wanted[b.Key()]; {
			case member != nil:
				u.applyEarly(ctx, b, member, m, refusal)
			case !u.Prune || keep.IsMarked(b.live) || !u.Inventory.Owns(b.live):
			case u.unresolved.Has(kindAndName{b.GroupVersionKind.Kind, b.Name}): // It is not leaving the set.
			case kind.servesTraffic && !u.Recreate:
				return handled{}, b.Describe()
			case b.Is("Service") && !u.isValidService(ctx, m):
			default:
				u.deleteEarly(ctx, b)
			}
		}
		if done := u.handled[b.Key()]; done.at.After(latest.at) {
			latest = done
		}
	}
	return latest, ""
}

func (u *unblocker) listBlockers(ctx context.Context, kind schema.GroupKind) []blocker {
	if blockers, ok := u.live[kind]; ok || u.Inventory.IsNew || !u.Inventory.Kinds.Has(kind) {
		return blockers
	}
	mapping, err := u.Client.Mapping(ctx, kind)
	if err != nil {
		return nil
	}
	// If they cannot be listed, the refusal stands.
	objects, _ := u.Lister.Labelled(ctx, mapping, u.Inventory.Namespaces, cluster.Query{})
	var blockers []blocker
	for _, live := range objects {
		entry := plan.EntryOf(live)
		entry.Resource = mapping.Resource
		blockers = append(blockers, blocker{entry, live})
	}
	u.live[kind] = blockers
	return blockers
}

func (u *unblocker) applyEarly(ctx context.Context, b blocker, member, blocked *plan.Member, refusal string) {
	switch {
	case b.Is("Service") && allocations(member.Desired).Intersection(allocations(blocked.Desired)).Len() == 0:
		// It is being written in this same stage, and may give up the port.
		b.Action = apply.Updated
		u.handled[b.Key()] = handled{b.Entry, time.Now()}
	case b.GroupVersionKind.Group == admissionGroup && blocked.Stage < member.Stage && !member.HasOutcome() && mayStopRefusing(b.live, member.Desired, refusal):
		if u.applyMember(ctx, member, nil); member.Wrote() {
			u.handled[b.Key()] = handled{member.Entry, time.Now()}
		}
	}
}

func (u *unblocker) deleteEarly(ctx context.Context, b blocker) {
	entry := prune.One(ctx, u.Run, b.Entry, b.live)
	if entry.Remains() {
		u.handled[b.Key()] = handled{}
		return
	}
	u.handled[b.Key()] = handled{entry, time.Now()}
	if !u.DryRun {
		u.deleted = append(u.deleted, entry)
	}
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
	slices.SortFunc(u.deleted, func(a, b plan.Entry) int { return strings.Compare(b.Describe(), a.Describe()) })
	for _, entry := range u.deleted {
		if listing := u.Lister.Listings[entry.Kind()]; listing != nil {
			delete(listing.Objects, types.NamespacedName{Namespace: entry.Namespace, Name: entry.Name})
		}
		u.Report(entry)
	}
	u.deleted = nil
}
