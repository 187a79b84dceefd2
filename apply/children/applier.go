package children

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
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

	// AllowDataLoss lets Prune and Delete remove the kinds that hold data: claims, volumes,
	// snapshots, Namespaces and CustomResourceDefinitions. By default they are Skipped.
	// It also lets apply.Options.Recreate replace a snapshot.
	// Garbage collection still takes such a child with its owner, if it has the controller reference.
	AllowDataLoss bool
}

// An Applier holds what one controller remembers between reconciles. It is safe for concurrent use.
type Applier struct {
	cluster       apply.Cluster
	manager       string
	allowDataLoss bool
	kinds         []*find.Kind
	byKind        map[schema.GroupKind]*find.Kind
	memo          memo.Table
	unseen        find.Unseen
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
	}
	a := &Applier{cluster: c, manager: opts.FieldManager, allowDataLoss: opts.AllowDataLoss, byKind: map[schema.GroupKind]*find.Kind{}}
	for i, example := range opts.Kinds {
		gvk, err := kindOfPointer(example, c.Scheme())
		if err != nil {
			return nil, fmt.Errorf("entry %d of Options.Kinds: %w", i, err)
		}
		if a.byKind[gvk.GroupKind()] == nil {
			k := find.NewKind(c, gvk, example)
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
	s := &Set{applier: a, ownerObject: owner, entries: make([]Entry, 0, len(a.kinds))}
	if s.owner, s.err = mark.NewOwner(owner, a.cluster.Scheme()); s.err == nil {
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
