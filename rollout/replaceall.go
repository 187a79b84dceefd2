package rollout

import (
	"cmp"
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// ReplaceNextOfAll is [StatusOfAll] for objects among which are StatefulSets that [ReplaceNext] is to drive,
// such as the children of a database. The sets go one at a time, in the order of objs: only the first
// that is not complete may lose a pod. The result's Status is the verdict on all the objects.
func ReplaceNextOfAll[T runtime.Object](ctx context.Context, c kubernetes.Interface, objs []T, opts ReplaceOptions) (ReplaceResult, error) {
	var result ReplaceResult
	var ahead *appsv1.StatefulSet
	var failure error
	status, err := StatusOfAll(objs, StatusOptions{Check: func(obj runtime.Object) (Status, error) {
		s, err := StatusOf(obj)
		if err != nil || s.Done() || s.Phase == Terminating || kinds.Workload(refOf(obj).GroupKind) != kinds.StatefulSet {
			return s, err
		}
		if ahead != nil {
			if s.Reason == ReasonOnDelete { // whose message asks a person to delete pods
				s = s.with(Progressing, ReasonUpdating, "its pods are replaced after those of "+refOf(ahead).String())
			}
			return s, nil
		}
		set, err := workload.Convert[appsv1.StatefulSet](obj.(Object))
		if err == nil {
			result, err = replaceNext(ctx, c, set, opts)
			failure = objectError("replace a pod of", set, err)
		}
		if !result.Status.Done() {
			ahead = set
		}
		return result.Status, err
	}})
	result.Status = status
	return result, cmp.Or(failure, err)
}
