// Package loop_test runs the main job end to end: apply, wait, watch, delete.
package loop_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) { controlplane.Main(m, &cluster, controlplane.Options{}) }

func TestQuickstart(t *testing.T) {
	t.Parallel()
	program := controlplane.BuildExample(t, "quickstart")
	for image, want := range map[string]string{
		"app:1":     `(?s)Created.*Unchanged.*Updated \[spec.replicas\].*Complete.*runs [1-3] of the 3 pods.*Skipped.*Deleted`,
		"missing:1": `quickstart: .*missing:1`,
	} {
		out, err := exec.CommandContext(t.Context(), program, "-kubeconfig", cluster.Kubeconfig, "-image", image).CombinedOutput()
		assert.Equal(t, image == "app:1", err == nil, "%v\n%s", err, out)
		assert.Regexp(t, want, string(out))
		assert.NotContains(t, string(out), "fake")

		namespace := regexp.MustCompile(`oarlock-quickstart-\w+`).FindString(string(out))
		require.NotEmpty(t, namespace)
		assert.Eventually(t, func() bool {
			_, err := cluster.Client.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		}, 2*time.Minute, 200*time.Millisecond, "the namespace is removed")
	}
}

func TestIngressNginx(t *testing.T) {
	t.Parallel()
	manifest, err := os.Open(controlplane.Bundle(t, "ingress-nginx/deploy.yaml"))
	require.NoError(t, err)
	defer manifest.Close()
	objects, err := bundle.Read(manifest)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()

	mapper := cluster.Mapper()
	resource := func(obj apply.Object) dynamic.ResourceInterface {
		mapping, err := mapper.RESTMapping(obj.GetObjectKind().GroupVersionKind().GroupKind())
		require.NoError(t, err)
		return cluster.Dynamic.Resource(mapping.Resource).Namespace(obj.GetNamespace())
	}
	applyOne := func(obj apply.Object) apply.Result[*unstructured.Unstructured] {
		result, err := apply.CreateOrUpdate(ctx, apply.Dynamic[*unstructured.Unstructured](resource(obj)),
			obj.(*unstructured.Unstructured), apply.Options{FieldManager: "loop"})
		require.NoError(t, err)
		return result
	}

	var created []*unstructured.Unstructured
	var controller *unstructured.Unstructured
	for _, obj := range objects {
		result := applyOne(obj)
		assert.Equal(t, apply.Created, result.Action)
		if created = append(created, result.Object); result.Object.GetKind() == "Deployment" {
			controller = result.Object
		}
	}
	require.NotNil(t, controller)
	status, err := rollout.Wait(ctx, resource(controller), controller, rollout.WaitOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, status.Available)

	var seenOn []string
	for _, node := range controlplane.Nodes() {
		pods, err := informer.NewInformer(cluster.Client, &corev1.Pod{}, informer.WatchOptions{
			Namespace: controller.GetNamespace(), Node: node, Labels: labels.Set{"app.kubernetes.io/component": "controller"}.AsSelector(),
		})
		require.NoError(t, err)
		go pods.RunWithContext(ctx)
		require.NoError(t, informer.WaitForSync(ctx, pods))
		for _, pod := range pods.List() {
			assert.Equal(t, node, pod.Spec.NodeName)
			seenOn = append(seenOn, node)
		}
	}
	assert.Len(t, seenOn, 1)

	for i, obj := range objects {
		if created[i].GetKind() == "Job" {
			continue // These remove themselves when they finish, and may be terminating just now.
		}
		again := applyOne(obj)
		assert.Equal(t, created[i].GetGeneration(), again.Object.GetGeneration(), obj.GetName())
		assert.Equal(t, apply.Unchanged, again.Action, obj.GetName())
	}

	for _, obj := range slices.Backward(created) {
		c := apply.Dynamic[*unstructured.Unstructured](resource(obj))
		result, err := apply.DeleteIfHasLabels(ctx, c, obj.GetName(), labels.Set{"app.kubernetes.io/name": "ingress-nginx"}, apply.DeleteOptions{})
		require.NoError(t, err)
		assert.NotEqual(t, apply.Skipped, result.Action)
		assert.Eventually(t, func() bool {
			_, err := c.Get(ctx, obj.GetName(), metav1.GetOptions{})
			return apierrors.IsNotFound(err)
		}, 2*time.Minute, 100*time.Millisecond, "%s %s is removed", obj.GetKind(), obj.GetName())
	}
}
