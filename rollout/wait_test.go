package rollout_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/rollout"
)

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func resourceOf(t *testing.T, obj runtime.Object) schema.GroupVersionResource {
	kinds, _, err := clientscheme.Scheme.ObjectKinds(obj)
	require.NoError(t, err)
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return resource
}

// put plays a controller, and returns once the wait has reacted.
func put(t *testing.T, c *fake.Clientset, obj rollout.Object) {
	require.NoError(t, c.Tracker().Update(resourceOf(t, obj), obj, ns))
	synctest.Wait()
}

func remove(t *testing.T, c *fake.Clientset, obj rollout.Object) {
	require.NoError(t, c.Tracker().Delete(resourceOf(t, obj), ns, obj.GetName()))
}

func waitForWeb(t *testing.T, c *fake.Clientset, opts rollout.WaitOptions) *background {
	return startWait(t, c.AppsV1().Deployments(ns), deployment(0, 0, 0), opts)
}

// failWith makes a verb fail for as long as the result holds an error.
func failWith(c *fake.Clientset, verb, resource string, err error) *atomic.Pointer[error] {
	var current atomic.Pointer[error]
	current.Store(&err)
	c.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		if err := current.Load(); err != nil && *err != nil {
			return true, nil, *err
		}
		return false, nil, nil
	})
	return &current
}

// firstWatch puts the first watch under the test's control.
func firstWatch(c *fake.Clientset) *watch.RaceFreeFakeWatcher {
	w, used := watch.NewRaceFreeFake(), false
	c.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
		defer func() { used = true }()
		return !used, w, nil
	})
	return w
}

func forbidden() error { return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")) }

func TestWaitReportsProgressWithoutRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := deployment(3, 3, 3, func(d *appsv1.Deployment) { d.Name = "other" })
		c := fake.NewClientset(deployment(4, 1, 3), other)
		w := waitForWeb(t, c, rollout.WaitOptions{})
		for _, d := range []*appsv1.Deployment{deployment(4, 1, 3), other, deployment(4, 1, 3, paused), deployment(4, 3, 3), deployment(3, 3, 3)} {
			w.after(t, 10*time.Second)
			put(t, c, d)
		}
		require.NoError(t, w.end().err)
		assert.Equal(t, []string{"Updating", "Paused", "OldPodsRemain", "RolledOut"}, w.reasons())
		assert.Equal(t, w.progress[3], w.status)
		for _, action := range c.Actions() {
			if list, ok := action.(clienttesting.ListAction); ok {
				assert.Equal(t, "metadata.name=web", list.GetListRestrictions().Fields.String())
			} else {
				assert.Equal(t, "metadata.name=web", action.(clienttesting.WatchAction).GetWatchRestrictions().Fields.String())
			}
		}
	})
}

func TestWaitMissesNoEventOfAFake(t *testing.T) {
	c := fake.NewClientset(expiring(job()))
	c.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		w, err := c.Tracker().Watch(action.GetResource(), ns)
		for _, condition := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
			require.NoError(t, c.Tracker().Update(action.GetResource(), expiring(job(condition)), ns))
		}
		remove(t, c, job())
		return true, w, err
	})
	var reasons []string
	_, err := rollout.Wait(t.Context(), c.BatchV1().Jobs(ns), job(), rollout.WaitOptions{
		Progress: func(s rollout.Status) { reasons = append(reasons, s.Reason) },
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"Running", "Finishing", "Succeeded"}, reasons)
}

