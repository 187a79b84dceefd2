// Package decide says what becomes of an object that may be an owner's child. It makes no request.
package decide

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/owner"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
)

// Action is what to do with an object.
type Action int

// The actions.
const (
	Ignore Action = iota // it is not this controller's child
	Leave                // it stays as it is
	Detach               // it stays, and loses its reference to the owner, by which it would be collected
	Delete
)

// Messages explain the reasons for which a child stays.
var Messages = map[apply.Reason]string{
	apply.ReasonKept:           "kept",
	apply.ReasonTerminating:    "it is being deleted already",
	apply.ReasonKeepAnnotation: "it has a keep annotation",
	apply.ReasonHoldsData:      "it holds data; see Options.AllowDataLoss",
	apply.ReasonOrphaned:       "it was orphaned when its owner was deleted",
	apply.ReasonNotOwned:       "it may be another controller's, so it is left to the garbage collector; see Options.PreviousManagers",
	apply.ReasonNotServed:      "the server does not serve its kind",
}

// A Verdict is the decision on one object.
type Verdict struct {
	Action Action
	Reason apply.Reason // for Leave and Detach
	Ours   bool         // it has this controller's mark, or one of the previous managers made it
}

// Occasion says why an object is judged.
type Occasion int

// The occasions.
const (
	Pruned    Occasion = iota // the pass did not ask for it
	Kept                      // the pass asked to keep it
	Finalized                 // all the children are to go
)

// Policy has the options of children.Options that bear on a verdict.
type Policy struct {
	Manager          string
	PreviousManagers []string
	AllowDataLoss    bool
}

// Judge decides on obj, whose identity is id.
func (p Policy) Judge(o mark.Owner, state owner.State, id mark.ID, obj metav1.Object, occasion Occasion) Verdict {
	marked, err := mark.Relation{Owner: o, Child: id, Manager: p.Manager}.Judge(obj)
	// Earlier code did not set our label, so an unmarked object that has it is a copy of a child.
	if err != nil || !marked && obj.GetLabels()[mark.Key] == o.Label() {
		return Verdict{}
	}
	v := Verdict{Action: Leave, Reason: p.Protection(id.Kind, obj), Ours: marked || p.madeByPreviousManager(o, obj)}
	switch {
	case obj.GetDeletionTimestamp() != nil:
		v.Reason = apply.ReasonTerminating
	case v.Reason != "" && (v.Ours || occasion == Finalized): // once the owner goes, it is too late to ask whose data it is
		if slices.ContainsFunc(obj.GetOwnerReferences(), o.IsNamedBy) {
			v.Action = Detach
		}
	case !v.Ours:
		v.Reason = apply.ReasonNotOwned
	case isOrphan(o, state, obj):
		v.Reason = apply.ReasonOrphaned
	case occasion != Kept:
		v.Action = Delete
	}
	if occasion == Kept {
		v.Reason = apply.ReasonKept
	}
	return v
}

// Protection returns why obj must outlive its owner, or "" if it need not.
func (p Policy) Protection(kind schema.GroupKind, obj metav1.Object) apply.Reason {
	switch {
	case keep.IsMarked(obj):
		return apply.ReasonKeepAnnotation
	case !p.AllowDataLoss && keep.HoldsData(kind):
		return apply.ReasonHoldsData
	}
	return ""
}

// madeByPreviousManager goes by who wrote the reference to the owner, since others may have edited the object too.
func (p Policy) madeByPreviousManager(o mark.Owner, obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(p.PreviousManagers, entry.Manager) && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`k:{\"uid\":\"`+o.UID+`\"}`))
	})
}

// ShowsOrphaning reports whether a child has lost its reference to the owner, and has no other. To orphan children, the garbage
// collector first removes their references and then the owner's orphan finalizer. After that, this is the only sign of what the
// user asked for, and it speaks also for the children that never had a reference.
func ShowsOrphaning(o mark.Owner, obj metav1.Object) bool {
	return len(obj.GetOwnerReferences()) == 0 && o.CanControl(obj.GetNamespace()) && !mark.IsDetached(obj)
}

func isOrphan(o mark.Owner, state owner.State, obj metav1.Object) bool {
	if state.Orphaning || mark.IsDetached(obj) {
		return state.Orphaning
	}
	return state.Terminating && o.LacksReference(obj) ||
		state.Unknown && o.CanControl(obj.GetNamespace()) && metav1.GetControllerOfNoCopy(obj) == nil
}
