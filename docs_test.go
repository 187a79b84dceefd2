package oarlock_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/selector/selectortest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// The code on these pages stands word for word in a test, and so runs. test/docs compiles that of the other pages.
func TestDocumentedCodeRuns(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	tests := words(read(t, "examples/controllerruntime/database/example_test.go") + read(t, "docs_test.go") + read(t, "test/e2e/clustertest/docs_test.go"))
	for _, page := range []string{"README.md", "docs/testing.md"} {
		blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1)
		assert.NotEmpty(t, blocks, page)
		for _, block := range blocks {
			assert.Positive(t, strings.Count(tests, words(block[1])), "%s has a block that no test runs:\n%s", page, block[1])
		}
	}
}

func Example_createOrUpdate() {
	ctx, clientset := context.Background(), fake.NewClientset()
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}
	for _, level := range []string{"info", "info", "debug"} {
		settings.Data = map[string]string{"level": level}
		result, err := apply.CreateOrUpdate(ctx, clientset.CoreV1().ConfigMaps("shop"), settings, apply.Options{FieldManager: "shop"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Action, result.Changed)
	}
	// Output:
	// Created []
	// Unchanged []
	// Updated [data.level]
}

func TestAgentSeesOnlyItsNode(t *testing.T) {
	client := fake.NewClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "here"}, Spec: corev1.PodSpec{NodeName: "node-1"}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "there"}, Spec: corev1.PodSpec{NodeName: "node-2"}},
	)
	selectortest.Enforce(client) // without this, the informer gets both pods

	pods, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Node: "node-1"})
	require.NoError(t, err)
	go pods.RunWithContext(t.Context())
	require.NoError(t, informer.WaitForSync(t.Context(), pods))
	require.Len(t, pods.List(), 1)
}
