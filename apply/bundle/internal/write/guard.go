package write

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// A guard is a webhook configuration, an admission policy, its binding, or a quota. It
// goes only once those that may succeed it are in force, so that what both forbid is never admitted.

// applySuccessors puts in force the members that may take over from the guard b, which has refused to let blocked be written.
func (u *unblocker) applySuccessors(ctx context.Context, b *blocker, blocked *plan.Member, refusal string) error {
	var successors []*plan.Member
	for _, m := range u.members {
		if m.Mapping == nil || m.Key() == b.Key() || !maySucceed(m.Desired, b.Listed, blocked.Resource.Resource, refusal) {
			continue
		}
		if successors = append(successors, m); !m.GoesWith(&blocked.Step) { // Otherwise it is being written now.
			m.Early = true
			if u.applyMember(ctx, m); m.Err != nil {
				return fmt.Errorf("%s, which may take its place, has failed", m.Describe())
			}
		}
	}
	return u.awaitInForce(ctx, &b.Step, successors)
}

// awaitSuccessorsOfLeaving comes before a prune.
func (u *unblocker) awaitSuccessorsOfLeaving(ctx context.Context) error {
	if !u.MayPrune || u.Lister.ListAll(ctx) != nil { // The prune uses the same lists, and reports their errors.
		return nil
	}
	for _, listing := range u.Lister.Listings {
		for _, live := range listing.Objects {
			old := plan.StepOf(live, listing.Mapping.Resource)
			if u.wanted[old.Key()] != nil || !isLikeGuard(live, live) || !u.Inventory.Owns(live) || plan.IsKept(live) {
				continue
			}
			successors := slices.DeleteFunc(slices.Clone(u.members), func(m *plan.Member) bool { return m.Object == nil || !isLikeGuard(m.Desired, live) })
			if err := u.awaitInForce(ctx, &old, successors); err != nil {
				return fmt.Errorf("nothing is pruned, since %s is leaving the set, but %w", old.Describe(), err)
			}
		}
	}
	return nil
}

// awaitInForce returns once the server enforces the successors of old. After one failure, the run tries no further proof.
func (u *unblocker) awaitInForce(ctx context.Context, old *plan.Step, successors []*plan.Member) error {
	if u.DryRun || !fakes.RunsControllers(old.Listed) || len(successors) == 0 {
		return nil
	}
	if u.unproven == nil {
		u.unproven = u.prove(ctx, old, successors)
	}
	if u.unproven != nil { // It is not wrapped, lest the caller take it for the cause of its own refusal.
		return errors.Join(errors.New("a guard that may take its place was not seen in force: "+u.unproven.Error()), ctx.Err())
	}
	return nil
}

