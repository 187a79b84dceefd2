package rollout_test

import (
	"context"
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/rollout"
)

const ns = "demo"

func template(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: image}}},
	}
}

func identity(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: ns, Name: name, UID: types.UID("uid-" + name), Generation: 2}
}

func webSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
}

func edited[T any](obj *T, edits []func(*T)) *T {
	for _, edit := range edits {
		edit(obj)
	}
	return obj
}

// deployment wants three pods, at revision 2, and has the given counts.
func deployment(total, updated, available int32, edits ...func(*appsv1.Deployment)) *appsv1.Deployment {
	d := &appsv1.Deployment{
		ObjectMeta: identity("web"),
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(3)), Selector: webSelector(), Template: template("app:2")},
		Status: appsv1.DeploymentStatus{
			ObservedGeneration: 2, Replicas: total, UpdatedReplicas: updated, ReadyReplicas: available, AvailableReplicas: available,
		},
	}
	d.Annotations = map[string]string{"deployment.kubernetes.io/revision": "2"}
	return edited(d, edits)
}

func pastDeadline(d *appsv1.Deployment) {
	d.Status.Conditions = append(d.Status.Conditions,
		appsv1.DeploymentCondition{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: "ProgressDeadlineExceeded"})
}

func overQuota(d *appsv1.Deployment) {
	d.Status.Conditions = append(d.Status.Conditions,
		appsv1.DeploymentCondition{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue, Message: "exceeded quota: pods"})
}

func noReplicaSet(d *appsv1.Deployment) {
	d.Status.Conditions = []appsv1.DeploymentCondition{
		{Type: appsv1.DeploymentProgressing, Status: corev1.ConditionFalse, Reason: "ReplicaSetCreateError", Message: "denied"},
	}
}

func paused(d *appsv1.Deployment)     { d.Spec.Paused = true }
func unobserved(d *appsv1.Deployment) { d.Generation++ }
func recreate(d *appsv1.Deployment)   { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }

func deleting(d *appsv1.Deployment) { d.DeletionTimestamp = new(metav1.Unix(1, 0)) }

func statefulSet(total, updated, ready int32, edits ...func(*appsv1.StatefulSet)) *appsv1.StatefulSet {
	return edited(&appsv1.StatefulSet{
		ObjectMeta: identity("web"),
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(3)), Selector: webSelector(), Template: template("app:2")},
		Status: appsv1.StatefulSetStatus{
			ObservedGeneration: 2, Replicas: total, UpdatedReplicas: updated, ReadyReplicas: ready,
			CurrentRevision: "web-h1", UpdateRevision: "web-h2",
		},
	}, edits)
}

func partitionAt(n int32) func(*appsv1.StatefulSet) {
	return func(s *appsv1.StatefulSet) {
		s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &n}
	}
}

func onDelete(s *appsv1.StatefulSet) {
	s.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
}

func daemonSet(nodes, updated, available int32, edits ...func(*appsv1.DaemonSet)) *appsv1.DaemonSet {
	return edited(&appsv1.DaemonSet{
		ObjectMeta: identity("web"),
		Spec:       appsv1.DaemonSetSpec{Selector: webSelector(), Template: template("app:2")},
		Status: appsv1.DaemonSetStatus{
			ObservedGeneration: 2, DesiredNumberScheduled: nodes, CurrentNumberScheduled: nodes,
			UpdatedNumberScheduled: updated, NumberAvailable: available,
		},
	}, edits)
}

func job(conditions ...batchv1.JobConditionType) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: identity("migrate")}
	for _, c := range conditions {
		j.Status.Conditions = append(j.Status.Conditions, batchv1.JobCondition{Type: c, Status: corev1.ConditionTrue})
	}
	return j
}

func expiring(j *batchv1.Job) *batchv1.Job {
	j.Spec.TTLSecondsAfterFinished = new(int32(0))
	return j
}

func childOf(owner rollout.Object, name string, labels map[string]string) metav1.ObjectMeta {
	kinds, _, _ := clientscheme.Scheme.ObjectKinds(owner)
	labels["app"] = "web"
	return metav1.ObjectMeta{
		Namespace: ns, Name: name, UID: types.UID("uid-" + name), Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kinds[0])},
	}
}

