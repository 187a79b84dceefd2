package children

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
)

// A Set is one pass over one owner's children. Call [Apply] or [Set.Keep] for every
// child that the owner should have, and then [Set.Prune]. Apply and Keep may be called
// concurrently. Do not run two passes for one owner at once; a work queue never does.
type Set struct {
	applier     *Applier
	ownerObject apply.Object
	owner       mark.Owner
	err         error // fails every call

	mu        sync.Mutex
	entries   []Entry         // one for each child that was applied or kept
	position  map[mark.ID]int // in entries
	invalid   error           // the first call whose child could not be identified
	notServed []unservedChild // those that Keep has not been called for since
	dryRun    bool
	wrote     bool

	readOwner sync.Mutex
	liveOwner *ownerState
}

// unservedChild is a child whose Apply failed because the server does not serve its kind.
type unservedChild struct {
	id  mark.ID // with the namespace that the caller gave
	err error
}

// Keep makes child neither written nor pruned in this pass, for example a
// workload whose upgrade must wait. Only its kind, namespace and name are read, and it
// need not exist. If child is nil, nameless or not of one of the Kinds, Prune fails.
//
// If [Apply] has just failed because the server does not serve child's kind, Keep
// says that the pass goes on without it, and Prune no longer refuses.
func (s *Set) Keep(child apply.Object) {
	if s.check() != nil {
		return
	}
	_, gvk, err := s.kindOf(child)
	if err != nil {
		s.reject(fmt.Errorf("keep: %w", err))
		return
	}
	entry := Entry{GroupVersionKind: gvk, Namespace: child.GetNamespace(), Name: child.GetName(), Action: apply.Skipped, Reason: reasonKept}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.excuse(entry.id())
	if _, applied := s.position[entry.id()]; !applied {
		s.put(entry)
	}
}

func (s *Set) check() error {
	if s == nil || s.applier == nil && s.err == nil {
		return errors.New("the Set was not made by Applier.For")
	}
	return s.err
}

// kindOf returns child's entry of Options.Kinds, and its own version of that kind.
func (s *Set) kindOf(child apply.Object) (*find.Kind, schema.GroupVersionKind, error) {
	gvk, err := kindOfPointer(child, s.applier.cluster.Scheme())
	switch k := s.applier.byKind[gvk.GroupKind()]; {
	case err != nil:
		return nil, gvk, err
	case child.GetName() == "":
		return nil, gvk, fmt.Errorf("a %s has no name", gvk.Kind)
	case k == nil:
		id := mark.ID{Kind: gvk.GroupKind(), Namespace: child.GetNamespace(), Name: child.GetName()}
		return nil, gvk, fmt.Errorf("%s could never be pruned, since its kind is not in Options.Kinds: %w", id.Describe(), errors.ErrUnsupported)
	default:
		return k, gvk, nil
	}
}

// reject notes a call that failed before it was known which child it meant.
func (s *Set) reject(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.invalid == nil {
		s.invalid = err
	}
}

// record notes the outcome of an Apply, in place of an earlier one for the same child.
func (s *Set) record(entry Entry, dryRun bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dryRun = s.dryRun || dryRun
	s.wrote = s.wrote || entry.isChange()
	if i, ok := s.position[entry.id()]; ok && entry.Action == apply.Unchanged && s.entries[i].isChange() {
		entry.Action, entry.Changed = s.entries[i].Action, s.entries[i].Changed
	}
	s.put(entry)
}

// recordServed notes whether the latest Apply of a child found its kind. err is nil if it did.
func (s *Set) recordServed(id mark.ID, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.excuse(id)
	if err != nil {
		s.notServed = append(s.notServed, unservedChild{id, err})
	}
}

// excuse stops a child's absent kind from holding up Prune. It needs s.mu.
func (s *Set) excuse(id mark.ID) {
	s.notServed = slices.DeleteFunc(s.notServed, func(child unservedChild) bool { return child.id == id })
}

// notServedError returns the first such error that the caller has not excused. The
// caller's loop may have stopped there, before children that are still wanted. It needs s.mu.
func (s *Set) notServedError() error {
	if len(s.notServed) == 0 {
		return nil
	}
	return fmt.Errorf("%w (if the child is optional, pass it to Set.Keep after this error)", s.notServed[0].err)
}

// put needs s.mu.
func (s *Set) put(entry Entry) {
	if i, ok := s.position[entry.id()]; ok {
		s.entries[i] = entry
		return
	}
	if s.position == nil {
		s.position = map[mark.ID]int{}
	}
	s.position[entry.id()] = len(s.entries)
	s.entries = append(s.entries, entry)
}
