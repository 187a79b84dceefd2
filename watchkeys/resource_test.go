package watchkeys_test

import (
	"encoding/json"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/watchkeys"
)

func pods() watchkeys.Resource  { return watchkeys.For(schema.GroupResource{Resource: "pods"}, true) }
func nodes() watchkeys.Resource { return watchkeys.For(schema.GroupResource{Resource: "nodes"}, false) }

func TestForGivesTheKeysSeenInEtcd(t *testing.T) {
	data, err := os.ReadFile("testdata/keys.json")
	require.NoError(t, err)
	var rows []struct {
		Group, Resource, Prefix, Key string
		Namespaced                   bool
	}
	require.NoError(t, json.Unmarshal(data, &rows))
	require.NotEmpty(t, rows)
	for _, row := range rows {
		r := watchkeys.For(schema.GroupResource{Group: row.Group, Resource: row.Resource}, row.Namespaced)
		assert.Equal(t, row.Prefix, r.Prefix)
		namespace, name, err := r.ParseKey(row.Key)
		require.NoError(t, err)
		assert.Equal(t, path.Base(row.Key), name)
		key, err := r.Key(namespace, name)
		require.NoError(t, err)
		assert.Equal(t, row.Key, key)
	}
}

func TestForTellsCustomResourcesFromBuiltInOnes(t *testing.T) {
	for resource, want := range map[string]string{
		"gateways.gateway.networking.k8s.io": "/registry/gateway.networking.k8s.io/gateways/",
		"services.serving.knative.dev":       "/registry/serving.knative.dev/services/",
		"":                                   "",
		"pods/status":                        "",
	} {
		assert.Equal(t, want, watchkeys.For(schema.ParseGroupResource(resource), true).Prefix)
	}
}

func TestPrefixOfALiteral(t *testing.T) {
	for _, prefix := range []string{"/routes", "/routes/"} {
		key, err := watchkeys.Resource{Prefix: prefix, Namespaced: true}.Key("shop", "web")
		require.NoError(t, err)
		assert.Equal(t, "/routes/shop/web", key)
	}
	_, err := watchkeys.Resource{}.Key("", "web")
	assert.ErrorContains(t, err, "no Prefix")
}

func TestKeyRefusesWhatCouldEscape(t *testing.T) {
	for _, bad := range []string{"", ".", "..", "../secrets", "a/b", "%2e%2e"} {
		_, err := pods().Key("shop", bad)
		assert.True(t, apierrors.IsBadRequest(err), bad)
		_, err = pods().Key(bad, "web")
		assert.True(t, apierrors.IsBadRequest(err), bad)
	}
	_, err := nodes().Key("shop", "a")
	assert.ErrorContains(t, err, "not namespaced")
}

func TestParseKeyRefusesOtherKeys(t *testing.T) {
	for _, key := range []string{"", "shop/a", "/registry/pods/", "/registry/pods/a", "/registry/pods//a", "/registry/pods/a/b/c", "/registry/podtemplates/a/b"} {
		_, _, err := pods().ParseKey(key)
		assert.ErrorContains(t, err, "have the form /registry/pods/<namespace>/<name>", key)
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add("/registry/pods/shop/web", "shop", "a,b=c")
	f.Add("/registry/minions/..", "", "system:node")
	f.Fuzz(func(t *testing.T, key, namespace, name string) {
		for _, r := range []watchkeys.Resource{pods(), nodes()} {
			if namespace, name, err := r.ParseKey(key); err == nil {
				again, err := r.Key(namespace, name)
				require.NoError(t, err)
				require.Equal(t, key, again)
			}
			if key, err := r.Key(namespace, name); err == nil {
				require.True(t, strings.HasPrefix(key, r.Prefix))
				require.Equal(t, key, path.Clean(key))
				gotNamespace, gotName, err := r.ParseKey(key)
				require.NoError(t, err)
				require.Equal(t, []string{namespace, name}, []string{gotNamespace, gotName})
			}
		}
	})
}
