package plan

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/internal/errlist"
	"github.com/oarlock-go/oarlock/internal/object"
)

// SetWaves reads each member's wave. Argo CD's waves count if the caller awaits them, or if a Sync hook has its place among them.
func SetWaves(members []*Member, awaits bool) error {
	argo := awaits || slices.ContainsFunc(members, func(m *Member) bool {
		return m.Hook != nil && slices.Contains(m.Hook.Phases[order.Install], order.Main)
	})
	var errs []error
	for _, m := range members {
		annotations := m.Desired.GetAnnotations()
		err := m.Hook.Check()
		switch _, ours := annotations[order.WaveAnnotation]; {
		case err != nil || m.HasOutcome():
		case ours && !awaits:
			err = fmt.Errorf("the annotation %s needs the option Await", order.WaveAnnotation)
		case m.Hook != nil && m.Is("Workflow.argoproj.io"):
			err = fmt.Errorf("%w: a Workflow cannot be run as a hook: use a Job", errors.ErrUnsupported)
		default:
			m.Wave, err = order.WaveOf(annotations, m.Hook, argo)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("apply %s: %w", m.Describe(), err))
		}
	}
	return errlist.Join(errs)
}

// SetDigests gives each hook its Digest, and returns the set's, which is empty if no hook is for an upgrade.
// It must come before Resolve, which changes only the members whose kinds are served by then.
func SetDigests(members []*Member) (set string) {
	if slices.ContainsFunc(members, func(m *Member) bool { return m.Hook.At(order.Upgrade) }) {
		var all []string
		for _, m := range members {
			if m.Hook == nil || m.Hook.At(order.Upgrade) {
				all = append(all, m.digest())
			}
		}
		set = hash(slices.Sorted(slices.Values(all)))
	}
	for _, m := range members {
		if m.Hook.At(order.Upgrade) {
			m.Digest = hash(m.digest() + set)
		} else if m.Runs() {
			m.Digest = m.digest() // What it did for an install stays done when the rest of the set is mended.
		}
	}
	return set
}

// digest has only the name of a Secret, since whoever may read the inventory could try passwords against it.
func (m *Member) digest() string {
	if m.Is("Secret") {
		return hash(m.Describe())
	}
	return hash(m.content())
}

// KeyField holds the key in a key's Secret. Clusters store it.
const KeyField = "key-v1"

// DigestSecrets is a digest of the Secrets' content, against which nobody can try a password without
// the live key of its namespace. It is empty if a key is missing, or none is needed.
func DigestSecrets(secrets, keys []*Member) string {
	var all []string
	for _, m := range secrets {
		key := keys[slices.IndexFunc(keys, func(key *Member) bool { return key.Namespace == m.Namespace })].Object
		if key == nil || cluster.StringAt(key.Object, "data", KeyField) == "" {
			return ""
		}
		mac := hmac.New(sha256.New, []byte(cluster.StringAt(key.Object, "data", KeyField)))
		mac.Write([]byte(hash(m.content())))
		all = append(all, fmt.Sprintf("%x", mac.Sum(nil)))
	}
	if len(all) == 0 {
		return ""
	}
	return hash(slices.Sorted(slices.Values(all)))
}

// content leaves out the values that may be generated anew for each run.
func (m *Member) content() map[string]any {
	content := m.Desired.DeepCopy().Object
	for _, text := range slices.Concat(m.Options.Initial, m.Options.IfAbsent) {
		if rest, ok := strings.CutPrefix(text, "stringData"); ok && m.Is("Secret") { // Encode has moved it.
			text = "data" + rest
		}
		if path, err := fieldset.ParsePath(text); err == nil { // Applying the member reports a bad one.
			path.Remove(content)
		}
	}
	return content
}

func hash(value any) string {
	data, _ := json.Marshal(value) // Applying the member reports a value that does not encode.
	return fmt.Sprintf("%.16x", sha256.Sum256(data))
}

