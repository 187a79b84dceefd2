package children

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/internal/admit"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/hook"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Apply is apply.CreateOrUpdate for a child of the Set's owner. The child needs
// a name and, unless it is cluster-scoped, a namespace. It is not changed. The Set
// fills in opts.FieldManager, Scheme and Owner, and refuses values that contradict its own. T may be an interface, such as client.Object.
//
// An object of that name that is not the owner's is apply.ErrNotOwned. To take over one
// that earlier code made without a controller reference, name its labels in opts.TakeOverLabels.
// An owner that is being deleted, or has gone, gets no new child: that is apply.ErrTerminating.
// If the Set's copy of the owner is outdated, nothing is written, and the error is a Conflict.
// A child that could not be found or removed again is refused: see [Options].
// One that the kind's cache turns out not to select is an error too.
//
// After any error, Prune refuses to delete anything. If the server does not serve the
// kind, meta.IsNoMatchError holds; see [ApplyIfServed]. To go on without a failed child,
// pass it to [Set.Keep].
func Apply[T apply.Object](ctx context.Context, s *Set, child T, opts apply.Options) (result apply.Result[T], err error) {
	if err := s.check(); err != nil {
		return result, fmt.Errorf("apply a child: %w", err)
	}
	k, gvk, err := s.kindOf(child)
	if err = cmp.Or(s.checkScheme(child, opts.Scheme), err); err != nil {
		err = fmt.Errorf("apply a child: %w", err)
		s.reject(err)
		s.observe(ctx, Entry{Err: err}, opts.DryRun)
		return result, err
	}

	entry := Entry{GroupVersionKind: gvk, Name: child.GetName()}
	entry.Namespace, err = k.NamespaceOf(ctx, gvk, child)
	if opts.Owner != nil {
		err = errors.New("the Set has its owner, so Options.Owner cannot apply")
	}
	if opts.Owner = s.owner.Object; err == nil {
		err = s.fillInWriter(&opts)
	}
	if err == nil {
		err = k.CheckReach(ctx, s.owner.ID, entry.id())
	}
	if err != nil {
		err = fmt.Errorf("apply %s: %w", entry.id().Describe(), err)
	} else {
		result, err = write(ctx, s, k, entry, child, opts)
	}

	done := withResult(entry, result)
	if done.isChange() && !opts.DryRun { // an error may have followed the write
		done.Loop = s.findLoop(ctx, k, child, done)
		s.observe(ctx, done, false)
	}

	switch _, err = find.KindIsAbsent(ctx, s.applier.cluster, gvk, err); {
	case err == nil:
		k.SetServed()
		entry = done
	case meta.IsNoMatchError(err):
		entry = entry.skipped(apply.ReasonNotServed)
	default:
		entry.Err = err
		s.observe(ctx, entry, opts.DryRun)
	}
	s.record(entry, err, opts.DryRun)
	return result, err
}

func withResult[T apply.Object](e Entry, r apply.Result[T]) Entry {
	e.Action, e.Object, e.Changed, e.Diff = r.Action, r.Object, r.Changed, r.Diff
	e.Overwrote, e.Removed, e.Warning = r.Overwrote, r.Removed, r.Warning
	return e
}

// checkScheme refuses an Options.Scheme that would give obj another kind than the Cluster's scheme does.
func (s *Set) checkScheme(obj apply.Object, given runtime.ObjectTyper) error {
	if given == nil {
		return nil
	}
	wanted, err := kind.Of(obj, given)
	if used, _ := kind.Of(obj, s.applier.cluster.Scheme()); err == nil && wanted != used {
		return fmt.Errorf("a Set uses the Cluster's scheme, so Options.Scheme cannot apply: register %T there as %s", obj, wanted)
	}
	return nil
}

