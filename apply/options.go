package apply

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply/internal/hook"
)

// Options configure [CreateOrUpdate], [CreateIfAbsent] and [UpdateStatus]. One value can
// serve all three, since an option that has nothing to do in a call is no error.
type Options struct {
	// FieldManager names the writer, and is required. The server records under it
	// which fields are yours, so keep it the same across your releases.
	FieldManager string

	// Scheme finds the kind of a custom type whose TypeMeta is empty. Built-in
	// types need none.
	Scheme runtime.ObjectTyper

	// IfHasLabels are labels that an existing object must carry, else the call
	// fails with ErrNotOwned. That holds against concurrent writers too. Put them
	// on the desired object as well, or the next call refuses what this one created.
	IfHasLabels labels.Set

	// Owner makes the object this owner's child, as package children does. It gets
	// a controller reference where one is allowed, and a mark that names the owner.
	// A kind that holds data, such as a claim, and an object with a keep annotation get
	// no reference, so that they outlive the owner.
	// The desired object must state its namespace, or none if it is cluster-scoped.
	//
	// An existing object is ErrNotOwned unless it has that mark, that reference, or
	// TakeOverLabels. While the owner is being deleted, nothing is created or taken
	// over: that is ErrTerminating.
	Owner metav1.Object

	// TakeOverLabels makes an existing object that carries all these labels the child of
	// Owner, unless it is another owner's. Use it for a child that earlier code made without
	// a controller reference, with labels that tell this owner's children from all others.
	TakeOverLabels labels.Set

	// NoBlockOwnerDeletion leaves blockOwnerDeletion out of the reference to Owner. To set it,
	// a program on OpenShift needs the verb update on the owner's finalizers. Without it,
	// a foreground delete of the owner does not wait for this object to go.
	NoBlockOwnerDeletion bool

	// Adopt names field managers whose fields become yours, such as
	// "kubectl-client-side-apply", or the name under which your program used
	// Create and Update. Whatever they set and you do not is removed or reset.
	Adopt []string

	// AdoptOnce is like Adopt, but only until FieldManager has first applied the object or, in
	// UpdateStatus, its status. What these managers write after that stays theirs. Use it for a
	// name that other programs share, as all kubebuilder programs share "manager".
	// A call that can leave no lasting record on the object adopts nothing: one that sets no
	// field, or a status of only conditions that are not keyed by type.
	AdoptOnce []string

	// Initial lists paths that are set at creation and then left alone, in the
	// notation of Result.Changed:
	//
	//	spec.replicas
	//	spec.template.spec.containers[name=app].resources
	//	metadata.annotations["example.com/token"]
	//
	// A path is an error unless the desired object sets it or its Go type has it.
	// So is a key that looks misspelt: neither the desired nor the live object has
	// it, and the desired one has a similar key or, in a Secret's data, any other.
	Initial []string

	// IfAbsent lists paths that are set only while the object lacks them, and
	// otherwise left alone. Unlike Initial it also fills in a field that a later
	// release adds, such as a second generated key of a Secret, or one that someone
	// has removed. In all else, such as its notation, it is like Initial.
	IfAbsent []string

	// Recreate deletes the object and creates it again when an immutable field
	// differs, once the server has accepted the new one in a dry run. Initial fields
	// keep their values, and so do the fields that other writers had set. A
	// workload's pods go with the old object, except a StatefulSet's; any other
	// kind's dependents stay. A kind that holds data, such as a
	// PersistentVolumeClaim, is never recreated.
	//
	// If the old object has values to keep, it is first backed up in a Secret, from
	// which the next call finishes the job if the process is killed. That needs the
	// verbs get, create, patch and delete on Secrets, and a client that reaches them,
	// which one from [Dynamic] does not. Without these, nothing is deleted.
	//
	// Once the delete may have been sent, the call goes on until it has created the
	// new object or put the old one back, even if its context ends. That takes at
	// most two minutes. If neither is possible, the error is a [LostError].
	Recreate bool

	// GrowClaims lets the size in a StatefulSet's claim templates grow. The set's
	// claims grow, those left from a scale-down too, and the set is replaced without
	// restarting a pod. A change that the claims cannot follow, such as a smaller
	// size, is refused before the first write. It needs list and patch on
	// claims, and what Recreate needs for its backup. Other kinds ignore it.
	// See docs/statefulsets.md.
	GrowClaims bool

	// FailOnConflict returns a Conflict error, naming the field and its manager,
	// where another manager has set a different value. By default the field is
	// taken over, which is what repairs drift.
	FailOnConflict bool

	// DryRun asks the server what would happen, and changes nothing.
	// client-go's fake clientsets ignore dry runs: on them the write happens.
	DryRun bool

	// Diff fills in Result.Diff. With DryRun it shows what a call would change.
	Diff bool

	internalOptions
}

// internalOptions carries what packages children and bundle add to a call.
type internalOptions = hook.Slot
