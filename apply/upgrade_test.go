package apply_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/apply"
)

func deploymentWithEnv(pairs ...string) *appsv1.Deployment {
	d := deployment()
	for i := 0; i < len(pairs); i += 2 {
		container := &d.Spec.Template.Spec.Containers[0]
		container.Env = append(container.Env, corev1.EnvVar{Name: pairs[i], Value: pairs[i+1]})
	}
	return d
}

func TestAListMayRepeatAKey(t *testing.T) {
	client := fake.NewClientset()
	deployments := client.AppsV1().Deployments("ns")
	want := apply.Created
	for _, desired := range []*appsv1.Deployment{
		deploymentWithEnv("A", "1", "B", "$(A)", "A", "2"), deploymentWithEnv("A", "1", "A", "3"), deploymentWithEnv("A", "1", "A", ""), deploymentWithEnv("A", "1"), deploymentWithEnv(),
	} {
		assert.Equal(t, desired.Spec, mustApply(t, deployments, desired, ours, want).Object.Spec)
		verbs(client)
		mustApply(t, deployments, desired, ours, apply.Unchanged)
		assert.Equal(t, []string{"get"}, verbs(client))
		want = apply.Updated
	}
}

func TestTheNextCallFinishesAnInterruptedReplacement(t *testing.T) {
	client := fake.NewClientset()
	deployments := client.AppsV1().Deployments("ns")
	mustApply(t, deployments, deployment(), ours, apply.Created)
	failing(client, "patch", nil, nil, errors.New("killed")) // the refused apply, the content, the ownership
	_, err := apply.CreateOrUpdate(t.Context(), deployments, deploymentWithEnv("A", "1", "A", "2"), ours)
	require.ErrorContains(t, err, "killed")

	result := mustApply(t, deployments, deployment(), ours, apply.Updated)
	assert.Equal(t, deployment().Spec, result.Object.Spec)
	assert.Len(t, result.Object.ManagedFields, 1)
}

func TestErrNotOwnedNamesOnlyTheLabelsThatDiffer(t *testing.T) {
	opts := apply.Options{FieldManager: "ours", IfHasLabels: map[string]string{"owner": "me", "tier": "db"}}
	_, err := apply.CreateOrUpdateConfigMap(t.Context(), fake.NewClientset(configMap()), configMap(), opts)
	assert.EqualError(t, err, "apply ConfigMap ns/app: the object is not ours: it lacks the labels tier=db")
}

func TestWipedManagedFieldsAreNoticedThroughACache(t *testing.T) {
	seeded := configMap()
	seeded.UID, seeded.ResourceVersion = "u", "7"
	f := newCachedFixture(t, fake.NewClientset(seeded))
	both := configMap("kept", "a", "dropped", "b")
	f.apply(both, apply.Updated)
	f.sync()
	assert.Empty(t, f.apply(both, apply.Unchanged))

	f.shown = f.shown.DeepCopy()
	f.shown.ManagedFields, f.shown.ResourceVersion = nil, "8"
	require.NoError(t, f.client.Tracker().Delete(corev1.SchemeGroupVersion.WithResource("configmaps"), "ns", "app"))
	require.NoError(t, f.client.Tracker().Add(f.shown))
	assert.Equal(t, []string{"get", "patch"}, f.apply(both, apply.Unchanged))
	assert.Equal(t, map[string]string{"kept": "a"}, mustApply(t, f.cached, configMap("kept", "a"), ours, apply.Updated).Object.Data)
}
