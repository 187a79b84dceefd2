package apply_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply"
)

// manualCache shows whatever the test last put there.
type manualCache[T apply.Object] struct{ obj *T }

func (c *manualCache[T]) show(obj T) { c.obj = &obj }

func (c *manualCache[T]) get(name string) (none T, _ error) {
	if c.obj == nil {
		return none, apierrors.NewNotFound(corev1.Resource("objects"), name)
	}
	return *c.obj, nil
}

func TestCachedCostsNoRequest(t *testing.T) {
	t.Parallel()
	atomicDefaults := deployment() // fieldRef is atomic, and gains an apiVersion
	atomicDefaults.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "POD", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
	}
	rounded := deployment() // the server stores 1m
	rounded.Spec.Template.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100u")}
	for desired, requestsAfterRestart := range map[*appsv1.Deployment]int64{deployment(): 0, atomicDefaults: 0, rounded: 2} {
		ns, client, traffic := metered(t)
		direct := cluster.Client.AppsV1().Deployments(ns)
		var cache manualCache[*appsv1.Deployment]
		cached := apply.Cached(client.AppsV1().Deployments(ns), cache.get, &apply.Memo{})
		requests := func(c apply.Client[*appsv1.Deployment]) int64 {
			traffic.Reset()
			mustApply(t, c, desired, ours, apply.Unchanged)
			return traffic.Requests()
		}
		cache.show(mustApply(t, cached, desired, ours, apply.Created).Object)
		assert.Zero(t, requests(cached))

		eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, mustGet(t, direct, "app").Status.ReadyReplicas) })
		cache.show(mustGet(t, direct, "app"))
		assert.Zero(t, requests(cached), "after status updates")
		edit(t, direct, "app", `{"spec":{"replicas":2}}`)
		eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 2, mustGet(t, direct, "app").Status.AvailableReplicas) })
		cache.show(mustGet(t, direct, "app"))
		assert.Zero(t, requests(cached), "after another writer's edit")

		restarted := apply.Cached(client.AppsV1().Deployments(ns), cache.get, &apply.Memo{})
		assert.Equal(t, requestsAfterRestart, requests(restarted))
		assert.Zero(t, requests(restarted))

		cache.show(edit(t, direct, "app", `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":"drifted"}]}}}}`))
		mustApply(t, restarted, desired, ours, apply.Updated)
	}
}

func TestStaleCacheNeverHidesOurOwnWrites(t *testing.T) {
	t.Parallel()
	direct := cluster.Client.CoreV1().ConfigMaps(cluster.Namespace(t))
	var cache manualCache[*corev1.ConfigMap]
	cached := apply.Cached(direct, cache.get, &apply.Memo{})
	a, b := configMap(map[string]string{"v": "a"}), configMap(map[string]string{"v": "b"})

	first := mustApply(t, cached, a, guarded, apply.Created).Object
	mustApply(t, cached, a, guarded, apply.Unchanged) // not Created again, though the cache lacks it
	cache.show(first)
	mustApply(t, cached, b, guarded, apply.Updated)
	latest := mustApply(t, cached, a, guarded, apply.Updated).Object
	assert.Equal(t, latest.ResourceVersion, mustApply(t, cached, a, guarded, apply.Unchanged).Object.ResourceVersion,
		"the result is never older than our last write")

	_, err := apply.DeleteIfHasLabels(t.Context(), cached, "app", mine, apply.DeleteOptions{})
	require.NoError(t, err)
	mustApply(t, cached, a, guarded, apply.Created)

	relabel(t, direct)
	_, err = apply.CreateOrUpdate(t.Context(), cached, b, guarded)
	assert.ErrorIs(t, err, apply.ErrNotOwned)
}

func TestExpiryFindsAWebhookInstalledLater(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	direct := cluster.Client.CoreV1().ConfigMaps(ns)
	var cache manualCache[*corev1.ConfigMap]
	cached := apply.Cached(direct, cache.get, &apply.Memo{MaxAge: 300 * time.Millisecond})
	cache.show(mustApply(t, cached, configMap(nil), ours, apply.Created).Object)

	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if assert.NoError(t, json.NewDecoder(r.Body).Decode(&review)) {
			review.Response = &admissionv1.AdmissionResponse{
				UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
				Patch: []byte(`[{"op":"add","path":"/data","value":{"injected":"yes"}}]`),
			}
			assert.NoError(t, json.NewEncoder(w).Encode(review))
		}
	}))
	defer webhook.Close()
	mustApply(t, cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations(), &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: ns},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "late.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &webhook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}),
			},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: ns}},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		}},
	}, ours, apply.Created)

	eventually(t, func(c *assert.CollectT) {
		result, err := apply.CreateOrUpdate(t.Context(), cached, configMap(nil), ours)
		require.NoError(c, err)
		assert.Equal(c, []string{"data.injected"}, result.Changed)
	})
}
