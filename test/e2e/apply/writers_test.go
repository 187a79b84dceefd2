package apply_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
)

// A writer applies a manifest in one of the ways that a program can.
type writer func(*unstructured.Unstructured) apply.Action

func typedWriter(t *testing.T, _ string, resource dynamic.ResourceInterface) writer {
	return func(u *unstructured.Unstructured) apply.Action {
		switch u.GetKind() {
		case "Deployment":
			return applyAs(t, resource, u, &appsv1.Deployment{})
		case "CronJob":
			return applyAs(t, resource, u, &batchv1.CronJob{})
		case "NetworkPolicy":
			return applyAs(t, resource, u, &networkingv1.NetworkPolicy{})
		case "PodDisruptionBudget":
			return applyAs(t, resource, u, &policyv1.PodDisruptionBudget{})
		}
		require.Equal(t, "Service", u.GetKind())
		return applyAs(t, resource, u, &corev1.Service{})
	}
}

func applyAs[T apply.Object](t *testing.T, resource dynamic.ResourceInterface, u *unstructured.Unstructured, typed T) apply.Action {
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed))
	result, err := apply.CreateOrUpdate(t.Context(), apply.Dynamic[T](resource), typed, ours)
	require.NoError(t, err)
	return result.Action
}

func bundleWriter(mapper meta.RESTMapper) func(*testing.T, string, dynamic.ResourceInterface) writer {
	return func(t *testing.T, namespace string, _ dynamic.ResourceInterface) writer {
		set, err := bundle.New(cluster.Dynamic, mapper, bundle.Options{Name: "set", Namespace: namespace})
		require.NoError(t, err)
		return func(u *unstructured.Unstructured) apply.Action {
			report, err := set.Apply(t.Context(), []apply.Object{u}, bundle.ApplyOptions{})
			require.NoError(t, err)
			require.Len(t, report.Entries, 1)
			return report.Entries[0].Action
		}
	}
}

// assertNoStateBetween replays the object's history. Any third spec would start a rollout of its own.
func assertNoStateBetween(t *testing.T, resource dynamic.ResourceInterface, before, after *unstructured.Unstructured) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	history, err := resource.Watch(ctx, metav1.ListOptions{ResourceVersion: before.GetResourceVersion()})
	require.NoError(t, err)
	defer history.Stop()
	for event := range history.ResultChan() {
		state, ok := event.Object.(*unstructured.Unstructured)
		require.True(t, ok, "%v", event.Object)
		if spec := specOf(state); !reflect.DeepEqual(spec, specOf(before)) {
			assert.Equal(t, specOf(after), spec)
		}
		if state.GetResourceVersion() == after.GetResourceVersion() {
			return
		}
	}
	t.Error("the watch ended before the last write")
}
