package rollout_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/rollout"
)

func webPod(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	return pod(replicaSet(deployment(0, 0, 0), 2), name, "h2", edits...)
}

func webLabels() labels.Selector { return labels.Set{"app": "web"}.AsSelector() }

func startWaitPods(t *testing.T, c *fake.Clientset, opts rollout.WaitPodsOptions) *background {
	b := &background{done: make(chan struct{})}
	go func() {
		defer close(b.done)
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		b.status, b.err = rollout.WaitPods(ctx, c, ns, webLabels(), opts)
	}()
	synctest.Wait()
	return b
}

func unlabelled(p *corev1.Pod) { p.Labels = nil }

func TestWaitPods(t *testing.T) {
	inPhase := func(phase corev1.PodPhase) func(*corev1.Pod) { return func(p *corev1.Pod) { p.Status.Phase = phase } }
	once := func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }
	a, broken, failed := webPod("a", ready), webPod("b", badImage), webPod("f", once, inPhase(corev1.PodFailed), func(p *corev1.Pod) { p.OwnerReferences = nil })
	// An attempt of a Job runs for five seconds.
	attempt := func(name, index string, start int64, phase corev1.PodPhase) *corev1.Pod {
		return pod(job(), name, "", once, inPhase(phase), func(p *corev1.Pod) {
			p.CreationTimestamp, p.Annotations = metav1.Unix(start, 0), map[string]string{batchv1.JobCompletionIndexAnnotation: index}
			p.Status.ContainerStatuses = []corev1.ContainerStatus{exited("app", "", 0)}
			p.Status.ContainerStatuses[0].State.Terminated.FinishedAt = metav1.Unix(start+5, 0)
		})
	}
	first := attempt("first", "0", 10, corev1.PodFailed)
	type pods = []runtime.Object
	type options = rollout.WaitPodsOptions
	timedOut := context.DeadlineExceeded
	for name, c := range map[string]struct {
		pods    pods
		opts    options
		err     error
		message string
	}{
		"no pod":               {nil, options{}, timedOut, "no pod matches"},
		"none that counts":     {pods{webPod("a", ready, unlabelled), webPod("b", ready, terminating), webPod("c", inPhase(corev1.PodSucceeded))}, options{}, timedOut, "no pod matches"},
		"all":                  {pods{a, webPod("b", once, inPhase(corev1.PodSucceeded))}, options{}, nil, "2 of 2"},
		"one is stuck":         {pods{a, broken}, options{}, timedOut, `1 of 2 pods are complete; pod b: container "app" cannot pull`},
		"one was evicted":      {pods{a, webPod("b", inPhase(corev1.PodFailed))}, options{}, nil, "1 of 1"},
		"one has failed":       {pods{a, failed}, options{}, rollout.ErrFailed, "pod f: the pod failed"},
		"a Job may retry":      {pods{webPod("a", ready, func(p *corev1.Pod) { p.CreationTimestamp = metav1.Now() }), first}, options{}, timedOut, "pod first: failed"},
		"it has retried":       {pods{first, attempt("b", "0", 25, corev1.PodSucceeded)}, options{}, nil, "1 of 1"},
		"a parallel pod":       {pods{first, attempt("b", "0", 11, corev1.PodSucceeded)}, options{}, timedOut, "1 of 2"},
		"another index":        {pods{first, attempt("b", "1", 25, corev1.PodSucceeded)}, options{}, timedOut, "1 of 2"},
		"enough":               {pods{a, broken, failed}, options{AtLeast: 1}, nil, "1 of 1"},
		"too few":              {pods{a}, options{AtLeast: 2}, timedOut, "1 of 2"},
		"hopeless":             {pods{a, broken}, options{FailFast: true}, rollout.ErrFailed, "cannot pull"},
		"hopeless, and needed": {pods{a, broken}, options{FailFast: true, AtLeast: 2}, rollout.ErrFailed, "cannot pull"},
		"hopeless, but spare":  {pods{a, broken, webPod("c")}, options{FailFast: true, AtLeast: 2}, timedOut, "cannot pull"},
	} {
		bubble(t, name, func(t *testing.T) {
			w := startWaitPods(t, fake.NewClientset(c.pods...), c.opts).end()
			assert.ErrorIs(t, w.err, c.err)
			assert.Contains(t, w.status.Message, c.message)
		})
	}
}

func TestWaitPodsFollowsPodsThatComeAndGo(t *testing.T) {
	bubble(t, "one after the other", func(t *testing.T) {
		c := fake.NewClientset()
		w := startWaitPods(t, c, rollout.WaitPodsOptions{})
		w.after(t, 10*time.Second)
		require.NoError(t, c.Tracker().Add(webPod("a", ready)))
		w.after(t, time.Second)
		for _, name := range []string{"b", "c", "d"} {
			require.NoError(t, c.Tracker().Add(webPod(name)))
		}
		w.after(t, 10*time.Second)
		put(t, c, webPod("b", ready))
		put(t, c, webPod("c", unlabelled))
		remove(t, c, webPod("d"))
		assert.NoError(t, w.end().err)
		assert.Equal(t, int32(2), w.status.Available)
		assert.Equal(t, "app=web", c.Actions()[0].(clienttesting.ListAction).GetListRestrictions().Labels.String())
		assert.Equal(t, "app=web", c.Actions()[1].(clienttesting.WatchAction).GetWatchRestrictions().Labels.String())
	})
	bubble(t, "while no watch is open", func(t *testing.T) {
		c := fake.NewClientset(webPod("a", ready), webPod("b"))
		first := firstWatch(c)
		w := startWaitPods(t, c, rollout.WaitPodsOptions{AtLeast: 2})
		remove(t, c, webPod("a"))
		put(t, c, webPod("b", ready))
		first.Stop()
		assert.ErrorContains(t, w.end().err, "1 of 2 pods are complete")
	})
}

func TestWaitPodsRefusesWhatCannotWork(t *testing.T) {
	c := fake.NewClientset()
	for want, wait := range map[string]func() (rollout.Status, error){
		"client": func() (rollout.Status, error) {
			return rollout.WaitPods(t.Context(), nil, ns, webLabels(), rollout.WaitPodsOptions{})
		},
		"namespace": func() (rollout.Status, error) {
			return rollout.WaitPods(t.Context(), c, "", webLabels(), rollout.WaitPodsOptions{})
		},
		"selector": func() (rollout.Status, error) {
			return rollout.WaitPods(t.Context(), c, ns, nil, rollout.WaitPodsOptions{})
		},
		"AtLeast": func() (rollout.Status, error) {
			return rollout.WaitPods(t.Context(), c, ns, webLabels(), rollout.WaitPodsOptions{AtLeast: -1})
		},
		"MaxRetryDelay": func() (rollout.Status, error) {
			return rollout.WaitPods(t.Context(), c, ns, webLabels(), rollout.WaitPodsOptions{MaxRetryDelay: 1})
		},
	} {
		_, err := wait()
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, c.Actions())

	failWith(c, "list", "pods", forbidden())
	_, err := rollout.WaitPods(t.Context(), c, ns, webLabels(), rollout.WaitPodsOptions{})
	assert.True(t, apierrors.IsForbidden(err), err)
}
