package workload

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

const restartAnnotation = "kubectl.kubernetes.io/restartedAt"

// Restart is rollout.Restart.
func Restart(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	return change(ctx, c, "restart", obj, WithRevisions(), opts, func(w Workload) ([]operation, error) {
		if w.isPaused() {
			return nil, errPaused
		}
		annotations := map[string]string{}
		maps.Copy(annotations, w.template.Annotations)
		annotations[restartAnnotation] = restartStamp(time.Now(), annotations[restartAnnotation])
		return []operation{{"add", "/spec/template/metadata/annotations", annotations}}, nil
	})
}

// restartStamp gives the time in whole seconds, unless that would repeat an
// earlier stamp and so restart nothing, or go back to an old revision.
func restartStamp(now time.Time, previous string) string {
	stamp := now.Truncate(time.Second)
	if last, err := time.Parse(time.RFC3339, previous); err == nil && last.Truncate(time.Second).Equal(stamp) {
		stamp = last.Add(time.Nanosecond)
	}
	return stamp.UTC().Format(time.RFC3339Nano)
}
