package database

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientsetfake "k8s.io/client-go/kubernetes/fake"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
)

// fixture is the Database shop/orders, and its reconciler, on controller-runtime's fake client.
type fixture struct {
	client.Client
	t          *testing.T
	reconciler *reconciler
	events     chan string
	crds       *meta.DefaultRESTMapper // the optional kinds that are installed
}

func newFixture(t *testing.T, objects ...client.Object) *fixture {
	scheme := runtime.NewScheme()
	require.NoError(t, errors.Join(clientgoscheme.AddToScheme(scheme), AddToScheme(scheme)))
	crds := meta.NewDefaultRESTMapper([]schema.GroupVersion{monitorKind.GroupVersion()})
	c := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&Database{}).WithReturnManagedFields().
		WithRESTMapper(meta.MultiRESTMapper{testrestmapper.TestOnlyStaticRESTMapper(scheme), crds}).
		WithTypeConverters(applytest.TypeConverters()...).WithObjects(objects...).WithObjects(
		&Database{ObjectMeta: named("orders"), Spec: Spec{Image: "postgres:17", Replicas: 1, TLSSecret: "tls"}},
		&corev1.Secret{ObjectMeta: named("tls"), Data: map[string][]byte{"tls.crt": []byte("one")}},
	).Build()
	recorder := events.NewFakeRecorder(100)
	applier, err := children.New(ctrlruntime.FromClient(c), children.Options{FieldManager: FieldManager, Kinds: kinds, Observe: ctrlruntime.Events(recorder)})
	require.NoError(t, err)
	clientset := clientsetfake.NewClientset()
	clientset.PrependReactor("get", "statefulsets", func(clienttesting.Action) (bool, runtime.Object, error) { // the two fakes share no storage
		set := &appsv1.StatefulSet{}
		return true, set, c.Get(t.Context(), client.ObjectKey{Namespace: "shop", Name: "orders"}, set)
	})
	return &fixture{Client: c, t: t, crds: crds, events: recorder.Events, reconciler: &reconciler{client: c, clientset: clientset, secrets: c, children: applier}}
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "uid"}
}

func (f *fixture) tryReconcile(ctx context.Context) error {
	_, err := f.reconciler.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKey{Namespace: "shop", Name: "orders"}})
	return err
}

// reconcile returns the events of one pass.
func (f *fixture) reconcile() (events []string) {
	f.t.Helper()
	require.NoError(f.t, f.tryReconcile(f.t.Context()))
	for len(f.events) > 0 {
		events = append(events, <-f.events)
	}
	return events
}

func get[T client.Object](f *fixture, name string, obj T) T {
	f.t.Helper()
	require.NoError(f.t, f.Get(f.t.Context(), client.ObjectKey{Namespace: "shop", Name: name}, obj))
	return obj
}

func (f *fixture) ready() metav1.Condition { return get(f, "orders", &Database{}).Status.Conditions[0] }

func (f *fixture) pods() corev1.PodTemplateSpec {
	return get(f, "orders", &appsv1.StatefulSet{}).Spec.Template
}

func (f *fixture) edit(change func(*Spec)) {
	db := get(f, "orders", &Database{})
	change(&db.Spec)
	require.NoError(f.t, f.Update(f.t.Context(), db))
}

// endJob plays the Job controller, since a fake runs none.
func (f *fixture) endJob(outcome batchv1.JobConditionType) {
	job := get(f, upgradeCheckFor(get(f, "orders", &Database{})).Name, &batchv1.Job{})
	job.Status.Conditions = []batchv1.JobCondition{{Type: outcome, Status: corev1.ConditionTrue}}
	require.NoError(f.t, f.Status().Update(f.t.Context(), job))
}

func (f *fixture) install() *fixture {
	f.reconcile()
	f.endJob(batchv1.JobComplete)
	f.reconcile()
	return f
}

func TestBecomesReadyAndThenChangesNothing(t *testing.T) {
	f := newFixture(t).install()
	assert.Equal(t, metav1.ConditionFalse, f.ready().Status)
	assert.Contains(t, f.ready().Message, "StatefulSet shop/orders")
	password := get(f, "orders-password", &corev1.Secret{}).Data["password"]
	require.NotEmpty(t, password)

	set := get(f, "orders", &appsv1.StatefulSet{})
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: 1, Replicas: 1, ReadyReplicas: 1, AvailableReplicas: 1, UpdatedReplicas: 1}
	require.NoError(t, f.Status().Update(t.Context(), set))
	assert.Empty(t, f.reconcile())
	assert.Equal(t, metav1.ConditionTrue, f.ready().Status, f.ready().Message)

	version := get(f, "orders", &Database{}).ResourceVersion
	assert.Empty(t, f.reconcile())
	assert.Equal(t, version, get(f, "orders", &Database{}).ResourceVersion)
	assert.Equal(t, password, get(f, "orders-password", &corev1.Secret{}).Data["password"])
}

