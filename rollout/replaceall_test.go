package rollout_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/rollout"
)

func ExampleReplaceNextOfAll() {
	web := statefulSet(3, 0, 3, onDelete)
	client := fake.NewClientset(withPods(web, "old old old")...)

	children := []runtime.Object{&corev1.ConfigMap{}, web}
	result, err := rollout.ReplaceNextOfAll(context.Background(), client, children, rollout.ReplaceOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status)
	// Output: Progressing: StatefulSet demo/web: replacing pod web-2
}

func TestReplaceNextOfAllDrivesOneSetAtATime(t *testing.T) {
	web := statefulSet(3, 0, 3, onDelete)
	later := web.DeepCopy()
	later.Name = "cache"
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(web)
	require.NoError(t, err)
	untyped := &unstructured.Unstructured{Object: content}
	untyped.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("StatefulSet"))

	for _, first := range []runtime.Object{web, untyped} {
		client := fake.NewClientset(withPods(web, "old old old")...)
		result, err := rollout.ReplaceNextOfAll(t.Context(), client, []runtime.Object{first, later}, rollout.ReplaceOptions{})
		require.NoError(t, err)
		assert.Equal(t, "evict web-2", removals(t, client))
		assert.Equal(t, "web-2", result.Pod.Name)
		assert.Contains(t, result.Status.Message, "cache: its pods are replaced after those of StatefulSet demo/web")
	}
}
