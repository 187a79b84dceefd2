package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/inventory"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/prune"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/write"
)

var (
	// ErrEmpty means that [Bundle.Apply] was given nothing to install, and so would
	// have pruned everything. To do that on purpose, call [Bundle.Delete].
	ErrEmpty = errors.New("the set is empty")

	// ErrConcurrentRun means that another run changed the set during this one, so
	// the cluster may hold a mix of both. The inventory still covers every member:
	// call again once the other run has ended.
	ErrConcurrentRun = inventory.ErrConcurrentRun
)

// ApplyOptions change what one call of [Bundle.Apply] may do.
type ApplyOptions struct {
	// AdoptObjects lets an existing object that is in no set join this one. A Namespace never does.
	AdoptObjects bool
	// AdoptManagers names field managers, such as "kubectl-client-side-apply", whose
	// fields become the set's, and so are removed unless the set states them. It needs AdoptObjects.
	AdoptManagers []string
	// Initial and IfAbsent return, for each object that you give, the paths for the
	// options of these names in [apply.Options]. They add to the paths in the object's
	// [InitialAnnotation] and [IfAbsentAnnotation].
	Initial, IfAbsent func(apply.Object) []string
	// Recreate deletes and creates a member whose immutable field differs, as
	// [apply.Options] describes, unless it is marked to be kept. It also lets a Service
	// or Ingress that is leaving the set be deleted early, if another needs its port, address or host.
	Recreate bool
	// GrowClaims lets the claim templates of a StatefulSet grow, and its claims with them, as [apply.Options] describes.
	GrowClaims bool
	// SkipPrune leaves the members that are no longer given. A later call still finds them.
	SkipPrune bool
	// AllowDataLoss lets pruning remove Namespaces, CRDs, PersistentVolumes, their
	// claims and volume snapshots. It also lets Recreate replace a snapshot.
	AllowDataLoss bool
	// Await makes the members go wave by wave: see [WaveAnnotation]. It gets each wave's objects, hooks
	// included, as the server has them, and returns once they are ready, as rollout.WaitAll does. It does not
	// get a claim that is a hook, since that may bind only once a pod of a later wave uses it.
	// An error ends the run. It runs on the caller's goroutine, and never in a dry run.
	Await func(ctx context.Context, wave []*unstructured.Unstructured) error
	// HookTimeout is how long each hook's Job or Pod may take. Zero means five minutes.
	HookTimeout time.Duration
	// DryRun changes nothing, and reports what would happen.
	DryRun bool
	// Diff fills in each [Entry].Diff. With DryRun it shows what a call would change.
	Diff bool
	// Progress is given each entry as soon as it and those before it are known.
	// It runs on the caller's goroutine.
	Progress func(Entry)
}