// replicaSet records revision n of a Deployment: image app:n, hash hn.
func replicaSet(owner *appsv1.Deployment, n int) *appsv1.ReplicaSet {
	number := strconv.Itoa(n)
	set := &appsv1.ReplicaSet{ObjectMeta: childOf(owner, owner.Name+"-h"+number, map[string]string{"pod-template-hash": "h" + number})}
	set.Annotations = map[string]string{"deployment.kubernetes.io/revision": number}
	set.Spec.Template = template("app:" + number)
	set.Spec.Template.Labels["pod-template-hash"] = "h" + number
	return set
}

// controllerRevision is replicaSet for a StatefulSet or DaemonSet.
func controllerRevision(owner rollout.Object, n int) *appsv1.ControllerRevision {
	number := strconv.Itoa(n)
	return &appsv1.ControllerRevision{
		ObjectMeta: childOf(owner, "web-h"+number, map[string]string{"controller-revision-hash": "h" + number}),
		Revision:   int64(n),
		Data: runtime.RawExtension{Raw: []byte(`{"spec":{"template":{"$patch":"replace","metadata":{"labels":{"app":"web"}},` +
			`"spec":{"containers":[{"name":"app","image":"app:` + number + `"}]}}}}`)},
	}
}

// pod is a pending pod with the hash label that its owner's kind uses.
func pod(owner rollout.Object, name, hash string, edits ...func(*corev1.Pod)) *corev1.Pod {
	label := "controller-revision-hash"
	if _, ok := owner.(*appsv1.ReplicaSet); ok {
		label = "pod-template-hash"
	}
	return edited(&corev1.Pod{
		ObjectMeta: childOf(owner, name, map[string]string{label: hash}),
		Spec:       template("app:2").Spec,
		Status:     corev1.PodStatus{Phase: corev1.PodPending},
	}, edits)
}

func waiting(reason, message string) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "app", Image: "app:2", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
		}}
	}
}

func badImage(p *corev1.Pod) { waiting("ImagePullBackOff", "")(p) }

func ready(p *corev1.Pod) {
	p.Status.Phase = corev1.PodRunning
	p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
}

func terminating(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.Unix(1, 0)) }

func fullScheme(t testing.TB) *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientscheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme)
	require.NoError(t, builder.AddToScheme(s))
	return s
}

func toUnstructured(t testing.TB, obj runtime.Object) *unstructured.Unstructured {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	require.NoError(t, err)
	u := &unstructured.Unstructured{Object: content}
	kinds, _, err := clientscheme.Scheme.ObjectKinds(obj)
	require.NoError(t, err)
	u.SetGroupVersionKind(kinds[0])
	return u
}

// parse decodes as a plain YAML library does, with every number a float64.
func parse(t testing.TB, manifest string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &u.Object))
	return u
}

func readFile(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// A background is a Wait that runs beside a test in a synctest bubble.
type background struct {
	done     chan struct{}
	progress []rollout.Status
	status   rollout.Status
	err      error
	took     time.Duration
}

const timeout = time.Minute

// startWait returns once the wait is blocked or over.
func startWait[L runtime.Object](t *testing.T, c rollout.ListWatcher[L], obj metav1.Object, opts rollout.WaitOptions) *background {
	b := &background{done: make(chan struct{})}
	if opts.Progress == nil {
		opts.Progress = func(s rollout.Status) { b.progress = append(b.progress, s) }
	}
	go func() {
		defer close(b.done)
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		start := time.Now()
		b.status, b.err = rollout.Wait(ctx, c, obj, opts)
		b.took = time.Since(start)
	}()
	synctest.Wait()
	return b
}

// after moves the bubble's clock on, and requires that the wait is not over.
func (b *background) after(t *testing.T, d time.Duration) {
	t.Helper()
	select {
	case <-b.done:
		t.Fatalf("the wait ended early: %v, %v", b.status, b.err)
	case <-time.After(d):
		synctest.Wait()
	}
}

func (b *background) end() *background {
	<-b.done
	return b
}

func (b *background) reasons() []string {
	var reasons []string
	for _, s := range b.progress {
		reasons = append(reasons, s.Reason)
	}
	return reasons
}
