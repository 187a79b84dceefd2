// Package write carries out what package plan decides: it creates an object, or runs the plan of an update until
// the server accepts it or no remedy is left.
package write

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Writer writes one object for one call.
type Writer struct {
	Server  *server.Server
	Manager ownership.Manager
	// Admit returns an error if the call may not act on a later state of the object.
	Admit func(object.Object) error
	// Pinned says that a write is right only for the very state that was read.
	// Other writes carry no resourceVersion, so that status updates cannot starve them.
	Pinned bool

	// Last is the latest state that the server has shown, other than the outcome. It is nil until one is found.
	Last *plan.Live
}

// Outcome is what a write has done.
type Outcome struct {
	Object    object.Object
	Changed   []string
	Changes   []fieldset.Change // with the values, a Secret's too
	Removed   ownership.Removed
	Overwrote []string
	Warning   string
}

// Changing returns the outcome of a write that made those changes, and returned obj.
func Changing(obj object.Object, changes []fieldset.Change) Outcome {
	return Outcome{Object: obj, Changed: fieldset.Paths(changes), Changes: changes}
}

// Observe decodes an object from the server, and makes it Last.
func (w *Writer) Observe(obj object.Object) (*plan.Live, error) {
	live, err := plan.NewLive(obj, w.Manager)
	if err != nil {
		return nil, err
	}
	w.Last = live
	w.Server.Redact(live.Content)
	return live, nil
}

// Create creates the desired object.
func (w *Writer) Create(ctx context.Context, desired plan.Desired) (object.Object, error) {
	for {
		created, err := w.CreateFrom(ctx, desired.BodyForCreate(), w.Pinned)
		var again bool
		if desired, again = desired.WithoutRefusedStructs(err); !again {
			return created, err
		}
	}
}

// CreateFrom creates body, and gives its fields to the manager.
func (w *Writer) CreateFrom(ctx context.Context, body map[string]any, onlyIfAbsent bool) (object.Object, error) {
	created, err := w.Server.Create(ctx, body, w.Manager.Name, onlyIfAbsent)
	if refusal.HasRepeatedKey(err) {
		if created, err = w.Server.Post(ctx, body, w.Manager.Replacer(), false); err == nil {
			return w.ownAsApplied(ctx, created, body)
		}
	}
	return created, err
}

// ResolveNulls keeps only those nulls of a custom resource that the server stores
// as data: in a free-form part, or in a nullable field. Any other null means "not
// set". The schema decides, so a dry run is asked, unless live has every null
// already. live may be nil. It reports whether it has changed desired.
func (w *Writer) ResolveNulls(ctx context.Context, desired *plan.Desired, live *plan.Live) (changed bool, _ error) {
	var content map[string]any
	if live != nil {
		content = live.Content
	}
	if object.IsBuiltInGroup(desired.GVK.Group) || !encode.HasNull(desired.Body, content) {
		return false, nil
	}
	stored := content
	if live == nil || fakes.FromRealServer(live.Object) {
		fresh, err := w.Server.PreviewCreate(ctx, desired.Body, content, w.Manager.Name)
		if err == nil {
			stored = fresh
		} else if !refusal.Is(err) {
			return false, err
		}
	}
	changed, desired.Body = encode.HasNull(desired.Body, stored), runtime.DeepCopyJSON(desired.Body)
	encode.DropNulls(desired.Body, stored)
	return changed, nil
}

// StrategicMergePatch sends patch as it is, and reports what it changed.
func StrategicMergePatch(ctx context.Context, c server.Client, name string, patch []byte, fieldManager string, dryRun bool) (none Outcome, _ error) {
	live, err := c.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return none, err
	}
	patched, err := c.Patch(ctx, name, types.StrategicMergePatchType, patch,
		metav1.PatchOptions{FieldManager: fieldManager, DryRun: server.DryRun(dryRun), FieldValidation: metav1.FieldValidationStrict})
	if err != nil {
		return none, refusal.RecognizeImmutable(err)
	}
	// A patch removes others' fields too, so every difference counts.
	before, err1 := plan.NewLive(live, ownership.Manager{Name: fieldManager})
	after, err2 := plan.NewLive(patched, before.Manager)
	if err := errors.Join(err1, err2); err != nil {
		return none, err
	}
	changes := fieldset.Changes(before.Content, after.Content, before.All().Union(after.All()), nil)
	return Outcome{Object: patched, Changed: fieldset.Diff(before.Content, after.Content, nil, nil), Overwrote: before.Overwritten(changes)}, nil
}

// maxRounds bounds an update. It takes one round, and one more for each other API
// version at which managedFields has an entry to adopt or to mend.
const maxRounds = 8

