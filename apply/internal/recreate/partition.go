package recreate

import (
	"context"
	"errors"
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A pod below a StatefulSet's partition is created at the set's current revision. A new set takes the first template
// that its controller sees for that revision. So it must begin with the template of those pods.

func partitionOf(set map[string]any) int64 {
	partition, _, _ := unstructured.NestedInt64(set, "spec", "updateStrategy", "rollingUpdate", "partition")
	return partition
}

func (r *Recreator) hasPartition(content map[string]any) bool {
	return partitionOf(content) > 0 && r.Desired.Is("StatefulSet.apps") && fakes.FromRealServer(r.old.Object)
}

func isAtRest(set *appsv1.StatefulSet) bool {
	return set.Status.ObservedGeneration == set.Generation && set.Status.CurrentRevision == set.Status.UpdateRevision
}

// checkPartition returns an error if the partition of a new set that is no copy is to hold pods at another template than its own.
func (r *Recreator) checkPartition(ctx context.Context) error {
	if !r.hasPartition(r.body) || !hasPods(asStatefulSet(r.old.Object)) {
		return nil
	}
	if changes, err := r.changesPods(ctx); err != nil || isAtRest(asStatefulSet(r.old.Object)) && !changes {
		return err
	}
	return errors.New("not recreated, since the pods below its partition would restart with the new template; finish that rollout in a call of its own")
}

// noteCurrentTemplate records the template with which a copy of the old set must begin, unless that is its own.
func (r *Recreator) noteCurrentTemplate(ctx context.Context) error {
	old := asStatefulSet(r.old.Object)
	name := old.Status.CurrentRevision
	if !r.hasPartition(r.body) && !r.hasPartition(r.Desired.Body) || isAtRest(old) || name == "" {
		return nil
	}
	if old.Spec.PodManagementPolicy == appsv1.ParallelPodManagement && partitionOf(r.body) < int64(*old.Spec.Replicas) {
		return errors.New("under the policy Parallel, a missing pod could come back on the wrong side of the partition; first finish or undo that rollout")
	}
	revision, err := r.Revisions.Get(ctx, name, metav1.GetOptions{})
	if absence.Proven(err, name) {
		return nil // the old set has lost it already
	} else if err != nil {
		return fmt.Errorf("its partition needs the revision %s: %w", name, absence.Doubt(err))
	}
	content, _ := encode.Live(revision) // it is unstructured
	r.set.CurrentTemplate, _, _ = unstructured.NestedMap(content, "data", "spec", "template")
	delete(r.set.CurrentTemplate, "$patch")
	return r.Server.ValidateAlone(ctx, r.held(r.body), r.old.Content, r.Manager.Name)
}

// held returns a copy of content. If a template was noted, it is a set with that template that replaces no pod. Nor does
// it create one above the partition, since under OrderedReady the controller stops at a pod that is not yet available.
func (r *Recreator) held(content map[string]any) map[string]any {
	content = runtime.DeepCopyJSON(content)
	if spec, _ := content["spec"].(map[string]any); spec != nil && r.set.CurrentTemplate != nil {
		spec["template"], spec["minReadySeconds"] = r.set.CurrentTemplate, int64(math.MaxInt32)
		spec["updateStrategy"] = map[string]any{"type": "RollingUpdate", "rollingUpdate": map[string]any{"partition": int64(math.MaxInt32)}}
	}
	return content
}

// release undoes held. For any new set that has or will get a partition, it fails until the controller has seen the first template.
func (r *Recreator) release(ctx context.Context, obj object.Object) (object.Object, error) {
	isHeld := r.set.CurrentTemplate != nil
	if (isHeld || r.hasPartition(r.old.Content) || r.hasPartition(r.Desired.Body)) && asStatefulSet(obj).Status.ObservedGeneration == 0 {
		return nil, errUnobserved
	}
	if !isHeld {
		return obj, nil
	}
	held, _ := json.Marshal(r.held(r.old.Content)) // both came from the server as JSON
	old, _ := json.Marshal(r.old.Content)
	var patch map[string]any
	data, err := jsonmergepatch.CreateThreeWayJSONMergePatch(held, old, held)
	if err = errors.Join(err, json.Unmarshal(data, &patch)); err != nil {
		return nil, err
	}
	return r.Server.Patch(ctx, types.MergePatchType, server.WithPreconditions(patch, "", obj.GetResourceVersion()), metav1.PatchOptions{FieldManager: ownership.Recreator})
}
