package enqueue_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestVirtualNodesWakeForTheirBackendGroups(t *testing.T) {
	for _, file := range []string{"testdata/virtualnodes.yaml", "testdata/backendgroups.yaml"} {
		manifest, err := os.ReadFile(file)
		require.NoError(t, err)
		_, err = cluster.InstallCRD(t.Context(), string(manifest))
		require.NoError(t, err)
	}
	for name, run := range map[string]controller{
		"client-go work queue":                   onWorkQueue,
		"controller-runtime":                     underManager,
		"controller-runtime, several namespaces": underMultiNamespaceManager,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			modelCase(newMesh(t, run))
		})
	}
}

func modelCase(m *mesh) {
	backends := groupRef{Name: "backends"}
	local := m.createNode(m.home, "local", "red", backends)
	m.createNode(m.home, "blue", "blue", backends)
	meshless := m.createNode(m.home, "meshless", "", backends)
	m.createNode(m.away, "remote", "red", groupRef{Namespace: m.home, Name: "backends"})
	m.createNode(m.away, "namesake", "red", backends)
	m.expect("nodes are first seen", "blue", "local", "namesake", "remote")

	group := m.createGroup(m.home, "backends", "")
	m.expect("a group appears with no mesh")
	m.patch(group, `{"spec":{"mesh":"red"}}`)
	m.expect("it joins a mesh", "local", "remote")
	m.patch(group, `{"spec":{"services":["a"]}}`)
	m.expect("its services change", "local", "remote")
	m.patch(group, `{"metadata":{"annotations":{"a":"b"}},"spec":{"description":"new"}}`)
	m.expect("something else changes")

	m.patch(meshless, `{"spec":{"mesh":"red"}}`)
	m.expect("a node joins the mesh", "meshless")
	m.patch(group, `{"spec":{"mesh":"blue"}}`)
	m.expect("the group moves to another mesh", "blue", "local", "meshless", "remote")
	m.delete(group)
	m.expect("it is deleted", "blue")
	group = m.createGroup(m.home, "backends", "red")
	m.expect("it comes back", "local", "meshless", "remote")

	m.patch(local, `{"spec":{"backendGroups":[{"name":"others"}]}}`)
	m.delete(meshless)
	m.expect("one node looks elsewhere and one goes", "local")
	m.patch(group, `{"spec":{"services":["b"]}}`)
	m.expect("the services change again", "remote")
	m.createGroup(m.away, "backends", "red")
	m.expect("the same name appears in another namespace", "namesake")
}

// mesh is two namespaces under one controller.
type mesh struct {
	t          *testing.T
	client     client.Client
	home, away string
	woken      chan string
	fences     int
}

func newMesh(t *testing.T, run controller) *mesh {
	c, err := client.New(cluster.Config, client.Options{Scheme: meshScheme()})
	require.NoError(t, err)
	m := &mesh{t: t, client: c, home: cluster.Namespace(t), away: cluster.Namespace(t), woken: make(chan string, 1000)}
	namespaces := []string{m.home, m.away}
	user := cluster.NewUser(t, rbacv1.PolicyRule{
		Verbs: []string{"list", "watch"}, APIGroups: []string{meshVersion().Group}, Resources: []string{"virtualnodes", "backendgroups"},
	})
	run(t, user.Config, namespaces, func(name types.NamespacedName) {
		if slices.Contains(namespaces, name.Namespace) {
			m.woken <- name.Name
		}
	})
	return m
}

// expect asserts who has woken since the last call. To show that nobody else
// will, it sends an event of its own through each informer and the queue.
func (m *mesh) expect(after string, want ...string) {
	m.t.Helper()
	var got []string
	for _, namespace := range []string{m.home, m.away} {
		m.fences++
		fence := fmt.Sprint("fence-", m.fences)
		m.createNode(namespace, fence, "fence", groupRef{Name: fence})
		got = append(got, m.until(fence)...)
		m.createGroup(namespace, fence, "fence")
		got = append(got, m.until(fence)...)
	}
	slices.Sort(got)
	require.Equal(m.t, strings.Join(want, " "), strings.Join(slices.Compact(got), " "), "after %s", after)
}

func (m *mesh) until(fence string) (names []string) {
	for {
		select {
		case name := <-m.woken:
			if name == fence {
				return names
			}
			names = append(names, name)
		case <-time.After(2 * time.Minute):
			require.FailNow(m.t, fence+" never woke")
		}
	}
}

func (m *mesh) createNode(namespace, name, mesh string, groups ...groupRef) *VirtualNode {
	node := &VirtualNode{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	node.Spec.Mesh, node.Spec.BackendGroups = mesh, groups
	require.NoError(m.t, m.client.Create(m.t.Context(), node))
	return node
}

func (m *mesh) createGroup(namespace, name, mesh string) *BackendGroup {
	group := &BackendGroup{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	group.Spec.Mesh = mesh
	require.NoError(m.t, m.client.Create(m.t.Context(), group))
	return group
}

func (m *mesh) patch(obj client.Object, patch string) {
	require.NoError(m.t, m.client.Patch(m.t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (m *mesh) delete(obj client.Object) {
	require.NoError(m.t, m.client.Delete(m.t.Context(), obj))
}