func (s *Set) fillInWriter(opts *apply.Options) error {
	if opts.FieldManager != "" && opts.FieldManager != s.applier.policy.Manager {
		return fmt.Errorf("the Set writes as %q, so the field manager %q cannot apply", s.applier.policy.Manager, opts.FieldManager)
	}
	opts.FieldManager, opts.Scheme = s.applier.policy.Manager, s.applier.cluster.Scheme()
	opts.NoBlockOwnerDeletion = opts.NoBlockOwnerDeletion || s.applier.noBlock
	return nil
}

// write applies child as the object that entry names.
func write[T apply.Object](ctx context.Context, s *Set, k *find.Kind, entry Entry, child T, opts apply.Options) (apply.Result[T], error) {
	if entry.Namespace != child.GetNamespace() {
		child = encode.ShallowCopy(child)
		child.SetNamespace(entry.Namespace)
	}
	a, id := s.applier, entry.id()
	cached := cachedCopy(ctx, a, k.CachedAs(entry.GroupVersionKind, child), child)

	// Anyone may give a live child the keep annotation, and package apply then leaves off its reference too.
	protected := a.policy.Protection(id.Kind, child) != ""
	detached := protected || cached != nil && keep.IsMarked(cached)
	relationTo := func(live apply.Object) mark.Relation {
		return mark.Relation{Owner: s.owner.Owner, Child: id, Detached: detached || live != nil && keep.IsMarked(live)}
	}
	hook.Set(&opts, hook.Options{
		Cache:         a.cacheOf(child, cached, k.Name),
		Detached:      detached,
		AllowDataLoss: a.policy.AllowDataLoss,
		BeforeWrite:   func(live object.Object) error { return s.admitWrite(ctx, relationTo(live), live) },
		MayRecreate: func(live object.Object) bool {
			// Package apply refuses the other kinds that hold data, and says why.
			if keep.IsMarked(live) || keep.IsMarked(child) || protected && keep.IsSnapshot(id.Kind) {
				return false
			}
			state, err := s.owner.ReadToDelete(ctx, true)
			return err == nil && !state.Terminating && s.owner.Err(state) == nil
		},
	})
	result, err := apply.CreateOrUpdate(ctx, apply.ClientFor(ctx, a.cluster, child, nil), child, opts)
	if err == nil {
		result, err = mendReference(ctx, s, relationTo(result.Object), result, opts)
	}

	// A later pass must be able to prune the child, even if the cache still lacks it then.
	switch {
	case opts.DryRun || errors.Is(err, apply.ErrNotOwned) || meta.IsNoMatchError(err):
	case err != nil:
		a.unseen.Add(s.owner.ID, id, nil) // the write may have landed
	case cached == nil || result.Action != apply.Unchanged || cached.GetUID() != result.Object.GetUID() || !hasMark(cached):
		a.unseen.Add(s.owner.ID, id, result.Object)
		overdue := cached == nil && time.Since(result.Object.GetCreationTimestamp().Time) > time.Minute
		if err := k.AwaitCached(ctx, s.owner.ID, result.Object, overdue); err != nil {
			return result, fmt.Errorf("apply %s: %w", id.Describe(), err)
		}
	}
	return result, err
}

// admitWrite returns an error if the owner, as the server has it, does not allow a write of the child. live is nil for a create.
func (s *Set) admitWrite(ctx context.Context, r mark.Relation, live apply.Object) error {
	o := &s.owner
	takeover := live != nil && !o.Controls(live) && (r.NeedsReference() || !hasMark(live))
	// The garbage collector may have just orphaned the child. Only a read of the owner that follows the child's can tell.
	state, err := o.Read(ctx, takeover)
	needsFinalizer := live == nil && !r.Detached && !r.NeedsReference() && !s.applier.deletesByName
	if err == nil && needsFinalizer && !state.HasFinalizer {
		state, err = o.Read(ctx, true) // this pass may have added one since
	}
	switch {
	case err != nil:
		return err
	case state.Terminating && (live == nil || takeover || state.Replaced):
		return admit.OwnerTerminating(o.Owner)
	case state.Outdated:
		return o.Err(state)
	case needsFinalizer && !state.HasFinalizer:
		return fmt.Errorf("it would outlive %s, to which it cannot have a reference: first give the owner a finalizer that calls Set.Delete, or set Options.DeletesByName", o.Describe())
	}
	return nil
}

