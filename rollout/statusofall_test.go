package rollout_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/rollout"
)

func TestStatusOfAllNamesWhatHoldsThingsUp(t *testing.T) {
	done, slow := &corev1.ConfigMap{ObjectMeta: identity("settings")}, deployment(4, 1, 3)
	for want, objs := range map[string][]runtime.Object{
		"Complete AllComplete 0 of 0 objects are complete":                                              nil,
		"Complete AllComplete 2 of 2 objects are complete":                                              {done, deployment(3, 3, 3)},
		"Progressing Updating Deployment demo/web: 1 of 3 pods are updated":                             {done, slow},
		"Progressing Unavailable Deployment demo/api: 2 of 3 pods are available (and 1 more object not": {done, slow, deployment(3, 3, 2, named("api"))},
		"Paused OnDelete StatefulSet demo/web: ":                                                        {slow, statefulSet(3, 1, 3, onDelete)},
		"Failed JobFailed Job demo/migrate: the job failed (and 2 more objects not complete)":           {slow, deployment(3, 3, 3, deleting, named("a")), job(batchv1.JobFailed)},
	} {
		first, err := rollout.StatusOfAll(objs, rollout.StatusOptions{})
		require.NoError(t, err)
		assert.Contains(t, string(first.Phase)+" "+first.Reason+" "+first.Message, want)

		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			random.Shuffle(len(objs), func(i, j int) { objs[i], objs[j] = objs[j], objs[i] })
			again, err := rollout.StatusOfAll(objs, rollout.StatusOptions{})
			require.NoError(t, err)
			assert.Equal(t, first, again, "the order must not matter")
		}
	}
}

func TestStatusOfAllOptions(t *testing.T) {
	ingress := &networkingv1.Ingress{ObjectMeta: identity("web")}
	for _, obj := range []runtime.Object{ingress, toUnstructured(t, ingress), newWidget()} {
		for _, required := range []bool{false, true} {
			got, err := rollout.StatusOfAll([]runtime.Object{obj}, rollout.StatusOptions{RequireStatus: required})
			require.NoError(t, err)
			assert.Equal(t, !required, got.Done(), got)
		}
	}
	ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: "localhost"}}
	got, err := rollout.StatusOfAll([]runtime.Object{ingress, toUnstructured(t, ingress)}, rollout.StatusOptions{RequireStatus: true})
	require.NoError(t, err)
	assert.True(t, got.Done())

	got, err = rollout.StatusOfAll([]rollout.Object{ingress}, rollout.StatusOptions{Check: func(runtime.Object) (rollout.Status, error) {
		return rollout.Status{Message: "no\ncertificate"}, nil
	}})
	require.NoError(t, err)
	assert.Equal(t, "Progressing: Ingress demo/web: no certificate", got.String())

	_, err = rollout.StatusOfAll([]*appsv1.Deployment{deployment(3, 3, 3), nil}, rollout.StatusOptions{})
	assert.ErrorContains(t, err, "is nil")
}
