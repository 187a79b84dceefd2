package informer_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
)

func outages() map[string]error {
	return map[string]error{
		"refused":      errDown,
		"unavailable":  apierrors.NewServiceUnavailable("no backend"),
		"broken":       apierrors.NewInternalError(io.ErrClosedPipe),
		"unauthorized": apierrors.NewUnauthorized("token expired"),
		"cut off":      io.EOF,
	}
}

func TestErrShowsAnOutageAndTheCacheIsFreshWithinFiveSeconds(t *testing.T) {
	for name, outage := range outages() {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *server) {
				s.send(watch.Added, pod("gone"))
				inf := s.informer(t, informer.WatchOptions{})
				var deletes atomic.Int32
				_, err := inf.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletes.Add(1) }})
				require.NoError(t, err)
				logged := run(t, inf)
				pass(time.Minute)
				require.NoError(t, inf.Err())

				s.fail(outage, "list", "watch")
				s.cut(nil)
				s.send(watch.Deleted, pod("gone"))
				s.send(watch.Added, pod("new"))
				for range 300 {
					pass(100 * time.Millisecond)
					require.Error(t, inf.Err())
				}

				s.fail(nil, "list", "watch")
				for range 50 {
					pass(100 * time.Millisecond)
					if inf.Err() == nil {
						require.Equal(t, []string{"new"}, names(inf), "Err must not clear before the cache is fresh")
					}
				}
				require.NoError(t, inf.Err())
				assert.EqualValues(t, 1, deletes.Load())
				assert.Equal(t, 1, strings.Count(logged(), "ERROR"), logged())
			})
		})
	}
}

func TestTheCacheIsFreshWithinFiveSecondsOfEachOutageInARow(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		pass(time.Minute)
		for n := range 10 {
			s.fail(errDown, "list", "watch")
			s.cut(nil)
			s.send(watch.Added, pod(fmt.Sprint(n)))
			for range 30 {
				pass(time.Second)
				require.ErrorIs(t, inf.Err(), errDown)
			}
			s.fail(nil, "list", "watch")
			pass(5 * time.Second)
			require.NoError(t, inf.Err(), "outage %d", n+1)
			require.Len(t, inf.List(), n+1)
		}
	})
}

func TestAWatchResumesAfterAnOutageWithoutAList(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		pass(time.Minute)
		s.taken()
		s.fail(errDown, "list", "watch")
		s.cut(nil)
		pass(30 * time.Second)
		require.ErrorIs(t, inf.Err(), errDown)
		s.fail(nil, "list", "watch")
		pass(2 * time.Second)
		require.NoError(t, inf.Err())

		requests, gaps := s.taken(), sets.New[time.Duration]()
		for i, r := range requests[1:] {
			assert.Equal(t, "watch", r.verb)
			gap := r.at.Sub(requests[i].at)
			assert.InDelta(t, 1.125, gap.Seconds(), 0.375)
			gaps.Insert(gap)
		}
		assert.Greater(t, gaps.Len(), 10, "the pauses are jittered")
	})
}

func TestBrokenConnectionsNeverBuildUpABackOff(t *testing.T) {
	lost := apierrors.NewClientErrorReporter(http.StatusInternalServerError, "GET", "ClientWatchDecoding").AsObject(errors.New("http2: client connection lost"))
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		pass(time.Minute)
		s.taken()
		for range 20 {
			s.cut(&apierrors.StatusError{ErrStatus: *lost.(*metav1.Status)})
			pass(2 * time.Second)
			require.NoError(t, inf.Err())
			require.Equal(t, "watch", s.taken()[0].verb)
		}
	})
}

func TestTheRoutineEndOfAWatchIsNoFailure(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		for range 5 {
			pass(7 * time.Minute)
			s.cut(nil)
			synctest.Wait()
			require.NoError(t, inf.Err())
		}
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	tooMany := apierrors.NewTooManyRequests("slow down", 20)
	t.Run("in an answer", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, s *server) {
			s.fail(tooMany, "list", "watch")
			inf := s.informer(t, informer.WatchOptions{})
			run(t, inf)
			pass(20*time.Second - 1)
			assert.Len(t, s.taken(), 1)
			assert.True(t, apierrors.IsTooManyRequests(inf.Err()))
			s.fail(nil, "list", "watch")
			require.NoError(t, informer.WaitForSync(within(t, 2*time.Second), inf))
		})
	})
	t.Run("in an event", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, s *server) {
			inf := synced(t, s.informer(t, informer.WatchOptions{}))
			s.taken()
			s.cut(tooMany)
			pass(20*time.Second - 1)
			assert.Empty(t, s.taken())
			assert.True(t, apierrors.IsTooManyRequests(inf.Err()))
			pass(3 * time.Second)
			require.NoError(t, inf.Err())
		})
	})
}

// synctest fails a test that leaves a goroutine behind.
func TestCancellingStopsAtOnce(t *testing.T) {
	states := outages()
	states["healthy"], states["overloaded"] = nil, apierrors.NewTooManyRequests("slow down", 1)
	for name, outage := range states {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *server) {
				first, later := s.informer(t, informer.WatchOptions{}), s.informer(t, informer.WatchOptions{ResyncPeriod: time.Second})
				ctx, cancel := context.WithCancel(t.Context())
				go first.RunWithContext(ctx)
				pass(time.Minute)
				s.fail(outage, "list", "watch")
				s.cut(nil)
				go later.RunWithContext(ctx)
				pass(time.Minute)

				cancel()
				synctest.Wait()
				for _, inf := range []*informer.Informer[*corev1.Pod]{first, later} {
					assert.True(t, inf.IsStopped())
					assert.ErrorContains(t, inf.Err(), "the informer has stopped")
				}
			})
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func informerOver(t *testing.T, transport roundTripper) *informer.Informer[*corev1.Pod] {
	client, err := kubernetes.NewForConfig(&rest.Config{Host: "http://127.0.0.1", Transport: transport})
	require.NoError(t, err)
	inf, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{})
	require.NoError(t, err)
	return inf
}

func TestARequestThatHangsIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inf := informerOver(t, func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		ctx := within(t, 10*time.Second)
		go inf.RunWithContext(ctx)
		assert.ErrorContains(t, informer.WaitForSync(ctx, inf), "watch pods: still waiting for the API server after 10s")
	})
}

func TestAListThatIsAlwaysCutShortIsNotAskedForInATightLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int32
		inf := informerOver(t, func(*http.Request) (*http.Response, error) {
			if requests.Add(1) > 100 {
				return nil, errDown
			}
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}},
				Body: io.NopCloser(strings.NewReader(`{"type":"ADDED","object":{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a"}}}`))}, nil
		})
		run(t, inf)
		pass(30 * time.Second)
		assert.ErrorContains(t, inf.Err(), "the stream ended before the list did")
		assert.Less(t, requests.Load(), int32(45))
	})
}

func TestAWatchErrorHandlerGetsTheFailures(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		s.fail(errDown, "list", "watch")
		inf, got := s.informer(t, informer.WatchOptions{}), make(chan error, 1)
		require.NoError(t, inf.SetWatchErrorHandler(func(r *cache.Reflector, err error) {
			assert.Equal(t, "pods", r.TypeDescription())
			got <- err
		}))
		run(t, inf)
		require.ErrorIs(t, <-got, errDown)
		assert.ErrorContains(t, inf.SetWatchErrorHandler(nil), "already started")
	})
}

func TestASecondRunLeavesTheFirstAlone(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		inf := synced(t, s.informer(t, informer.WatchOptions{}))
		inf.RunWithContext(t.Context())
		assert.NoError(t, inf.Err())
	})
}
