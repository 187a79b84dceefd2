package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout"
)

func waitForAPIServer(ctx context.Context, client kubernetes.Interface) error {
	var answer error
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).MaxRetries(0).Do(ctx).Error()
		if ctx.Err() == nil {
			answer = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for the API server: %w", errors.Join(err, answer))
	}
	return nil
}

func TestTheRecipeWaitsUntilANewAPIServerAnswers(t *testing.T) {
	ctx, client := testContext(t), kubernetes.NewForConfigOrDie(cluster.NewUser(t, deploymentRule("list")).Config)
	cluster.StopAPIServer()
	brief, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	err := waitForAPIServer(brief, client)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)

	started := make(chan error, 1)
	go func() { started <- cluster.StartAPIServer(ctx) }()
	assert.NoError(t, waitForAPIServer(ctx, client))
	_, err = client.AppsV1().Deployments(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	assert.NoError(t, err, "the first request of an ordinary user")
	require.NoError(t, <-started)
}

func TestWaitPodsBySelector(t *testing.T) {
	t.Parallel()
	ctx, ns := testContext(t), cluster.Namespace(t)
	user := cluster.NewUser(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch"}})
	client := kubernetes.NewForConfigOrDie(user.Config)
	write(t, deployment(ns, "broken", "missing", 1))

	// The set is created only once the wait has found no pod, and its pods start one after the other.
	status, err := rollout.WaitPods(ctx, client, ns, labels.Set{"app": "db"}.AsSelector(), rollout.WaitPodsOptions{AtLeast: 3, Progress: func(s rollout.Status) {
		if s.Reason == rollout.ReasonNotFound {
			write(t, statefulSet(ns, "db", "app", 3))
		}
	}})
	require.NoError(t, err)
	assert.Equal(t, int32(3), status.Available)

	status, err = rollout.WaitPods(ctx, client, ns, labels.Set{"app": "db"}.AsSelector(), rollout.WaitPodsOptions{Grace: time.Second})
	require.NoError(t, err)
	assert.Equal(t, "3 of 3 pods are complete", status.Message)

	_, err = rollout.WaitPods(ctx, client, ns, labels.Set{"app": "broken"}.AsSelector(), rollout.WaitPodsOptions{FailFast: true, Grace: -1})
	assert.ErrorIs(t, err, rollout.ErrFailed)
	assert.ErrorContains(t, err, `cannot pull image "missing"`)
}

func TestWaitForAnObjectThatAControllerWillCreate(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	var reasons []string
	mustWait(t, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "db-0"}}, rollout.WaitOptions{Progress: func(s rollout.Status) {
		if reasons = append(reasons, s.Reason); len(reasons) == 1 {
			write(t, statefulSet(ns, "db", "app", 1))
		}
	}})
	assert.Equal(t, []string{rollout.ReasonNotFound, rollout.ReasonReady}, []string{reasons[0], reasons[len(reasons)-1]})
}
