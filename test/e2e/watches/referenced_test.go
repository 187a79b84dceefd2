package watches_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/informer"
)

// referencedIn runs a cache for a user who has only Roles, and may read only the named Secrets if any are given.
func referencedIn(t *testing.T, ns string, add func(types.NamespacedName), names ...string) *informer.Referenced[*corev1.Secret] {
	user := cluster.NewUser(t)
	giveRole(t, user.Config, ns, listAndWatch("", "configmaps"))
	giveRole(t, user.Config, ns, listAndWatch("", "secrets", names...))
	referrers := configMapsIn(t, user.Config, informer.WatchOptions{}, ns)
	secrets, err := informer.NewReferenced(kubernetes.NewForConfigOrDie(user.Config), referrers, toSecret, add, informer.ReferencedOptions{})
	require.NoError(t, err)
	run(t, referrers, secrets)
	require.NoError(t, informer.WaitForSync(patiently(t), referrers, secrets))
	return secrets
}

func TestReferencedNeedsAccessOnlyToWhatIsReferenced(t *testing.T) {
	t.Parallel()
	ns, woken := cluster.Namespace(t), make(chan types.NamespacedName, 100)
	putSecret(t, ns, "private", "not ours")
	putReferrer(t, ns, "app", "db")
	secrets := referencedIn(t, ns, func(name types.NamespacedName) { woken <- name }, "db")
	// It reads only when it is woken, as a reconciler does.
	awaitPassword := func(want string) {
		t.Helper()
		for got, ctx := "", patiently(t); got != want; {
			select {
			case <-woken:
			case <-ctx.Done():
				t.Fatalf("the password is still %q, not %q", got, want)
			}
			if secret, err := secrets.Get(ctx, ns, "db"); apierrors.IsNotFound(err) {
				got = "absent"
			} else {
				require.NoError(t, err)
				got = string(secret.Data["password"])
			}
		}
	}
	awaitPassword("absent")
	for _, password := range []string{"first", "second"} {
		putSecret(t, ns, "db", password)
		awaitPassword(password)
	}
	require.NoError(t, cluster.Client.CoreV1().Secrets(ns).Delete(t.Context(), "db", metav1.DeleteOptions{}))
	awaitPassword("absent")
	putSecret(t, ns, "db", "third")
	awaitPassword("third")
	assert.Equal(t, ns+"/db", keys(secrets.List()))

	putReferrer(t, ns, "app", "private")
	_, err := secrets.Get(t.Context(), ns, "private")
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	eventually(t, func(t *assert.CollectT) {
		assert.Empty(t, secrets.List())
		assert.ErrorContains(t, secrets.Err(), `secrets "private" is forbidden`)
	})
}

func TestASecretThatWasJustCreatedAndReferencedIsFound(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	secrets := referencedIn(t, ns, func(types.NamespacedName) {})
	for n := range 20 {
		name := fmt.Sprint("secret-", n)
		putSecret(t, ns, name, name)
		putReferrer(t, ns, "app", name)
		secret, err := secrets.Get(t.Context(), ns, name)
		require.NoError(t, err)
		require.Equal(t, name, string(secret.Data["password"]))
	}
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, ns+"/secret-19", keys(secrets.List())) })
}

func TestADigestRollsPodsOnlyWhenTheDataChanges(t *testing.T) {
	t.Parallel()
	ns, podLabels := cluster.Namespace(t), map[string]string{"app": "web"}
	generation := func() int64 {
		secret, err := cluster.Client.CoreV1().Secrets(ns).Get(t.Context(), "db", metav1.GetOptions{})
		require.NoError(t, err)
		digest, err := informer.Digest(nil, secret)
		require.NoError(t, err)
		result, err := apply.CreateOrUpdate(t.Context(), cluster.Client.AppsV1().Deployments(ns), &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "web"},
			Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: podLabels}, Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: map[string]string{"example.com/config": digest}},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "web"}}},
			}},
		}, apply.Options{FieldManager: "test"})
		require.NoError(t, err)
		return result.Object.Generation
	}
	putSecret(t, ns, "db", "first")
	require.EqualValues(t, 1, generation())
	_, err := cluster.Client.CoreV1().Secrets(ns).Patch(t.Context(), "db", types.MergePatchType, []byte(`{"metadata": {"labels": {"a": "b"}}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, generation())
	putSecret(t, ns, "db", "second")
	assert.EqualValues(t, 2, generation())
}
