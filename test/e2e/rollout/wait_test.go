package rollout_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/rollout"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func deploymentRule(verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: verbs}
}

func isWatch(req *http.Request) bool { return req.URL.Query().Get("watch") == "true" }

// watching returns a config, and a channel that is closed once it has a watch open.
func watching(config *rest.Config) (*rest.Config, <-chan struct{}) {
	open := make(chan struct{})
	signal := sync.OnceFunc(func() { close(open) })
	return controlplane.Intercepted(config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(req)
		if isWatch(req) && err == nil {
			signal()
		}
		return response, err
	}), open
}

// heldBack writes a Deployment that stays incomplete until it is resumed.
func heldBack(t *testing.T) rollout.Object {
	d := deployment(cluster.Namespace(t), "web", "app", 1)
	d.Spec.Paused = true
	return write(t, d)
}

// startWait returns once the wait is watching.
func startWait(t *testing.T, config *rest.Config, web rollout.Object) <-chan error {
	config, open := watching(config)
	deployments := kubernetes.NewForConfigOrDie(config).AppsV1().Deployments(web.GetNamespace())
	ctx, result := testContext(t), make(chan error, 1)
	go func() {
		_, err := rollout.Wait(ctx, deployments, web, rollout.WaitOptions{})
		result <- err
	}()
	select {
	case <-open:
	case err := <-result:
		require.Failf(t, "the wait ended before it watched", "%v", err)
	}
	return result
}

func TestWaitSurvivesAServerRestart(t *testing.T) {
	web := heldBack(t)
	// A server that is starting refuses an ordinary user until it has read the roles.
	result := startWait(t, cluster.NewUser(t, deploymentRule("list", "watch")).Config, web)
	cluster.StopAPIServer()
	require.NoError(t, cluster.StartAPIServer(testContext(t)))
	patch(t, web, `{"spec":{"paused":false}}`)
	assert.NoError(t, <-result)
}

func TestWaitSurvivesAnExpiredVersion(t *testing.T) {
	t.Parallel()
	web := heldBack(t)
	var watches atomic.Int32
	second := make(chan struct{})
	result := startWait(t, controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if isWatch(req) {
			switch watches.Add(1) {
			case 1:
				query := req.URL.Query()
				query.Set("resourceVersion", "1")
				req = req.Clone(req.Context())
				req.URL.RawQuery = query.Encode()
			case 2:
				close(second)
			}
		}
		return next.RoundTrip(req)
	}), web)
	select {
	case <-second:
	case err := <-result:
		require.Failf(t, "the wait did not watch again", "%v", err)
	}
	patch(t, web, `{"spec":{"paused":false}}`)
	assert.NoError(t, <-result)
}

func TestWaitReturnsForbidden(t *testing.T) {
	t.Parallel()
	web := heldBack(t)
	for _, verb := range []string{"get", "list"} {
		client := kubernetes.NewForConfigOrDie(cluster.NewUser(t, deploymentRule(verb)).Config)
		_, err := rollout.Wait(testContext(t), client.AppsV1().Deployments(web.GetNamespace()), web, rollout.WaitOptions{})
		assert.True(t, apierrors.IsForbidden(err), err)
		assert.NotErrorIs(t, err, context.DeadlineExceeded)
	}
}

func TestWaitEndsWhenTheObjectIsDeletedOrReplaced(t *testing.T) {
	t.Parallel()
	ctx, web := testContext(t), heldBack(t)
	result := startWait(t, cluster.Config, web)
	require.NoError(t, resourceOf(t, web).Delete(ctx, "web", metav1.DeleteOptions{}))
	assert.ErrorIs(t, <-result, rollout.ErrDeleted)

	mustWait(t, write(t, deployment(web.GetNamespace(), "web", "app", 1)), rollout.WaitOptions{})
	status, err := rollout.Wait(ctx, resourceOf(t, web), web, rollout.WaitOptions{})
	assert.ErrorIs(t, err, rollout.ErrDeleted)
	assert.Equal(t, "Replaced", status.Reason)
}

func TestWaitUntilOldPodsAreGone(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	mustWait(t, write(t, deployment(ns, "web", "app:1", 1)), rollout.WaitOptions{})
	old := &podsIn(t, ns)[0]
	patch(t, old, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	web := write(t, deployment(ns, "web", "app:2", 1))
	mustWait(t, web, rollout.WaitOptions{})

	var messages []string
	mustWait(t, web, rollout.WaitOptions{OldPodsGone: true, Client: cluster.Client, Progress: func(s rollout.Status) {
		if messages = append(messages, s.Message); !s.Done() {
			patch(t, old, `{"metadata":{"finalizers":null}}`)
		}
	}})
	assert.Equal(t, []string{"1 old pod still to finish terminating", "1 of 1 pods are updated and available"}, messages)
	assert.Len(t, podsIn(t, ns), 1)
}

func TestWaitFollowsAChangeOfOrdinals(t *testing.T) {
	t.Parallel()
	opts := rollout.WaitOptions{Client: cluster.Client}
	set := statefulSet(cluster.Namespace(t), "db", "app", 2)
	mustWait(t, write(t, set), opts)
	set.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1}
	mustWait(t, write(t, set), opts)
	var names []string
	for _, pod := range podsIn(t, set.Namespace) {
		names = append(names, pod.Name)
	}
	assert.Equal(t, []string{"db-1", "db-2"}, names)
}