// RunID names one run of a hook in the inventory.
func (m *Member) RunID() string { return fmt.Sprintf("%s.%d", m.Digest, m.Wave.Phase-order.Pre) }

// Schedule skips the hooks that are not due at event, and returns the members in the order of an apply.
// A Job or Pod that is a hook of several phases is there once for each.
func Schedule(members []*Member, event order.Event) []*Member {
	members = slices.Clone(members)
	for _, m := range members {
		switch {
		case m.Hook.At(event):
			m.Wave.Phase = m.Hook.Phases[event][0]
			for _, phase := range m.Hook.Phases[event][1:] {
				if again := *m; m.Runs() {
					again.Wave.Phase = phase
					members = append(members, &again)
				}
			}
		case m.Hook != nil && (!m.HasOutcome() || meta.IsNoMatchError(m.Err)):
			why := "this run is an " + string(event)
			if event == "" && m.Hook.At(order.Upgrade) {
				why = "the set is unchanged"
			} else if event == "" {
				why = "this run is no install"
			}
			m.Mapping, m.Err = nil, nil
			m.Skip(apply.ReasonNotDue, m.Hook.Describe()+", and "+why)
		}
	}
	advance(members, event)
	slices.SortStableFunc(members, func(a, b *Member) int { return Compare(&a.Step, &b.Step) })
	return members
}

// advance moves a Namespace or CRD to the first wave that needs it. As under Helm, the hooks of an
// install may need any CRD. A hook that is not due joins the first wave, so that it makes none of its own.
func advance(members []*Member, event order.Event) {
	const anything = ""
	first := map[string]order.Wave{}
	for _, m := range members {
		needs := []string{anything, "namespace " + m.Namespace}
		if m.CRD != nil {
			needs = append(needs, "CRD "+m.CRD.Name)
		}
		for _, need := range needs {
			if wave, ok := first[need]; !m.isIdleHook() && (!ok || m.Wave.Compare(wave) < 0) {
				first[need] = m.Wave
			}
		}
	}
	for _, m := range members {
		need := "CRD " + m.Name
		switch {
		case m.isIdleHook():
			m.Wave = first[anything]
			continue
		case m.Stage != Foundations || m.Hook != nil:
			continue
		case m.Is(NamespaceKind):
			need = "namespace " + m.Name
		case event == order.Install && first[anything].Phase == order.Pre && m.Wave.Number <= 0:
			need = anything
		}
		if wave, ok := first[need]; ok && wave.Compare(m.Wave) < 0 {
			m.Wave = wave
		}
	}
}

func (m *Member) isIdleHook() bool { return m.Hook != nil && m.Mapping == nil && m.Err == nil }

// Waves cuts scheduled members into waves. Helm runs its hooks one at a time, so each of their Jobs and Pods ends one.
func Waves(members []*Member) [][]*Member {
	return Batches(members, func(m, next *Member) bool {
		return m.Wave == next.Wave && (!m.Runs() || !m.Hook.Helm || m.isIdleHook())
	})
}

// MayBeServedLater reports whether the server lacks m's kind, and something in the cluster could add it.
func (m *Member) MayBeServedLater() bool {
	return meta.IsNoMatchError(m.Err) && !object.IsBuiltInGroup(m.GVK.Group) && strings.Contains(m.GVK.Group, ".")
}

// ResolveLate waits for the kinds that the server did not have at the start, which an earlier wave may have led to.
func (r *Run) ResolveLate(ctx context.Context, wave []*Member) error {
	late := slices.DeleteFunc(slices.Clone(wave), func(m *Member) bool { return !m.MayBeServedLater() })
	for i, m := range late {
		if m.Err = nil; i == 0 || late[i-1].GVK != m.GVK {
			r.Client.WaitServed(ctx, m.GVK)
		}
	}
	return r.Resolve(ctx, late)
}
