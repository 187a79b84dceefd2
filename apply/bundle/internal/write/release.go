package write

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/errlist"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// beginRelease works out which hooks are due. It returns the members in the order of
// an apply, and the release that the inventory must hold before the first is written.
func (w *Writer) beginRelease(ctx context.Context, members []*plan.Member) (_ []*plan.Member, release *inventory.Release, err error) {
	release = w.Inventory.Release
	unread := w.findKeys(ctx)
	secrets := plan.DigestSecrets(w.secrets, w.Keys)
	switch {
	case w.Inventory.IsNew || release != nil && !release.Done && release.Event == order.Install:
		w.event, err = w.installOrAdopt(ctx, members)
	case release == nil && w.Digest != "":
		w.event, err = w.upgradeIfChanged(ctx, members)
	case release == nil:
	case !release.Done || release.Digest != w.Digest:
		w.event = order.Upgrade
	case release.Secrets == "": // The last run had no key, or no Secrets.
		lasting := slices.DeleteFunc(slices.Clone(w.secrets), func(m *plan.Member) bool { return m.Hook != nil && m.Hook.DeleteOnSuccess })
		w.event, err = w.upgradeIfChanged(ctx, lasting)
	case secrets != release.Secrets:
		w.event, err = order.Upgrade, unread
	}
	if err != nil {
		return members, nil, err
	}
	if !w.hasHooks && w.event != order.Install { // An install is recorded, since the release that mends it may bring the first hook.
		w.event, release = "", nil
	}
	if members = plan.Schedule(members, w.event); w.event == "" {
		return members, release, nil
	}
	next := &inventory.Release{Event: w.event, Digest: w.Digest, Secrets: secrets}
	for _, m := range members {
		if !m.Runs() || m.HasOutcome() || release == nil || m.Hook.At(order.Upgrade) && cmp.Or(release.Secrets, secrets) != secrets {
			continue
		}
		if state := release.Hooks[m.RunID()]; state != "" {
			if next = next.With(m.RunID(), state); state == inventory.Succeeded {
				m.Skip(apply.ReasonNotDue, "it succeeded in an earlier attempt at this "+string(w.event))
			}
		}
	}
	return members, next, nil
}

// installOrAdopt looks for members that exist although no run of this install has made them. Then the application is installed
// already, and the hooks of an install would harm it. So it is upgraded, or refused before any hook if it may not be adopted.
func (w *Writer) installOrAdopt(ctx context.Context, members []*plan.Member) (order.Event, error) {
	if !w.hasHooks && !w.MayAdopt {
		return order.Install, nil
	}
	lives, errs := make([]*unstructured.Unstructured, len(members)), make([]error, len(members))
	w.Client.InParallel(len(members), func(i int) {
		m := members[i]
		if m.Mapping == nil || m.Stage == plan.Foundations { // These outlive an application.
			return
		}
		err := w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
			if lives[i], err = w.Client.Get(ctx, m.Resource, m.Namespace, m.Name); err != nil && m.CRD != nil && apierrors.IsNotFound(err) {
				return nil
			}
			return absence.Doubt(err)
		})
		if err != nil || lives[i] == nil || lives[i].GetDeletionTimestamp() != nil {
			lives[i] = nil
		} else if err = w.admit(m, lives[i]); m.Hook != nil && !m.Hook.At(order.Install) {
			err = nil
		}
		if err != nil && (w.hasHooks || ctx.Err() != nil || retry.IsTransient(err)) {
			errs[i] = m.Named("apply", err)
		} else if err != nil { // It fails alone, in its turn.
			lives[i] = nil
		}
	}, func(int) {})
	inUse := false
	for i, live := range lives {
		if live != nil && (w.Inventory.IsNew || !w.Inventory.Labels(live)) && (members[i].Hook == nil || members[i].Hook.At(order.Install)) {
			return order.Upgrade, errlist.Join(errs)
		}
		inUse = inUse || live != nil && (members[i].Hook == nil || plan.IsKept(live))
	}
	for i, m := range members { // A chart makes up a new password each time it is rendered.
		if inUse && lives[i] != nil && m.Is("Secret") && m.Hook != nil && !m.Hook.At(order.Upgrade) {
			m.Skip(apply.ReasonNotDue, "an earlier install wrote it, and members may use its values; delete it to have it written again")
		}
	}
	return order.Install, errlist.Join(errs)
}

