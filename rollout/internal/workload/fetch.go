package workload

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// Supported is the kinds that an operation accepts.
type Supported struct {
	names    string
	contains func(schema.GroupKind) bool
}

// Explainable accepts every kind of workload, and claims.
func Explainable() Supported {
	return Supported{"a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, Pod or PersistentVolumeClaim", kinds.IsExplainable}
}

// WithRevisions accepts the kinds that keep a history.
func WithRevisions() Supported {
	return Supported{"a Deployment, StatefulSet or DaemonSet", func(gk schema.GroupKind) bool { return kinds.HasRevisions(kinds.Workload(gk)) }}
}

func deploymentsOnly() Supported {
	return Supported{"a Deployment", func(gk schema.GroupKind) bool { return kinds.Workload(gk) == kinds.Deployment }}
}

// Fetch is [Live] for a workload.
func Fetch(ctx context.Context, c kubernetes.Interface, obj runtime.Object, supported Supported) (Workload, error) {
	live, err := Live(ctx, c, obj, supported)
	if err != nil {
		return Workload{}, err
	}
	return New(live, c)
}

// Live reads the live state of obj, of which it uses only the identity.
func Live(ctx context.Context, c kubernetes.Interface, obj runtime.Object, supported Supported) (Object, error) {
	ref := RefOf(obj)
	switch {
	case object.IsNil(obj):
		return nil, verdict.ErrNilObject
	case object.IsNil(c):
		return nil, ErrNilClient
	case !supported.contains(ref.GroupKind):
		return nil, fmt.Errorf("it is not %s: %w", supported.names, errors.ErrUnsupported)
	case ref.Name == "":
		return nil, ErrNoName
	case ref.Namespace == "":
		return nil, ErrNoNamespace
	}
	live, err := get(ctx, c, ref)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: %w", ErrDeleted, err)
	}
	if err != nil {
		return nil, err
	}
	if m, ok := obj.(metav1.Object); ok && m.GetUID() != "" && m.GetUID() != live.GetUID() {
		return nil, fmt.Errorf("%w: it was replaced by another object of the same name", ErrDeleted)
	}
	return live, nil
}

func get(ctx context.Context, c kubernetes.Interface, ref Ref) (Object, error) {
	var opts metav1.GetOptions
	switch ref.Kind {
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
	case kinds.Claim:
		return c.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, opts)
	}
	return c.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, opts)
}
