package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/explain"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/text"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// Explanation says why a rollout is not making progress.
type Explanation struct {
	// Causes has the one that affects most pods first. A pod that is not ready
	// always has a cause. For one that is only starting it is [ReasonStarting],
	// and those come last.
	Causes []Cause
}

// Cause is one thing that holds a rollout up.
type Cause struct {
	// Reason is one of the Reason constants. Message is one line for people,
	// safe to print.
	Reason, Message string
	// Pods names the pods affected, in order. It is empty when the cause is
	// that pods cannot be created, and for a claim.
	Pods []string
	// Hopeless is set when waiting is unlikely to help: an image does not
	// exist, or a container keeps crashing.
	Hopeless bool
}

// String gives the message, after the pod's name or the number of pods.
func (c Cause) String() string {
	switch len(c.Pods) {
	case 0:
		return c.Message
	case 1:
		return text.Detail("pod "+c.Pods[0], c.Message)
	}
	return text.Detail(text.Count(len(c.Pods), "pod"), c.Message)
}

// String gives the first few causes on one line, or "" if there are none.
func (e Explanation) String() string { return e.appendTo("") }

// appendTo adds the first few causes to message, but none that it already has.
func (e Explanation) appendTo(message string) string {
	const maxCauses = 3
	parts := []string{message}
	for i, c := range e.Causes {
		if i == maxCauses {
			parts = append(parts, "and "+text.Count(len(e.Causes)-i, "more cause"))
			break
		}
		if !strings.Contains(message, c.Message) {
			parts = append(parts, c.String())
		}
	}
	return strings.TrimPrefix(strings.Join(parts, "; "), "; ")
}

// Explain says why a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod
// is not complete. It looks only at pods of the revision being rolled out, and
// groups those with the same trouble. The exceptions are old StatefulSet pods that
// must be deleted by hand: one that blocks the update, and any that lacks one of the
// set's claims, which is named even if the set reads as complete. For a
// PersistentVolumeClaim it says why that is not bound.
//
// The object may be typed or unstructured. Explain reads it afresh, and uses
// only its kind, namespace, name and any UID. No pod is blamed until the
// controller has observed the spec.
//
// Explain needs get on the object and list on pods, and list on replicasets for
// a Deployment or on controllerrevisions for a DaemonSet. Without list on events
// it misses problems with volumes, devices and the pod's network, and refused
// pods of a StatefulSet, DaemonSet or Job. A reconciler that caches pods can use
// [ExplainPods], which makes no request.
func Explain(ctx context.Context, c kubernetes.Interface, obj runtime.Object) (Explanation, error) {
	live, err := readLive(ctx, c, obj, kinds.Explainable)
	if err != nil {
		return Explanation{}, objectError("explain", obj, err)
	}
	e, err := explainLive(ctx, c, live, nil)
	return e, objectError("explain", obj, err)
}

// ExplainPods is [Explain] for a caller who already has the pods, as in a cache.
// It makes no request and changes none of its arguments.
//
// obj is a workload as the server returned it, with its status. pods may hold any
// pods, such as all in the namespace: ExplainPods picks those that belong to obj
// and are of the revision being rolled out.
//
// It does not see events, so a pod that waits for a volume, a device or its
// network is reported as [ReasonStarting].
func ExplainPods[P corev1.Pod | *corev1.Pod](obj runtime.Object, pods []P) (Explanation, error) {
	if object.IsNil(obj) {
		return Explanation{}, objectError("explain", obj, verdict.ErrNilObject)
	}
	owner, ok := obj.(Object)
	if _, onlyMetadata := obj.(*metav1.PartialObjectMetadata); !ok || onlyMetadata || kinds.Workload(workload.KindOf(obj).GroupKind()) == "" {
		return Explanation{}, objectError("explain", obj, fmt.Errorf("it is not a whole Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod: %w", errors.ErrUnsupported))
	}
	pointers, _ := any(pods).([]*corev1.Pod)
	values, _ := any(pods).([]corev1.Pod)
	for i := range values {
		pointers = append(pointers, &values[i])
	}
	e, err := explainLive(context.Background(), nil, owner, pointers)
	return e, objectError("explain", obj, err)
}

func explainLive(ctx context.Context, c kubernetes.Interface, live Object, cached []*corev1.Pod) (Explanation, error) {
	find := explain.Object
	if s, _ := judge(live); s.Done() { // explain.Object reports an unreadable object
		find = explain.Complete
	}
	groups, err := find(ctx, c, live, cached)
	return explanationOf(groups), err
}

func explanationOf(groups []explain.Group) (e Explanation) {
	for _, g := range groups {
		e.Causes = append(e.Causes, Cause{g.Reason, g.Message, g.Pods, g.Hopeless})
	}
	return e
}