func TestWaitFollowsExactlyTheWrite(t *testing.T) {
	bubble(t, "not an earlier generation", func(t *testing.T) {
		c := fake.NewClientset(deployment(3, 3, 3))
		w := startWait(t, c.AppsV1().Deployments(ns), deployment(3, 3, 3, unobserved), rollout.WaitOptions{})
		w.after(t, time.Second)
		put(t, c, deployment(3, 3, 3, func(d *appsv1.Deployment) { d.Generation, d.Status.ObservedGeneration = 4, 4 }))
		assert.NoError(t, w.end().err)
	})
	bubble(t, "not the caller's copy", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		w := startWait(t, c.AppsV1().Deployments(ns), deployment(3, 3, 3), rollout.WaitOptions{}).end()
		assert.ErrorIs(t, w.err, context.DeadlineExceeded)
		assert.EqualError(t, w.err, "wait for Deployment demo/web: context deadline exceeded; last status Progressing: 1 of 3 pods are updated")
		assert.Equal(t, int32(1), w.status.Updated)
	})
	bubble(t, "not a namesake", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		w := startWait(t, c.AppsV1().Deployments(ns), &metav1.ObjectMeta{Name: "web"}, rollout.WaitOptions{})
		put(t, c, deployment(3, 3, 3, func(d *appsv1.Deployment) { d.UID = "new" }))
		assert.ErrorIs(t, w.end().err, rollout.ErrDeleted)
		assert.Equal(t, "Replaced", w.status.Reason)
	})
	bubble(t, "not another kind", func(t *testing.T) {
		c := fake.NewClientset(statefulSet(3, 3, 3))
		w := startWait(t, c.AppsV1().StatefulSets(ns), deployment(3, 3, 3), rollout.WaitOptions{})
		assert.ErrorContains(t, w.end().err, "the client serves the kind StatefulSet")
	})
}

func TestWaitEndsOnDeletion(t *testing.T) {
	bubble(t, "absent", func(t *testing.T) {
		assert.ErrorIs(t, waitForWeb(t, fake.NewClientset(), rollout.WaitOptions{}).end().err, rollout.ErrDeleted)
	})
	bubble(t, "terminating", func(t *testing.T) {
		w := waitForWeb(t, fake.NewClientset(deployment(3, 3, 3, deleting)), rollout.WaitOptions{}).end()
		assert.ErrorIs(t, w.err, rollout.ErrDeleted)
		assert.Equal(t, rollout.Terminating, w.status.Phase)
	})
	bubble(t, "while watching", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		w := waitForWeb(t, c, rollout.WaitOptions{})
		remove(t, c, deployment(0, 0, 0))
		assert.ErrorIs(t, w.end().err, rollout.ErrDeleted)
	})
	bubble(t, "between list and watch", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		w := waitForWeb(t, c, rollout.WaitOptions{Progress: func(s rollout.Status) {
			if s.Phase == rollout.Progressing {
				remove(t, c, deployment(0, 0, 0))
			}
		}})
		assert.ErrorIs(t, w.end().err, rollout.ErrDeleted)
	})
}

func TestWaitSurvivesBrokenWatches(t *testing.T) {
	for name, interrupt := range map[string]func(*watch.RaceFreeFakeWatcher){
		"closed":   (*watch.RaceFreeFakeWatcher).Stop,
		"410":      func(w *watch.RaceFreeFakeWatcher) { w.Error(&apierrors.NewResourceExpired("too old").ErrStatus) },
		"nonsense": func(w *watch.RaceFreeFakeWatcher) { w.Modify(nil); w.Error(&corev1.Pod{}) },
	} {
		bubble(t, name, func(t *testing.T) {
			c := fake.NewClientset(deployment(4, 1, 3))
			first := firstWatch(c)
			w := waitForWeb(t, c, rollout.WaitOptions{})
			put(t, c, deployment(3, 3, 3))
			w.after(t, time.Second)
			interrupt(first)
			assert.NoError(t, w.end().err)
		})
	}
	bubble(t, "a restart, with refusals while the server warms up", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		first, failing := firstWatch(c), failWith(c, "list", "*", nil)
		w := waitForWeb(t, c, rollout.WaitOptions{})
		failing.Store(new(error(syscall.ECONNREFUSED)))
		first.Stop()
		w.after(t, 40*time.Second)
		assert.Less(t, len(c.Actions()), 55)
		failing.Store(new(forbidden()))
		w.after(t, 3*time.Second)
		put(t, c, deployment(3, 3, 3))
		failing.Store(nil)
		assert.NoError(t, w.end().err)
		assert.LessOrEqual(t, w.took, 46*time.Second, "within 3 s of the last refusal")
	})
	bubble(t, "Retry-After is honoured and the timeout names the trouble", func(t *testing.T) {
		c := fake.NewClientset()
		failWith(c, "list", "*", apierrors.NewTooManyRequests("slow down", 25))
		w := waitForWeb(t, c, rollout.WaitOptions{}).end()
		assert.ErrorIs(t, w.err, context.DeadlineExceeded)
		assert.ErrorContains(t, w.err, "last error: slow down")
		assert.Len(t, c.Actions(), 3)
	})
}

