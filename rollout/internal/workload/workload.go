// Package workload reads and changes the built-in kinds that run pods: their
// pods, their revisions, and the patches behind undo, restart and pause.
package workload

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

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// A Workload is a typed object that runs pods, or a Pod, together with the
// client that reads what belongs to it.
type Workload struct {
	Object
	Kind     string
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec
	Client   kubernetes.Interface
}

// New converts obj, typed or unstructured, to the current Go type of its kind.
func New(obj Object, c kubernetes.Interface) (Workload, error) {
	w := Workload{Kind: kinds.Workload(KindOf(obj).GroupKind()), Client: c}
	var err error
	switch w.Kind {
	case kinds.Deployment:
		o := Convert[appsv1.Deployment](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kinds.StatefulSet:
		o := Convert[appsv1.StatefulSet](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kinds.DaemonSet:
		o := Convert[appsv1.DaemonSet](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kinds.ReplicaSet:
		o := Convert[appsv1.ReplicaSet](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kinds.Job:
		o := Convert[batchv1.Job](obj, &err)
		w.Object, w.selector, w.template = o, o.Spec.Selector, &o.Spec.Template
	case kinds.Pod:
		w.Object = Convert[corev1.Pod](obj, &err)
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return Workload{}, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return w, nil
}

// Convert gives obj as a *T that is never nil, and sets *err if it cannot.
func Convert[T any](obj any, err *error) *T {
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

// Supported is the kinds that an operation accepts.
type Supported struct {
	names    string
	contains func(kind string) bool
}

// WithPods accepts every kind of workload.
func WithPods() Supported {
	return Supported{"a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod", func(kind string) bool { return kind != "" }}
}

// WithRevisions accepts the kinds that keep a history.
func WithRevisions() Supported {
	return Supported{"a Deployment, StatefulSet or DaemonSet", kinds.HasRevisions}
}

// DeploymentsOnly accepts Deployments.
func DeploymentsOnly() Supported {
	return Supported{"a Deployment", func(kind string) bool { return kind == kinds.Deployment }}
}

// Fetch reads the live state of obj, of which it uses only the identity.
func Fetch(ctx context.Context, c kubernetes.Interface, obj runtime.Object, supported Supported) (Workload, error) {
	ref := RefOf(obj)
	kind := kinds.Workload(ref.GroupKind)
	switch {
	case object.IsNil(obj):
		return Workload{}, verdict.ErrNilObject
	case object.IsNil(c):
		return Workload{}, ErrNilClient
	case !supported.contains(kind):
		return Workload{}, fmt.Errorf("it is not %s: %w", supported.names, errors.ErrUnsupported)
	case ref.Name == "":
		return Workload{}, ErrNoName
	case ref.Namespace == "":
		return Workload{}, ErrNoNamespace
	}
	live, err := get(ctx, c, kind, ref)
	if apierrors.IsNotFound(err) {
		return Workload{}, fmt.Errorf("%w: %w", ErrDeleted, err)
	}
	if err != nil {
		return Workload{}, err
	}
	if m, ok := obj.(metav1.Object); ok && m.GetUID() != "" && m.GetUID() != live.GetUID() {
		return Workload{}, fmt.Errorf("%w: it was replaced by another object of the same name", ErrDeleted)
	}
	return New(live, c)
}

func get(ctx context.Context, c kubernetes.Interface, kind string, ref Ref) (Object, error) {
	var opts metav1.GetOptions
	switch kind {
	case kinds.Deployment:
		return c.AppsV1().Deployments(ref.Namespace).Get(ctx, ref.Name, opts)
	case kinds.StatefulSet:
		return c.AppsV1().StatefulSets(ref.Namespace).Get(ctx, ref.Name, opts)
	case kinds.DaemonSet:
		return c.AppsV1().DaemonSets(ref.Namespace).Get(ctx, ref.Name, opts)
	case kinds.ReplicaSet:
		return c.AppsV1().ReplicaSets(ref.Namespace).Get(ctx, ref.Name, opts)
	case kinds.Job:
		return c.BatchV1().Jobs(ref.Namespace).Get(ctx, ref.Name, opts)
	}
	return c.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, opts)
}

// listOptions narrows a list to what w selects. Selectors can overlap, so the
// caller still has to ask what w controls.
func (w Workload) listOptions() (metav1.ListOptions, error) {
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return metav1.ListOptions{}, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return metav1.ListOptions{LabelSelector: selector.String()}, nil
}

// controls reports whether w is the controller of child. It compares names as
// well as UIDs, since an object that no server has stored has no UID.
func (w Workload) controls(child metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(child)
	return owner != nil && owner.UID == w.GetUID() && owner.Name == w.GetName() && owner.Kind == w.Kind
}
