package apply_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/apply"
)

// lifecycle checks that helper creates, updates and then reports Unchanged.
func lifecycle[C any, T apply.Object](t *testing.T, helper func(context.Context, C, T, apply.Options) (apply.Result[T], error), client C, desired T) {
	t.Helper()
	for i, want := range []apply.Action{apply.Created, apply.Unchanged, apply.Updated, apply.Unchanged} {
		if i == 2 {
			desired.SetLabels(mine)
		}
		result, err := helper(t.Context(), client, desired, ours)
		require.NoError(t, err)
		assert.Equal(t, want, result.Action, "%T: %v", desired, result.Changed)
	}
}

func removal[T apply.Object](t *testing.T, namespace string,
	helper func(context.Context, kubernetes.Interface, types.NamespacedName, labels.Set, apply.DeleteOptions) (apply.Result[T], error),
) {
	t.Helper()
	for i, want := range []apply.Action{apply.Skipped, apply.Deleted, apply.Absent} {
		ls := labels.Set(mine)
		if i == 0 {
			ls = labels.Set{"owner": "them"}
		}
		result, err := helper(t.Context(), cluster.Client, types.NamespacedName{Namespace: namespace, Name: "app"}, ls, apply.DeleteOptions{})
		require.NoError(t, err)
		assert.Equal(t, want, result.Action)
	}
}

func TestNamedHelpers(t *testing.T) {
	t.Parallel()
	c := cluster.Client
	inNamespace, global := metav1.ObjectMeta{Namespace: cluster.Namespace(t), Name: "app"}, metav1.ObjectMeta{Name: "named"}
	lifecycle(t, apply.CreateOrUpdateSecret, c, &corev1.Secret{ObjectMeta: inNamespace, StringData: map[string]string{"a": "b"}})
	lifecycle(t, apply.CreateOrUpdateConfigMap, c, &corev1.ConfigMap{ObjectMeta: inNamespace})
	lifecycle(t, apply.CreateOrUpdateService, c, &corev1.Service{ObjectMeta: inNamespace, Spec: service(corev1.ServicePort{Port: 80}).Spec})
	lifecycle(t, apply.CreateOrUpdateDeployment, c, &appsv1.Deployment{ObjectMeta: inNamespace, Spec: deployment().Spec})
	lifecycle(t, apply.CreateOrUpdateStatefulSet, c, &appsv1.StatefulSet{ObjectMeta: inNamespace, Spec: statefulSet().Spec})
	lifecycle(t, apply.CreateOrUpdateDaemonSet, c, &appsv1.DaemonSet{ObjectMeta: inNamespace, Spec: appsv1.DaemonSetSpec{Selector: selector(), Template: template()}})
	lifecycle(t, apply.CreateOrUpdateClusterRole, c, &rbacv1.ClusterRole{ObjectMeta: global})
	lifecycle(t, apply.CreateOrUpdateMutatingWebhookConfiguration, c, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: global})
	lifecycle(t, apply.CreateOrUpdateValidatingWebhookConfiguration, c, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: global})

	got, err := apply.GetService(t.Context(), c, types.NamespacedName{Namespace: inNamespace.Namespace, Name: "app"})
	require.NoError(t, err)
	assert.NotEmpty(t, got.Spec.ClusterIP)

	removal(t, inNamespace.Namespace, apply.DeleteSecretIfHasLabels)
	removal(t, inNamespace.Namespace, apply.DeleteServiceIfHasLabels)
	removal(t, inNamespace.Namespace, apply.DeleteDeploymentIfHasLabels)
	removal(t, inNamespace.Namespace, apply.DeleteStatefulSetIfHasLabels)

	for _, want := range []apply.Action{apply.Created, apply.Skipped} {
		result, err := apply.CreateNamespace(t.Context(), c, &corev1.Namespace{ObjectMeta: global}, ours)
		require.NoError(t, err)
		assert.Equal(t, want, result.Action)
	}
}

// Not parallel: an APIService that serves nothing fails discovery for other tests.
func TestExtensionHelpers(t *testing.T) {
	aggregator, err := apply.NewAPIRegistrationClient(cluster.Config)
	require.NoError(t, err)
	lifecycle(t, apply.CreateOrUpdateAPIService, aggregator, &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: "v1.local.example.com"},
		Spec:       apiregistrationv1.APIServiceSpec{Group: "local.example.com", Version: "v1", GroupPriorityMinimum: 100, VersionPriority: 10},
	})
	require.NoError(t, aggregator.ApiregistrationV1().APIServices().Delete(t.Context(), "v1.local.example.com", metav1.DeleteOptions{}))

	crds, err := apply.NewCRDsClient(cluster.Config)
	require.NoError(t, err)
	definition := func(plural, kind string) *apiextensionsv1.CustomResourceDefinition {
		return &apiextensionsv1.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: plural + ".named.example.com"},
			Spec: apiextensionsv1.CustomResourceDefinitionSpec{
				Group: "named.example.com", Scope: apiextensionsv1.ClusterScoped,
				Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: plural, Kind: kind},
				Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
					Name: "v1", Served: true, Storage: true,
					Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
				}},
			},
		}
	}
	lifecycle(t, apply.CreateOrUpdateCustomResourceDefinition, crds, definition("gears", "Gear"))
	cogs := definition("cogs", "Cog")
	for _, want := range []apply.Action{apply.Created, apply.Skipped} {
		result, err := apply.CreateCustomResourceDefinitionIfAbsent(t.Context(), crds, cogs, ours)
		require.NoError(t, err)
		assert.Equal(t, want, result.Action)
	}
	for _, want := range []apply.Action{apply.Updated, apply.Unchanged} {
		patch := []byte(`{"spec":{"names":{"shortNames":["cg"]}}}`)
		result, err := apply.PatchCustomResourceDefinition(t.Context(), crds, cogs.Name, patch, apply.PatchOptions{FieldManager: "ours"})
		require.NoError(t, err)
		assert.Equal(t, want, result.Action)
	}

	eventually(t, func(c *assert.CollectT) {
		assert.NotEmpty(c, mustGet(t, crds.ApiextensionsV1().CustomResourceDefinitions(), cogs.Name).Status.Conditions)
		cogs.Spec.Scope = apiextensionsv1.NamespaceScoped
		_, err = apply.CreateOrUpdateCustomResourceDefinition(t.Context(), crds, cogs, with(func(o *apply.Options) { o.Recreate, o.DryRun = true, true }))
		assert.ErrorContains(c, err, "spec.scope: field is immutable, and a CustomResourceDefinition is never recreated")
	})
}