func TestWaitReturnsForbiddenAtOnce(t *testing.T) {
	for name, refuse := range map[string]func(*fake.Clientset){
		"list": func(c *fake.Clientset) { failWith(c, "list", "deployments", forbidden()) },
		"watch": func(c *fake.Clientset) {
			c.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(nil, forbidden()))
		},
		"look-up": func(c *fake.Clientset) { failWith(c, "list", "pods", forbidden()) },
	} {
		bubble(t, name, func(t *testing.T) {
			c := fake.NewClientset(deployment(4, 1, 3))
			refuse(c)
			w := waitForWeb(t, c, rollout.WaitOptions{Explain: true, Client: c}).end()
			assert.True(t, apierrors.IsForbidden(w.err), w.err)
			assert.Zero(t, w.took)
		})
	}
}

func TestWaitDoubtsADeadlineThatMayBeLeftOver(t *testing.T) {
	for name, stale := range map[string]*appsv1.Deployment{
		"no updated pod": deployment(3, 0, 0, pastDeadline),
		"updated pods":   deployment(4, 1, 3, pastDeadline),
	} {
		bubble(t, name+", clears", func(t *testing.T) {
			c := fake.NewClientset(stale)
			w := waitForWeb(t, c, rollout.WaitOptions{})
			w.after(t, 2*time.Second)
			put(t, c, deployment(3, 3, 3))
			assert.NoError(t, w.end().err)
			assert.Equal(t, []string{"DeadlineInDoubt", "RolledOut"}, w.reasons())
		})
		for grace, want := range map[time.Duration]time.Duration{0: 3 * time.Second, -1: 0, 20 * time.Second: 20 * time.Second} {
			bubble(t, name+", holds", func(t *testing.T) {
				w := waitForWeb(t, fake.NewClientset(stale), rollout.WaitOptions{Grace: grace}).end()
				assert.ErrorIs(t, w.err, rollout.ErrFailed)
				assert.Equal(t, "Failed ProgressDeadlineExceeded", string(w.status.Phase)+" "+w.status.Reason)
				assert.Equal(t, want, w.took)
			})
		}
	}
	bubble(t, "seen to pass", func(t *testing.T) {
		c := fake.NewClientset(deployment(4, 1, 3))
		w := waitForWeb(t, c, rollout.WaitOptions{})
		put(t, c, deployment(4, 1, 3, pastDeadline))
		assert.ErrorIs(t, w.end().err, rollout.ErrFailed)
		assert.Zero(t, w.took)
	})
	bubble(t, "not believed while events are unread", func(t *testing.T) {
		c := fake.NewClientset(deployment(3, 0, 0, pastDeadline))
		var once sync.Once
		w := waitForWeb(t, c, rollout.WaitOptions{Progress: func(rollout.Status) { once.Do(func() { <-time.After(10 * time.Second) }) }})
		put(t, c, deployment(3, 3, 3))
		assert.NoError(t, w.end().err)
	})
	bubble(t, "believed although every watch closes", func(t *testing.T) {
		c := fake.NewClientset(deployment(3, 0, 0, pastDeadline))
		c.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(watch.NewEmptyWatch(), nil))
		assert.ErrorIs(t, waitForWeb(t, c, rollout.WaitOptions{}).end().err, rollout.ErrFailed)
	})
	bubble(t, "not believed during an outage", func(t *testing.T) {
		c := fake.NewClientset(deployment(3, 0, 0, pastDeadline))
		first, failing := firstWatch(c), failWith(c, "list", "*", nil)
		w := waitForWeb(t, c, rollout.WaitOptions{})
		failing.Store(new(error(syscall.ECONNREFUSED)))
		first.Stop()
		put(t, c, deployment(3, 3, 3))
		w.after(t, 30*time.Second)
		failing.Store(nil)
		assert.NoError(t, w.end().err)
	})
}

