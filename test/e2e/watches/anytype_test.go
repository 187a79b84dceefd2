package watches_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Keep int32 `json:"keep"`
}

func (b *Backup) DeepCopyObject() runtime.Object {
	out := *b
	b.DeepCopyInto(&out.ObjectMeta)
	return &out
}

func TestGeneratedClientsGiveTypedInformers(t *testing.T) {
	t.Parallel()
	ns, backups, user := cluster.Namespace(t), backupsIn("generated"), cluster.NewUser(t, listAndWatch(crds.Group, crds.Resource))
	limitRanges := corev1.SchemeGroupVersion.WithResource("limitranges")
	limits, err := informer.NewTypedInformer(kubernetes.NewForConfigOrDie(user.Config).CoreV1().LimitRanges, limitRanges,
		&corev1.LimitRange{}, informer.WatchOptions{Namespace: ns})
	require.NoError(t, err)
	definitions, err := informer.NewClusterScopedInformer(clientset.NewForConfigOrDie(user.Config).ApiextensionsV1().CustomResourceDefinitions, crds,
		&apiextensionsv1.CustomResourceDefinition{}, informer.WatchOptions{Name: backups.GroupResource().String(), Packed: true})
	require.NoError(t, err)
	run(t, limits, definitions)
	err = informer.WaitForSync(patiently(t), limits, definitions)
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	assert.ErrorContains(t, err, "limitranges in namespace "+ns)

	giveRole(t, user.Config, ns, listAndWatch("", "limitranges"))
	put(t, limitRanges, "LimitRange", ns, "defaults", map[string]any{})
	installCRD(t, backups)
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, ns+"/defaults", keys(limits.List()))
		assert.Equal(t, "backups.generated.example.com", keys(definitions.List()))
		assert.NoError(t, limits.Err())
	})
}

func TestACustomInformerFollowsAStruct(t *testing.T) {
	t.Parallel()
	ns, backups, user := cluster.Namespace(t), backupsIn("custom"), cluster.NewUser(t)
	installCRD(t, backups)
	giveRole(t, user.Config, ns, listAndWatch(backups.Group, backups.Resource))
	put(t, backups, "Backup", ns, "daily", map[string]any{"keep": int64(7)})
	put(t, backups, "Backup", ns, "other", map[string]any{"keep": "out of scope"})
	inf, err := informer.NewCustomInformer(dynamic.NewForConfigOrDie(user.Config), backups, &Backup{}, informer.WatchOptions{Namespace: ns, Name: "daily"})
	require.NoError(t, err)
	run(t, inf)
	require.NoError(t, informer.WaitForSync(patiently(t), inf))
	require.Equal(t, ns+"/daily", keys(inf.List()))

	put(t, backups, "Backup", ns, "daily", map[string]any{"keep": "seven"})
	eventually(t, func(t *assert.CollectT) { assert.ErrorContains(t, inf.Err(), ns+"/daily does not fit") })
	put(t, backups, "Backup", ns, "daily", map[string]any{"keep": int64(8)})
	eventually(t, func(t *assert.CollectT) {
		assert.EqualValues(t, 8, inf.List()[0].Keep)
		assert.NoError(t, inf.Err())
	})
}

// Each arrival takes over 20 seconds to notice, so one test has the first and others have a return.
func TestAnOptionalKindArrives(t *testing.T) {
	t.Parallel()
	ns, backups := cluster.Namespace(t), backupsIn("arrives")
	open := func(config dynamic.Interface, packed bool) *informer.Informer[*Backup] {
		inf, err := informer.NewCustomInformer(config, backups, &Backup{}, informer.WatchOptions{Optional: true, Packed: packed})
		require.NoError(t, err)
		run(t, inf)
		return inf
	}
	err := informer.WaitForSync(patiently(t), open(dynamic.NewForConfigOrDie(cluster.NewUser(t).Config), false))
	assert.True(t, apierrors.IsForbidden(err), "%v", err)

	client := dynamic.NewForConfigOrDie(cluster.NewUser(t, listAndWatch(backups.Group, backups.Resource)).Config)
	plain, packed := open(client, false), open(client, true)
	require.NoError(t, informer.WaitForSync(patiently(t), plain, packed))
	assert.False(t, plain.Served())
	assert.NoError(t, plain.Err())

	installCRD(t, backups)
	for _, keep := range []int64{1, 2} { // the first comes with the poll, and the second with the watch
		put(t, backups, "Backup", ns, "daily", map[string]any{"keep": keep})
		eventually(t, func(t *assert.CollectT) {
			for _, inf := range []*informer.Informer[*Backup]{plain, packed} {
				got, err := inf.Get(ns, "daily")
				require.NoError(t, err)
				assert.EqualValues(t, keep, got.Keep)
				assert.True(t, inf.Served())
				assert.NoError(t, inf.Err())
			}
		})
	}
}

// A built-in resource arrives when the server is upgraded. A packed informer reads it as protobuf.
func TestAnOptionalBuiltInKindArrivesInAPackedCache(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	putReferrer(t, ns, "app", "first")
	var upgraded atomic.Bool
	config := controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !upgraded.Load() {
			req = req.Clone(req.Context())
			req.URL.Path += "-to-come"
		}
		return next.RoundTrip(req)
	})
	inf, err := informer.NewInformer(kubernetes.NewForConfigOrDie(config), &corev1.ConfigMap{}, informer.WatchOptions{Namespace: ns, Optional: true, Packed: true})
	require.NoError(t, err)
	run(t, inf)
	require.NoError(t, informer.WaitForSync(patiently(t), inf))
	assert.False(t, inf.Served())

	upgraded.Store(true)
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, ns+"/app", keys(inf.List())) })
	putReferrer(t, ns, "app", "second")
	eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, "second", inf.List()[0].Data["secret"])
		assert.NoError(t, inf.Err())
	})
}

func TestAnOptionalKindGoesAndReturns(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"deleted", "unserved"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			ns, backups := cluster.Namespace(t), backupsIn(how)
			crd, client := backups.GroupResource().String(), dynamic.NewForConfigOrDie(cluster.NewUser(t, listAndWatch(backups.Group, backups.Resource)).Config)
			serve := func(served bool) {
				patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/versions/0/served", "value": %t}]`, served)
				_, err := cluster.Dynamic.Resource(crds).Patch(t.Context(), crd, types.JSONPatchType, patch, metav1.PatchOptions{})
				require.NoError(t, err)
			}
			installCRD(t, backups)
			put(t, backups, "Backup", ns, "daily", map[string]any{})
			inf, err := informer.NewDynamicInformer(client, backups, informer.WatchOptions{Optional: true})
			require.NoError(t, err)
			run(t, inf)
			expect := func(served bool, objects string) {
				t.Helper()
				eventually(t, func(t *assert.CollectT) {
					assert.Equal(t, served, inf.Served())
					assert.Equal(t, objects, keys(inf.List()))
					assert.NoError(t, inf.Err())
				})
			}
			expect(true, ns+"/daily")

			if how == "deleted" {
				require.NoError(t, cluster.Dynamic.Resource(crds).Delete(t.Context(), crd, metav1.DeleteOptions{}))
				expect(false, "")
				installCRD(t, backups)
				put(t, backups, "Backup", ns, "daily", map[string]any{})
			} else {
				serve(false)
				expect(false, "")
				serve(true)
			}
			expect(true, ns+"/daily")
		})
	}
}
