package children

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/decide"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/children/internal/owner"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Options configure an [Applier].
type Options struct {
	// FieldManager names the controller, and is required. Keep it the same across
	// your releases. Controllers with different names leave each other's children alone.
	FieldManager string

	// Kinds has an example of every kind that is, or once was, a child, such as
	// &appsv1.Deployment{}. Use the Go type that you watch the kind with, so that both
	// share a cache. The kind's CustomResourceDefinition need not be installed.
	Kinds []apply.Object

	// AllowDataLoss lets Prune, Delete and the garbage collector remove the kinds that hold data:
	// claims, volumes, snapshots, Namespaces and CustomResourceDefinitions. By default they are
	// Skipped, and have no owner reference, so that they outlive their owner.
	// It also lets apply.Options.Recreate replace a snapshot.
	AllowDataLoss bool

	// PreviousManagers names the field managers under which this controller made children before it
	// used this package. Such a child has only the owner's controller reference, as another controller's
	// may. It is deleted if one of these managers wrote that reference, and is otherwise Skipped.
	// Every kubebuilder program writes as "manager", so that name cannot tell two of them apart.
	PreviousManagers []string

	// Namespaces names those, besides the owner's, that have children and that neither a cache nor
	// a list across namespaces reaches. Prune and Delete list each of the Kinds there, from the
	// server. Apply refuses a child in a namespace in which they would not find it.
	Namespaces []string

	// DeletesByName says that the controller calls Set.Delete for an owner that has gone. The garbage
	// collector cannot remove a child that is cluster-scoped or in another namespace than a namespaced
	// owner, so without this option Apply creates one only for an owner that has a finalizer.
	DeletesByName bool

	// NoBlockOwnerDeletion sets the option of that name in [apply.Options] for every child.
	// On OpenShift, the controller then needs no right to its owners' finalizers.
	NoBlockOwnerDeletion bool

	// Observe, if set, is told of each write, delete and failure of Apply, Prune and Delete as it
	// happens, also in a pass that never gets to Prune. It hears nothing of a quiet pass or a dry run.
	// A kind that the server does not serve is a failure only in Prune, since the pass may go on without it.
	// The entry of a failure has no name or kind if the failure concerns no one child or kind. Observe must be
	// quick and safe for concurrent use, and must change neither argument. Package ctrlruntime has two.
	Observe func(ctx context.Context, owner apply.Object, entry Entry)
}

// An Applier holds what one controller remembers between reconciles. It is safe for concurrent use.
type Applier struct {
	cluster       apply.Cluster
	policy        decide.Policy
	deletesByName bool
	noBlock       bool
	observe       func(context.Context, apply.Object, Entry) // may be nil
	kinds         []*find.Kind
	byKind        map[schema.GroupKind]*find.Kind
	memo          memo.Table
	unseen        find.Unseen
	madeByOthers  *cache.Expiring // the UIDs of unmarked objects that none of the previous managers made
	loops         loops
	failures      *cache.Expiring // see steady
}

// New returns an Applier. It makes no request, so it may be called before the caches run.
func New(c apply.Cluster, opts Options) (*Applier, error) {
	switch {
	case object.IsNil(c) || c.Scheme() == nil:
		return nil, errors.New("the cluster is nil, or has no client")
	case opts.FieldManager == "":
		return nil, errors.New("no field manager: set Options.FieldManager")
	case len(opts.Kinds) == 0:
		return nil, errors.New("no kinds: list an example of each child's in Options.Kinds")
	case slices.Contains(opts.Namespaces, ""):
		return nil, errors.New("an entry of Options.Namespaces is empty")
	}
	a := &Applier{
		cluster:       c,
		policy:        decide.Policy{Manager: opts.FieldManager, PreviousManagers: slices.Clone(opts.PreviousManagers), AllowDataLoss: opts.AllowDataLoss},
		deletesByName: opts.DeletesByName, noBlock: opts.NoBlockOwnerDeletion, observe: opts.Observe,
		byKind: map[schema.GroupKind]*find.Kind{}, madeByOthers: cache.NewExpiring(), failures: cache.NewExpiring(),
	}
	for i, example := range opts.Kinds {
		gvk, err := kindOfPointer(example, c.Scheme())
		if err != nil {
			return nil, fmt.Errorf("entry %d of Options.Kinds: %w", i, err)
		}
		if a.byKind[gvk.GroupKind()] == nil {
			k := find.NewKind(c, gvk, example, slices.Clone(opts.Namespaces))
			a.kinds, a.byKind[gvk.GroupKind()] = append(a.kinds, k), k
		}
	}
	return a, nil
}

