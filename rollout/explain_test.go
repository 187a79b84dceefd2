package rollout_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/selector/selectortest"
)

// explain explains the first object, in a cluster that holds them all.
func explain(t *testing.T, objs ...runtime.Object) rollout.Explanation {
	c := fake.NewClientset(objs...)
	selectortest.Enforce(c)
	e, err := rollout.Explain(t.Context(), c, toUnstructured(t, objs[0]))
	require.NoError(t, err)
	return e
}

func crashing(reason string, code, restarts int32) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		waiting("CrashLoopBackOff", "back-off 10s restarting pod "+p.Name)(p)
		p.Status.ContainerStatuses[0].RestartCount = restarts
		p.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code}
	}
}

func probed(delay int32) func(*corev1.Pod) {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
			InitialDelaySeconds: delay,
			ProbeHandler:        corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready?token=x", Port: intstr.FromInt32(80)}},
		}
		p.Status.Phase = corev1.PodRunning
		p.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		}}
	}
}

func warning(kind string, about metav1.Object, reason, message string, at int64) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: ns, Name: about.GetName() + "." + message},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Name: about.GetName(), UID: about.GetUID()},
		Reason:         reason, Message: message, LastTimestamp: metav1.Unix(at, 0),
	}
}

func TestExplainNamesTheCause(t *testing.T) {
	inInit := func(p *corev1.Pod) {
		crashing("Error", 2, 1)(p)
		p.Status.InitContainerStatuses = p.Status.ContainerStatuses
		waiting("PodInitializing", "")(p)
	}
	unschedulable := func(p *corev1.Pod) {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes:\nInsufficient cpu"}}
	}
	gated := func(p *corev1.Pod) {
		p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "lb"}}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}}
	}
	for _, c := range []struct {
		trouble         func(*corev1.Pod)
		reason, message string
		hopeless        bool
	}{
		{badImage, "ImagePull", `container "app" cannot pull image "app:2": ImagePullBackOff`, true},
		{waiting("InvalidImageName", ""), "ImagePull", "InvalidImageName", true},
		{waiting("ErrImagePull", "not found"), "ImagePull", "not found", false},
		{waiting("ImagePullBackOff", "429 Too Many Requests"), "ImagePull", "429", false},
		{crashing("Error", 3, 5), "CrashLoop", "exit code 3", true},
		{crashing("OOMKilled", 137, 5), "OOMKilled", "ran out of memory (OOMKilled, exit code 137)", true},
		{inInit, "CrashLoop", "exit code 2", false},
		{unschedulable, "Unschedulable", "0/3 nodes: Insufficient cpu", false},
		{waiting("CreateContainerConfigError", `configmap "settings" not found`), "MissingConfig", `configmap "settings"`, false},
		{waiting("CreateContainerConfigError", "couldn't find key a in Secret demo/b"), "MissingConfig", "key a", false},
		{waiting("CreateContainerConfigError", "image will run as root"), "CannotStart", "as root", false},
		{waiting("RunContainerError", "no such file"), "CannotStart", "no such file", false},
		{probed(0), "ProbeFailing", "readiness probe: GET /ready on port 80", false},
		{gated, "ReadinessGate", `"lb"`, false},
		{probed(3600), "Starting", "initial delay", false},
		{waiting("ContainerCreating", ""), "Starting", "being created", false},
		{ready, "", "", false},
	} {
		web := deployment(4, 1, 3)
		got := explain(t, web, replicaSet(web, 2), pod(replicaSet(web, 2), "a", "h2", c.trouble)).Causes
		if c.reason == "" {
			assert.Empty(t, got)
			continue
		}
		require.Len(t, got, 1, c.message)
		assert.Equal(t, c.reason, got[0].Reason)
		assert.Contains(t, got[0].Message, c.message)
		assert.Equal(t, c.hopeless, got[0].Hopeless, c.message)
	}
}