func TestWaitForAJobThatExpires(t *testing.T) {
	ending := func(j *batchv1.Job) *batchv1.Job {
		j.DeletionTimestamp = new(metav1.Unix(1, 0))
		return j
	}
	for name, c := range map[string]struct {
		written, live, deletedAs *batchv1.Job
		err                      error
		reason                   string
	}{
		"terminating, complete":   {expiring(job()), ending(expiring(job(batchv1.JobComplete))), nil, nil, "Succeeded"},
		"terminating, failed":     {expiring(job()), ending(expiring(job(batchv1.JobFailed))), nil, rollout.ErrFailed, "JobFailed"},
		"deleted, complete":       {expiring(job()), expiring(job()), expiring(job(batchv1.JobComplete)), nil, "Succeeded"},
		"deleted while running":   {expiring(job()), expiring(job()), expiring(job()), rollout.ErrDeleted, "Deleted"},
		"absent, known to fail":   {expiring(job(batchv1.JobFailed)), nil, nil, rollout.ErrFailed, "JobFailed"},
		"absent, outcome unknown": {expiring(job()), nil, nil, rollout.ErrDeleted, rollout.ReasonVanished},
		"absent, with no TTL":     {job(batchv1.JobComplete), nil, nil, rollout.ErrDeleted, "NotFound"},
	} {
		for _, opts := range []rollout.WaitOptions{{}, {Check: rollout.StatusOf}} {
			bubble(t, name, func(t *testing.T) {
				client := fake.NewClientset()
				if c.live != nil {
					require.NoError(t, client.Tracker().Add(c.live))
				}
				events := firstWatch(client)
				w := startWait(t, client.BatchV1().Jobs(ns), c.written, opts)
				if c.deletedAs != nil {
					events.Delete(c.deletedAs)
				}
				assert.ErrorIs(t, w.end().err, c.err)
				assert.Equal(t, c.reason, w.status.Reason)
			})
		}
	}
}

func TestWaitWithACheck(t *testing.T) {
	bubble(t, "decides", func(t *testing.T) {
		c := fake.NewClientset(deployment(3, 3, 0))
		w := waitForWeb(t, c, rollout.WaitOptions{Check: func(obj runtime.Object) (rollout.Status, error) {
			if obj.(*appsv1.Deployment).Status.AvailableReplicas > 0 {
				return rollout.Status{Phase: rollout.Complete, Reason: "Serving"}, nil
			}
			return rollout.Status{}, nil
		}})
		put(t, c, deployment(3, 3, 1))
		assert.NoError(t, w.end().err)
		assert.Equal(t, []string{"", "Serving"}, w.reasons())
	})
	bubble(t, "fails", func(t *testing.T) {
		w := waitForWeb(t, fake.NewClientset(deployment(3, 3, 3)), rollout.WaitOptions{
			Check: func(runtime.Object) (rollout.Status, error) { return rollout.Status{}, assert.AnError },
		})
		assert.ErrorIs(t, w.end().err, assert.AnError)
	})
}

func TestWaitRefusesWhatCannotWork(t *testing.T) {
	c := fake.NewClientset(deployment(3, 3, 3), daemonSet(1, 1, 1), &corev1.ConfigMap{ObjectMeta: identity("web")})
	web, deployments := &metav1.ObjectMeta{Name: "web"}, c.AppsV1().Deployments(ns)
	for _, opts := range []rollout.WaitOptions{{Explain: true}, {FailFast: true}, {OldPodsGone: true}, {Explain: true, Client: (*fake.Clientset)(nil)}} {
		_, err := rollout.Wait(t.Context(), deployments, web, opts)
		assert.ErrorContains(t, err, "need Client")
	}
	_, err := rollout.Wait(t.Context(), c.AppsV1().DaemonSets(ns), web, rollout.WaitOptions{Revision: 1})
	assert.ErrorContains(t, err, "needs Client")
	_, err = rollout.Wait(t.Context(), deployments, web, rollout.WaitOptions{Revision: -1})
	assert.ErrorContains(t, err, "negative")
	for _, opts := range []rollout.WaitOptions{{Explain: true, Client: c}, {OldPodsGone: true, Client: c}, {Revision: 1, Client: c}} {
		_, err = rollout.Wait(t.Context(), c.CoreV1().ConfigMaps(ns), web, opts)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	for _, obj := range []metav1.Object{nil, (*appsv1.Deployment)(nil), &appsv1.Deployment{}} {
		_, err = rollout.Wait(t.Context(), deployments, obj, rollout.WaitOptions{})
		assert.ErrorContains(t, err, "the object")
	}
	_, err = rollout.Wait[*appsv1.DeploymentList](t.Context(), nil, web, rollout.WaitOptions{})
	assert.ErrorContains(t, err, "client is nil")

	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(assert.AnError)
	_, err = rollout.Wait(ctx, deployments, web, rollout.WaitOptions{})
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, assert.AnError)
}