// Apply makes the set consist of objects, which may be typed or unstructured
// and in any order. It applies them wave by wave and then, if all of that succeeded,
// prunes the members that are no longer among them. It waits for CRDs to be established,
// for a terminating Namespace to be removed and for hooks to end, but for a workload only through Await.
//
// A failure stops the later waves, and nothing is rolled back. Within a wave,
// one object's failure does not stop the others. The error wraps all the entries' errors, so
// errors.Is finds [apply.ErrNotOwned] among them, and its text shows ten. A set that is empty, is too
// large for its inventory, or has an object that is nil, nameless, given in two forms or in a wave
// that is no integer is refused before any write, with an empty report. If the inventory cannot be read
// or written, no object is tried.
//
// If a call fails, is cancelled or is killed, the next one finishes its work.
func (b *Bundle) Apply(ctx context.Context, objects []apply.Object, opts ApplyOptions) (Report, error) {
	switch {
	case len(objects) == 0:
		return Report{}, b.refuse(ErrEmpty)
	case len(opts.AdoptManagers) > 0 && !opts.AdoptObjects:
		return Report{}, b.refuse(errors.New("the option AdoptManagers needs AdoptObjects"))
	case opts.AllowDataLoss && opts.SkipPrune && !opts.Recreate:
		return Report{}, b.refuse(errors.New("the option AllowDataLoss has no effect with SkipPrune"))
	case opts.HookTimeout < 0:
		return Report{}, b.refuse(errors.New("the option HookTimeout must not be negative"))
	}
	members, err := plan.Encode(objects, b.opts.Scheme, func(obj apply.Object) apply.Options {
		return apply.Options{
			FieldManager: inventory.FieldManager, Adopt: opts.AdoptManagers, Scheme: b.opts.Scheme,
			Recreate: opts.Recreate, GrowClaims: opts.GrowClaims, DryRun: opts.DryRun, Diff: opts.Diff,
			Initial: pathsOf(obj, InitialAnnotation, opts.Initial), IfAbsent: pathsOf(obj, IfAbsentAnnotation, opts.IfAbsent),
		}
	})
	if err = cmp.Or(err, plan.SetWaves(members, opts.Await != nil)); err != nil {
		return Report{}, err
	}
	if !slices.ContainsFunc(members, func(m *plan.Member) bool { return !m.HasOutcome() }) {
		return Report{}, b.refuse(ErrEmpty)
	}
	run, err := b.start(ctx, opts.DryRun, opts.Progress)
	if err != nil {
		return Report{}, err
	}
	writer := write.Writer{
		Run: run, Memo: &b.memo, MayAdopt: opts.AdoptObjects, MayLoseData: opts.AllowDataLoss, MayPrune: !opts.SkipPrune,
		Await: opts.Await, HookTimeout: cmp.Or(opts.HookTimeout, 5*time.Minute), Digest: plan.SetDigests(members),
	}
	if err := run.Resolve(ctx, members); err != nil {
		return Report{}, err
	}
	if err = writer.Apply(ctx, members); err == nil && !opts.SkipPrune {
		err = prune.Unwanted(ctx, run, append(members, writer.Keys...), opts.AllowDataLoss)
	}
	return reportOf(run), err
}

func (b *Bundle) refuse(err error) error {
	return fmt.Errorf("apply bundle %s/%s: %w", b.opts.Namespace, b.opts.Name, err)
}

// WaveAnnotation holds an object's wave, an integer such as "-1" or "2". With [ApplyOptions].Await, each wave is applied
// once the lower ones are ready; without it, the annotation is an error. An object that lacks it
// is in the wave of its "argocd.argoproj.io/sync-wave" if Await is set, and otherwise in wave 0.
const WaveAnnotation = order.WaveAnnotation

// KeepAnnotation marks an object that is never pruned, deleted or recreated,
// with any value but "false". It is read from the live object, so it can come
// from the manifest or be added by hand. Helm's "helm.sh/resource-policy: keep"
// does the same, and so do Argo CD's sync options Prune=false and Delete=false.
const KeepAnnotation = "oarlock-go.github.io/keep"

// InitialAnnotation lists paths of its object that are set at creation and then
// left to others, as [apply.Options].Initial describes. Separate them with commas
// or line breaks:
//
//	oarlock-go.github.io/initial: spec.replicas, spec.template.spec.containers[name=app].resources
//
// It is read from the object that you give, not from the live one.
const InitialAnnotation = "oarlock-go.github.io/initial"

// IfAbsentAnnotation is like [InitialAnnotation], for [apply.Options].IfAbsent:
// each path is written whenever the live object lacks it.
const IfAbsentAnnotation = "oarlock-go.github.io/if-absent"

// listedPath matches one path of a list. Commas and spaces separate paths,
// except in brackets, as in ports[port=53,protocol=UDP] or data["a b"].
var listedPath = regexp.MustCompile(`(?:\[(?:"(?:[^"\\]|\\.)*"|[^\]])*\]|[^,\s])+`)

// pathsOf returns the paths that an annotation of obj lists, and those that fromGo gives.
func pathsOf(obj apply.Object, annotation string, fromGo func(apply.Object) []string) []string {
	paths := listedPath.FindAllString(obj.GetAnnotations()[annotation], -1)
	if fromGo != nil {
		paths = append(paths, fromGo(obj)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