func TestServicesComeAndGo(t *testing.T) {
	f := newFixture(t).install()
	for _, action := range []apply.Action{apply.Created, apply.Deleted} {
		f.edit(func(spec *Spec) { spec.External = action == apply.Created })
		events := f.reconcile()
		require.Len(t, events, 1)
		assert.Regexp(t, "Normal "+string(action)+" Service shop/orders-external", events)
	}
}

func TestTheMonitorFollowsItsCRD(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t).install()
		assert.Empty(t, f.reconcile())
		f.crds.Add(monitorKind, meta.RESTScopeNamespace)
		time.Sleep(time.Minute) // how long the kind counts as absent
		assert.Regexp(t, "Normal Created ServiceMonitor shop/orders", f.reconcile())
	})
}

func TestChildrenGetTheDatabasesLabelsAndThePodsDoNot(t *testing.T) {
	f := newFixture(t).install()
	before, db := f.pods(), get(f, "orders", &Database{})
	db.Labels = map[string]string{"team": "sales", "kustomize.toolkit.fluxcd.io/name": "shop"}
	require.NoError(t, f.Update(t.Context(), db))
	f.reconcile()
	labels := get(f, "orders", &appsv1.StatefulSet{}).Labels
	assert.Equal(t, "sales", labels["team"])
	assert.NotContains(t, labels, "kustomize.toolkit.fluxcd.io/name")
	assert.Equal(t, before, f.pods())
}

func TestJobGatesAnUpgrade(t *testing.T) {
	f := newFixture(t).install()
	for image, outcome := range map[string]batchv1.JobConditionType{"postgres:bad": batchv1.JobFailed, "postgres:18": batchv1.JobComplete} {
		before := f.pods()
		f.edit(func(spec *Spec) { spec.Image = image })
		f.reconcile()
		assert.Equal(t, before, f.pods())

		f.endJob(outcome)
		f.reconcile()
		assert.Equal(t, outcome == batchv1.JobComplete, f.pods().Spec.Containers[0].Image == image)
	}
}

func TestOnlyANewCertificateRollsThePods(t *testing.T) {
	f := newFixture(t).install()
	before, tls := f.pods(), get(f, "tls", &corev1.Secret{})
	tls.Labels, tls.Data["unread"] = map[string]string{"team": "sales"}, []byte("x")
	require.NoError(t, f.Update(t.Context(), tls))
	assert.Empty(t, f.reconcile())

	tls.Data["tls.crt"] = []byte("two")
	require.NoError(t, f.Update(t.Context(), tls))
	f.reconcile()
	assert.NotEqual(t, before.Annotations, f.pods().Annotations)
}

func TestThePrimaryIsReplacedLast(t *testing.T) {
	f := newFixture(t).install()
	f.edit(func(spec *Spec) { spec.Replicas = 2 })
	f.reconcile()
	set := get(f, "orders", &appsv1.StatefulSet{})
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation, Replicas: 2, ReadyReplicas: 2, UpdateRevision: "new"}
	require.NoError(t, f.Status().Update(t.Context(), set))
	for name, isPrimary := range map[string]string{"orders-0": "false", "orders-1": "true"} {
		pod := &corev1.Pod{ObjectMeta: named(name)}
		pod.Labels = labels.Merge(set.Spec.Template.Labels, labels.Set{Primary: isPrimary})
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}}}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		_, err := f.reconciler.clientset.CoreV1().Pods("shop").Create(t.Context(), pod, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	f.reconcile()
	assert.Contains(t, f.ready().Message, "replacing pod orders-0")
}

func TestLeavesSomebodyElsesServiceAlone(t *testing.T) {
	f := newFixture(t, &corev1.Service{ObjectMeta: named("orders")})
	require.ErrorIs(t, f.tryReconcile(t.Context()), apply.ErrNotOwned)
	assert.Contains(t, f.ready().Message, "Service shop/orders")
	assert.Empty(t, get(f, "orders", &corev1.Service{}).Spec.Ports)
}

func TestFinalizerRemovesTheClusterScopedChild(t *testing.T) {
	f := newFixture(t).install()
	binding := client.ObjectKey{Name: "database:shop:orders"}
	require.NoError(t, f.Get(t.Context(), binding, &rbacv1.ClusterRoleBinding{}))

	db := get(f, "orders", &Database{})
	require.NoError(t, f.Delete(t.Context(), db))
	f.reconcile()
	assert.True(t, apierrors.IsNotFound(f.Get(t.Context(), binding, &rbacv1.ClusterRoleBinding{})))
	assert.True(t, apierrors.IsNotFound(f.Get(t.Context(), client.ObjectKeyFromObject(db), db)))
}

func TestPasswordOutlivesItsDatabaseAsTheClaimsDo(t *testing.T) {
	f := newFixture(t).install()
	before := get(f, "orders-password", &corev1.Secret{})
	assert.Empty(t, before.OwnerReferences)
	db := get(f, "orders", &Database{})
	require.NoError(t, f.Delete(t.Context(), db))
	f.reconcile()

	require.NoError(t, f.Create(t.Context(), &Database{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders", UID: "second"}, Spec: db.Spec}))
	f.reconcile()
	assert.Equal(t, before.Data, get(f, "orders-password", &corev1.Secret{}).Data)
}
