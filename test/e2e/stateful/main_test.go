// Package stateful_test grows the claims of StatefulSets and replaces their pods, under the real controllers.
package stateful_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

var (
	cluster *controlplane.Cluster
	ours    = apply.Options{FieldManager: "ours"}
	growing = apply.Options{FieldManager: "ours", GrowClaims: true}
)

func TestMain(m *testing.M) { controlplane.Main(m, &cluster, controlplane.Options{}) }

// site is a namespace with a storage class of the same name, and the StatefulSet "db" that is desired there.
type site struct {
	t       *testing.T
	ns      string
	desired *appsv1.StatefulSet
	sets    appsclient.StatefulSetInterface
	pods    coreclient.PodInterface
	claims  coreclient.PersistentVolumeClaimInterface
}

// newSite creates no set yet. The desired one has three pods, with a claim of 1Gi each.
func newSite(t *testing.T, edits ...func(*storagev1.StorageClass)) *site {
	ns := cluster.Namespace(t)
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: ns}, Provisioner: controlplane.Provisioner, AllowVolumeExpansion: new(true)}
	for _, edit := range edits {
		edit(class)
	}
	_, err := cluster.Client.StorageV1().StorageClasses().Create(t.Context(), class, metav1.CreateOptions{})
	require.NoError(t, err)
	core, labels := cluster.Client.CoreV1(), map[string]string{"app": "db"}
	s := &site{t: t, ns: ns, sets: cluster.Client.AppsV1().StatefulSets(ns), pods: core.Pods(ns), claims: core.PersistentVolumeClaims(ns)}
	s.desired = &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(3)), ServiceName: "db", Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{{Name: "db", Image: "db:1"}},
					Volumes:    []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
				},
			},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{s.template("data")},
		},
	}
	return s
}

func (s *site) template(name string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &s.ns,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
	}}
}

func (s *site) wantSize(size string) {
	s.desired.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests["storage"] = resource.MustParse(size)
}

func (s *site) wantImage(image string) { s.desired.Spec.Template.Spec.Containers[0].Image = image }

func (s *site) wantPolicy(whenDeleted, whenScaled appsv1.PersistentVolumeClaimRetentionPolicyType) {
	s.desired.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: whenDeleted, WhenScaled: whenScaled}
}

func (s *site) wantPartition(partition int32) {
	s.desired.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
}

func (s *site) try(c kubernetes.Interface, opts apply.Options) (apply.Result[*appsv1.StatefulSet], error) {
	return apply.CreateOrUpdate(s.t.Context(), c.AppsV1().StatefulSets(s.ns), s.desired, opts)
}

func (s *site) apply(opts apply.Options, want apply.Action) apply.Result[*appsv1.StatefulSet] {
	s.t.Helper()
	result, err := s.try(cluster.Client, opts)
	require.NoError(s.t, err)
	require.Equal(s.t, want, result.Action)
	return result
}

// nextCall applies as a restarted process would, whose work queue retries while the old set lingers.
func (s *site) nextCall(opts apply.Options) {
	s.t.Helper()
	var err error
	eventually(s.t, func(c *assert.CollectT) {
		_, err = s.try(cluster.Client, opts)
		assert.NotErrorIs(c, err, apply.ErrTerminating)
	})
	require.NoError(s.t, err)
}

func (s *site) live() *appsv1.StatefulSet { return get(s.t, s.t.Context(), s.sets, "db") }

func get[T apply.Object](t require.TestingT, ctx context.Context, c apply.Client[T], name string) T { //nolint:revive // t comes first, as in testify
	obj, err := c.Get(ctx, name, metav1.GetOptions{})
	require.NoError(t, err)
	return obj
}

func (s *site) edit(manager, mergePatch string, subresources ...string) {
	s.t.Helper()
	_, err := s.sets.Patch(s.t.Context(), "db", types.MergePatchType, []byte(mergePatch), metav1.PatchOptions{FieldManager: manager}, subresources...)
	require.NoError(s.t, err)
}

func (s *site) scale(replicas int) {
	s.t.Helper()
	s.edit("autoscaler", fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas), "scale")
}

