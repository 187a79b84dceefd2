package rollout_test

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/rollout"
)

// A gauge counts what is open, and remembers the most.
type gauge struct {
	mu               sync.Mutex
	open, most, ever int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.open += n
	g.most, g.ever = max(g.most, g.open), g.ever+max(n, 0)
}

// slowServer wraps a fake, whose own reactors cannot block. Each list takes 10 ms,
// and one in the namespace "hung" never returns.
type slowServer struct {
	dynamic.Interface
	lists, watches gauge
}

func (s *slowServer) Resource(r schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return slowResource{s.Interface.Resource(r), s}
}

type slowResource struct {
	dynamic.NamespaceableResourceInterface
	server *slowServer
}

func (r slowResource) Namespace(name string) dynamic.ResourceInterface {
	return slowCollection{r.NamespaceableResourceInterface.Namespace(name), r.server, name == "hung"}
}

type slowCollection struct {
	dynamic.ResourceInterface
	server *slowServer
	hung   bool
}

func (c slowCollection) List(ctx context.Context, opts metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	c.server.lists.add(1)
	defer c.server.lists.add(-1)
	if c.hung {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	<-time.After(10 * time.Millisecond)
	return c.ResourceInterface.List(ctx, opts)
}

func (c slowCollection) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	c.server.watches.add(1)
	w, err := c.ResourceInterface.Watch(ctx, opts)
	return countedWatch{w, &c.server.watches}, err
}

type countedWatch struct {
	watch.Interface
	gauge *gauge
}

func (w countedWatch) Stop() {
	w.gauge.add(-1)
	w.Interface.Stop()
}

func inNamespace(name string, j *batchv1.Job) *batchv1.Job {
	j.Namespace = name
	return j
}

func TestWaitAllOverManyNamespaces(t *testing.T) {
	var running []runtime.Object
	for i := range 300 {
		running = append(running, inNamespace(fmt.Sprint("team-", i), job()))
	}
	bubble(t, "returns a known failure although a list hangs", func(t *testing.T) {
		objs := append([]runtime.Object{inNamespace("hung", job()), job(batchv1.JobFailed)}, running...)
		server, start := &slowServer{Interface: newDynamic(objs...)}, time.Now()
		report, err := rollout.WaitAll(t.Context(), server, testMapper(), objs, rollout.WaitAllOptions{})
		assert.ErrorIs(t, err, rollout.ErrFailed)
		assert.Less(t, time.Since(start), time.Second)
		assert.Equal(t, rollout.ReasonNotRead, report.Entries[0].Status.Reason)
		assert.LessOrEqual(t, server.lists.most, 16)
		assert.LessOrEqual(t, server.watches.most, 100)
	})
	bubble(t, "sees a failure in a namespace that had no watch", func(t *testing.T) {
		c := newDynamic(running...)
		server := &slowServer{Interface: c}
		var last rollout.Ref
		time.AfterFunc(5*time.Second, func() {
			server.lists.add(0) // orders this after the callbacks
			assert.NoError(t, c.Tracker().Update(resourceOf(t, job()), toUnstructured(t, inNamespace(last.Namespace, job(batchv1.JobFailed))), last.Namespace))
		})
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		_, err := rollout.WaitAll(ctx, server, testMapper(), running, rollout.WaitAllOptions{Progress: func(ref rollout.Ref, s rollout.Status) {
			if s.Phase == rollout.Progressing {
				last = ref
				server.lists.add(0)
			}
		}})
		assert.ErrorIs(t, err, rollout.ErrFailed)
		assert.LessOrEqual(t, server.watches.most, 100)
	})
	bubble(t, "asks a failing server at a rate that does not grow with the set", func(t *testing.T) {
		c := newDynamic(running...)
		c.PrependReactor("list", "*", answering(apierrors.NewServiceUnavailable("busy")))
		_, err := waitAll(t, c, rollout.WaitAllOptions{}, running...)
		assert.ErrorContains(t, err, "busy")
		assert.LessOrEqual(t, len(c.Actions()), len(running)+16*60)
	})
}

// restarting is down for ten seconds, and then refuses requests for three.
func restarting() func() error {
	start := time.Now()
	return func() error {
		switch age := time.Since(start); {
		case age < 10*time.Second:
			return syscall.ECONNREFUSED
		case age < 13*time.Second:
			return forbidden()
		}
		return nil
	}
}

// inTurn gives each error once, and then nil.
func inTurn(errs ...error) func() error {
	return func() (err error) {
		if len(errs) > 0 {
			err, errs = errs[0], errs[1:]
		}
		return err
	}
}

func notServed() error { return apierrors.NewNotFound(schema.GroupResource{}, "") }

func failing(next func() error) clienttesting.ReactionFunc {
	return func(clienttesting.Action) (bool, runtime.Object, error) {
		err := next()
		return err != nil, nil, err
	}
}

type failingMapper struct {
	meta.RESTMapper
	err func() error
}

func (m failingMapper) RESTMapping(gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if err := m.err(); err != nil {
		return nil, err
	}
	return m.RESTMapper.RESTMapping(gk, versions...)
}

