package children

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/internal/engine"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
)

// Apply is apply.CreateOrUpdate for a child of the Set's owner. The child needs
// a name and, unless it is cluster-scoped, a namespace. It is not changed. The Set
// fills in opts.FieldManager, Scheme and Owner. T may be an interface, such as client.Object.
//
// An object of that name that is not the owner's is apply.ErrNotOwned. To take over one
// that earlier code made without a controller reference, name its labels in opts.IfHasLabels.
// An owner that is being deleted, or has gone, gets no new child: that is apply.ErrTerminating.
//
// After any error, Prune refuses to delete anything. If the server does not serve the
// kind, meta.IsNoMatchError holds. To go on without such a child, pass it to [Set.Keep].
func Apply[T apply.Object](ctx context.Context, s *Set, child T, opts apply.Options) (result apply.Result[T], err error) {
	if err := s.check(); err != nil {
		return result, fmt.Errorf("apply a child: %w", err)
	}
	k, gvk, err := s.kindOf(child)
	if err != nil {
		err = fmt.Errorf("apply a child: %w", err)
		s.reject(err)
		return result, err
	}

	entry := Entry{GroupVersionKind: gvk, Name: child.GetName()}
	entry.Namespace, err = k.NamespaceOf(ctx, gvk, child)
	if err == nil {
		err = s.fillIn(&opts)
	}
	if err != nil {
		err = fmt.Errorf("apply %s: %w", entry.id().Describe(), err)
	} else {
		result, err = write(ctx, s, k, entry, child, opts)
	}

	var notServed error
	switch {
	case err == nil:
		k.SetServed(gvk)
		entry.Action, entry.Changed, entry.Object = result.Action, result.Changed, result.Object
	case k.IsNotServed(err):
		if !meta.IsNoMatchError(err) { // the definition went after the mapper had seen it
			err = fmt.Errorf("%w: %w", err, &meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}})
		}
		entry.Action, entry.Reason, notServed = apply.Skipped, reasonNotServed, err
	default:
		entry.Err = err
	}
	s.record(entry, opts.DryRun)
	s.recordServed(mark.ID{Kind: gvk.GroupKind(), Namespace: child.GetNamespace(), Name: child.GetName()}, notServed)
	return result, err
}

// fillIn completes opts for a child.
func (s *Set) fillIn(opts *apply.Options) error {
	if opts.Owner != nil {
		return errors.New("the Set has its owner, so Options.Owner cannot apply")
	}
	opts.Owner = s.ownerObject
	return s.fillInWriter(opts)
}

func (s *Set) fillInWriter(opts *apply.Options) error {
	if opts.FieldManager != "" && opts.FieldManager != s.applier.manager {
		return fmt.Errorf("the Set writes as %q, so the field manager %q cannot apply", s.applier.manager, opts.FieldManager)
	}
	opts.FieldManager, opts.Scheme = s.applier.manager, s.applier.cluster.Scheme()
	return nil
}

// write applies child as the object that entry names.
func write[T apply.Object](ctx context.Context, s *Set, k *find.Kind, entry Entry, child T, opts apply.Options) (apply.Result[T], error) {
	if entry.Namespace != child.GetNamespace() {
		child = shallowCopy(child)
		child.SetNamespace(entry.Namespace)
	}
	var cached apply.Object
	client := cachedClient(ctx, s.applier, k.CachedAs(entry.GroupVersionKind, child), child, k.Name, &cached)
	result, err := apply.CreateOrUpdate(ctx, engine.WithHook(client, engine.Hook[T]{
		Admit: func(live T, found bool) error {
			if found && (s.owner.Controls(live) || !s.owner.CanControl(entry.Namespace) && hasMark(live)) {
				return nil
			}
			return s.admitNewChild(ctx)
		},
		MayRecreate: func(live T) bool {
			// The engine refuses the built-in kinds that hold data, and says why.
			protected := keep.IsMarked(live) || keep.IsMarked(child) || isSnapshot(k.GVK.GroupKind()) && !s.applier.allowDataLoss
			return !protected && s.admitNewChild(ctx) == nil
		},
	}), child, opts)

	// A later pass must be able to prune the child, even if the cache still lacks it then.
	switch {
	case opts.DryRun || errors.Is(err, apply.ErrNotOwned) || meta.IsNoMatchError(err):
	case err != nil:
		s.applier.unseen.Add(s.owner.ID, entry.id(), nil) // the write may have landed
	case cached == nil || result.Action != apply.Unchanged || cached.GetUID() != result.Object.GetUID() || !hasMark(cached):
		s.applier.unseen.Add(s.owner.ID, entry.id(), result.Object)
	}
	return result, err
}

// cachedClient returns a client for obj that reads the cache of example's type, and leaves in cached what that held.
func cachedClient[T apply.Object](ctx context.Context, a *Applier, example apply.Object, obj T, kindName string, cached *apply.Object) *memo.Client[T] {
	return &memo.Client[T]{
		Client: engine.As[T](a.cluster.Client(obj, obj.GetNamespace())),
		FromCache: func(name string) (none T, _ error) {
			found, err := a.cluster.GetCached(ctx, example, types.NamespacedName{Namespace: obj.GetNamespace(), Name: name})
			if err != nil {
				return none, err
			}
			*cached = found
			return engine.Convert(found, obj, a.cluster.Scheme())
		},
		Table: &a.memo, MaxAge: memo.DefaultIdleTime, TrustCache: true, Kind: kindName,
	}
}

func hasMark(obj apply.Object) bool { return obj.GetAnnotations()[mark.Key] != "" }

// shallowCopy returns a copy of obj whose name, namespace and UID may be set. Unlike
// DeepCopyObject, it does not panic on the ints that people put into unstructured objects.
func shallowCopy[T apply.Object](obj T) T {
	value := reflect.New(reflect.TypeOf(obj).Elem())
	value.Elem().Set(reflect.ValueOf(obj).Elem())
	clone := value.Interface().(T)
	if u, ok := any(clone).(runtime.Unstructured); ok {
		content := maps.Clone(u.UnstructuredContent())
		if metadata, ok := content["metadata"].(map[string]any); ok {
			content["metadata"] = maps.Clone(metadata)
		}
		u.SetUnstructuredContent(content)
	}
	return clone
}
