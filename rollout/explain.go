package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/explain"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// Explanation says why a rollout is not making progress.
type Explanation struct {
	// Causes has the one that affects most pods first. It is empty when nothing
	// is known to be wrong.
	Causes []Cause
}

// Cause is one thing that holds a rollout up.
type Cause struct {
	// Reason is stable CamelCase, and listed in docs/rollout.md. Message is one
	// line for people, safe to print.
	Reason, Message string
	// Pods names the pods affected, in order. It is empty when the cause is
	// that pods cannot be created.
	Pods []string
	// Hopeless is set when waiting is unlikely to help: an image does not
	// exist, or a container keeps crashing.
	Hopeless bool
}

// String gives the message, after the pod's name or the number of pods.
func (c Cause) String() string { return explain.Cause(c).String() }

// String gives the first few causes on one line, or "" if there are none.
func (e Explanation) String() string {
	var internal explain.Explanation
	for _, c := range e.Causes {
		internal.Causes = append(internal.Causes, explain.Cause(c))
	}
	return internal.String()
}

// Explain says why a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod
// is not complete. It looks only at pods of the revision being rolled out, and
// groups those with the same trouble. The one exception is an old StatefulSet
// pod that blocks the update and must be deleted by hand.
//
// The object may be typed or unstructured. Explain reads it afresh, and uses
// only its kind, namespace, name and any UID. No pod is blamed until the
// controller has observed the spec.
//
// Explain needs get on the object and list on pods, and list on replicasets for
// a Deployment or on controllerrevisions for a DaemonSet. Without list on events
// it misses volumes that cannot be mounted, and refused pods of a StatefulSet,
// DaemonSet or Job.
func Explain(ctx context.Context, c kubernetes.Interface, obj runtime.Object) (Explanation, error) {
	w, err := workload.Fetch(ctx, c, obj, workload.WithPods())
	if err != nil {
		return Explanation{}, objectError("explain", obj, err)
	}
	found, err := explain.Workload(ctx, w)
	if err != nil {
		return Explanation{}, objectError("explain", obj, err)
	}
	return publicExplanation(found), nil
}

func publicExplanation(found explain.Explanation) Explanation {
	var e Explanation
	for _, c := range found.Causes {
		e.Causes = append(e.Causes, Cause(c))
	}
	return e
}
