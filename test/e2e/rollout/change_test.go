package rollout_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestRestartReplacesPodsAndOutlastsAnApply(t *testing.T) {
	for kind, build := range workloads() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ctx, ns := testContext(t), cluster.Namespace(t)
			settled := rollout.WaitOptions{OldPodsGone: true, Client: cluster.Client}
			web := write(t, build(ns, "app", 1))
			mustWait(t, web, settled)
			before := podsIn(t, ns)[0].UID

			kubectl(t, "rollout", "restart", "-n", ns, kind+"/web")
			mustWait(t, reread(t, web), settled)
			between := podsIn(t, ns)[0].UID
			restarted, err := rollout.Restart(ctx, cluster.Client, web, rollout.ChangeOptions{})
			require.NoError(t, err)
			mustWait(t, restarted.Object, settled)
			after := podsIn(t, ns)[0]
			assert.NotContains(t, []any{before, between}, after.UID)
			assert.Len(t, after.Annotations, 1, "kubectl's stamp is overwritten")

			generation := reread(t, web).GetGeneration()
			assert.Equal(t, generation, write(t, build(ns, "app", 1), "oarlock-undo").GetGeneration())
			assert.Greater(t, write(t, build(ns, "app", 1), "oarlock-rollout").GetGeneration(), generation, "adopting the stamp removes it")
		})
	}
}

func TestPauseAndResumeInteroperateWithKubectlAndApply(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	web := write(t, deployment(ns, "web", "app:1", 1))
	mustWait(t, web, rollout.WaitOptions{})

	_, err := rollout.Pause(ctx, cluster.Client, web, rollout.ChangeOptions{DryRun: true})
	require.NoError(t, err)
	assert.False(t, reread(t, web).(*appsv1.Deployment).Spec.Paused)

	paused, err := rollout.Pause(ctx, cluster.Client, web, rollout.ChangeOptions{})
	require.NoError(t, err)
	mustWait(t, paused.Object, rollout.WaitOptions{})
	waitUntil(t, write(t, deployment(ns, "web", "app:2", 1)), func(s rollout.Status) bool { return s.Phase == rollout.Paused })
	kubectl(t, "rollout", "resume", "-n", ns, "deployment/web")
	mustWait(t, reread(t, web), rollout.WaitOptions{Revision: 2})

	kubectl(t, "rollout", "pause", "-n", ns, "deployment/web")
	write(t, deployment(ns, "web", "app:3", 1))
	resumed, err := rollout.Resume(ctx, cluster.Client, web, rollout.ChangeOptions{})
	require.NoError(t, err)
	mustWait(t, resumed.Object, rollout.WaitOptions{Revision: 3})

	held := deployment(ns, "web", "app:3", 1)
	held.Spec.Paused = true
	write(t, held)
	_, err = rollout.Resume(ctx, cluster.Client, web, rollout.ChangeOptions{})
	require.NoError(t, err)
	assert.True(t, write(t, held).(*appsv1.Deployment).Spec.Paused, "an apply that states it pauses again")
}

func podSpecOf(obj rollout.Object) *corev1.PodSpec {
	switch obj := obj.(type) {
	case *appsv1.StatefulSet:
		return &obj.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return &obj.Spec.Template.Spec
	}
	return &obj.(*appsv1.Deployment).Spec.Template.Spec
}

// observed waits until the controller has recorded the revision of obj.
func observed(t *testing.T, obj rollout.Object) {
	waitUntil(t, obj, func(s rollout.Status) bool { return s.Reason != rollout.ReasonNotObserved })
}

func TestAnApplyAfterUndoGivesTheNewReleaseExactly(t *testing.T) {
	for kind, build := range workloads() {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ns := cluster.Namespace(t)
			first, second := build(ns, "app:1", 1), build(ns, "app:2", 1)
			spec := podSpecOf(first)
			spec.Containers[0].Env = []corev1.EnvVar{{Name: "LEGACY", Value: "1"}, {Name: "MODE", Value: "1"}}
			spec.Containers[0].Args, spec.HostAliases = []string{"1"}, []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: []string{"old"}}}
			spec.Containers = append(spec.Containers, corev1.Container{Name: "retired", Image: "app:1"}, corev1.Container{Name: "helper", Image: "app:1"})
			first.SetAnnotations(map[string]string{"example.com/legacy": "1"})
			spec = podSpecOf(second)
			spec.Containers[0].Env, spec.Containers[0].Args = []corev1.EnvVar{{Name: "MODE", Value: "2"}}, []string{"2"}
			spec.Containers = append(spec.Containers, corev1.Container{Name: "helper", Image: "app:2"})
			observed(t, write(t, first))
			observed(t, write(t, second))
			undone, err := rollout.Undo(testContext(t), cluster.Client, second, rollout.UndoOptions{})
			require.NoError(t, err)
			require.Len(t, podSpecOf(undone.Object).Containers, 3)
			observed(t, undone.Object)

			third := write(t, build(ns, "app:3", 1))
			assert.Equal(t, podSpecOf(write(t, build(cluster.Namespace(t), "app:3", 1))), podSpecOf(third))
			assert.NotContains(t, third.GetAnnotations(), "example.com/legacy")
			mustWait(t, third, rollout.WaitOptions{Client: cluster.Client})
		})
	}
}

