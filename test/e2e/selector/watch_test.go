package selector_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/watchkeys"
)

// podChurn makes seeded random changes to a few pods.
type podChurn struct {
	random     *rand.Rand
	namespaces []string
}

func (c podChurn) run(t *testing.T, steps int) {
	t.Helper()
	for range steps {
		c.change(t, pick(c.random, c.namespaces...), pick(c.random, "a", "ab", "b"), pick(c.random, "web", "db"), "")
	}
}

// change creates, relabels, deletes or sets the phase of a pod. With a mark, the pod ends up
// Running, with the given label and that annotation.
func (c podChurn) change(t *testing.T, namespace, name, app, mark string) {
	t.Helper()
	pods := cluster.Client.CoreV1().Pods(namespace)
	pod, err := pods.Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		pod, err = pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		}, metav1.CreateOptions{})
	}
	require.NoError(t, err)
	switch step := c.random.IntN(5); {
	case mark != "":
		pod.Labels["app"], pod.Annotations, pod.Status.Phase = app, map[string]string{"mark": mark}, corev1.PodRunning
		_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	case step == 0:
		err = pods.Delete(t.Context(), name, metav1.DeleteOptions{})
	case step < 3:
		pod.Labels["app"] = app
		_, err = pods.Update(t.Context(), pod, metav1.UpdateOptions{})
	default:
		pod.Status.Phase = pick(c.random, corev1.PodPending, corev1.PodRunning)
		_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	}
	require.NoError(t, err)
}

// transcript is what a watch sent up to the marked pod. The initial state has no fixed order.
type transcript struct {
	initial map[string]bool
	changes []string
	types   map[watch.EventType]bool
}

func record(t *testing.T, w watch.Interface, start string, keepBookmark bool) transcript {
	t.Helper()
	defer w.Stop()
	result := transcript{initial: map[string]bool{}, types: map[watch.EventType]bool{}}
	for event := range w.ResultChan() {
		pod, ok := event.Object.(*corev1.Pod)
		require.True(t, ok, "%v", event.Object)
		if event.Type == watch.Bookmark {
			if keepBookmark && pod.Annotations[metav1.InitialEventsAnnotationKey] == "true" {
				result.changes = append(result.changes, fmt.Sprint("end of ", len(result.initial), " initial events"))
			}
			continue
		}
		line := fmt.Sprint(event.Type, pod.ResourceVersion, pod.Namespace, pod.Name, pod.UID, pod.Labels, pod.Status.Phase)
		if v := pod.ResourceVersion; len(v) < len(start) || (len(v) == len(start) && v <= start) {
			result.initial[line] = true
		} else {
			result.changes = append(result.changes, line)
			result.types[event.Type] = true
		}
		if pod.Annotations["mark"] == t.Name() {
			return result
		}
	}
	require.Fail(t, "the watch ended early")
	return result
}

func TestWatchAndFilterYieldTheServersEvents(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	namespace := cluster.Namespace(t)
	churn := podChurn{rand.New(rand.NewPCG(5, 6)), []string{namespace, namespace, namespace + "-2"}}
	_, err := cluster.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace + "-2"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	churn.run(t, 20)
	list, err := cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	known, err := meta.ExtractList(list)
	require.NoError(t, err)

	resource := watchkeys.For(schema.GroupResource{Resource: "pods"}, true)
	resource.StreamingLists = true
	storage := etcdPods{dialEtcd(t, cluster)}
	type pair struct {
		name         string
		server, ours watch.Interface
		streaming    bool
	}
	var pairs []pair
	for _, request := range []struct{ namespace, label, field string }{
		{"", "", ""},
		{namespace, "", ""},
		{namespace, "", "metadata.name=a"},
		{namespace, "app=web", ""},
		{namespace, "app in (web)", "metadata.name=a,status.phase=Running"},
		{"", "", "metadata.name=a"},
		{"", "app!=db", "metadata.namespace=" + namespace + ",metadata.name!=b"},
		{"", "", "status.phase=Running"},
	} {
		for start, opts := range map[string]metav1.ListOptions{
			"replay":    {},
			"resume":    {ResourceVersion: list.ResourceVersion},
			"streaming": {SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true},
		} {
			if start == "replay" && request.namespace == "" && request.field == "metadata.name=a" && !serverAtLeast(t, cluster, 34) {
				continue // Kubernetes 1.31 wrongly replays nothing for a name across namespaces
			}
			opts.LabelSelector, opts.FieldSelector = request.label, request.field
			server, err := cluster.Client.CoreV1().Pods(request.namespace).Watch(ctx, opts)
			if start == "streaming" && apierrors.IsInvalid(err) {
				continue // Kubernetes 1.31 has no streaming lists
			}
			require.NoError(t, err)
			plan, err := resource.Resolve(request.namespace, opts)
			require.NoError(t, err)
			ours, err := watchkeys.Watch(ctx, storage, plan, watchkeys.WatchOptions{})
			require.NoError(t, err)
			pairs = append(pairs, pair{fmt.Sprint("Watch ", start, request), server, ours, start == "streaming"})
		}

		pods := cluster.Client.CoreV1().Pods(request.namespace)
		server, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion, LabelSelector: request.label, FieldSelector: request.field})
		require.NoError(t, err)
		wide, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		require.NoError(t, err)
		s, err := selector.Parse(request.label, request.field)
		require.NoError(t, err)
		ours, err := s.Filter(ctx, wide, selector.FilterOptions{Known: known})
		require.NoError(t, err)
		pairs = append(pairs, pair{fmt.Sprint("Filter ", request), server, ours, false})
	}

	churn.run(t, 150)
	churn.change(t, namespace, "a", "web", t.Name()) // every request selects it
	for _, p := range pairs {
		want := record(t, p.server, list.ResourceVersion, p.streaming)
		assert.Equal(t, want, record(t, p.ours, list.ResourceVersion, p.streaming), p.name)
		assert.True(t, want.types[watch.Added] && want.types[watch.Deleted], "%s saw too little to prove anything", p.name)
	}
	t.Log(len(pairs), "pairs of watches compared")
	require.NoError(t, cluster.Client.CoreV1().Pods(namespace).Delete(ctx, "a", metav1.DeleteOptions{}))
}
