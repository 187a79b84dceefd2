package apply

import (
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	extensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	aggregator "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset"
	registration "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/typed/apiregistration/v1"

	"github.com/oarlock-go/oarlock/apply/internal/write"
	"github.com/oarlock-go/oarlock/internal/object"
)

// CreateOrUpdateSecret is [CreateOrUpdate] for a Secret, in its own namespace.
func CreateOrUpdateSecret(ctx context.Context, c kubernetes.Interface, desired *corev1.Secret, opts Options) (Result[*corev1.Secret], error) {
	return CreateOrUpdate(ctx, namespaced(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.Secrets, namespaceOf(desired)), desired, opts)
}

// CreateOrUpdateConfigMap is [CreateOrUpdate] for a ConfigMap, in its own namespace.
func CreateOrUpdateConfigMap(ctx context.Context, c kubernetes.Interface, desired *corev1.ConfigMap, opts Options) (Result[*corev1.ConfigMap], error) {
	return CreateOrUpdate(ctx, namespaced(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.ConfigMaps, namespaceOf(desired)), desired, opts)
}

// CreateOrUpdateService is [CreateOrUpdate] for a Service, in its own namespace.
func CreateOrUpdateService(ctx context.Context, c kubernetes.Interface, desired *corev1.Service, opts Options) (Result[*corev1.Service], error) {
	return CreateOrUpdate(ctx, namespaced(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.Services, namespaceOf(desired)), desired, opts)
}

// CreateOrUpdateDeployment is [CreateOrUpdate] for a Deployment, in its own namespace.
func CreateOrUpdateDeployment(ctx context.Context, c kubernetes.Interface, desired *appsv1.Deployment, opts Options) (Result[*appsv1.Deployment], error) {
	return CreateOrUpdate(ctx, namespaced(c, kubernetes.Interface.AppsV1, appsclient.AppsV1Interface.Deployments, namespaceOf(desired)), desired, opts)
}

// CreateOrUpdateStatefulSet is [CreateOrUpdate] for a StatefulSet, in its own namespace.
func CreateOrUpdateStatefulSet(ctx context.Context, c kubernetes.Interface, desired *appsv1.StatefulSet, opts Options) (Result[*appsv1.StatefulSet], error) {
	return CreateOrUpdate(ctx, namespaced(c, kubernetes.Interface.AppsV1, appsclient.AppsV1Interface.StatefulSets, namespaceOf(desired)), desired, opts)
}

// CreateOrUpdateDaemonSet is [CreateOrUpdate] for a DaemonSet, in its own namespace.
func CreateOrUpdateDaemonSet(ctx context.Context, c kubernetes.Interface, desired *appsv1.DaemonSet, opts Options) (Result[*appsv1.DaemonSet], error) {
	return CreateOrUpdate(ctx, namespaced(c, kubernetes.Interface.AppsV1, appsclient.AppsV1Interface.DaemonSets, namespaceOf(desired)), desired, opts)
}

// CreateOrUpdateClusterRole is [CreateOrUpdate] for a ClusterRole.
func CreateOrUpdateClusterRole(ctx context.Context, c kubernetes.Interface, desired *rbacv1.ClusterRole, opts Options) (Result[*rbacv1.ClusterRole], error) {
	return CreateOrUpdate(ctx, clusterScoped(c, kubernetes.Interface.RbacV1, rbacclient.RbacV1Interface.ClusterRoles), desired, opts)
}

// CreateOrUpdateMutatingWebhookConfiguration is [CreateOrUpdate] for a MutatingWebhookConfiguration.
// A webhook that Create or Update wrote, and that you rename, stays until you set [Options].AdoptOnce.
func CreateOrUpdateMutatingWebhookConfiguration(ctx context.Context, c kubernetes.Interface, desired *admissionv1.MutatingWebhookConfiguration, opts Options) (Result[*admissionv1.MutatingWebhookConfiguration], error) {
	return CreateOrUpdate(ctx, clusterScoped(c, kubernetes.Interface.AdmissionregistrationV1, admissionclient.AdmissionregistrationV1Interface.MutatingWebhookConfigurations), desired, opts)
}

