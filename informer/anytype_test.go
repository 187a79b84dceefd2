package informer_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsfake "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/fake"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/selector/selectortest"
)

// A Backup is a custom resource as kubebuilder writes it, with no client.
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Keep int32 `json:"keep"`
	} `json:"spec"`
}

func (b *Backup) DeepCopyObject() runtime.Object {
	out := *b
	b.DeepCopyInto(&out.ObjectMeta)
	return &out
}

var backupResource = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "backups"}

func backup(namespace, name string, keep any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Backup",
		"metadata": map[string]any{"namespace": namespace, "name": name}, "spec": map[string]any{"keep": keep},
	}}
}

func backupClient(objects ...runtime.Object) *dynamicfake.FakeDynamicClient {
	return dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(),
		map[schema.GroupVersionResource]string{backupResource: "BackupList"}, objects...)
}

func TestATypedInformerHasTheScopesErrorsAndRecoveryOfAnyOther(t *testing.T) {
	inClusters(t, func(t *testing.T, c *cluster) {
		c.put(secret("a", "x", ""), secret("a", "y", ""), secret("b", "x", ""))
		c.fail("secrets", errForbidden)
		inf, err := informer.NewTypedInformer(c.client.CoreV1().Secrets, corev1.SchemeGroupVersion.WithResource("secrets"),
			(*corev1.Secret)(nil), informer.WatchOptions{Namespace: "a", Name: "x"})
		require.NoError(t, err)
		start(t, inf)
		err = informer.WaitForSync(t.Context(), inf)
		assert.True(t, apierrors.IsForbidden(err))
		assert.ErrorContains(t, err, `list secrets in namespace a matching "metadata.name=x"`)

		c.fail("secrets", nil)
		require.NoError(t, informer.WaitForSync(t.Context(), inf))
		assert.Equal(t, []string{"a/x"}, keys(inf.List()))
		assert.Equal(t, "Secret", inf.Kind())

		c.fail("secrets", errDown)
		c.cut("", false)
		c.remove(secret("a", "x", ""))
		pass(5 * time.Second)
		assert.ErrorIs(t, inf.Err(), errDown)
		c.fail("secrets", nil)
		pass(3 * time.Second)
		assert.NoError(t, inf.Err())
		assert.Empty(t, inf.List())
	})
}

func TestAnotherClientsetsFakeSyncsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := apiextensionsfake.NewClientset(&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "backups.example.com"}})
		inf, err := informer.NewClusterScopedInformer(client.ApiextensionsV1().CustomResourceDefinitions,
			apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"), &apiextensionsv1.CustomResourceDefinition{}, informer.WatchOptions{})
		require.NoError(t, err)
		began := time.Now()
		assert.Equal(t, []string{"backups.example.com"}, names(synced(t, inf)))
		assert.Zero(t, time.Since(began))
	})
}

func TestACustomInformerCachesAStructInEveryMode(t *testing.T) {
	for _, packed := range []bool{false, true} {
		t.Run(fmt.Sprint("packed ", packed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := backupClient(backup("a", "daily", int64(7)), backup("a", "other", int64(1)), backup("b", "daily", int64(2)))
				selectortest.Enforce(client)
				installed := make(chan struct{})
				client.PrependReactor("list", "backups", func(clienttesting.Action) (bool, runtime.Object, error) {
					select {
					case <-installed:
						return false, nil, nil
					default:
						return true, nil, errNotServed
					}
				})
				m, err := informer.NewMultiNamespace(func(opts informer.WatchOptions) (*informer.Informer[*Backup], error) {
					return informer.NewCustomInformer(client, backupResource, &Backup{}, opts)
				}, informer.WatchOptions{Name: "daily", Optional: true, Packed: packed})
				require.NoError(t, err)
				var events recorder
				_, err = m.AddEventHandler(&events)
				require.NoError(t, errors.Join(err, m.SetNamespaces("a")))
				start(t, m)
				require.NoError(t, informer.WaitForSync(t.Context(), m))
				assert.Empty(t, m.List())

				close(installed)
				pass(30 * time.Second)
				assert.Equal(t, []string{"a/daily"}, keys(m.List()))
				_, err = client.Resource(backupResource).Namespace("a").Update(t.Context(), backup("a", "daily", int64(8)), metav1.UpdateOptions{})
				require.NoError(t, err)
				assert.Equal(t, []string{"add a/daily", "update a/daily"}, events.take())
				got, err := m.Get("a", "daily")
				require.NoError(t, err)
				assert.EqualValues(t, 8, got.Spec.Keep)

				require.NoError(t, m.SetNamespaces("b"))
				pass(time.Second)
				assert.Equal(t, []string{"add b/daily", "tombstone a/daily"}, events.takeSet())
			})
		})
	}
}

func TestAnObjectThatDoesNotFitItsStructIsNamed(t *testing.T) {
	for _, keep := range []any{"seven", int64(1) << 40} {
		synctest.Test(t, func(t *testing.T) {
			client := backupClient(backup("a", "daily", int64(7)))
			update := func(keep any) {
				_, err := client.Resource(backupResource).Namespace("a").Update(t.Context(), backup("a", "daily", keep), metav1.UpdateOptions{})
				require.NoError(t, err)
				pass(time.Minute)
			}
			inf, err := informer.NewCustomInformer(client, backupResource, &Backup{}, informer.WatchOptions{})
			require.NoError(t, err)
			assert.Equal(t, "Backup", synced(t, inf).Kind())

			update(keep)
			assert.ErrorContains(t, inf.Err(), "a/daily does not fit")
			assert.ErrorContains(t, inf.Err(), "spec.keep")
			assert.EqualValues(t, 7, inf.List()[0].Spec.Keep, "it is neither dropped nor half decoded")
			update(int64(9))
			assert.NoError(t, inf.Err())
			assert.EqualValues(t, 9, inf.List()[0].Spec.Keep)
		})
	}
}

func TestAnyTypeConstructorsRefuseMistakes(t *testing.T) {
	type wrapper struct{ corev1.Pod }
	client, none := fake.NewClientset(), informer.WatchOptions{}
	limitRanges := corev1.SchemeGroupVersion.WithResource("limitranges")
	errOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"not a list of v1.Pod":    errOf(informer.NewTypedInformer(client.CoreV1().LimitRanges, limitRanges, &corev1.Pod{}, none)),
		"only Pod, ResourceSlice": errOf(informer.NewTypedInformer(client.CoreV1().LimitRanges, limitRanges, &corev1.LimitRange{}, informer.WatchOptions{Node: "a"})),
		"cluster-scoped": errOf(informer.NewClusterScopedInformer(client.SchedulingV1().PriorityClasses,
			schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), &schedulingv1.PriorityClass{}, informer.WatchOptions{Namespace: "a"})),
		"client is nil":          errOf(informer.NewCustomInformer(nil, backupResource, &Backup{}, none)),
		"plural in lower case":   errOf(informer.NewCustomInformer(backupClient(), backupResource.GroupVersion().WithResource("Backup"), &Backup{}, none)),
		"use NewDynamicInformer": errOf(informer.NewCustomInformer(backupClient(), backupResource, &unstructured.Unstructured{}, none)),
		"pointer to a struct":    errOf(informer.NewCustomInformer[object](backupClient(), backupResource, nil, none)),
		"its own DeepCopyObject": errOf(informer.NewCustomInformer(backupClient(), backupResource, &wrapper{}, none)),
	} {
		assert.ErrorContains(t, err, want)
	}
}