func TestAnUndoConflictsWithAnApplyAndLeavesOthersTheirFields(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	first, second := deployment(ns, "web", "app:1", 1), deployment(ns, "web", "app:2", 1)
	first.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LEGACY", Value: "1"}}
	write(t, first)
	patch(t, first, `{"spec":{"template":{"metadata":{"annotations":{"theirs":"1"}}}}}`)
	mustWait(t, reread(t, first), rollout.WaitOptions{})
	history, err := rollout.History(ctx, cluster.Client, first)
	require.NoError(t, err)
	write(t, second)
	patch(t, second, `{"spec":{"template":{"metadata":{"annotations":{"theirs":"2"}}}}}`)
	mustWait(t, reread(t, second), rollout.WaitOptions{})
	undone, err := rollout.Undo(ctx, cluster.Client, second, rollout.UndoOptions{ToRevision: history[len(history)-1].Number})
	require.NoError(t, err)
	mustWait(t, undone.Object, rollout.WaitOptions{})

	_, err = apply.CreateOrUpdateDeployment(ctx, cluster.Client, second, apply.Options{FieldManager: "test", FailOnConflict: true})
	assert.True(t, apierrors.IsConflict(err), err)
	forward := write(t, second).(*appsv1.Deployment)
	assert.Equal(t, "app:2", forward.Spec.Template.Spec.Containers[0].Image)
	assert.Empty(t, forward.Spec.Template.Spec.Containers[0].Env)
	assert.Equal(t, map[string]string{"theirs": "1"}, forward.Spec.Template.Annotations)
	mustWait(t, forward, rollout.WaitOptions{})
}

func TestAnApplyBetweenTheWritesOfAnUndoIsMendedByTheNext(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	first, second := deployment(ns, "web", "app:1", 1), deployment(ns, "web", "app:2", 1)
	first.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "LEGACY", Value: "1"}}
	observed(t, write(t, first))
	observed(t, write(t, second))
	patches := 0
	client := kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPatch {
			if patches++; patches == 2 {
				write(t, second)
			}
		}
		return next.RoundTrip(req)
	}))
	undone, err := rollout.Undo(testContext(t), client, second, rollout.UndoOptions{})
	require.NoError(t, err)
	assert.Equal(t, "app:1", podSpecOf(undone.Object).Containers[0].Image)
	assert.Empty(t, podSpecOf(write(t, second)).Containers[0].Env)
}

func TestUndoKeepsTemplateFieldsThatAreNewerThanTheClient(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	observed(t, write(t, deployment(ns, "web", "app:1", 1)))
	web := write(t, deployment(ns, "web", "app:2", 1))
	observed(t, web)

	// The server is older than the client, so the newer field is added to its answers.
	var sent []byte
	client := kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPatch && sent == nil {
			body, err := req.GetBody()
			require.NoError(t, err)
			sent, err = io.ReadAll(body)
			require.NoError(t, err)
		}
		response, err := next.RoundTrip(req)
		if err != nil || !strings.HasSuffix(req.URL.Path, "/replicasets") || response.Header.Get("Content-Type") != "application/json" {
			return response, err
		}
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		edited := *response
		edited.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(data), `"dnsPolicy":`, `"fromTheFuture":true,"dnsPolicy":`)))
		return &edited, err
	}))
	undone, err := rollout.Undo(testContext(t), client, web, rollout.UndoOptions{})
	require.NoError(t, err)
	assert.Contains(t, string(sent), `"fromTheFuture":true`)
	assert.Equal(t, map[string]string{"app": "web"}, undone.Object.(*appsv1.Deployment).Spec.Template.Labels)
}

// overtaken returns a client whose first patch is preceded by interfere.
func overtaken(interfere func()) kubernetes.Interface {
	var once sync.Once
	return kubernetes.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPatch {
			once.Do(interfere)
		}
		return next.RoundTrip(req)
	}))
}

func TestAChangeDoesNotOverwriteAnotherWriter(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	web := write(t, deployment(ns, "web", "app", 1))
	mustWait(t, web, rollout.WaitOptions{})

	restarted, err := rollout.Restart(ctx, overtaken(func() {
		patch(t, web, `{"spec":{"template":{"metadata":{"annotations":{"theirs":"kept"}}}}}`)
	}), web, rollout.ChangeOptions{})
	require.NoError(t, err)
	assert.Len(t, restarted.Object.(*appsv1.Deployment).Spec.Template.Annotations, 2)

	db := write(t, statefulSet(ns, "db", "app", 0))
	_, err = rollout.Restart(ctx, overtaken(func() {
		require.NoError(t, resourceOf(t, db).Delete(ctx, "db", metav1.DeleteOptions{}))
		write(t, statefulSet(ns, "db", "app", 0))
	}), db, rollout.ChangeOptions{})
	assert.ErrorIs(t, err, rollout.ErrDeleted)
	assert.Empty(t, reread(t, db).(*appsv1.StatefulSet).Spec.Template.Annotations)
}

func TestTheDocumentedVerbsSuffice(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	client := kubernetes.NewForConfigOrDie(cluster.NewUser(t,
		rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"get", "patch"}},
		rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"replicasets"}, Verbs: []string{"list"}},
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
	).Config)
	mustWait(t, write(t, deployment(ns, "web", "app", 1)), rollout.WaitOptions{})
	web := write(t, deployment(ns, "web", "missing", 1))
	waitUntil(t, web, saying("cannot pull"))

	explanation, err := rollout.Explain(ctx, client, web)
	require.NoError(t, err)
	assert.Contains(t, explanation.String(), "cannot pull")
	_, err = rollout.Undo(ctx, client, web, rollout.UndoOptions{})
	assert.NoError(t, err)
}