func job(ns, name, image string) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}}
	j.Spec.BackoffLimit, j.Spec.Template = new(int32(0)), template(name, image)
	j.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return j
}

func TestAJobWithATTLKeepsItsVerdict(t *testing.T) {
	for image, want := range map[string]error{"app": nil, "fail": rollout.ErrFailed} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			ctx, j := testContext(t), job(cluster.Namespace(t), "migrate", image)
			j.Spec.TTLSecondsAfterFinished, j.Spec.Suspend = new(int32(0)), new(true)
			j.Finalizers = []string{"example.com/hold"}
			written := write(t, j)
			_, err := rollout.Wait(ctx, resourceOf(t, j), written, rollout.WaitOptions{Progress: func(s rollout.Status) {
				if s.Phase == rollout.Paused {
					patch(t, j, `{"spec":{"suspend":false}}`)
				}
			}})
			require.ErrorIs(t, err, want)

			// Later waits meet it terminating, and then not at all.
			replay(t, written, func(event watch.Event) bool { return event.Object.(metav1.Object).GetDeletionTimestamp() != nil })
			_, err = rollout.Wait(ctx, resourceOf(t, j), written, rollout.WaitOptions{})
			require.ErrorIs(t, err, want)
			patch(t, j, `{"metadata":{"finalizers":null}}`)
			replay(t, written, func(event watch.Event) bool { return event.Type == watch.Deleted })
			report, err := rollout.WaitAll(ctx, cluster.Dynamic, cluster.Mapper(), []rollout.Object{written}, rollout.WaitAllOptions{})
			require.ErrorIs(t, err, want)
			assert.NotEqual(t, rollout.ReasonVanished, report.Entries[0].Status.Reason)

			written.SetResourceVersion("1") // older than the server remembers
			report, err = rollout.WaitAll(ctx, cluster.Dynamic, cluster.Mapper(), []rollout.Object{written}, rollout.WaitAllOptions{})
			require.ErrorIs(t, err, rollout.ErrDeleted)
			assert.Equal(t, rollout.ReasonVanished, report.Entries[0].Status.Reason)
		})
	}
}

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestWaitAllOnAMixedSet(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	mapper := cluster.Mapper()
	_, err := mapper.ResourceFor(corev1.SchemeGroupVersion.WithResource("pods")) // fills its cache before the kind exists
	require.NoError(t, err)
	widgets, err := cluster.InstallCRD(ctx, widgetCRD)
	require.NoError(t, err)
	widget, err := cluster.Dynamic.Resource(widgets).Namespace(ns).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "sample"},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)

	objs := []runtime.Object{
		widget,
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com"}},
		&apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: "v1.apps"}},
		write(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "settings"}}),
		write(t, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "web"},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(80)}}},
		}),
		write(t, job(ns, "migrate", "app")), write(t, statefulSet(ns, "db", "app", 2)), write(t, daemonSet(ns, "agent", "app", 2)),
	}
	for _, name := range []string{"a", "b", "c"} {
		d := deployment(ns, name, "app", 1)
		d.Spec.Paused = true
		objs = append(objs, write(t, d))
	}

	var watches atomic.Int32
	client := dynamic.NewForConfigOrDie(controlplane.Intercepted(cluster.Config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if isWatch(req) && strings.HasSuffix(req.URL.Path, "/deployments") {
			watches.Add(1)
		}
		return next.RoundTrip(req)
	}))
	report, err := rollout.WaitAll(ctx, client, mapper, objs, rollout.WaitAllOptions{
		Explain: true, OldPodsGone: true, Client: cluster.Client,
		Progress: func(ref rollout.Ref, s rollout.Status) {
			if s.Phase == rollout.Paused {
				_, err := rollout.Resume(ctx, cluster.Client, deployment(ns, ref.Name, "", 0), rollout.ChangeOptions{})
				assert.NoError(t, err)
			}
		},
	})
	require.NoError(t, err)
	var reasons []string
	for _, o := range report.Entries {
		reasons = append(reasons, o.Status.Reason)
	}
	assert.Equal(t, strings.Fields("NoStatus Established Available Exists Ready Succeeded RolledOut RolledOut RolledOut RolledOut RolledOut"), reasons)
	assert.Equal(t, int32(1), watches.Load())
}