// Update makes live what desired says. Each round edits managedFields if it must, and then runs one plan.
func (w *Writer) Update(ctx context.Context, desired plan.Desired, live *plan.Live) (total Outcome, _ error) {
	var edits ownership.Edits
	if desired.ReplicasToKeep(live) > 0 {
		edits.Release = fieldset.Set{"f:spec": {"f:replicas": {}}} // an apply would reset the count to 1
	}
	for round := 1; ; round++ {
		entries, more, err := live.BeforeApply(desired.GVK, edits)
		if err == nil && entries != nil {
			live, err = w.SetEntries(ctx, live, entries)
		}
		var outcome Outcome
		if err == nil {
			outcome, err = w.run(ctx, desired, live, entries != nil && w.Server.DryRun)
		}
		switch {
		case refusal.NamesUnservedVersion(err) && !edits.Relabel:
			edits.Relabel = true
			continue
		case w.Server.IsObjectNotFound(err):
			return Outcome{}, refusal.Race(err)
		case err != nil:
			return Outcome{}, err
		}
		total.Changes = append(total.Changes, outcome.Changes...)
		slices.SortStableFunc(total.Changes, fieldset.ByPath)
		total.Object, total.Changed = outcome.Object, fieldset.Paths(total.Changes)
		for manager, paths := range outcome.Removed {
			total.Removed = total.Removed.Add(manager, paths...)
		}
		if !more || w.Server.DryRun || round >= maxRounds {
			return total, nil
		}
		if live, err = plan.NewLive(outcome.Object, w.Manager); err != nil {
			return Outcome{}, err
		}
	}
}

// run is the loop that changes an object's content. It sends a plan, and tries the remedy for each refusal.
func (w *Writer) run(ctx context.Context, desired plan.Desired, live *plan.Live, unseen bool) (Outcome, error) {
	var p *plan.Plan
	var tracked bool
	for {
		var err error
		if p == nil {
			if p, err = w.plan(ctx, desired, live); err != nil {
				return Outcome{}, err
			}
			p.Unseen, p.Tracked = unseen, tracked
		}
		outcome, refused := w.send(ctx, p)
		if refused == nil {
			return outcome, nil
		}
		switch p.Remedy(refused) {
		case plan.TrackFields:
			// An apply of nothing makes the server list the object's fields in managedFields.
			var obj object.Object
			if obj, err = w.Server.Apply(ctx, w.Identified(map[string]any{}, live.Object, live.Object.GetResourceVersion()), w.Manager.Name); err == nil {
				live, err = w.Observe(obj)
			}
			p, tracked = nil, true
		case plan.UsePatch:
			p.UsePatch()
		case plan.OmitEmptyStructs:
			desired, _ = desired.WithoutRefusedStructs(refused)
			p = nil
		case plan.Repair:
			err = w.repair(ctx, p, desired.ReplacementFor(live), refused)
		case plan.GiveUp:
			err = refused
		}
		if err != nil {
			return Outcome{}, err
		}
	}
}

// plan asks the server what a first install would give, where only that can tell a default from a webhook's value.
func (w *Writer) plan(ctx context.Context, desired plan.Desired, live *plan.Live) (*plan.Plan, error) {
	p, err := desired.Plan(live)
	if err != nil || !p.DoubtsAccount() || !fakes.FromRealServer(live.Object) {
		return p, err
	}
	fresh, err := w.Server.PreviewCreate(ctx, desired.ReplacementFor(live), live.Content, w.Manager.Name)
	if refusal.Is(err) {
		fresh, err = live.Content, nil // an object that is not valid alone says nothing about the account
	}
	p.KeepAccountOf(fresh)
	return p, err
}

func (w *Writer) send(ctx context.Context, p *plan.Plan) (Outcome, error) {
	switch p.Method() {
	case plan.Patch:
		return w.patch(ctx, p)
	case plan.Predict:
		return w.predict(ctx, p)
	}
	version := ""
	if w.Pinned {
		version = p.Live.Object.GetResourceVersion()
	}
	updated, err := w.Server.Apply(ctx, server.WithPreconditions(p.Body, p.Live.Object.GetUID(), version), w.Manager.Name)
	if err != nil {
		return Outcome{}, err
	}
	after, err := plan.NewLive(updated, w.Manager)
	ours, others := p.Live.Applied.Union(fieldset.Of(after.Entries, w.Manager.Wrote)), p.Live.Others().Union(after.Others())
	return Changing(updated, fieldset.Changes(p.Live.Content, after.Content, ours, others)), err
}
