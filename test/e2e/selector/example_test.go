package selector_test

import (
	"bufio"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

func startExample(t *testing.T) *rest.Config {
	t.Helper()
	program := controlplane.BuildExample(t, "watchkeys")
	help, err := exec.CommandContext(t.Context(), program, "-help").CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(help), "Usage: watchkeys")

	server := exec.CommandContext(t.Context(), program, "-port", "0")
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "serving on http://127.0.0.1:")
	return &rest.Config{Host: strings.Fields(line)[2], QPS: -1}
}

func TestExampleServesFilteredWatches(t *testing.T) {
	config := startExample(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	client := dynamic.NewForConfigOrDie(config)

	for resource, kind := range map[string]string{"services": "Service", "endpoints": "Endpoints"} {
		gvr := corev1.SchemeGroupVersion.WithResource(resource)
		put := func(namespace, name, app string) {
			obj := &unstructured.Unstructured{}
			obj.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
			obj.SetName(name)
			obj.SetLabels(map[string]string{"app": app})
			_, err := client.Resource(gvr).Namespace(namespace).Update(ctx, obj, metav1.UpdateOptions{})
			require.NoError(t, err)
		}
		put("shop", "a", "web")
		put("shop", "b", "db")
		put("shop-2", "c", "web")

		informer := dynamicinformer.NewFilteredDynamicInformer(client, gvr, "shop", 0, nil,
			func(opts *metav1.ListOptions) { opts.LabelSelector = "app=web" }).Informer()
		go informer.RunWithContext(ctx)
		require.True(t, cache.WaitForCacheSync(ctx.Done(), informer.HasSynced))
		assert.Equal(t, []string{"shop/a"}, informer.GetStore().ListKeys())

		shop := client.Resource(gvr).Namespace("shop")
		list, err := shop.List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
		require.NoError(t, err)
		require.Len(t, list.Items, 1)
		w, err := shop.Watch(ctx, metav1.ListOptions{LabelSelector: "app=web", ResourceVersion: list.GetResourceVersion()})
		require.NoError(t, err)
		put("shop-2", "d", "web")
		put("shop", "a", "db")
		put("shop", "b", "web")
		require.NoError(t, shop.Delete(ctx, "b", metav1.DeleteOptions{}))
		for _, want := range []string{"DELETED a", "ADDED b", "DELETED b"} {
			event := <-w.ResultChan()
			require.IsType(t, &unstructured.Unstructured{}, event.Object)
			assert.Equal(t, want, fmt.Sprint(event.Type, " ", event.Object.(metav1.Object).GetName()))
		}
		w.Stop()
	}

	services := kubernetes.NewForConfigOrDie(config).CoreV1().Services("")
	list, err := services.List(ctx, metav1.ListOptions{FieldSelector: "name=c"})
	require.NoError(t, err)
	assert.Len(t, list.Items, 1)
	_, err = services.Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=a"})
	assert.True(t, apierrors.IsBadRequest(err), "%v", err)
	w, err := services.Watch(ctx, metav1.ListOptions{ResourceVersion: "999"})
	require.NoError(t, err)
	defer w.Stop()
	event := <-w.ResultChan()
	require.Equal(t, watch.Error, event.Type)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(event.Object)))
}
