package apply_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/apply"
)

var recreating = apply.Options{FieldManager: "ours", Recreate: true}

func invalid(path string, value string, detail string) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Any"}, "app", field.ErrorList{field.Invalid(field.NewPath(path), value, detail)})
}

func immutable() error { return invalid("data", strings.Repeat("dump ", 1000), "field is immutable") }

func TestOnlyRecognisedCausesAreImmutable(t *testing.T) {
	client := fake.NewClientset(configMap())
	failing(client, "patch", immutable(), invalid("data", "x: field is immutable", "must be shorter"))
	_, err := apply.CreateOrUpdateConfigMap(t.Context(), client, configMap("a", "1"), ours)
	assert.ErrorIs(t, err, apply.ErrImmutable)
	assert.EqualError(t, err, "apply ConfigMap ns/app: data: field is immutable")

	_, err = apply.CreateOrUpdateConfigMap(t.Context(), client, configMap("a", "1"), recreating)
	assert.True(t, apierrors.IsInvalid(err))
	assert.NotErrorIs(t, err, apply.ErrImmutable)
	assert.NotContains(t, verbs(client), "delete")
}

func TestRecreateValidatesAndThenOrphansAStatefulSet(t *testing.T) {
	live := &appsv1.StatefulSet{ObjectMeta: meta()}
	live.UID = "u"
	client := fake.NewClientset(live)
	failing(client, "patch", immutable())
	result := mustApply(t, client.AppsV1().StatefulSets("ns"), &appsv1.StatefulSet{ObjectMeta: meta()}, recreating, apply.Recreated)
	assert.Equal(t, []string{"data"}, result.Changed)

	actions := client.Actions()
	require.Equal(t, []string{"get", "patch", "create", "delete", "get", "patch"}, verbs(client))
	assert.NotEmpty(t, actions[2].(clienttesting.CreateActionImpl).CreateOptions.DryRun)
	deletion := actions[3].(clienttesting.DeleteAction).GetDeleteOptions()
	assert.Equal(t, metav1.DeletePropagationOrphan, *deletion.PropagationPolicy)
	assert.Equal(t, live.UID, *deletion.Preconditions.UID)
}

func TestRecreateNeverDeletesANamespace(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "app", Labels: mine}}
	client := fake.NewClientset(namespace)
	failing(client, "patch", immutable())
	_, err := apply.CreateOrUpdate(t.Context(), client.CoreV1().Namespaces(), namespace, recreating)
	assert.ErrorIs(t, err, apply.ErrImmutable)
	assert.Equal(t, []string{"get", "patch"}, verbs(client))
}

func TestRecreatePutsTheOldObjectBackAfterARefusal(t *testing.T) {
	client := fake.NewClientset()
	configMaps := client.CoreV1().ConfigMaps("ns")
	mustApply(t, configMaps, configMap("v", "old"), ours, apply.Created)
	failing(client, "patch", immutable(), apierrors.NewForbidden(corev1.Resource("configmaps"), "app", errors.New("exceeded quota")))
	_, err := apply.CreateOrUpdate(t.Context(), configMaps, configMap("v", "new"), recreating)
	assert.ErrorContains(t, err, "the old one was put back")
	assert.True(t, apierrors.IsForbidden(err))
	mustApply(t, configMaps, configMap("v", "old"), ours, apply.Unchanged)
}

func TestRecreateGivesUpOnAnObjectThatLingers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset(configMap())
		failing(client, "patch", immutable())
		client.PrependReactor("delete", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, nil })
		_, err := apply.CreateOrUpdateConfigMap(t.Context(), client, configMap("a", "1"), recreating)
		assert.ErrorIs(t, err, apply.ErrTerminating)
	})
}

func TestRecreateKeepsAnInitialFieldThatDesiredOmits(t *testing.T) {
	client := fake.NewClientset()
	secrets, opts := client.CoreV1().Secrets("ns"), recreating
	opts.Initial = []string{"data.password"}
	mustApply(t, secrets, secret("generated"), opts, apply.Created)
	failing(client, "patch", immutable())
	result := mustApply(t, secrets, &corev1.Secret{ObjectMeta: meta(), Type: "new"}, opts, apply.Recreated)
	assert.Equal(t, "generated", string(result.Object.Data["password"]))
}
