package applytest_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
)

func service(ports ...int32) *corev1.Service {
	s := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"owner": "me"}}}
	for _, port := range ports {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Port: port})
	}
	return s
}

func ExampleEnable() {
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	applytest.Enable(client)

	services := apply.Dynamic[*corev1.Service](client.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace("shop"))
	for _, desired := range []*corev1.Service{service(80, 443), service(443)} {
		result, err := apply.CreateOrUpdate(context.Background(), services, desired, apply.Options{FieldManager: "test"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, result.Changed)
	}
	// Output:
	// Created []
	// Updated [spec.ports[port=80,protocol=TCP]]
}

func newServices() apply.Client[*corev1.Service] {
	client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme())
	applytest.Enable(client)
	return apply.Dynamic[*corev1.Service](client.Resource(corev1.SchemeGroupVersion.WithResource("services")).Namespace("ns"))
}

func TestOwnershipIsTrackedThroughCreateAndPatch(t *testing.T) {
	ctx, services := t.Context(), newServices()
	_, err := services.Create(ctx, service(80), metav1.CreateOptions{FieldManager: "creator"})
	require.NoError(t, err)
	_, err = services.Create(ctx, service(80), metav1.CreateOptions{})
	assert.True(t, apierrors.IsAlreadyExists(err))
	_, err = services.Patch(ctx, "web", types.MergePatchType, []byte(`{"metadata":{"labels":{"owner":"them"}}}`), metav1.PatchOptions{FieldManager: "patcher"})
	require.NoError(t, err)

	_, err = apply.CreateOrUpdate(ctx, services, service(443), apply.Options{FieldManager: "ours", FailOnConflict: true})
	assert.ErrorContains(t, err, `conflict with "patcher"`)
	result, err := apply.CreateOrUpdate(ctx, services, service(443), apply.Options{FieldManager: "ours"})
	require.NoError(t, err)
	assert.Len(t, result.Object.Spec.Ports, 2, "the creator's port stays")
}

func TestDryRunsChangeNothing(t *testing.T) {
	ctx, services := t.Context(), newServices()
	action := func(desired *corev1.Service, dryRun bool) apply.Action {
		result, err := apply.CreateOrUpdate(ctx, services, desired, apply.Options{FieldManager: "ours", DryRun: dryRun})
		require.NoError(t, err)
		return result.Action
	}
	assert.Equal(t, apply.Created, action(service(80), true))
	assert.Equal(t, apply.Created, action(service(80), false))
	assert.Equal(t, apply.Updated, action(service(81), true))
	deleted, err := apply.DeleteIfHasLabels(ctx, services, "web", service().Labels, apply.DeleteOptions{DryRun: true})
	require.NoError(t, err)
	assert.Equal(t, apply.Deleted, deleted.Action)
	assert.Equal(t, apply.Unchanged, action(service(80), false))
}
