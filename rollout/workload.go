package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
)

// A workload is a typed object that runs pods, or a Pod, together with the
// client that reads what belongs to it.
type workload struct {
	Object
	kind     string
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec
	client   kubernetes.Interface
}

// workloadOf gives obj, whose kind workloadKind knows, in its current Go type.
func workloadOf(obj Object, c kubernetes.Interface) (workload, error) {
	w := workload{kind: workloadKind(kindOf(obj).GroupKind()), client: c}
	var err error
	switch w.kind {
	case kindDeployment:
		o := convert[appsv1.Deployment](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kindStatefulSet:
		o := convert[appsv1.StatefulSet](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kindDaemonSet:
		o := convert[appsv1.DaemonSet](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kindReplicaSet:
		o := convert[appsv1.ReplicaSet](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kindJob:
		o := convert[batchv1.Job](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kindPod:
		w.Object = convert[corev1.Pod](obj, &err)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return workload{}, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return w, nil
}

// convert gives obj as a *T that is never nil, and sets *err if it cannot.
func convert[T any](obj any, err *error) *T {
	if typed, ok := obj.(*T); ok {
		return typed
	}
	var typed T
	var data []byte
	if data, *err = json.Marshal(obj); *err == nil {
		*err = json.Unmarshal(data, &typed)
	}
	return &typed
}

// kinds is the workload kinds that an operation is for.
type kinds struct {
	names    string
	contains func(kind string) bool
}

func withPods() kinds {
	return kinds{"a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod", func(kind string) bool { return kind != "" }}
}

func withRevisions() kinds { return kinds{"a Deployment, StatefulSet or DaemonSet", hasRevisions} }

func deploymentsOnly() kinds {
	return kinds{"a Deployment", func(kind string) bool { return kind == kindDeployment }}
}

// fetch reads the live state of obj, of which it uses only the identity.
func fetch(ctx context.Context, c kubernetes.Interface, obj runtime.Object, supported kinds) (workload, error) {
	ref := refOf(obj)
	kind := workloadKind(ref.GroupKind)
	switch {
	case isNil(obj):
		return workload{}, errNilObject
	case isNil(c):
		return workload{}, errNilClient
	case !supported.contains(kind):
		return workload{}, fmt.Errorf("it is not %s: %w", supported.names, errors.ErrUnsupported)
	case ref.Name == "":
		return workload{}, errNoName
	case ref.Namespace == "":
		return workload{}, errNoNamespace
	}
	live, err := get(ctx, c, kind, ref)
	if apierrors.IsNotFound(err) {
		return workload{}, fmt.Errorf("%w: %w", ErrDeleted, err)
	}
	if err != nil {
		return workload{}, err
	}
	if m, ok := obj.(metav1.Object); ok && m.GetUID() != "" && m.GetUID() != live.GetUID() {
		return workload{}, fmt.Errorf("%w: it was replaced by another object of the same name", ErrDeleted)
	}
	return workloadOf(live, c)
}

func get(ctx context.Context, c kubernetes.Interface, kind string, ref Ref) (Object, error) {
	var opts metav1.GetOptions
	switch kind {
	case kindDeployment:
		return c.AppsV1().Deployments(ref.Namespace).Get(ctx, ref.Name, opts)
	case kindStatefulSet:
		return c.AppsV1().StatefulSets(ref.Namespace).Get(ctx, ref.Name, opts)
	case kindDaemonSet:
		return c.AppsV1().DaemonSets(ref.Namespace).Get(ctx, ref.Name, opts)
	case kindReplicaSet:
		return c.AppsV1().ReplicaSets(ref.Namespace).Get(ctx, ref.Name, opts)
	case kindJob:
		return c.BatchV1().Jobs(ref.Namespace).Get(ctx, ref.Name, opts)
	}
	return c.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, opts)
}

// listOptions narrows a list to what w selects. Selectors can overlap, so the
// caller still has to ask what w controls.
func (w workload) listOptions() (metav1.ListOptions, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return metav1.ListOptions{}, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return metav1.ListOptions{LabelSelector: selector.String()}, nil
}

// controls compares names as well as UIDs, which fakes leave empty.
func (w workload) controls(child metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(child)
	return owner != nil && owner.UID == w.GetUID() && owner.Name == w.GetName() && owner.Kind == w.kind
}
