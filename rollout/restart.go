package rollout

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

const restartAnnotation = "kubectl.kubernetes.io/restartedAt"

// Restart replaces the pods of a Deployment, StatefulSet or DaemonSet by its
// usual update strategy. It stamps the pod template with the annotation that
// "kubectl rollout restart" uses, so each call makes a new revision. A paused
// Deployment is an error. The object may be typed or unstructured; only its
// kind, namespace, name and any UID are used.
//
// A later server-side apply leaves the stamp alone, and so causes no second
// restart. Restart needs get and patch.
func Restart(ctx context.Context, c kubernetes.Interface, obj runtime.Object, opts ChangeOptions) (Change, error) {
	return change(ctx, c, "restart", obj, withRevisions(), opts, func(w workload) ([]operation, error) {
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
