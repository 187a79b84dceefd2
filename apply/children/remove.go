package children

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/decide"
	"github.com/oarlock-go/oarlock/apply/children/internal/find"
	"github.com/oarlock-go/oarlock/apply/children/internal/owner"
	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
	"github.com/oarlock-go/oarlock/apply/internal/memo"
	"github.com/oarlock-go/oarlock/apply/internal/server"
)

// settle decides on one object, and carries that out. It acts only on the object
// as just read from the server, and each write is conditional on that very state.
func (p *pruning) settle(ctx context.Context, k *find.Kind, child find.Child, occasion decide.Occasion) (decide.Verdict, apply.Object, error) {
	a, o := p.set.applier, &p.set.owner
	judge := func(state owner.State, obj apply.Object) decide.Verdict {
		state.Orphaning = state.Orphaning || p.orphaned && (state.Terminating || state.Unknown)
		return a.policy.Judge(o.Owner, state, child.ID, obj, occasion)
	}
	// A child that stays is reported in every pass, so the listed copy must settle that without a request.
	if child.Object != nil {
		verdict := judge(owner.StateOf(o.Object), child.Object)
		if verdict.Action == decide.Ignore || verdict.Action == decide.Leave && (verdict.Ours || a.isKnownAsOthers(child.Object)) {
			return verdict, child.Object, nil
		}
	}

	var verdict decide.Verdict
	var ownerErr error
	outcome, err := deletion.If(ctx, a.cluster.Client(k.Example, child.Namespace), child.Name, func(live apply.Object) bool {
		verdict = judge(owner.StateOf(o.Object), live)
		if verdict.Action == decide.Delete || verdict.Action == decide.Detach {
			var state owner.State
			state, ownerErr = p.currentOwner(ctx)
			verdict = judge(state, live)
		}
		return ownerErr == nil && verdict.Action == decide.Delete
	}, metav1.DeleteOptions{DryRun: server.DryRun(p.dryRun)})
	live := outcome.Last
	switch err = cmp.Or(err, ownerErr); {
	case err != nil || !outcome.Found:
		verdict = decide.Verdict{}
	case verdict.Action == decide.Detach:
		live, err = p.set.patchReference(ctx, child.ID, live, p.set.detachment(child.ID, live, verdict.Ours), p.dryRun)
		if detached := entryOf(k, child); err == nil {
			detached.Action, detached.Changed = apply.Updated, []string{"metadata.ownerReferences"}
			p.set.observe(ctx, detached, p.dryRun)
		}
	case verdict.Action == decide.Delete && !p.dryRun:
		klog.FromContext(ctx).V(2).Info("Deleted", "kind", k.GVK.Kind, "object", klog.KObj(live))
	}
	if !p.dryRun && verdict.Action != decide.Leave {
		a.memo.Invalidate(memo.Key{Kind: k.Name, Namespace: child.Namespace, Name: child.Name}) // the cache may go on showing the old state
	}
	switch absent, err := find.KindIsAbsent(ctx, a.cluster, k.GVK, err); {
	case absent:
		a.unseen.Remove(o.ID, child.ID)
		return decide.Verdict{}, nil, nil
	case err != nil:
		return verdict, nil, err
	case verdict.Action == decide.Leave || verdict.Action == decide.Detach:
		a.unseen.Add(o.ID, child.ID, live) // later passes read the server until the cache shows this state
		if !verdict.Ours {
			a.madeByOthers.Set(live.GetUID(), nil, memo.DefaultIdleTime)
		}
	case verdict.Action == decide.Ignore || !p.dryRun:
		a.unseen.Remove(o.ID, child.ID)
	}
	return verdict, live, nil
}

// currentOwner reads the owner before the call's first write, and fails if the pass may not write.
func (p *pruning) currentOwner(ctx context.Context) (owner.State, error) {
	state, err := p.set.owner.ReadToDelete(ctx, !p.readOwner)
	if err != nil {
		return state, err
	}
	p.readOwner = true
	if p.occasion == decide.Finalized && state.Terminating {
		state.Outdated = false // whatever the owner asked for, all its children go
	}
	return state, p.set.owner.Err(state)
}

// isKnownAsOthers reports whether none of the previous managers can have made an unmarked
// object. A cache may lack the managedFields that would tell, so the server is asked once in two days.
func (a *Applier) isKnownAsOthers(obj apply.Object) bool {
	if len(a.policy.PreviousManagers) == 0 {
		return true
	}
	_, known := a.madeByOthers.Get(obj.GetUID())
	return known && obj.GetUID() != ""
}

// detachment returns the metadata that removes live's references to the owner, whoever wrote them.
// If the child is ours, it gets the mark in their place.
func (s *Set) detachment(id mark.ID, live apply.Object, ours bool) map[string]any {
	metadata := map[string]any{"ownerReferences": nil}
	if others := slices.DeleteFunc(slices.Clone(live.GetOwnerReferences()), s.owner.IsNamedBy); len(others) > 0 {
		metadata["ownerReferences"] = others
	}
	if ours {
		metadata["labels"] = map[string]string{mark.Key: s.owner.Label()}
		metadata["annotations"] = map[string]string{
			mark.Key: mark.Mark{Owner: s.owner.ID, Child: id, Manager: s.applier.policy.Manager}.String(), mark.DetachedKey: mark.DetachedValue,
		}
	}
	return metadata
}

// patchReference merges metadata into a child, provided that it is still in the state live.
func (s *Set) patchReference(ctx context.Context, id mark.ID, live apply.Object, metadata map[string]any, dryRun bool) (apply.Object, error) {
	if dryRun {
		return live, nil
	}
	target := server.Server{Client: server.Untyped(s.applier.cluster.Client(live, id.Namespace)), Like: live}
	patched, err := target.PatchMetadata(ctx, live, metadata, s.applier.policy.Manager)
	if err == nil {
		klog.FromContext(ctx).V(2).Info("Changed the owner reference", "kind", id.Kind.Kind, "object", klog.KObj(live), "detached", mark.IsDetached(patched))
	}
	return patched, err
}
