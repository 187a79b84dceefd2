package informer_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/oarlock-go/oarlock/informer"
)

var (
	errDown      = fmt.Errorf("dial tcp: %w", syscall.ECONNREFUSED)
	errForbidden = apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no rule allows it"))
	errExpired   = apierrors.NewResourceExpired("too old resource version")
)

// A server serves pods as an API server does, streaming lists included, and fails on request.
type server struct {
	client kubernetes.Interface
	packed bool // its informers are

	mu       sync.Mutex
	pods     map[string]*corev1.Pod
	version  int
	failures map[string]error // by "list", "watch" or "stream"
	watchers []*watch.RaceFreeFakeWatcher
	requests []request
	// fillWatch, if set, decides all that a new watch sends.
	fillWatch func(*watch.RaceFreeFakeWatcher)
}

type request struct {
	verb string
	at   time.Time
	opts metav1.ListOptions
}

// inBothModes runs a test in a synctest bubble against a client that streams lists, and one that does not,
// each with a plain and a packed cache.
func inBothModes(t *testing.T, test func(t *testing.T, s *server)) {
	for name, streams := range map[string]bool{"streaming": true, "listing": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newServer(streams)) })
		})
		t.Run(name+", packed", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newServer(streams)
				s.packed = true
				test(t, s)
			})
		})
	}
}

func newServer(streams bool) *server {
	client := fake.NewClientset()
	s := &server{client: client, pods: map[string]*corev1.Pod{}, version: 1, failures: map[string]error{}}
	if streams {
		s.client = struct{ kubernetes.Interface }{client} // hides the method by which a fake is known
	}
	client.PrependReactor("list", "pods", func(a clienttesting.Action) (bool, runtime.Object, error) {
		list, err := s.list(a.(clienttesting.ListActionImpl).ListOptions)
		return true, list, err
	})
	client.PrependWatchReactor("pods", func(a clienttesting.Action) (bool, watch.Interface, error) {
		w, err := s.watch(a.(clienttesting.WatchActionImpl).ListOptions)
		return true, w, err
	})
	return s
}

func (s *server) list(opts metav1.ListOptions) (runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request{"list", time.Now(), opts})
	if err := s.failures["list"]; err != nil {
		return nil, err
	}
	list := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(s.version)}}
	for _, pod := range s.pods {
		list.Items = append(list.Items, *pod.DeepCopy())
	}
	return list, nil
}

func (s *server) watch(opts metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	verb := "watch"
	if opts.SendInitialEvents != nil {
		verb = "stream"
	}
	s.requests = append(s.requests, request{verb, time.Now(), opts})
	if err := cmp.Or(s.failures[verb], s.failures["watch"]); errors.Is(err, io.EOF) {
		return watch.NewEmptyWatch(), nil // as client-go does
	} else if err != nil {
		return nil, err
	}

	w := watch.NewRaceFreeFake()
	if s.fillWatch != nil {
		s.fillWatch(w)
		return w, nil
	}
	if from, _ := strconv.Atoi(opts.ResourceVersion); from > s.version {
		return w, nil // a server sends nothing until it has reached that version
	}
	s.watchers = append(s.watchers, w)
	if verb == "stream" {
		for _, pod := range s.pods {
			w.Add(pod.DeepCopy())
		}
		w.Action(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: fmt.Sprint(s.version), Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}})
	} else if opts.ResourceVersion != fmt.Sprint(s.version) {
		w.Error(&errExpired.ErrStatus) // it keeps no history
	}
	return w, nil
}

// fail makes the verbs return err from now on, or succeed if it is nil.
func (s *server) fail(err error, verbs ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, verb := range verbs {
		s.failures[verb] = err
	}
}

// cut ends the open watches, with an error event unless status is nil.
func (s *server) cut(status *apierrors.StatusError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watchers {
		if status != nil {
			w.Error(&status.ErrStatus)
		}
		w.Stop()
	}
	s.watchers = nil
}

func (s *server) send(what watch.EventType, pod *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	pod.ResourceVersion = fmt.Sprint(s.version)
	if s.pods[pod.Name] = pod; what == watch.Deleted {
		delete(s.pods, pod.Name)
	}
	for _, w := range s.watchers {
		w.Action(what, pod.DeepCopy())
	}
}

// taken returns the requests since it was last called.
func (s *server) taken() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *server) informer(t *testing.T, opts informer.WatchOptions) *informer.Informer[*corev1.Pod] {
	t.Helper()
	opts.Packed = s.packed
	inf, err := informer.NewInformer(s.client, &corev1.Pod{}, opts)
	require.NoError(t, err)
	return inf
}

func pod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

// run runs inf until the test ends, and returns a function that gives all that it has logged.
func run[T informer.Object](t *testing.T, inf *informer.Informer[T]) (logged func() string) {
	logger := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.Verbosity(10), ktesting.BufferLogs(true)))
	var wg sync.WaitGroup
	wg.Go(func() { inf.RunWithContext(klog.NewContext(t.Context(), logger)) })
	t.Cleanup(wg.Wait)
	return logger.GetSink().(ktesting.Underlier).GetBuffer().String
}

func synced[T informer.Object](t *testing.T, inf *informer.Informer[T]) *informer.Informer[T] {
	t.Helper()
	run(t, inf)
	require.NoError(t, informer.WaitForSync(within(t, time.Minute), inf))
	return inf
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// pass lets time go by in a synctest bubble, and all that it sets off.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func names[T informer.Object](inf *informer.Informer[T]) []string {
	var names []string
	for _, obj := range inf.List() {
		names = append(names, obj.GetName())
	}
	slices.Sort(names)
	return names
}