func TestAWaitThatBeginsDuringARestartGetsThrough(t *testing.T) {
	web := deployment(3, 3, 3)
	for _, resource := range []string{"deployments", "pods"} {
		bubble(t, "listing "+resource, func(t *testing.T) {
			c := fake.NewClientset(web)
			c.PrependReactor("list", resource, failing(restarting()))
			w := waitForWeb(t, c, rollout.WaitOptions{OldPodsGone: true, Client: c}).end()
			assert.NoError(t, w.err)
			assert.LessOrEqual(t, w.took, 16*time.Second)
		})
	}
	bubble(t, "in discovery", func(t *testing.T) {
		_, err := rollout.WaitAll(t.Context(), newDynamic(web), failingMapper{testMapper(), restarting()}, []runtime.Object{web}, rollout.WaitAllOptions{})
		assert.NoError(t, err)
	})
	bubble(t, "at the user's pace", func(t *testing.T) {
		c := fake.NewClientset(web)
		c.PrependReactor("list", "*", failing(inTurn(syscall.ECONNREFUSED, forbidden(), notServed(), forbidden())))
		w := waitForWeb(t, c, rollout.WaitOptions{MaxRetryDelay: time.Minute}).end()
		assert.NoError(t, w.err)
		assert.GreaterOrEqual(t, w.took, (1+2+4+8)*time.Second)
	})
	bubble(t, "but a refusal that outlasts the start is returned", func(t *testing.T) {
		c, down := fake.NewClientset(web), restarting()
		c.PrependReactor("list", "*", failing(func() error { return cmp.Or(down(), forbidden()) }))
		w := waitForWeb(t, c, rollout.WaitOptions{}).end()
		assert.True(t, apierrors.IsForbidden(w.err), w.err)
		assert.NotErrorIs(t, w.err, context.DeadlineExceeded)
	})
}

func TestAWaitBacksOff(t *testing.T) {
	busy := apierrors.NewServiceUnavailable("busy")
	requestsInTenMinutes := func(t *testing.T, c *fake.Clientset, opts rollout.WaitOptions) int {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		_, err := rollout.Wait(ctx, c.AppsV1().Deployments(ns), deployment(0, 0, 0), opts)
		assert.ErrorContains(t, err, "last error: busy")
		return len(c.Actions())
	}
	stored := deployment(4, 1, 3, func(d *appsv1.Deployment) { d.ResourceVersion = "7" })
	bubble(t, "from lists", func(t *testing.T) {
		c := fake.NewClientset(stored)
		failWith(c, "list", "*", busy)
		assert.LessOrEqual(t, requestsInTenMinutes(t, c, rollout.WaitOptions{}), 45)
	})
	bubble(t, "from watches", func(t *testing.T) {
		c := fake.NewClientset(stored)
		c.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(nil, busy))
		assert.LessOrEqual(t, requestsInTenMinutes(t, c, rollout.WaitOptions{}), 45)
	})
	bubble(t, "from look-ups", func(t *testing.T) {
		c := fake.NewClientset(stored)
		failWith(c, "list", "replicasets", busy)
		const healthyRequests = 4 // a list and a watch every five minutes
		assert.LessOrEqual(t, requestsInTenMinutes(t, c, rollout.WaitOptions{Explain: true, Client: c}), 45+healthyRequests)
	})
	bubble(t, "at the user's pace", func(t *testing.T) {
		c := fake.NewClientset(stored)
		failWith(c, "list", "*", busy)
		assert.GreaterOrEqual(t, requestsInTenMinutes(t, c, rollout.WaitOptions{MaxRetryDelay: time.Second}), 600)
	})
}

func TestAProxyThatEndsEachWatchDoesNotSlowAWait(t *testing.T) {
	bubble(t, "after 15 s", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3, func(d *appsv1.Deployment) { d.ResourceVersion = "7" }))
		var watched time.Duration
		c.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
			w := watch.NewRaceFreeFake()
			time.AfterFunc(15*time.Second, w.Stop)
			watched += 15 * time.Second
			return true, w, nil
		})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute-time.Second)
		defer cancel()
		_, err := rollout.Wait(ctx, c.AppsV1().Deployments(ns), deployment(0, 0, 0), rollout.WaitOptions{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 10*time.Minute, watched, "a watch is open at all times")
	})
}

func TestAWaitGetsThroughARestartOfWhichItSeesOnlyTheClosedWatch(t *testing.T) {
	for _, age := range []time.Duration{time.Second, 30 * time.Second} {
		bubble(t, age.String(), func(t *testing.T) {
			c, stream := fake.NewClientset(deployment(4, 1, 3)), watch.NewRaceFreeFake()
			c.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(stream, nil))
			w := waitForWeb(t, c, rollout.WaitOptions{})
			w.after(t, age)
			c.PrependReactor("list", "*", failing(inTurn(forbidden(), forbidden())))
			put(t, c, deployment(3, 3, 3))
			stream.Stop()
			assert.NoError(t, w.end().err)
		})
	}
}
