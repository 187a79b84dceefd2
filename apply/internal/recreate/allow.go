package recreate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/keep"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Allow returns an error, which wraps cause, if old must not be recreated as desired. It makes no request.
func Allow(desired plan.Desired, old *plan.Live, cause *refusal.Immutable, snapshotsMayGo bool) error {
	if kind := desired.GVK.GroupKind(); keep.HoldsData(kind) && (!keep.IsSnapshot(kind) || !snapshotsMayGo) {
		return fmt.Errorf("%w, and a %s is never recreated, since that destroys data", cause, kind.Kind)
	}
	var why error
	switch finalizers, unknown := ownFinalizers(desired, old), otherWriters(old).NotInType(reflect.TypeOf(old.Object)); {
	case cause.MayChange:
		why = errors.New("that would get around a rule on how the field may change")
	case len(finalizers) > 0:
		why = fmt.Errorf("its delete would wait for your own finalizers %q; remove them first", finalizers)
	case len(unknown) > 0:
		why = fmt.Errorf("other writers have set %q, which a %T cannot hold; pass an unstructured object", unknown, old.Object)
	case omitsOthersZero(desired, old):
		why = fmt.Errorf("another writer has set an empty or zero value, which a %T omits; pass an unstructured object", old.Object)
	case desired.Is("StatefulSet.apps"):
		why = checkPodsCanFollow(desired.ReplacementFor(old), old)
	}
	if why != nil {
		return fmt.Errorf("%w; not recreated, since %w", cause, why)
	}
	return nil
}

// omitsOthersZero reports whether a custom Go type hides a value such as "enabled: false", in whose place a default could come.
func omitsOthersZero(desired plan.Desired, old *plan.Live) bool {
	if _, whole := old.Object.(runtime.Unstructured); whole || object.IsBuiltInGroup(desired.GVK.Group) {
		return false
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(old.Object)
	theirs := maps.Clone(otherWriters(old))
	delete(theirs, "f:metadata")
	return err != nil || theirs.Exceeds(content)
}

// ownFinalizers returns old's finalizers that only the caller would remove, and it is waiting for this call.
func ownFinalizers(desired plan.Desired, old *plan.Live) []string {
	ours := fieldset.Of(old.Entries, func(entry metav1.ManagedFieldsEntry) bool {
		return old.Manager.Wrote(entry) || old.Manager.Adopts(entry)
	})
	wanted, _, _ := unstructured.NestedStringSlice(desired.Body, "metadata", "finalizers")
	return slices.DeleteFunc(slices.Clone(old.Object.GetFinalizers()), func(name string) bool {
		return !slices.Contains(wanted, name) && ours.Field("metadata", "finalizers")[fmt.Sprintf("v:%q", name)] == nil
	})
}

// takesDependents reports whether the old object's dependents go with it: a workload's pods, a Pod's ephemeral
// volumes, and a Service's endpoints, all of which the new object makes anew. Those of any other kind stay.
func takesDependents(desired plan.Desired) bool {
	return slices.ContainsFunc([]string{
		"Deployment.apps", "DaemonSet.apps", "ReplicaSet.apps", "ReplicationController", "Job.batch", "CronJob.batch", "Pod", "Service",
	}, desired.Is)
}

// checkClaims returns an error if a claim would go with the old object. Without the right to list claims, it passes only one that mounts none.
func (r *Recreator) checkClaims(ctx context.Context) error {
	if !takesDependents(r.Desired) || r.Desired.Is("Pod") || !fakes.FromRealServer(r.old.Object) {
		return nil
	}
	claims, err := r.listClaims(ctx)
	if err != nil && (mountsClaim(r.old.Content["spec"]) || !apierrors.IsForbidden(err) && !errors.Is(err, errNoClaims)) {
		return fmt.Errorf("not recreated, since the claims that it may own could not be listed: %w", err)
	}
	for _, claim := range claims {
		if isOwnedBy(claim, r.old.Object.GetUID()) {
			return fmt.Errorf("not recreated, since the PersistentVolumeClaim %s would go with it; remove that claim's owner reference first", claim.GetName())
		}
	}
	return nil
}

// mountsClaim searches the whole of a spec, since each kind has its pod template in another place.
func mountsClaim(value any) bool {
	fields, _ := value.(map[string]any)
	items, _ := value.([]any)
	return fields["persistentVolumeClaim"] != nil || slices.ContainsFunc(slices.AppendSeq(slices.Clip(items), maps.Values(fields)), mountsClaim)
}
