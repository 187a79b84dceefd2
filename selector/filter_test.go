package selector_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/selector"
)

func event(eventType watch.EventType, name, node string, version int) watch.Event {
	p := pod(name, node, "web")
	p.ResourceVersion = fmt.Sprint(version)
	return watch.Event{Type: eventType, Object: p}
}

func filtered(t *testing.T, s selector.Selector, opts selector.FilterOptions, events ...watch.Event) []watch.Event {
	t.Helper()
	source := make(chan watch.Event, len(events))
	for _, e := range events {
		source <- e
	}
	close(source)
	w, err := s.Filter(t.Context(), watch.NewProxyWatcher(source), opts)
	require.NoError(t, err)
	var got []watch.Event
	for e := range w.ResultChan() {
		got = append(got, e)
	}
	return got
}

func TestFilterReportsEnteringAndLeaving(t *testing.T) {
	bookmark := event(watch.Bookmark, "", "", 9)
	failure := watch.Event{Type: watch.Error, Object: &metav1.Status{Code: 410}}
	assert.Equal(t, []watch.Event{
		event(watch.Added, "a", "here", 2),
		event(watch.Modified, "a", "here", 3),
		event(watch.Deleted, "a", "here", 4),
		event(watch.Added, "b", "here", 7),
		event(watch.Deleted, "b", "here", 8),
		bookmark, failure,
	}, filtered(t, selector.ForNode("here"), selector.FilterOptions{},
		event(watch.Added, "a", "there", 1),
		event(watch.Modified, "a", "here", 2),
		event(watch.Modified, "a", "here", 3),
		event(watch.Modified, "a", "there", 4),
		event(watch.Modified, "a", "there", 5),
		event(watch.Deleted, "a", "there", 6),
		event(watch.Added, "b", "here", 7),
		event(watch.Deleted, "b", "there", 8),
		bookmark, failure,
	))
}

func TestFilterResumesFromKnownObjects(t *testing.T) {
	known := []runtime.Object{pod("a", "here", "web"), pod("b", "here", "web"), pod("c", "there", "web")}
	assert.Equal(t,
		[]watch.Event{event(watch.Modified, "a", "here", 1), event(watch.Deleted, "b", "here", 2), event(watch.Added, "c", "here", 3)},
		filtered(t, selector.ForNode("here"), selector.FilterOptions{Known: known},
			event(watch.Modified, "a", "here", 1), event(watch.Modified, "b", "there", 2), event(watch.Modified, "c", "here", 3)))
	assert.Equal(t, pod("b", "here", "web"), known[1])
}

func TestFilterByNameNeedsNoKnownObjects(t *testing.T) {
	assert.Equal(t, []watch.Event{event(watch.Modified, "a", "", 1)},
		filtered(t, selector.ForName("a"), selector.FilterOptions{}, event(watch.Modified, "a", "", 1), event(watch.Modified, "b", "", 2)))
}

func TestFilterEndsWithAnErrorForAnUnknownField(t *testing.T) {
	got := filtered(t, parse(t, "", "type=x"), selector.FilterOptions{}, event(watch.Added, "a", "", 1), event(watch.Added, "b", "", 2))
	require.Len(t, got, 1)
	assert.Equal(t, watch.Error, got[0].Type)
	assert.True(t, apierrors.IsBadRequest(apierrors.FromObject(got[0].Object)))
}

func TestFilterIgnoresWhatAReceiverDoesToAnObject(t *testing.T) {
	source := watch.NewRaceFreeFake()
	w, err := selector.ForNode("here").Filter(t.Context(), source, selector.FilterOptions{})
	require.NoError(t, err)
	defer w.Stop()
	source.Add(pod("a", "here", "web"))
	(<-w.ResultChan()).Object.(*corev1.Pod).Spec.NodeName = "scribbled"
	source.Modify(pod("a", "there", "web"))
	assert.Equal(t, pod("a", "here", "web"), (<-w.ResultChan()).Object)
}

// A synctest bubble fails if a goroutine outlives it.
func TestFilterLeaksNoGoroutine(t *testing.T) {
	for _, unread := range []int{0, 3} {
		for _, byContext := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				source := watch.NewRaceFreeFake()
				for range unread {
					source.Add(pod("a", "here", "web"))
				}
				w, err := selector.ForNode("here").Filter(ctx, source, selector.FilterOptions{})
				require.NoError(t, err)
				synctest.Wait()
				if byContext {
					cancel()
					synctest.Wait()
				} else {
					w.Stop()
					w.Stop()
				}
				assert.True(t, source.IsStopped())
				_, open := <-w.ResultChan()
				assert.False(t, open)
			})
		}
	}
}

func TestFilterRefusesBadInput(t *testing.T) {
	for _, source := range []watch.Interface{nil, (*watch.FakeWatcher)(nil)} {
		_, err := selector.Selector{}.Filter(t.Context(), source, selector.FilterOptions{})
		assert.Error(t, err)
	}
	source := watch.NewFake()
	_, err := selector.ForNode("a").Filter(t.Context(), source, selector.FilterOptions{Known: []runtime.Object{nil}})
	assert.Error(t, err)
	assert.True(t, source.IsStopped())
}
