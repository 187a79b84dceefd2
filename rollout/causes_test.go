package rollout_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/oarlock-go/oarlock/rollout"
)

// reported adds the conditions that a kubelet writes for a pod that is not ready.
func reported(p *corev1.Pod) {
	p.Spec.NodeName = "node-1"
	p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
}

func creating(p *corev1.Pod) {
	waiting("ContainerCreating", "")(p)
	reported(p)
}

func onlyCause(t *testing.T, objs ...runtime.Object) rollout.Cause {
	t.Helper()
	causes := explain(t, objs...).Causes
	require.Len(t, causes, 1)
	return causes[0]
}

func TestExplainNamesWhatOnlyEventsShow(t *testing.T) {
	p := pod(job(), "a", "", creating)
	for event, want := range map[string]string{
		"FailedAttachVolume":            rollout.ReasonAttachFailed,
		"FailedMount":                   rollout.ReasonMountFailed,
		"FailedMapVolume":               rollout.ReasonMountFailed,
		"FailedCreatePodSandBox":        rollout.ReasonSandboxFailed,
		"NetworkNotReady":               rollout.ReasonSandboxFailed,
		"FailedPrepareDynamicResources": rollout.ReasonDynamicResourcesFailed,
	} {
		got := onlyCause(t, p, warning("Pod", p, "FailedAttachVolume", "earlier", 1), warning("Pod", p, event, "the details", 2))
		assert.Equal(t, want, got.Reason)
		assert.Contains(t, got.Message, "the details")
		assert.False(t, got.Hopeless)
	}

	attach := warning("Pod", p, "FailedAttachVolume", `Multi-Attach error for volume "data"`, 1)
	summary := warning("Pod", p, "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition", 2)
	assert.Contains(t, onlyCause(t, p, attach, summary).Message, "Multi-Attach")

	p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue})
	assert.Equal(t, rollout.ReasonStarting, onlyCause(t, p, attach).Reason, "the volume has been attached since")
}

func TestAPodThatIsNotReadyHasACause(t *testing.T) {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	for want, edits := range map[string][]func(*corev1.Pod){
		"Starting not scheduled yet":                      nil,
		`Starting not started yet by node "node-1"`:       {reported},
		`Starting container "app" is being created`:       {creating},
		"Starting all its containers are being restarted": {waiting("RestartingAllContainers", ""), reported},
		`Starting container "app" is within the initial`:  {probed(3600), reported},
		`Starting init container "migrate" is running`: {waiting("PodInitializing", ""), reported, func(p *corev1.Pod) {
			p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "migrate", State: running}}
		}},
		`NodeNotReady marked not ready although its containers were, so node "node-1"`: {reported, func(p *corev1.Pod) {
			p.Status.Phase, p.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{Name: "app", Ready: true, State: running}}
		}},
		"Starting not marked ready yet": {func(p *corev1.Pod) {
			p.Status.Phase, p.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{Name: "app", Ready: true, State: running}}
		}},
		"PodNotReady not ready": {reported, func(p *corev1.Pod) {
			p.Status.Phase, p.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{exited("app", "Completed", 0)}
		}},
	} {
		got := onlyCause(t, pod(job(), "a", "", edits...))
		assert.Contains(t, got.Reason+" "+got.Message, want)
		assert.False(t, got.Hopeless)
	}
}

func exited(name, reason string, code int32) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code}}}
}

func TestASidecarIsNotBlamed(t *testing.T) {
	p := pod(job(), "a", "", reported)
	p.Status.InitContainerStatuses = []corev1.ContainerStatus{exited("proxy", "Error", 143)}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{exited("app", "OOMKilled", 137)}
	for _, p.Status.Phase = range []corev1.PodPhase{corev1.PodRunning, corev1.PodFailed} {
		assert.Regexp(t, `"app".* ran out of memory`, onlyCause(t, job(), p).Message)
		s, err := rollout.StatusOf(toUnstructured(t, p))
		require.NoError(t, err)
		assert.Regexp(t, `"app".* ran out of memory`, s.Message)
	}
	waiting("PodInitializing", "")(p)
	p.Status.InitContainerStatuses = append(p.Status.InitContainerStatuses, exited("migrate", "Error", 1))
	assert.Contains(t, onlyCause(t, job(), p).Message, `"migrate"`)
}