// For starts a pass over owner's children. owner is the object that is being
// reconciled, as it was read. If it is nil or of an unknown kind, the Set's calls fail.
func (a *Applier) For(owner apply.Object) *Set {
	if a == nil || a.cluster == nil {
		return &Set{err: errors.New("the Applier was not made by New")}
	}
	s := &Set{applier: a, entries: make([]Entry, 0, len(a.kinds)), position: map[mark.ID]int{}, failed: map[mark.ID]error{}}
	s.owner.Object, s.owner.Cluster = owner, a.cluster
	if s.owner.Owner, s.err = mark.NewOwner(owner, a.cluster.Scheme()); s.err == nil {
		s.err = checkPointer(owner)
	}
	return s
}

// kindOfPointer is kind.Of for an object whose Go type is used to make others.
func kindOfPointer(obj apply.Object, typer runtime.ObjectTyper) (schema.GroupVersionKind, error) {
	if err := checkPointer(obj); err != nil {
		return schema.GroupVersionKind{}, err
	}
	return kind.Of(obj, typer)
}

// checkPointer refuses a struct that is an Object only because it embeds one. It lets nil pass.
func checkPointer(obj apply.Object) error {
	if obj != nil && reflect.TypeOf(obj).Kind() != reflect.Pointer {
		return fmt.Errorf("a %T is not a pointer to an object", obj)
	}
	return nil
}

// A Set is one pass over one owner's children. Call [Apply] or [Set.Keep] for every
// child that the owner should have, and then [Set.Prune]. Apply and Keep may be called
// concurrently. Do not run two passes for one owner at once; a work queue never does.
type Set struct {
	applier *Applier
	owner   owner.Reader
	err     error // fails every call

	mu       sync.Mutex
	entries  []Entry           // one for each child that was applied or kept
	position map[mark.ID]int   // in entries
	failed   map[mark.ID]error // the children whose last Apply failed, and that have not been kept since
	dryRun   bool
	wrote    bool
}

// Keep makes child neither applied nor pruned in this pass, for example a
// workload whose upgrade must wait. Only its kind, namespace and name are read, and it
// need not exist. If child is nil, nameless or not of one of the Kinds, Prune fails.
//
// If [Apply] has failed for child, Keep says that the pass goes on without
// it, and Prune no longer refuses. It is then up to you to report that error.
func (s *Set) Keep(child apply.Object) {
	if s.check() != nil {
		return
	}
	_, gvk, err := s.kindOf(child)
	if err != nil {
		s.reject(fmt.Errorf("keep: %w", err))
		return
	}
	entry := Entry{GroupVersionKind: gvk, Namespace: child.GetNamespace(), Name: child.GetName()}.skipped(apply.ReasonKept)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, applied := s.position[entry.id()]; !applied && s.failed[mark.ID{Kind: gvk.GroupKind(), Name: entry.Name}] != nil {
		entry.Namespace = "" // Apply has dropped the namespace of a cluster-scoped child
	}
	delete(s.failed, entry.id())
	if i, applied := s.position[entry.id()]; !applied || s.entries[i].Err != nil {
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
	s.failed[mark.ID{Name: err.Error()}] = err // no Keep can name this
}

// record notes the outcome of an Apply, in place of an earlier one for the same child.
func (s *Set) record(entry Entry, err error, dryRun bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dryRun = s.dryRun || dryRun
	s.wrote = s.wrote || entry.isChange()
	if i, ok := s.position[entry.id()]; ok && entry.Action == apply.Unchanged && s.entries[i].isChange() {
		obj := entry.Object
		entry = s.entries[i] // the earlier write is still this pass's outcome
		entry.Object = obj
	}
	s.put(entry)
	if delete(s.failed, entry.id()); err != nil {
		s.failed[entry.id()] = s.steady(entry.id(), err)
	}
}

// put needs s.mu.
func (s *Set) put(entry Entry) {
	if i, ok := s.position[entry.id()]; ok {
		s.entries[i] = entry
		return
	}
	s.position[entry.id()] = len(s.entries)
	s.entries = append(s.entries, entry)
}
