package informer_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/consistencydetector"

	"github.com/oarlock-go/oarlock/informer"
)

// answerWatches replaces the server's watches with those that fill prepares, until the test calls restore.
func (s *server) answerWatches(fill func(w *watch.RaceFreeFakeWatcher)) (restore func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fillWatch = fill
	return func() { s.answerWatches(nil) }
}

func TestNoAnswerToAWatchMakesTheInformerSpin(t *testing.T) {
	broken := apierrors.NewInternalError(errors.New("broken"))
	for name, c := range map[string]struct {
		fill  func(*watch.RaceFreeFakeWatcher)
		cause string
	}{
		"expired":      {func(w *watch.RaceFreeFakeWatcher) { w.Error(&errExpired.ErrStatus) }, "too old resource version"},
		"an error":     {func(w *watch.RaceFreeFakeWatcher) { w.Error(&broken.ErrStatus) }, "broken"},
		"closed":       {func(w *watch.RaceFreeFakeWatcher) { w.Stop() }, "ended"},
		"closed later": {func(w *watch.RaceFreeFakeWatcher) { time.AfterFunc(1200*time.Millisecond, w.Stop) }, "ended"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *server) {
				inf := synced(t, s.informer(t, informer.WatchOptions{}))
				pass(time.Minute)
				s.taken()
				restore := s.answerWatches(c.fill)
				s.cut(nil)
				s.send(watch.Added, pod("missed"))

				pass(10 * time.Second)
				reported := 0
				for range 590 {
					pass(time.Second)
					if err := inf.Err(); err != nil {
						require.ErrorContains(t, err, c.cause)
						reported++
					}
				}
				assert.Greater(t, reported, 550, "Err is nil only just after a list")
				assert.LessOrEqual(t, len(s.taken()), 45)

				restore()
				pass(2 * time.Minute)
				require.NoError(t, inf.Err())
				assert.Equal(t, []string{"missed"}, names(inf))
			})
		})
	}
}

func TestWatchesThatEndAfterEachEventAreOpenedOnceASecond(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		pass(time.Minute)
		s.taken()
		s.answerWatches(func(w *watch.RaceFreeFakeWatcher) {
			w.Modify(pod("busy"))
			w.Stop()
		})
		s.cut(nil)
		pass(time.Minute)
		assert.InDelta(t, 60, len(s.taken()), 1)
		assert.NoError(t, inf.Err())
	})
}

func TestWaitForSyncNamesTheCauseWhenEveryWatchIsAnswered410(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		s.fail(errExpired, "watch")
		inf := s.informer(t, informer.WatchOptions{})
		run(t, inf)
		require.ErrorIs(t, informer.WaitForSync(within(t, 10*time.Minute), inf), errExpired)
		assert.LessOrEqual(t, len(s.taken()), 45)
	})
}

func TestAStreamedListThatStallsFallsBackToAPlainList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(true)
		s.send(watch.Added, pod("a"))
		s.answerWatches(func(*watch.RaceFreeFakeWatcher) {})
		assert.Equal(t, []string{"a"}, names(synced(t, s.informer(t, informer.WatchOptions{}))))
	})
}

func TestAWatchThatOutlivesItsTimeoutIsReplaced(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		s.mu.Lock()
		s.watchers = nil // the connection is lost, and nobody is told
		s.mu.Unlock()
		s.send(watch.Added, pod("missed"))
		pass(11 * time.Minute)
		assert.Equal(t, []string{"missed"}, names(inf))
	})
}

func TestARestoreOfEtcdIsReportedAndTheCacheGoesBackWithIt(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		s.send(watch.Added, pod("backed-up"))
		inf, failures := s.informer(t, informer.WatchOptions{}), make(chan error, 100)
		require.NoError(t, inf.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
			if apierrors.IsResourceExpired(err) {
				failures <- err
			}
		}))
		synced(t, inf)
		s.send(watch.Added, pod("lost"))
		pass(time.Minute)

		s.fail(errDown, "list", "watch")
		s.cut(nil)
		pass(10 * time.Second)
		s.mu.Lock()
		delete(s.pods, "lost")
		s.version--
		s.mu.Unlock()
		s.fail(nil, "list", "watch")

		pass(80 * time.Second)
		require.Len(t, failures, 1)
		assert.ErrorContains(t, <-failures, "resourceVersion went back from 3 to 2")
		assert.Equal(t, []string{"backed-up"}, names(inf))
		s.send(watch.Added, pod("new"))
		synctest.Wait()
		assert.Equal(t, []string{"backed-up", "new"}, names(inf))
		assert.NoError(t, inf.Err())
	})
}

