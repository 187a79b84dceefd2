package apply_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/internal/engine"
)

func TestAHookSuppliesTheFirstReadAndPinsTheWrite(t *testing.T) {
	live := configMap()
	live.UID, live.ResourceVersion = "u", "7"
	client := fake.NewClientset(live)
	failing(client, "patch", conflict())
	admitted := 0
	hooked := engine.WithHook(client.CoreV1().ConfigMaps("ns"), engine.Hook[*corev1.ConfigMap]{
		Prefetched: true, Live: live,
		Admit: func(*corev1.ConfigMap, bool) error { admitted++; return nil },
	})
	mustApply(t, hooked, configMap("a", "1"), ours, apply.Updated)

	var sent corev1.ConfigMap
	require.NoError(t, json.Unmarshal(client.Actions()[0].(clienttesting.PatchAction).GetPatch(), &sent))
	assert.Equal(t, "7", sent.ResourceVersion)
	assert.Equal(t, []string{"patch", "get", "patch"}, verbs(client))
	assert.Equal(t, 2, admitted)
}

func TestAHooksRefusalEndsTheCallAsItIs(t *testing.T) {
	client := fake.NewClientset()
	refusal := errors.Join(errors.New("not this one"), conflict())
	hooked := engine.WithHook(client.CoreV1().Secrets("ns"), engine.Hook[*corev1.Secret]{Admit: func(*corev1.Secret, bool) error { return refusal }})
	cached := apply.Cached(hooked, func(string) (*corev1.Secret, error) { return nil, nil }, &apply.Memo{})
	_, err := apply.CreateOrUpdate(t.Context(), cached, secret("this"), ours)
	assert.ErrorIs(t, err, refusal)
	assert.ErrorContains(t, err, "not this one")
	assert.Equal(t, []string{"get"}, verbs(client))
}

func TestAHookCanForbidRecreating(t *testing.T) {
	client := fake.NewClientset(configMap())
	failing(client, "patch", immutable())
	hooked := engine.WithHook(client.CoreV1().ConfigMaps("ns"), engine.Hook[*corev1.ConfigMap]{MayRecreate: func(*corev1.ConfigMap) bool { return false }})
	_, err := apply.CreateOrUpdate(t.Context(), hooked, configMap("a", "1"), recreating)
	assert.ErrorIs(t, err, apply.ErrImmutable)
	assert.Equal(t, []string{"get", "patch"}, verbs(client))
}
