package rollout_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) { controlplane.Main(m, &cluster, controlplane.Options{}) }

// patience is only ever used up by a test that fails.
const patience = 3 * time.Minute

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func template(name, image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
	}
}

func selecting(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}

func deployment(ns, name, image string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selecting(name), Template: template(name, image)},
	}
}

func statefulSet(ns, name, image string, replicas int32) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selecting(name), Template: template(name, image)},
	}
}

// daemonSet runs on both nodes, or on one if that is the number of pods.
func daemonSet(ns, name, image string, pods int32) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: selecting(name), Template: template(name, image)},
	}
	if pods == 1 {
		set.Spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: controlplane.Nodes()[0]}
	}
	return set
}

// workloads makes a workload of each kind, under kubectl's name for the kind.
func workloads() map[string]func(ns, image string, pods int32) rollout.Object {
	return map[string]func(string, string, int32) rollout.Object{
		"deployment":  func(ns, image string, pods int32) rollout.Object { return deployment(ns, "web", image, pods) },
		"statefulset": func(ns, image string, pods int32) rollout.Object { return statefulSet(ns, "web", image, pods) },
		"daemonset":   func(ns, image string, pods int32) rollout.Object { return daemonSet(ns, "web", image, pods) },
	}
}

func resourceOf(t *testing.T, obj rollout.Object) dynamic.ResourceInterface {
	kinds, _, err := scheme.Scheme.ObjectKinds(obj)
	require.NoError(t, err)
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return cluster.Dynamic.Resource(resource).Namespace(obj.GetNamespace())
}

// write applies obj, adopting the fields of the given managers.
func write(t *testing.T, obj rollout.Object, adopt ...string) rollout.Object {
	t.Helper()
	var desired unstructured.Unstructured
	require.NoError(t, scheme.Scheme.Convert(obj, &desired, nil))
	// Conversion writes out fields that a manifest would not have.
	delete(desired.Object, "status")
	result, err := apply.CreateOrUpdate(testContext(t), apply.Dynamic[*unstructured.Unstructured](resourceOf(t, obj)), &desired,
		apply.Options{FieldManager: "test", Adopt: adopt})
	require.NoError(t, err)
	return typedLike(t, obj, result.Object.Object)
}

func typedLike(t *testing.T, obj rollout.Object, content map[string]any) rollout.Object {
	typed := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(rollout.Object)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(content, typed))
	return typed
}

func mustWait(t *testing.T, obj rollout.Object, opts rollout.WaitOptions) rollout.Status {
	t.Helper()
	status, err := rollout.Wait(testContext(t), resourceOf(t, obj), obj, opts)
	require.NoError(t, err)
	return status
}

// waitUntil returns the first status of a wait that satisfies reached.
func waitUntil(t *testing.T, obj rollout.Object, reached func(rollout.Status) bool) rollout.Status {
	t.Helper()
	ctx, cancel := context.WithCancel(testContext(t))
	defer cancel()
	var found *rollout.Status
	_, err := rollout.Wait(ctx, resourceOf(t, obj), obj, rollout.WaitOptions{Explain: true, Client: cluster.Client, Progress: func(s rollout.Status) {
		if found == nil && reached(s) {
			found = &s
			cancel()
		}
	}})
	require.NotNil(t, found, "the wait ended with: %v", err)
	return *found
}

// replay passes on every change to obj since it was written, until one is the last.
func replay(t *testing.T, obj rollout.Object, last func(watch.Event) bool) {
	t.Helper()
	w, err := resourceOf(t, obj).Watch(testContext(t), metav1.ListOptions{
		FieldSelector: "metadata.name=" + obj.GetName(), ResourceVersion: obj.GetResourceVersion(),
	})
	require.NoError(t, err)
	defer w.Stop()
	for event := range w.ResultChan() {
		require.NotEqual(t, watch.Error, event.Type, event.Object)
		if last(event) {
			return
		}
	}
	require.Fail(t, "the watch ended early")
}

func saying(words string) func(rollout.Status) bool {
	return func(s rollout.Status) bool { return strings.Contains(s.Message, words) }
}

func liveContent(t *testing.T, obj rollout.Object) map[string]any {
	u, err := resourceOf(t, obj).Get(testContext(t), obj.GetName(), metav1.GetOptions{})
	require.NoError(t, err)
	return u.Object
}

// reread returns the live state of obj, in its Go type.
func reread(t *testing.T, obj rollout.Object) rollout.Object {
	return typedLike(t, obj, liveContent(t, obj))
}

func patch(t *testing.T, obj rollout.Object, data string) {
	_, err := resourceOf(t, obj).Patch(testContext(t), obj.GetName(), types.MergePatchType, []byte(data), metav1.PatchOptions{})
	require.NoError(t, err)
}

func kubectl(t *testing.T, args ...string) string {
	out, err := cluster.Kubectl(testContext(t), args...)
	require.NoError(t, err)
	return out
}

func podsIn(t *testing.T, ns string) []corev1.Pod {
	list, err := cluster.Client.CoreV1().Pods(ns).List(testContext(t), metav1.ListOptions{})
	require.NoError(t, err)
	return list.Items
}
