package write

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// A guard is a webhook configuration, an admission policy, its binding, or a quota. It
// goes only once those that may succeed it are in force, so that what both forbid is never admitted.

// settled is the age from which a guard that an earlier run wrote needs no proof.
const settled = time.Minute

// applySuccessors puts in force the members that may take over from the guard b, which has refused to let blocked be written.
func (u *unblocker) applySuccessors(ctx context.Context, b *blocker, blocked *plan.Member, refusal string) error {
	successors := map[*plan.Member]bool{}
	for _, m := range u.members {
		if m.Mapping == nil || m.Key() == b.Key() || !maySucceed(m.Desired, b.Listed, blocked.Resource.Resource, refusal) {
			continue
		}
		if successors[m] = true; !m.GoesWith(&blocked.Step) { // Otherwise it is being written now.
			m.Early = true
			if u.applyMember(ctx, m); m.Err != nil {
				return fmt.Errorf("%s, which may take its place, has failed", m.Describe())
			}
			successors[m] = m.Wrote()
		}
	}
	return u.awaitInForce(ctx, &b.Step, successors)
}

// awaitSuccessorsOfLeaving comes before a prune.
func (u *unblocker) awaitSuccessorsOfLeaving(ctx context.Context) error {
	if !u.MayPrune || u.Lister.ListAll(ctx) != nil { // The prune uses the same lists, and reports their errors.
		return nil
	}
	for _, kind := range blockerKinds {
		listing := u.Lister.Listings[schema.GroupKind{Group: kind.group, Kind: kind.kind}]
		if listing == nil || kind.servesTraffic {
			continue
		}
		for _, live := range listing.Objects {
			old, successors := plan.StepOf(live, listing.Mapping.Resource), map[*plan.Member]bool{}
			if u.wanted[old.Key()] != nil || !u.Inventory.Owns(live) || plan.IsKept(live) {
				continue
			}
			for _, m := range u.members {
				if m.Object != nil && isLikeGuard(m.Desired, live) {
					successors[m] = m.Wrote()
				}
			}
			if err := u.awaitInForce(ctx, &old, successors); err != nil {
				return fmt.Errorf("nothing is pruned, since %s is leaving the set, but %w", old.Describe(), err)
			}
		}
	}
	return nil
}

// awaitInForce returns once the server enforces the successors of old. The map says which of them this run writes.
func (u *unblocker) awaitInForce(ctx context.Context, old *plan.Step, successors map[*plan.Member]bool) error {
	if u.DryRun || !fakes.RunsControllers(old.Listed) || len(successors) == 0 {
		return nil
	}
	if u.unproven != nil {
		return u.unproven
	}
	fail := func(m *plan.Member, err error) error {
		u.unproven = fmt.Errorf("%s, which may take its place, was not seen in force: %s", m.Describe(), err.Error())
		return errors.Join(u.unproven, ctx.Err()) // err is not wrapped, lest the caller take it for the cause of its own refusal.
	}
	toProbe := map[string][]*plan.Member{}
	for m, written := range successors {
		// The server loads the changes to one kind in their order, and a webhook needs no second kind.
		if u.inForce.Has(m) || m.Kind() == old.Kind() && strings.HasSuffix(m.GVK.Kind, "WebhookConfiguration") {
			continue
		}
		live, err := u.awaitStored(ctx, old, m)
		if err != nil {
			return fail(m, err)
		}
		isRecent := func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Time != nil && time.Since(entry.Time.Time) < settled
		}
		if kind := strings.TrimSuffix(m.GVK.Kind, "Binding"); probes[kind] != nil && (written || slices.ContainsFunc(live.GetManagedFields(), isRecent)) {
			toProbe[kind] = append(toProbe[kind], m)
		}
	}
	for kind, members := range toProbe {
		if err := u.probe(ctx, members[0].GVK.GroupVersion(), probes[kind]); err != nil {
			return fail(members[0], err)
		}
		u.inForce.Insert(members...)
	}
	return nil
}

// awaitStored returns m's live object. A quota has no effect until its controller has counted, so it waits for that, if old has an effect.
func (u *unblocker) awaitStored(ctx context.Context, old *plan.Step, m *plan.Member) (live *unstructured.Unstructured, err error) {
	hard := func(quota *unstructured.Unstructured, part string) string {
		limits, _, _ := unstructured.NestedStringMap(quota.Object, part, "hard")
		return fmt.Sprint(limits)
	}
	err = u.Client.Budget.DoWithContext(ctx, func(ctx context.Context) (err error) {
		switch live, err = u.Client.Get(ctx, m.Resource, m.Namespace, m.Name); {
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
	return live, err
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

// probe proves that the server has loaded the earlier writes to the kinds of parts. A successor need not refuse anything that the run
// writes, so probe creates a guard of its own, and waits until that refuses a dry run. If the process is killed, the next run prunes it.
func (u *unblocker) probe(ctx context.Context, version schema.GroupVersion, parts map[string]string) error {
	name := "oarlock-probe-" + strings.ToLower(rand.Text())
	for kind, content := range parts {
		part := &unstructured.Unstructured{}
		_ = json.Unmarshal([]byte(strings.ReplaceAll(content, "NAME", name)), &part.Object) // It is a constant.
		part.SetGroupVersionKind(version.WithKind(kind))
		part.SetName(name)
		part.SetLabels(map[string]string{inventory.PartOfLabel: u.Inventory.ID})
		resource, _ := meta.UnsafeGuessKindToResource(part.GroupVersionKind())
		client := u.Client.Resource(resource)
		defer func() {
			_ = inventory.EvenIfCancelled(ctx, func(ctx context.Context) error { return client.Delete(ctx, name, metav1.DeleteOptions{}) })
		}()
		if err := u.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
			_, err := client.Apply(ctx, name, part, metav1.ApplyOptions{FieldManager: inventory.FieldManager})
			return err
		}); err != nil {
			return err
		}
	}
	trial := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap"}}
	trial.SetName(u.Inventory.Name.Name)
	trial.SetLabels(map[string]string{name: ""})
	return u.Client.Budget.DoWithContext(ctx, func(ctx context.Context) error {
		_, err := u.Client.Resource(inventory.Resource).Namespace(u.Inventory.Name.Namespace).Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), name) {
			return nil
		}
		return retry.Transient(fmt.Errorf("the guard %s, which was written after it, has not refused a dry run, whose answer was: %v", name, err)) //nolint:errorlint // It may be nil.
	})
}
