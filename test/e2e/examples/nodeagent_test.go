package examples_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// TestNodeAgent restarts the API server, so it is not parallel.
func TestNodeAgent(t *testing.T) {
	path := controlplane.BuildExample(t, "nodeagent")
	port, err := controlplane.FreePort()
	require.NoError(t, err)
	address := "127.0.0.1:" + port

	t.Run("command line", func(t *testing.T) {
		testCommandLine(t, path, "-node=node-0")
		exits(t, 1, "would watch every pod", path, "-kubeconfig", cluster.Kubeconfig, "-listen", address)
		exits(t, 1, `invalid node name "$(NODE_NAME)"`, path, "-kubeconfig", cluster.Kubeconfig, "-listen", address, "-node=$(NODE_NAME)")
	})

	t.Run("names a missing permission", func(t *testing.T) {
		user := cluster.NewUser(t, rbacv1.PolicyRule{Verbs: []string{"list"}, APIGroups: []string{""}, Resources: []string{"pods"}})
		exits(t, 1, `cannot watch resource "pods"`, path, "-kubeconfig", kubeconfigOf(t, user.Config), "-listen", address, "-node=node-0")
	})

	t.Run("runs as its manifest says", func(t *testing.T) {
		kubectl(t, "apply", "-f", examples+"nodeagent/daemonset.yaml")
		kubectl(t, "rollout", "status", "-n", "nodeagent", "daemonset/nodeagent", "--timeout", patience.String())
		pods, err := cluster.Client.CoreV1().Pods("nodeagent").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=node-0"})
		require.NoError(t, err)
		require.Len(t, pods.Items, 1)
		self := pods.Items[0]
		container := self.Spec.Containers[0]
		awaitPermission(t, self.Namespace, self.Spec.ServiceAccountName, "watch", "pods")

		// Do the kubelet's part. The later -listen wins, and keeps the listener on loopback.
		require.Equal(t, "spec.nodeName", container.Env[0].ValueFrom.FieldRef.FieldPath)
		var args []string
		for _, arg := range container.Args {
			args = append(args, strings.ReplaceAll(arg, "$("+container.Env[0].Name+")", self.Spec.NodeName))
		}
		require.Contains(t, args, "-listen=:"+container.ReadinessProbe.HTTPGet.Port.String())
		config := cluster.ServiceAccountConfig(t, self.Namespace, self.Spec.ServiceAccountName)
		agent := start(t, path, append(args, "-listen", address, "-kubeconfig", kubeconfigOf(t, config))...)
		probe := "http://" + address + container.ReadinessProbe.HTTPGet.Path
		awaitProbe(t, probe, http.StatusOK, "ok")
		agent.awaitOutput(t, "added nodeagent/"+self.Name)

		ns := cluster.Namespace(t)
		createPod(t, ns, "elsewhere", "node-1")
		createPod(t, ns, "here", "node-0")
		agent.awaitOutput(t, "added "+ns+"/here")
		assert.NotContains(t, agent.output(), "elsewhere")

		cluster.StopAPIServer()
		awaitProbe(t, probe, http.StatusServiceUnavailable, "connection refused")
		require.NoError(t, cluster.StartAPIServer(t.Context()))
		require.NoError(t, cluster.Client.CoreV1().Pods(ns).Delete(t.Context(), "here", *metav1.NewDeleteOptions(0)))
		awaitProbe(t, probe, http.StatusOK, "ok")
		agent.awaitOutput(t, "deleted "+ns+"/here")
		agent.stop(t)
	})
}

func createPod(t *testing.T, namespace, name, node string) {
	t.Helper()
	_, err := cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

func awaitProbe(t *testing.T, url string, code int, says string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		response, err := http.Get(url)
		require.NoError(c, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Equal(c, code, response.StatusCode)
		assert.Contains(c, string(body), says)
	})
}