func TestAnObjectThatWasReplacedUnseenIsDeletedAndThenAdded(t *testing.T) {
	withUID := func(name string, uid types.UID) *corev1.Pod {
		p := pod(name)
		p.UID = uid
		return p
	}
	inBothModes(t, func(t *testing.T, s *server) {
		s.send(watch.Added, withUID("replaced", "old"))
		s.send(watch.Added, withUID("changed", "same"))
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		var mu sync.Mutex
		got := map[string][]string{}
		record := func(what string, p *corev1.Pod) {
			mu.Lock()
			defer mu.Unlock()
			got[p.Name] = append(got[p.Name], fmt.Sprint(what, " ", p.UID))
		}
		_, err := inf.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{
			AddFunc:    func(p *corev1.Pod) { record("add", p) },
			UpdateFunc: func(_, p *corev1.Pod) { record("update", p) },
			DeleteFunc: func(gone cache.DeletedObject[*corev1.Pod]) { record("delete", gone.OptionalObj) },
		})
		require.NoError(t, err)

		s.cut(errExpired)
		s.send(watch.Added, withUID("replaced", "new"))
		s.send(watch.Modified, withUID("changed", "same"))
		pass(time.Minute)
		assert.Equal(t, map[string][]string{"replaced": {"add old", "delete old", "add new"}, "changed": {"add same", "update same"}}, got)
	})
}

func TestClientGosConsistencyDetectorLeavesAHealthyWatchHealthy(t *testing.T) {
	defer consistencydetector.SetDataConsistencyDetectionForWatchListEnabledForTest(true)()
	synctest.Test(t, func(t *testing.T) {
		s := newServer(true)
		s.send(watch.Added, replica(0, 0))
		inf := synced(t, s.informer(t, informer.WatchOptions{Transform: informer.Compact(informer.CompactOptions{})}))
		pass(time.Minute)
		require.Equal(t, metav1.ResourceVersionMatchExact, s.taken()[1].opts.ResourceVersionMatch)
		assert.NoError(t, inf.Err())
	})
}

func TestWaitForSyncWaitsThroughTheRefusalsOfAStartingServer(t *testing.T) {
	for name, startsFor := range map[string]time.Duration{"starting": 8 * time.Second, "really forbidden": time.Hour} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *server) {
				s.fail(errDown, "list", "watch")
				time.AfterFunc(time.Minute, func() { s.fail(errForbidden, "list", "watch") })
				time.AfterFunc(time.Minute+startsFor, func() { s.fail(nil, "list", "watch") })
				inf, start := s.informer(t, informer.WatchOptions{}), time.Now()
				run(t, inf)

				err := informer.WaitForSync(t.Context(), inf)
				if name == "starting" {
					require.NoError(t, err)
					assert.Less(t, time.Since(start), time.Minute+startsFor+5*time.Second)
				} else {
					require.ErrorIs(t, err, errForbidden)
					assert.Less(t, time.Since(start), time.Minute+25*time.Second)
				}
			})
		})
	}
}

func TestMaxRetryDelaySetsThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, want := range map[time.Duration]float64{time.Second: 720, 5 * time.Minute: 9} {
			client := fake.NewClientset()
			client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errForbidden })
			inf, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{MaxRetryDelay: delay})
			require.NoError(t, err)
			inf.RunWithContext(within(t, 10*time.Minute))
			assert.InEpsilon(t, want, len(client.Actions()), 0.25, delay)
		}
	})
	_, err := informer.NewInformer(fake.NewClientset(), &corev1.Pod{}, informer.WatchOptions{MaxRetryDelay: -time.Second})
	assert.ErrorContains(t, err, "MaxRetryDelay")
}