func TestExplainGroupsOnlyTheNewRevisionsPods(t *testing.T) {
	web := deployment(4, 3, 0)
	old, latest := replicaSet(web, 1), replicaSet(web, 2)
	foreign := replicaSet(deployment(0, 0, 0, func(d *appsv1.Deployment) { d.Name, d.UID = "other", "other" }), 9)
	got := explain(t, web, old, latest, foreign,
		pod(latest, "c", "h2", crashing("Error", 1, 1)), pod(latest, "b", "h2", crashing("Error", 1, 4)), pod(latest, "a", "h2", badImage),
		pod(old, "old", "h1", badImage), pod(latest, "leaving", "h2", badImage, terminating), pod(foreign, "foreign", "h2", badImage))
	assert.Equal(t, `2 pods: container "app" is in a crash loop (CrashLoopBackOff): it stopped with exit code 1; `+
		`pod a: container "app" cannot pull image "app:2": ImagePullBackOff`, got.String())
	assert.Equal(t, []string{"b", "c"}, got.Causes[0].Pods)
	assert.True(t, got.Causes[0].Hopeless)

	got = explain(t, web, latest, pod(latest, "a", "h2", badImage), pod(latest, "b", "h2", waiting("ErrImagePull", "manifest unknown")))
	assert.Equal(t, `2 pods: container "app" cannot pull image "app:2": ErrImagePull: manifest unknown`, got.String())

	daemons := daemonSet(2, 1, 0)
	got = explain(t, daemons, controllerRevision(daemons, 1), controllerRevision(daemons, 2),
		pod(daemons, "old", "h1", badImage), pod(daemons, "new", "h2", badImage))
	require.Len(t, got.Causes, 1)
	assert.Equal(t, []string{"new"}, got.Causes[0].Pods)
}

func TestExplainDoesNotBlameARepairedTemplate(t *testing.T) {
	repaired := func(d *appsv1.Deployment) { d.Spec.Template = template("app:3") }
	for _, web := range []*appsv1.Deployment{deployment(3, 3, 0, repaired, unobserved), deployment(3, 0, 0, repaired, recreate)} {
		assert.Empty(t, explain(t, web, replicaSet(web, 2), pod(replicaSet(web, 2), "a", "h2", badImage)).Causes)
	}
}

func TestExplainFindsAStatefulSetPodStuckOnABadRevision(t *testing.T) {
	set := statefulSet(3, 2, 2)
	got := explain(t, set, pod(set, "web-0", "web-h2", ready), pod(set, "web-1", "web-h1", ready), pod(set, "web-2", "web-bad", badImage))
	require.Len(t, got.Causes, 1)
	assert.Equal(t, "StuckOnOldRevision", got.Causes[0].Reason)
	assert.True(t, got.Causes[0].Hopeless)
	assert.Regexp(t, "^pod web-2: .*web-bad.*delete it.*cannot pull", got.String())
}

func TestExplainFindsRefusals(t *testing.T) {
	web := deployment(3, 0, 3, overQuota)
	assert.Equal(t, []rollout.Cause{{Reason: "QuotaExceeded", Message: "exceeded quota: pods"}}, explain(t, web).Causes)
	untroubled := replicaSet(web, 2)
	untroubled.Status.ObservedGeneration = 1
	assert.Empty(t, explain(t, web, untroubled).Causes, "the condition is an old ReplicaSet's")

	web = deployment(3, 3, 3, unobserved, noReplicaSet)
	assert.Equal(t, []rollout.Cause{{Reason: "CreateRefused", Message: "denied"}}, explain(t, web).Causes)

	set := statefulSet(1, 1, 1)
	first := pod(set, "web-0", "web-h2", ready, func(p *corev1.Pod) { p.CreationTimestamp = metav1.Unix(100, 0) })
	passed, current := warning("StatefulSet", set, "FailedCreate", "passed", 99), warning("StatefulSet", set, "FailedCreate", "denied", 101)
	assert.Empty(t, explain(t, set, first, passed).Causes)
	assert.Equal(t, []rollout.Cause{{Reason: "CreateRefused", Message: "denied"}}, explain(t, set, first, passed, current).Causes)
	assert.Equal(t, "denied", explain(t, job(), warning("Job", job(), "FailedCreate", "denied", 1)).String())
}

func TestExplainFindsAMissingVolumeInEvents(t *testing.T) {
	p := pod(job(), "a", "", waiting("ContainerCreating", ""))
	event := warning("Pod", p, "FailedMount", `secret "tls" not found`, 1)
	got := explain(t, p, event)
	require.Len(t, got.Causes, 1)
	assert.Equal(t, "MissingConfig", got.Causes[0].Reason)

	c := fake.NewClientset(p, event)
	failWith(c, "list", "events", forbidden())
	got, err := rollout.Explain(t.Context(), c, p)
	require.NoError(t, err, "events are optional")
	assert.Equal(t, `pod a: container "app" is being created`, got.String())
}

func TestExplainLeavesRetriesToAJob(t *testing.T) {
	got := explain(t, job(), pod(job(), "a", "", crashing("Error", 1, 5)))
	require.Len(t, got.Causes, 1)
	assert.False(t, got.Causes[0].Hopeless)
}

func TestExplainRefusesOtherKinds(t *testing.T) {
	_, err := rollout.Explain(t.Context(), fake.NewClientset(), &corev1.Service{ObjectMeta: identity("web")})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
