package informer_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
)

func poisoned(name string) *corev1.Pod {
	p := pod(name)
	p.Spec.Hostname = "hunter2"
	return p
}

func onPoison(fail cache.TransformFunc) cache.TransformFunc {
	return func(obj any) (any, error) {
		if obj.(*corev1.Pod).Spec.Hostname != "" {
			return fail(obj)
		}
		return obj, nil
	}
}

func TestAFailingTransformIsReportedAndNeitherDropsNorLogsTheObject(t *testing.T) {
	for want, fail := range map[string]cache.TransformFunc{
		"cannot read":            func(obj any) (any, error) { return nil, fmt.Errorf("cannot read %v", obj) },
		"it panicked: boom":      func(any) (any, error) { panic("boom") },
		"it returned nil":        func(any) (any, error) { return (*corev1.Pod)(nil), nil },
		"it returned <nil>":      func(any) (any, error) { return nil, nil },
		"it returned *v1.Secret": func(any) (any, error) { return &corev1.Secret{}, nil },
		"it changed the object's name": func(obj any) (any, error) {
			obj.(*corev1.Pod).Name = "other"
			return obj, nil
		},
	} {
		t.Run(want, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *server) {
				s.send(watch.Added, pod("good"))
				s.send(watch.Added, poisoned("bad"))
				inf := s.informer(t, informer.WatchOptions{Transform: onPoison(fail)})
				logged := run(t, inf)

				assert.ErrorContains(t, informer.WaitForSync(t.Context(), inf), "transform Pod shop/bad: "+want)
				assert.ErrorContains(t, inf.Err(), "transform Pod shop/bad: "+want)
				assert.Equal(t, []string{"bad", "good"}, names(inf))
				assert.Contains(t, logged(), "shop/bad")
				assert.NotContains(t, logged(), "hunter2")
			})
		})
	}
}

func TestATransformFailureLastsAsLongAsItsObject(t *testing.T) {
	errPoison := errors.New("poison")
	for name, mend := range map[string]func(*server){
		"updated": func(s *server) { s.send(watch.Modified, pod("bad")) },
		"deleted": func(s *server) { s.send(watch.Deleted, poisoned("bad")) },
		"deleted unseen": func(s *server) {
			s.cut(errExpired)
			s.send(watch.Deleted, poisoned("bad"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, s *server) {
				inf := synced(t, s.informer(t, informer.WatchOptions{Transform: onPoison(func(any) (any, error) { return nil, errPoison })}))
				s.send(watch.Added, poisoned("bad"))
				s.send(watch.Added, pod("good"))
				pass(time.Minute)
				require.ErrorIs(t, inf.Err(), errPoison)

				mend(s)
				pass(time.Minute)
				require.NoError(t, inf.Err())
				assert.Equal(t, name == "updated", len(inf.List()) == 2)
			})
		})
	}
}

func TestATransformRunsOnceAndMayReturnANewObject(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *server) {
		var calls atomic.Int32
		inf := s.informer(t, informer.WatchOptions{ResyncPeriod: time.Second})
		require.NoError(t, inf.SetTransform(func(obj any) (any, error) {
			calls.Add(1)
			p := obj.(*corev1.Pod)
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}}, nil
		}))
		s.send(watch.Added, poisoned("listed"))
		synced(t, inf)
		s.send(watch.Added, poisoned("watched"))
		pass(time.Minute)
		assert.EqualValues(t, 2, calls.Load())
		require.Len(t, inf.List(), 2)
		for _, p := range inf.List() {
			assert.Empty(t, p.Spec.Hostname)
		}

		s.taken()
		s.cut(nil)
		synctest.Wait()
		assert.Equal(t, "3", s.taken()[0].opts.ResourceVersion, "the watch resumes where it was")
		assert.ErrorContains(t, inf.SetTransform(nil), "already started")
	})
}

func TestATransformDoesNotChangeWhatAFakeStores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset()
		// A pod that is created between the list and the watch is replayed from the fake's own store.
		client.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
			assert.NoError(t, client.Tracker().Add(poisoned("a")))
			return false, nil, nil
		})
		inf, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Transform: func(obj any) (any, error) {
			obj.(*corev1.Pod).Spec.Hostname = ""
			return obj, nil
		}})
		require.NoError(t, err)
		synced(t, inf)
		synctest.Wait()

		require.Len(t, inf.List(), 1)
		stored, err := client.CoreV1().Pods("shop").Get(t.Context(), "a", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, "hunter2", stored.Spec.Hostname)
	})
}