// upgradeIfChanged is for members of which the inventory has no digest. It finds out by dry runs whether they have changed.
func (w *Writer) upgradeIfChanged(ctx context.Context, members []*plan.Member) (order.Event, error) {
	members = slices.DeleteFunc(slices.Clone(members), func(m *plan.Member) bool {
		return m.Mapping == nil || m.Hook != nil && !m.Hook.At(order.Upgrade)
	})
	w.list(ctx, members)
	changed, errs := make([]bool, len(members)), make([]error, len(members))
	w.Client.InParallel(len(members), func(i int) {
		done, err := w.predictChange(ctx, members[i])
		if err != nil && (ctx.Err() != nil || retry.IsTransient(err)) {
			errs[i] = members[i].Named("apply", err)
		}
		_, skipped := errors.AsType[skipError](err)
		changed[i] = !skipped && done.Action != apply.Unchanged
	}, func(int) {})
	if err := cmp.Or(errs...); err != nil || !slices.Contains(changed, true) {
		return "", err
	}
	return order.Upgrade, nil
}

// endRelease records that no hook is due any more.
func (w *Writer) endRelease(ctx context.Context) error {
	if w.event == "" {
		return nil
	}
	w.writeKeys(ctx)
	var done *inventory.Release
	if w.hasHooks {
		done = &inventory.Release{Event: w.event, Digest: w.Digest, Secrets: plan.DigestSecrets(w.secrets, w.Keys), Done: true}
	}
	return w.Inventory.SetRelease(ctx, inventory.Record{}, done)
}

// A new value in a Secret is an upgrade, and a live Secret that was edited or deleted cannot show whether a value is
// new. So the inventory holds a keyed digest of the Secrets. Each one's key is in a Secret of its own namespace.

// planKeys finds the Secrets whose change makes a hook due, and sets Keys.
func (w *Writer) planKeys(ctx context.Context, members []*plan.Member) (err error) {
	var keys []apply.Object
	value := map[string]map[string]string{}
	for _, m := range members {
		if w.Digest == "" || !m.Is("Secret") || m.Mapping == nil || m.Hook != nil && !m.Hook.At(order.Upgrade) {
			continue
		}
		if w.secrets = append(w.secrets, m); value[m.Namespace] == nil {
			value[m.Namespace] = map[string]string{plan.KeyField: rand.Text()}
			keys = append(keys, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: w.Inventory.Name.Name}, StringData: value[m.Namespace]})
		}
	}
	w.Keys, err = plan.Encode(keys, nil, func(apply.Object) apply.Options {
		return apply.Options{FieldManager: inventory.FieldManager, IfAbsent: []string{"data." + plan.KeyField}}
	})
	return cmp.Or(err, w.Resolve(ctx, w.Keys))
}

// findKeys fills in the Object of each key that exists. Applying the Secrets uses the same list, so it costs no request.
func (w *Writer) findKeys(ctx context.Context) (err error) {
	w.list(ctx, w.Keys)
	for _, key := range w.Keys {
		key.Object, err = w.Lister.Find(secretKind, key.Namespace, key.Name), cmp.Or(w.Lister.Listings[secretKind], &inventory.Listing{}).Err
	}
	return err
}

// writeKeys creates the keys for the Secrets that have had their turn. If the
// cluster does not allow a key, the run does without, and the next one compares by dry runs.
func (w *Writer) writeKeys(ctx context.Context) {
	for _, key := range w.Keys {
		pending := slices.ContainsFunc(w.secrets, func(m *plan.Member) bool { return m.Namespace == key.Namespace && !m.HasOutcome() })
		if w.event == "" || w.DryRun || pending || key.Object == nil && !w.Client.MayDelete(ctx, key.Resource, key.Namespace, key.Name) {
			continue
		}
		if w.Inventory.Add(ctx, plan.RecordOf([]*plan.Member{key})) == nil { // Its Secrets may all be hooks that were not due.
			w.applyMember(ctx, key)
		}
	}
}