func TestPodsWhoseMessagesNameThemAreOneCause(t *testing.T) {
	web := deployment(500, 500, 0)
	set := replicaSet(web, 2)
	asRoot, noNetwork, nameTaken := []runtime.Object{web, set}, []runtime.Object{web, set}, []runtime.Object{web, set}
	for i := range 500 {
		name := fmt.Sprint("web-", i)
		id := fmt.Sprintf("%s_%s(uid-%[1]s)", name, ns)
		asRoot = append(asRoot, pod(set, name, "h2", waiting("CreateContainerConfigError",
			fmt.Sprintf("container has runAsNonRoot and image will run as root (pod: %q, container: app)", id))))
		p := pod(set, name, "h2", creating)
		prefix := []string{"", "(combined from similar events): "}[i%2]
		noNetwork = append(noNetwork, p, warning("Pod", p, "FailedCreatePodSandBox", fmt.Sprintf(`%sno address for sandbox "%064x" of %s`, prefix, i, id), 1))
		nameTaken = append(nameTaken, pod(set, name, "h2", waiting("CreateContainerError", fmt.Sprintf("the name is reserved for %064x", i))))
	}
	got := onlyCause(t, asRoot...)
	assert.Equal(t, `500 pods: container "app" cannot be configured: container has runAsNonRoot and image will run as root`, got.String())
	assert.Len(t, onlyCause(t, noNetwork...).Pods, 500)
	assert.Len(t, onlyCause(t, nameTaken...).Pods, 500)
}

func TestWhatMayPassIsNotHopeless(t *testing.T) {
	const backOff = `Back-off pulling image "app:2"`
	now := time.Now()
	crashedAfter := func(ran time.Duration, message string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			crashing("Error", 1, 4)(p)
			c := &p.Status.ContainerStatuses[0]
			p.Status.StartTime, c.State.Waiting.Message = new(metav1.NewTime(now.Add(-48*time.Hour))), message
			c.LastTerminationState.Terminated.StartedAt, c.LastTerminationState.Terminated.FinishedAt = metav1.NewTime(now.Add(-ran)), metav1.NewTime(now)
		}
	}
	for name, c := range map[string]struct {
		trouble  func(*corev1.Pod)
		event    string
		hopeless bool
	}{
		"a back-off with no cause":        {trouble: waiting("ImagePullBackOff", backOff)},
		"whose event says not found":      {waiting("ImagePullBackOff", backOff), `Failed to pull image "app:2": not found`, true},
		"whose event says busy":           {waiting("ImagePullBackOff", backOff), `Failed to pull image "app:2": 429 Too Many Requests`, false},
		"whose event is of another image": {waiting("ImagePullBackOff", backOff), `Failed to pull image "proxy": not found`, false},
		"a back-off that says not found":  {trouble: waiting("ImagePullBackOff", backOff+": ErrImagePull: not found"), hopeless: true},
		"an unavailable registry":         {trouble: waiting("ImagePullBackOff", backOff+": image pull failed for app:2 because the registry is unavailable")},
		"a registry that hangs up":        {trouble: waiting("ImagePullBackOff", backOff+`: ErrImagePull: failed to do request: Head "https://registry/v2/": EOF`)},
		"a registry that is slow":         {trouble: waiting("ImagePullBackOff", backOff+": ErrImagePull: request canceled (Client.Timeout exceeded while awaiting headers)")},
		"a first crash after a long run":  {trouble: crashedAfter(24*time.Hour, "back-off 10s restarting failed container")},
		"a second crash after a long run": {trouble: crashedAfter(time.Second, "back-off 20s restarting failed container")},
		"an old pod that keeps crashing":  {trouble: crashedAfter(time.Second, "back-off 1m20s restarting failed container"), hopeless: true},
		"stopped to restart the whole pod": {trouble: func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{exited("app", "RestartingAllContainers", 137)}
			p.Status.ContainerStatuses[0].RestartCount = 5
		}},
	} {
		p := pod(job(), "a", "", c.trouble, reported)
		assert.Equal(t, c.hopeless, onlyCause(t, p, warning("Pod", p, "Failed", c.event, 1)).Hopeless, name)
	}
}

func TestProblemsComeBeforePodsThatAreStarting(t *testing.T) {
	set := statefulSet(4, 3, 0)
	got := explain(t, set, pod(set, "web-0", "web-h2", creating), pod(set, "web-1", "web-h2", creating),
		pod(set, "web-2", "web-h1", terminating, func(p *corev1.Pod) { p.Finalizers = []string{"example.com/hold"} }))
	assert.Equal(t, "pod web-2: must finish terminating before it is replaced: held by the finalizer example.com/hold; "+
		`2 pods: container "app" is being created`, got.String())
}

