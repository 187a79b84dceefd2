// Package workload reads and changes the built-in kinds that run pods: their
// pods, their revisions, and the patches behind undo, restart and pause.
package workload

import (
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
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