// awaitImages waits until the controller has seen the spec, and the pods are ready and have exactly these images. It returns their UIDs.
func (s *site) awaitImages(images ...string) (uids []types.UID) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		set := get(c, s.t.Context(), s.sets, "db")
		require.Equal(c, set.Generation, set.Status.ObservedGeneration)
		require.EqualValues(c, len(images), set.Status.ReadyReplicas)
		pods, err := s.pods.List(s.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		var got []string
		uids = nil
		for _, pod := range pods.Items {
			require.True(c, metav1.IsControlledBy(&pod, set) && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning, pod.Name)
			got, uids = append(got, pod.Spec.Containers[0].Image), append(uids, pod.UID)
		}
		require.Equal(c, images, got)
	})
	return uids
}

// awaitSizes waits until there are exactly these claims, by name, each bound with that request and capacity. It returns their UIDs.
func (s *site) awaitSizes(sizes ...string) (uids []types.UID) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		claims, err := s.claims.List(s.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		var got []string
		uids = nil
		for _, claim := range claims.Items {
			require.Nil(c, claim.DeletionTimestamp)
			require.Equal(c, claim.Spec.Resources.Requests.Storage().String(), claim.Status.Capacity.Storage().String(), claim.Name)
			got, uids = append(got, claim.Status.Capacity.Storage().String()), append(uids, claim.UID)
		}
		require.Equal(c, sizes, got)
	})
	return uids
}

// start creates the desired set, and returns the UIDs of its three pods and of their claims.
func (s *site) start() (pods, claims []types.UID) {
	s.t.Helper()
	s.apply(ours, apply.Created)
	return s.awaitImages("db:1", "db:1", "db:1"), s.awaitSizes("1Gi", "1Gi", "1Gi")
}

func (s *site) deletePod(name string) {
	s.t.Helper()
	old := get(s.t, s.t.Context(), s.pods, name)
	require.NoError(s.t, s.pods.Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	eventually(s.t, func(c *assert.CollectT) { assert.NotEqual(c, old.UID, get(c, s.t.Context(), s.pods, name).UID) })
}

func (s *site) assertNoTrace() {
	s.t.Helper()
	set := s.live()
	assert.NotRegexp(s.t, "oarlock-(recreate|replace)|io/recreate", fmt.Sprint(set.Annotations, set.ManagedFields))
	secrets, err := cluster.Client.CoreV1().Secrets(s.ns).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	assert.Empty(s.t, secrets.Items)
	pods, err := s.pods.List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, pod := range pods.Items {
		assert.NotRegexp(s.t, "oarlock-recreate|ConfigMap", fmt.Sprint(pod.OwnerReferences, pod.ManagedFields), pod.Name)
	}
}

// ownersOf returns the managers whose entry names that field.
func ownersOf(obj metav1.Object, field string) (managers []string) {
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource != "status" && strings.Contains(string(entry.FieldsV1.GetRawBytes()), `"f:`+field+`"`) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 2*time.Minute, 100*time.Millisecond)
}

// afterWrites returns a clientset that calls then after each write that succeeds. Dry runs do not count.
func afterWrites(then func(*http.Request)) kubernetes.Interface {
	return kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		dryRun := req.URL.Query().Has("dryRun") || req.Method == http.MethodDelete && strings.Contains(bodyOf(req), metav1.DryRunAll)
		response, err := next.RoundTrip(req)
		if err == nil && req.Method != http.MethodGet && !dryRun && response.StatusCode < 300 {
			then(req)
		}
		return response, err
	}))
}

func bodyOf(req *http.Request) string {
	var text strings.Builder
	if body, err := req.GetBody(); err == nil {
		_, _ = io.Copy(&text, body)
	}
	return text.String()
}

// killedAfter applies, and ends that goroutine after the first write for which last holds. It reports whether there was one.
func (s *site) killedAfter(opts apply.Options, last func(*http.Request) bool) bool {
	killed := true
	var process sync.WaitGroup
	process.Go(func() {
		_, err := s.try(afterWrites(func(req *http.Request) {
			if last(req) {
				runtime.Goexit()
			}
		}), opts)
		assert.NoError(s.t, err)
		killed = false
	})
	process.Wait()
	return killed
}

func nth(n int) func(*http.Request) bool {
	return func(*http.Request) bool { n--; return n == 0 }
}

func deletesTheSet(req *http.Request) bool {
	return req.Method == http.MethodDelete && strings.HasSuffix(req.URL.Path, "/statefulsets/db")
}