func TestExplainAClaim(t *testing.T) {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: identity("data"), Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("local")}}
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "local"}, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	event := func(reason string, at int64) runtime.Object {
		return warning("PersistentVolumeClaim", claim, reason, reason, at)
	}

	assert.Empty(t, explain(t, claim).Causes)
	assert.Equal(t, rollout.ReasonWaitingForPod, onlyCause(t, claim, class).Reason)
	assert.Equal(t, rollout.ReasonWaitingForPod, onlyCause(t, claim, event("WaitForFirstConsumer", 1)).Reason)
	assert.Equal(t, rollout.ReasonProvisioning, onlyCause(t, claim, event("WaitForFirstConsumer", 1), event("ExternalProvisioning", 2)).Reason)
	assert.Equal(t, rollout.ReasonProvisioningFailed, onlyCause(t, claim, event("ProvisioningFailed", 1), event("ExternalProvisioning", 2)).Reason)

	bubble(t, "in a wait", func(t *testing.T) {
		_, err := waitAll(t, newDynamic(claim), rollout.WaitAllOptions{Explain: true, Client: fake.NewClientset(class)}, claim)
		assert.ErrorContains(t, err, "it waits for a pod")
	})
}

func TestExplainPodsPicksTheNewRevisionsPods(t *testing.T) {
	web, daemons, stateful := deployment(4, 1, 3), daemonSet(2, 1, 0), statefulSet(3, 1, 2)
	old, latest := replicaSet(web, 1), replicaSet(web, 2)
	olderImage := func(p *corev1.Pod) { p.Spec.Containers[0].Image, p.CreationTimestamp = "app:1", metav1.Now() }
	generation := func(n string) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Labels["pod-template-generation"] = n }
	}
	cache := []*corev1.Pod{
		pod(old, "old", "h1", badImage, olderImage), pod(latest, "new", "h2", badImage), nil,
		pod(latest, "elsewhere", "h2", badImage, func(p *corev1.Pod) { p.Namespace = "other" }),
		pod(replicaSet(deployment(0, 0, 0, named("api")), 2), "foreign", "h2", badImage),
		pod(daemons, "old-daemon", "h1", badImage, generation("1")), pod(daemons, "new-daemon", "h2", badImage, generation("2")),
		pod(stateful, "web-2", "web-h2", badImage), pod(stateful, "web-1", "web-h1", ready),
	}
	daemons.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}
	undone := deployment(4, 1, 3, func(d *appsv1.Deployment) {
		d.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentProgressing, Message: `ReplicaSet "web-h1" is progressing.`}}
	})
	staleSuccess := deployment(3, 3, 0, recreate, func(d *appsv1.Deployment) {
		d.Status.Conditions = []appsv1.DeploymentCondition{{
			Type: appsv1.DeploymentProgressing, Reason: "NewReplicaSetAvailable", Message: `ReplicaSet "web-h0" has successfully progressed.`,
		}}
	})
	for _, c := range []struct {
		obj  runtime.Object
		want []string
	}{
		{staleSuccess, []string{"new"}},
		{web, []string{"new"}}, {toUnstructured(t, web), []string{"new"}}, {undone, []string{"old"}},
		{daemons, []string{"new-daemon"}}, {stateful, []string{"web-2"}},
		{deployment(3, 0, 3), nil}, {deployment(4, 1, 3, unobserved), nil}, {deployment(3, 3, 3), nil},
	} {
		got, err := rollout.ExplainPods(c.obj, cache)
		require.NoError(t, err)
		var blamed []string
		for _, cause := range got.Causes {
			blamed = append(blamed, cause.Pods...)
		}
		assert.Equal(t, c.want, blamed)
	}

	got, err := rollout.ExplainPods(deployment(3, 0, 3, overQuota), []corev1.Pod(nil))
	require.NoError(t, err)
	assert.Equal(t, "exceeded quota: pods", got.String())
	for _, obj := range []runtime.Object{&corev1.Service{}, &appsv1.DeploymentList{}} {
		_, err = rollout.ExplainPods(obj, cache)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	_, err = rollout.ExplainPods((*appsv1.Deployment)(nil), cache)
	assert.ErrorContains(t, err, "is nil")
}