// CreateOrUpdateValidatingWebhookConfiguration is [CreateOrUpdate] for a ValidatingWebhookConfiguration.
// A webhook that Create or Update wrote, and that you rename, stays until you set [Options].AdoptOnce.
func CreateOrUpdateValidatingWebhookConfiguration(ctx context.Context, c kubernetes.Interface, desired *admissionv1.ValidatingWebhookConfiguration, opts Options) (Result[*admissionv1.ValidatingWebhookConfiguration], error) {
	return CreateOrUpdate(ctx, clusterScoped(c, kubernetes.Interface.AdmissionregistrationV1, admissionclient.AdmissionregistrationV1Interface.ValidatingWebhookConfigurations), desired, opts)
}

// CreateNamespace is [CreateIfAbsent] for a Namespace.
func CreateNamespace(ctx context.Context, c kubernetes.Interface, desired *corev1.Namespace, opts Options) (Result[*corev1.Namespace], error) {
	return CreateIfAbsent(ctx, clusterScoped(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.Namespaces), desired, opts)
}

// DeleteDeploymentIfHasLabels is [DeleteIfHasLabels] for a Deployment.
func DeleteDeploymentIfHasLabels(ctx context.Context, c kubernetes.Interface, key types.NamespacedName, ls labels.Set, opts DeleteOptions) (Result[*appsv1.Deployment], error) {
	return DeleteIfHasLabels(ctx, namespaced(c, kubernetes.Interface.AppsV1, appsclient.AppsV1Interface.Deployments, key.Namespace), key.Name, ls, opts)
}

// DeleteStatefulSetIfHasLabels is [DeleteIfHasLabels] for a StatefulSet.
func DeleteStatefulSetIfHasLabels(ctx context.Context, c kubernetes.Interface, key types.NamespacedName, ls labels.Set, opts DeleteOptions) (Result[*appsv1.StatefulSet], error) {
	return DeleteIfHasLabels(ctx, namespaced(c, kubernetes.Interface.AppsV1, appsclient.AppsV1Interface.StatefulSets, key.Namespace), key.Name, ls, opts)
}

// DeleteSecretIfHasLabels is [DeleteIfHasLabels] for a Secret.
func DeleteSecretIfHasLabels(ctx context.Context, c kubernetes.Interface, key types.NamespacedName, ls labels.Set, opts DeleteOptions) (Result[*corev1.Secret], error) {
	return DeleteIfHasLabels(ctx, namespaced(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.Secrets, key.Namespace), key.Name, ls, opts)
}

// DeleteServiceIfHasLabels is [DeleteIfHasLabels] for a Service.
func DeleteServiceIfHasLabels(ctx context.Context, c kubernetes.Interface, key types.NamespacedName, ls labels.Set, opts DeleteOptions) (Result[*corev1.Service], error) {
	return DeleteIfHasLabels(ctx, namespaced(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.Services, key.Namespace), key.Name, ls, opts)
}

// GetService reads a Service, for example to learn its allocated IP or ports.
// For an absent one, apierrors.IsNotFound holds for the error.
func GetService(ctx context.Context, c kubernetes.Interface, key types.NamespacedName) (*corev1.Service, error) {
	service, err := namespaced(c, kubernetes.Interface.CoreV1, coreclient.CoreV1Interface.Services, key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", object.Describe("Service", key.Namespace, key.Name), err)
	}
	return service, nil
}

func namespaceOf(obj Object) string {
	if object.IsNil(obj) {
		return ""
	}
	return obj.GetNamespace()
}

func namespaced[C, G any, R Client[T], T Object](clientset C, group func(C) G, resource func(G, string) R, namespace string) Client[T] {
	if namespace == "" {
		return broken[T](errors.New("the namespace is empty"))
	}
	return clusterScoped(clientset, group, func(g G) Client[T] { return resource(g, namespace) })
}

// clusterScoped calls the two methods that lead from a clientset, which may be nil, to the client of a resource.
func clusterScoped[C, G any, R Client[T], T Object](clientset C, group func(C) G, resource func(G) R) Client[T] {
	if object.IsNil(clientset) {
		return broken[T](errNilClient)
	}
	return resource(group(clientset))
}