// mendReference removes what an apply cannot, since another write set it: a detached
// child's reference to its owner, or the annotation of a child that is no longer detached.
func mendReference[T apply.Object](ctx context.Context, s *Set, r mark.Relation, result apply.Result[T], opts apply.Options) (apply.Result[T], error) {
	detach := r.Detached && slices.ContainsFunc(result.Object.GetOwnerReferences(), r.Owner.IsNamedBy)
	if !detach && (r.Detached || !mark.IsDetached(result.Object)) {
		return result, nil
	}
	a, metadata := s.applier, map[string]any{"annotations": map[string]any{mark.DetachedKey: nil}}
	if detach {
		metadata = s.detachment(r.Child, result.Object, true)
	}
	before := result.Object
	mended, err := s.patchReference(ctx, r.Child, before, metadata, opts.DryRun)
	a.memo.Invalidate(memo.Key{Kind: r.Child.Kind.String(), Namespace: r.Child.Namespace, Name: r.Child.Name})
	if err == nil {
		result.Object, err = encode.Convert(mended, result.Object, a.cluster.Scheme())
	}
	if err != nil {
		return apply.Result[T]{}, fmt.Errorf("apply %s: mend its owner reference: %w", r.Child.Describe(), err)
	}
	if result.Action == apply.Unchanged {
		result.Action = apply.Updated
	}
	const path = "metadata.ownerReferences"
	result.Changed = sortedUnion(result.Changed, []string{path})
	if !detach {
		return result, nil
	}
	old, kept := before.GetOwnerReferences(), slices.DeleteFunc(slices.Clone(before.GetOwnerReferences()), r.Owner.IsNamedBy)
	result.Overwrote = sortedUnion(result.Overwrote, writersOfReference(before, r.Owner, opts.FieldManager))
	if opts.Diff {
		text := func(refs []metav1.OwnerReference) string {
			data, _ := json.Marshal(refs)
			return object.Escape(string(data))
		}
		result.Diff = append(result.Diff, apply.Change{Path: path, Old: text(old), New: text(kept)})
		slices.SortStableFunc(result.Diff, func(a, b apply.Change) int { return strings.Compare(a.Path, b.Path) })
	}
	return result, nil
}

// writersOfReference returns the managers, other than ours, that have set child's references to owner.
func writersOfReference(child apply.Object, owner mark.Owner, ours string) (managers []string) {
	for _, entry := range child.GetManagedFields() {
		theirs := ownership.FieldsOf(entry).Field("metadata", "ownerReferences")
		if entry.Manager != ours && slices.ContainsFunc(child.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return owner.IsNamedBy(ref) && theirs[fmt.Sprintf(`k:{"uid":%q}`, ref.UID)] != nil
		}) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func sortedUnion(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// cachedCopy returns obj as the cache of example's type has it, or nil if that lacks it or cannot answer.
func cachedCopy(ctx context.Context, a *Applier, example, obj apply.Object) apply.Object {
	if cached, err := a.cluster.GetCached(ctx, example, types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}); err == nil {
		return cached
	}
	return nil
}

var errNotCached = errors.New("the cache lacks the object")

// cacheOf returns the cache for a call on obj, which then makes no request if cached shows that there is nothing to do.
func (a *Applier) cacheOf(obj, cached object.Object, kindName string) *memo.Cache {
	return &memo.Cache{
		Get: func(string) (object.Object, error) {
			if cached == nil {
				return nil, errNotCached
			}
			return encode.Convert(cached, obj, a.cluster.Scheme())
		},
		Table: &a.memo, MaxAge: memo.DefaultIdleTime, Sliding: true, Kind: kindName,
	}
}

func hasMark(obj apply.Object) bool { return obj.GetAnnotations()[mark.Key] != "" }