func TestAContainerThatOutlivesTheWorkIsNamed(t *testing.T) {
	running := func(name string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
	}
	p := pod(job(), "a", "", reported)
	p.Status.Phase, p.Status.Conditions[0].Message = corev1.PodRunning, "containers with unready status: [app]"
	p.Status.InitContainerStatuses = []corev1.ContainerStatus{exited("setup", "Completed", 0), running("sidecar")}
	p.Status.ContainerStatuses = []corev1.ContainerStatus{exited("app", "Completed", 0), running("proxy")}
	const want = `container "proxy" is still running after another has succeeded`
	for _, p.Spec.RestartPolicy = range []corev1.RestartPolicy{corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure} {
		got := onlyCause(t, job(), p)
		assert.Contains(t, got.Message, want)
		assert.NotContains(t, got.Message, "app")
		assert.False(t, got.Hopeless)
		s, err := rollout.StatusOf(toUnstructured(t, p))
		require.NoError(t, err)
		assert.Contains(t, s.Message, want)
	}
	p.Spec.RestartPolicy = corev1.RestartPolicyAlways
	assert.NotContains(t, onlyCause(t, p).Message, "proxy", "this pod is not meant to end")
}

func TestACrashLoopIsJudgedByItsLengthWhateverTheBackOff(t *testing.T) {
	start := time.Now().Add(-72 * time.Hour)
	for _, c := range []struct {
		restarts int32
		age      time.Duration
		backOff  string
		hopeless bool
	}{
		{3, 7 * time.Second, "1s", false},
		{12, 25 * time.Second, "1s", false},
		{20, 45 * time.Second, "1s", true},
		{500, 20 * time.Minute, "1s", true},
		{40, 20 * time.Minute, "30s", true},
		{3, 35 * time.Second, "40s", true},
		{2, 5 * time.Minute, "20s", false},
		{5, 48 * time.Hour, "1s", false},
	} {
		p := pod(job(), "a", "", crashing("Error", 1, c.restarts), reported)
		status := &p.Status.ContainerStatuses[0]
		last := status.LastTerminationState.Terminated
		p.Status.StartTime, status.State.Waiting.Message = new(metav1.NewTime(start)), "back-off "+c.backOff+" restarting failed container"
		last.StartedAt, last.FinishedAt = metav1.NewTime(start.Add(c.age-time.Second)), metav1.NewTime(start.Add(c.age))
		assert.Equal(t, c.hopeless, onlyCause(t, p).Hopeless, "%+v", c)
		status.State = status.LastTerminationState
		assert.Equal(t, c.hopeless, onlyCause(t, p).Hopeless, "before its back-off: %+v", c)
	}
}

func TestASlowImagePullIsNoPartOfACrashLoop(t *testing.T) {
	start := time.Now().Add(-time.Hour)
	crash := func(at time.Duration) corev1.ContainerState {
		end := metav1.NewTime(start.Add(at))
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, StartedAt: end, FinishedAt: end}}
	}
	backingOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off 2s restarting failed container"}}
	for restarts, hopeless := range map[int32]bool{3: false, 20: true} {
		for _, state := range []corev1.ContainerState{backingOff, crash(5*time.Minute + 2*time.Second)} {
			p := pod(job(), "a", "", reported)
			p.Status.StartTime = new(metav1.NewTime(start))
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", RestartCount: restarts, State: state, LastTerminationState: crash(5 * time.Minute)}}
			assert.Equal(t, hopeless, onlyCause(t, p).Hopeless, "%d restarts, %v", restarts, state)
		}
	}
}

func TestACommandThatNeverStartsIsHopeless(t *testing.T) {
	p := pod(job(), "a", "", crashing("StartError", 128, 4), reported)
	last := p.Status.ContainerStatuses[0].LastTerminationState.Terminated
	p.Status.StartTime, last.StartedAt, last.FinishedAt = new(metav1.NewTime(time.Now().Add(-2*time.Minute))), metav1.Unix(0, 0), metav1.Now()
	assert.True(t, onlyCause(t, p).Hopeless)
}

func TestAnImageVolumeIsNotTakenForTheContainersImage(t *testing.T) {
	withVolume := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "model", VolumeSource: corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: "model:9"}}}}
	}
	backOff := waiting("ImagePullBackOff", `Back-off pulling image "model:9": ErrImagePull: not found`)
	a, b := pod(job(), "a", "", withVolume, backOff), pod(job(), "b", "", withVolume, waiting("ErrImagePull", "not found"))
	for _, p := range []*corev1.Pod{a, b, pod(job(), "c", "", backOff)} {
		got := onlyCause(t, p)
		assert.Equal(t, rollout.ReasonImagePull, got.Reason)
		assert.NotContains(t, got.Message, "app:2")
		s, err := rollout.StatusOf(toUnstructured(t, p))
		require.NoError(t, err)
		assert.Contains(t, s.Message, got.Message)
	}
	got := onlyCause(t, job(), a, b)
	assert.Contains(t, got.Message, `"model:9"`)
	assert.True(t, got.Hopeless)
}
