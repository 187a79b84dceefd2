package selector_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/test/controlplane"
	"github.com/oarlock-go/oarlock/watchkeys"
)

func TestKeyIsTheKeyInEtcd(t *testing.T) {
	createFixtures(t, cluster)
	etcd := dialEtcd(t, cluster)
	for _, r := range storedResources(t, cluster) {
		t.Run(r.GroupResource().String(), func(t *testing.T) { compareKeys(t, cluster, etcd, r) })
	}
}

// compareKeys checks that the prefix holds the resource's objects, each at its Key, and nothing else.
func compareKeys(t *testing.T, c *controlplane.Cluster, etcd *clientv3.Client, r served) {
	list, err := c.Dynamic.Resource(r.GroupVersionResource).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.NotEmpty(t, list.Items, "testdata needs an object of this resource")
	revision, err := strconv.ParseInt(list.GetResourceVersion(), 10, 64)
	require.NoError(t, err)

	resource := watchkeys.For(r.GroupResource(), r.namespaced)
	response, err := etcd.Get(t.Context(), resource.Prefix, clientv3.WithPrefix(), clientv3.WithRev(revision))
	require.NoError(t, err)
	stored := map[string]string{}
	for _, kv := range response.Kvs {
		stored[string(kv.Key)] = string(kv.Value)
	}
	assert.Len(t, stored, len(list.Items))
	for _, item := range list.Items {
		key, err := resource.Key(item.GetNamespace(), item.GetName())
		require.NoError(t, err)
		assert.Contains(t, stored[key], string(item.GetUID()), key)
		namespace, name, err := resource.ParseKey(key)
		require.NoError(t, err)
		assert.Equal(t, []string{item.GetNamespace(), item.GetName()}, []string{namespace, name})
	}
}