// NewCRDsClient returns the clientset that the CustomResourceDefinition helpers take.
func NewCRDsClient(config *rest.Config) (apiextensions.Interface, error) {
	return newClientset("CustomResourceDefinition", config, func() (apiextensions.Interface, error) { return apiextensions.NewForConfig(config) })
}

// NewAPIRegistrationClient returns the clientset that [CreateOrUpdateAPIService] takes.
func NewAPIRegistrationClient(config *rest.Config) (aggregator.Interface, error) {
	return newClientset("APIService", config, func() (aggregator.Interface, error) { return aggregator.NewForConfig(config) })
}

func newClientset[C any](kind string, config *rest.Config, build func() (C, error)) (none C, _ error) {
	if config == nil {
		return none, fmt.Errorf("make %s client: the config is nil", kind)
	}
	clientset, err := build()
	if err != nil {
		return none, fmt.Errorf("make %s client: %w", kind, err)
	}
	return clientset, nil
}

// CreateOrUpdateAPIService is [CreateOrUpdate] for an APIService.
func CreateOrUpdateAPIService(ctx context.Context, c aggregator.Interface, desired *apiregistrationv1.APIService, opts Options) (Result[*apiregistrationv1.APIService], error) {
	return CreateOrUpdate(ctx, clusterScoped(c, aggregator.Interface.ApiregistrationV1, registration.ApiregistrationV1Interface.APIServices), desired, opts)
}

// CreateOrUpdateCustomResourceDefinition is [CreateOrUpdate] for a
// CustomResourceDefinition. It does not wait until that is established; rollout.Wait does.
func CreateOrUpdateCustomResourceDefinition(ctx context.Context, c apiextensions.Interface, desired *apiextensionsv1.CustomResourceDefinition, opts Options) (Result[*apiextensionsv1.CustomResourceDefinition], error) {
	return CreateOrUpdate(ctx, crds(c), desired, opts)
}

// CreateCustomResourceDefinitionIfAbsent is [CreateIfAbsent] for a CustomResourceDefinition.
func CreateCustomResourceDefinitionIfAbsent(ctx context.Context, c apiextensions.Interface, desired *apiextensionsv1.CustomResourceDefinition, opts Options) (Result[*apiextensionsv1.CustomResourceDefinition], error) {
	return CreateIfAbsent(ctx, crds(c), desired, opts)
}

// PatchOptions configure [PatchCustomResourceDefinition]. The fields mean what they do in [Options].
type PatchOptions struct {
	FieldManager string // required
	DryRun       bool
}

// PatchCustomResourceDefinition sends patch, as it is, as a strategic merge
// patch to an existing definition, and reports [Updated] or [Unchanged]. Unlike an
// apply, a later patch does not remove what an earlier one set.
func PatchCustomResourceDefinition(ctx context.Context, c apiextensions.Interface, name string, patch []byte, opts PatchOptions) (Result[*apiextensionsv1.CustomResourceDefinition], error) {
	const kind = "CustomResourceDefinition"
	var outcome write.Outcome
	err := errors.New("a name, a patch and PatchOptions.FieldManager are required")
	if name != "" && len(patch) > 0 && opts.FieldManager != "" {
		outcome, err = write.StrategicMergePatch(ctx, routeOf(crds(c)).server, name, patch, opts.FieldManager, opts.DryRun)
	}
	if err != nil {
		return Result[*apiextensionsv1.CustomResourceDefinition]{}, withImmutablePaths(fmt.Errorf("patch %s: %w", object.Describe(kind, "", name), err), err)
	}
	return report[*apiextensionsv1.CustomResourceDefinition](ctx, kind, actionOf(outcome), outcome, Options{DryRun: opts.DryRun})
}

func crds(c apiextensions.Interface) Client[*apiextensionsv1.CustomResourceDefinition] {
	return clusterScoped(c, apiextensions.Interface.ApiextensionsV1, extensions.ApiextensionsV1Interface.CustomResourceDefinitions)
}
