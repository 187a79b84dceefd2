// Package workload reads and changes the built-in kinds that run pods: their
// pods, their revisions, and the patches behind undo, restart and pause.
package workload

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/field"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// A Workload is a typed object that runs pods, or a Pod, together with the
// client that reads what belongs to it.
type Workload struct {
	object.Object
	Kind     string
	selector labels.Selector // nil if it has none
	template *corev1.PodTemplateSpec
	Client   kubernetes.Interface
}

// New converts obj, a typed or unstructured object of one of those kinds, to the current Go type of its kind.
func New(obj object.Object, c kubernetes.Interface) (Workload, error) {
	with := func(typed object.Object, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec, err error) (Workload, error) {
		w := Workload{Object: typed, Kind: KindOf(obj).Kind, template: template, Client: c}
		if err == nil && selector != nil {
			if w.selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
				err = fmt.Errorf("%w: %w", ErrUnreadable, err)
			}
		}
		return w, err
	}
	switch kinds.Workload(KindOf(obj).GroupKind()) {
	case kinds.Deployment:
		o, err := Convert[appsv1.Deployment](obj)
		return with(o, o.Spec.Selector, &o.Spec.Template, err)
	case kinds.StatefulSet:
		o, err := Convert[appsv1.StatefulSet](obj)
		return with(o, o.Spec.Selector, &o.Spec.Template, err)
	case kinds.DaemonSet:
		o, err := Convert[appsv1.DaemonSet](obj)
		return with(o, o.Spec.Selector, &o.Spec.Template, err)
	case kinds.ReplicaSet:
		o, err := Convert[appsv1.ReplicaSet](obj)
		return with(o, o.Spec.Selector, &o.Spec.Template, err)
	case kinds.Job:
		o, err := Convert[batchv1.Job](obj)
		return with(o, o.Spec.Selector, &o.Spec.Template, err)
	}
	o, err := Convert[corev1.Pod](obj)
	return with(o, nil, nil, err)
}

// listOptions narrows a list to what w selects. Selectors can overlap, so the
// caller still has to ask what w controls.
func (w Workload) listOptions() metav1.ListOptions {
	if w.selector == nil {
		return metav1.ListOptions{}
	}
	return metav1.ListOptions{LabelSelector: w.selector.String()}
}

// controls reports whether w is the controller of child. It compares names as
// well as UIDs, since an object that no server has stored has no UID.
func (w Workload) controls(child metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(child)
	return owner != nil && owner.UID == w.GetUID() && owner.Name == w.GetName() && owner.Kind == w.Kind
}

// IsObserved reports whether w's status is about its present spec.
func (w Workload) IsObserved() bool {
	reason, _, _, _ := verdict.Of(w.Object) // a built-in Go type is always readable
	return reason != "NotObserved"
}

// ErrUnreadable marks an object whose content makes no sense, so that a retry cannot help.
var ErrUnreadable = errors.New("the object is unreadable")

// Convert gives obj as a *T, which is not nil even after an error.
func Convert[T any](obj object.Object) (*T, error) {
	if typed, ok := any(obj).(*T); ok {
		return typed, nil
	}
	typed, r := new(T), field.Reader{}
	if r.Decode(obj, typed); r.Err != nil {
		return typed, fmt.Errorf("%w: %w", ErrUnreadable, r.Err)
	}
	return typed, nil
}

// KindOf finds the kind of an object that is not nil, although clients leave
// TypeMeta empty. For an unknown Go type it gives only the type's name.
func KindOf(obj runtime.Object) schema.GroupVersionKind {
	if _, ok := obj.(runtime.Unstructured); ok {
		return obj.GetObjectKind().GroupVersionKind()
	}
	t := reflect.Indirect(reflect.ValueOf(obj)).Type()
	// A program may be adding its own types to client-go's scheme at this moment,
	// so only built-in types are looked up in it.
	if object.IsBuiltInType(t) {
		if gvk, ok := kind.OfType(obj); ok {
			return gvk
		}
	}
	if stated := obj.GetObjectKind(); stated != nil && stated.GroupVersionKind().Kind != "" {
		return stated.GroupVersionKind()
	}
	return schema.GroupVersionKind{Kind: t.Name()}
}

// Get reads a workload or a claim from the server.
func Get(ctx context.Context, c kubernetes.Interface, kind, namespace, name string) (object.Object, error) {
	var opts metav1.GetOptions
	switch kind {
	case kinds.Deployment:
		return c.AppsV1().Deployments(namespace).Get(ctx, name, opts)
	case kinds.StatefulSet:
		return c.AppsV1().StatefulSets(namespace).Get(ctx, name, opts)
	case kinds.DaemonSet:
		return c.AppsV1().DaemonSets(namespace).Get(ctx, name, opts)
	case kinds.ReplicaSet:
		return c.AppsV1().ReplicaSets(namespace).Get(ctx, name, opts)
	case kinds.Job:
		return c.BatchV1().Jobs(namespace).Get(ctx, name, opts)
	case kinds.Claim:
		return c.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, opts)
	}
	return c.CoreV1().Pods(namespace).Get(ctx, name, opts)
}

// List reads a collection page by page, and returns the items that keep accepts.
// The others are not held in memory.
func List[T, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error),
	opts metav1.ListOptions, keep func(T) bool,
) ([]T, error) {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) })
	pages.PageSize, pages.PageBufferSize = 250, 0
	var kept []T
	err := pages.EachListItemWithAlloc(ctx, opts, func(obj runtime.Object) error {
		if item, ok := obj.(T); ok && keep(item) {
			kept = append(kept, item)
		}
		return nil
	})
	return kept, err
}

// DynamicReader reads any resource through the REST client of a generated one. It is nil for that of a fake.
func DynamicReader(c rest.Interface) dynamic.Interface {
	if object.IsNil(c) {
		return nil
	}
	return dynamic.New(jsonReader{c})
}

// A jsonReader never asks for protobuf, which has no unstructured form.
type jsonReader struct{ rest.Interface }

func (c jsonReader) Get() *rest.Request {
	return c.Interface.Get().SetHeader("Accept", runtime.ContentTypeJSON)
}

// HasTTL reports whether obj is a Job that is removed some time after it has ended.
func HasTTL(obj object.Object) bool {
	if kinds.Workload(KindOf(obj).GroupKind()) != kinds.Job {
		return false
	}
	job, _ := Convert[batchv1.Job](obj) // the verdict reports an unreadable object
	return job.Spec.TTLSecondsAfterFinished != nil
}