// prove waits for a quota's status, and for a probe of any other kind. Where no probe is possible, it gives the server time instead.
func (u *unblocker) prove(ctx context.Context, old *plan.Step, successors []*plan.Member) error {
	toProbe := sets.New[schema.GroupVersionKind]()
	for _, m := range successors {
		// The server loads the changes to one kind in their order, and a webhook needs no second kind.
		if u.inForce.Has(m) || m.Kind() == old.Kind() && strings.HasSuffix(m.GVK.Kind, "WebhookConfiguration") {
			continue
		}
		if err := u.awaitStored(ctx, old, m); err != nil {
			return m.Named("read", err)
		}
		if u.inForce.Insert(m); !m.Is(quotaKind) {
			toProbe.Insert(m.GVK.GroupVersion().WithKind(strings.TrimSuffix(m.GVK.Kind, "Binding")))
		}
	}
	for kind := range toProbe {
		if proven, err := u.probe(ctx, kind); err != nil || !proven && !retry.Sleep(ctx, 2*admissionLag) {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

// awaitStored waits until m exists. A quota has no effect until its controller has counted, so it waits for that too, if old has an effect.
func (u *unblocker) awaitStored(ctx context.Context, old *plan.Step, m *plan.Member) error {
	hard := func(quota *unstructured.Unstructured, part string) string {
		limits, _, _ := unstructured.NestedStringMap(quota.Object, part, "hard")
		return fmt.Sprint(limits)
	}
	return u.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		switch live, err := u.Client.Get(ctx, m.Resource, m.Namespace, m.Name); {
		case err == nil && live == nil:
			return retry.Transient(errors.New("it does not exist"))
		case err != nil || hard(live, "spec") == hard(live, "status"):
			return err
		}
		before, err := u.Client.Get(ctx, old.Resource, old.Namespace, old.Name)
		if before != nil && hard(before, "status") != "map[]" {
			return retry.Transient(errors.New("its status does not show its limits"))
		}
		return err
	})
}

// probes has, by the kind of a successor, the kinds and content of a guard that refuses only a ConfigMap with the label NAME.
var probes = map[string]map[string]string{
	"ValidatingWebhookConfiguration": {"ValidatingWebhookConfiguration": probeWebhook},
	"MutatingWebhookConfiguration":   {"MutatingWebhookConfiguration": probeWebhook},
	"ValidatingAdmissionPolicy": {
		"ValidatingAdmissionPolicy":        `{"spec": {"validations": [{"expression": "false"}], "matchConstraints": {` + probeSelector + `, "resourceRules": ` + probeRules + `}}}`,
		"ValidatingAdmissionPolicyBinding": `{"spec": {"policyName": "NAME", "validationActions": ["Deny"]}}`,
	},
}

const (
	probeSelector = `"objectSelector": {"matchLabels": {"NAME": ""}}`
	probeRules    = `[{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}]`
	probeWebhook  = `{"webhooks": [{"name": "NAME.oarlock-go.github.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
		"clientConfig": {"service": {"namespace": "default", "name": "NAME"}}, ` + probeSelector + `, "rules": ` + probeRules + `}]}`
)

// probe proves that the server has loaded the earlier writes to guards of one kind. Those need not refuse anything that the run writes, so
// probe creates a guard of its own, and waits until that refuses a dry run. It reports false if the cluster does not allow such a proof.
func (w *Writer) probe(ctx context.Context, successor schema.GroupVersionKind) (proven bool, err error) {
	name, parts := "oarlock-probe-"+strings.ToLower(rand.Text()), probes[successor.Kind]
	if parts == nil {
		return false, nil
	}
	for kind, content := range parts {
		part, gvk := &unstructured.Unstructured{}, successor.GroupVersion().WithKind(kind)
		_ = json.Unmarshal([]byte(strings.ReplaceAll(content, "NAME", name)), &part.Object) // It is a constant.
		part.SetGroupVersionKind(gvk)
		part.SetName(name)
		part.SetLabels(map[string]string{inventory.PartOfLabel: w.Inventory.ID})
		resource, _ := meta.UnsafeGuessKindToResource(gvk)
		// If the process is killed, the next run prunes the probe, but only if its kind is recorded.
		if !w.Inventory.Kinds.Has(gvk.GroupKind()) || !w.Client.MayDelete(ctx, resource, "", name) {
			return false, nil
		}
		defer func() {
			_ = inventory.EvenIfCancelled(ctx, func(ctx context.Context) error {
				return w.Client.Resource(resource).Delete(ctx, name, metav1.DeleteOptions{})
			})
		}()
		if err := w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
			_, err := w.Client.Resource(resource).Apply(ctx, name, part, metav1.ApplyOptions{FieldManager: inventory.FieldManager})
			return err
		}); err != nil {
			return false, ctx.Err()
		}
	}
	trial := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}}
	trial.SetName(w.Inventory.Name.Name)
	trial.SetLabels(map[string]string{name: ""})
	err = w.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		_, err := w.Client.Resource(inventory.Resource).Namespace(w.Inventory.Name.Namespace).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		switch proven = err != nil && strings.Contains(err.Error(), name); {
		case err == nil || apierrors.IsAlreadyExists(err):
			return retry.Transient(errors.New("the server does not yet enforce " + name + ", which was written after it"))
		case retry.IsTransient(err) && !webhookRefusal.MatchString(err.Error()):
			return err
		}
		return nil // The probe has refused it, or another guard has, whose answer would always hide the probe's.
	})
	return proven, err
}
