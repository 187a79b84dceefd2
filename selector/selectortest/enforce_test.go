package selectortest_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	metadatafake "k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/oarlock-go/oarlock/selector"
	"github.com/oarlock-go/oarlock/selector/selectortest"
)

func podResource() schema.GroupVersionResource { return corev1.SchemeGroupVersion.WithResource("pods") }

func pod(name, node, app string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: node},
	}
}

// pods is one sort of fake, enforced, behind the calls that all sorts have.
type pods struct {
	clienttesting.FakeClient
	convert func(*corev1.Pod) runtime.Object
	list    func(metav1.ListOptions) (runtime.Object, error)
	watch   func(metav1.ListOptions) (watch.Interface, error)
}

func typedPods(t *testing.T) pods {
	client := fake.NewSimpleClientset()
	selectortest.Enforce(client)
	c := client.CoreV1().Pods("shop")
	return pods{
		client, func(p *corev1.Pod) runtime.Object { return p },
		func(o metav1.ListOptions) (runtime.Object, error) { return c.List(t.Context(), o) },
		func(o metav1.ListOptions) (watch.Interface, error) { return c.Watch(t.Context(), o) },
	}
}

func dynamicPods(t *testing.T) pods {
	client := dynamicfake.NewSimpleDynamicClient(scheme.Scheme)
	selectortest.Enforce(client)
	c := client.Resource(podResource()).Namespace("shop")
	return pods{
		client, func(p *corev1.Pod) runtime.Object {
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p)
			require.NoError(t, err)
			return &unstructured.Unstructured{Object: content}
		},
		func(o metav1.ListOptions) (runtime.Object, error) { return c.List(t.Context(), o) },
		func(o metav1.ListOptions) (watch.Interface, error) { return c.Watch(t.Context(), o) },
	}
}

func metadataPods(t *testing.T) pods {
	client := metadatafake.NewSimpleMetadataClient(metadatafake.NewTestScheme())
	selectortest.Enforce(client)
	c := client.Resource(podResource()).Namespace("shop")
	return pods{
		client, func(p *corev1.Pod) runtime.Object {
			return &metav1.PartialObjectMetadata{TypeMeta: p.TypeMeta, ObjectMeta: p.ObjectMeta}
		},
		func(o metav1.ListOptions) (runtime.Object, error) { return c.List(t.Context(), o) },
		func(o metav1.ListOptions) (watch.Interface, error) { return c.Watch(t.Context(), o) },
	}
}

// onEachFake runs in a synctest bubble, which also fails if a goroutine is left behind.
func onEachFake(t *testing.T, test func(*testing.T, pods)) {
	for name, build := range map[string]func(*testing.T) pods{"typed": typedPods, "dynamic": dynamicPods, "metadata": metadataPods} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, build(t)) }) })
	}
}

func (c pods) put(t *testing.T, p *corev1.Pod) {
	t.Helper()
	_, err := c.Invokes(clienttesting.NewCreateAction(podResource(), "shop", c.convert(p)), nil)
	if apierrors.IsAlreadyExists(err) {
		_, err = c.Invokes(clienttesting.NewUpdateAction(podResource(), "shop", c.convert(p)), nil)
	}
	require.NoError(t, err)
}

func (c pods) names(t *testing.T, opts metav1.ListOptions) (names []string, version string) {
	t.Helper()
	list, err := c.list(opts)
	require.NoError(t, err)
	require.NoError(t, meta.EachListItem(list, func(obj runtime.Object) error {
		names = append(names, obj.(metav1.Object).GetName())
		return nil
	}))
	return names, list.(metav1.ListInterface).GetResourceVersion()
}

func (c pods) open(t *testing.T, opts metav1.ListOptions) watch.Interface {
	t.Helper()
	w, err := c.watch(opts)
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	return w
}

// pending reads every event that has been sent so far.
func pending(w watch.Interface) (events []string) {
	for {
		synctest.Wait()
		select {
		case e := <-w.ResultChan():
			obj := e.Object.(metav1.Object)
			events = append(events, fmt.Sprint(e.Type, " ", obj.GetName(), " ", obj.GetLabels()["app"]))
		default:
			return events
		}
	}
}

func TestListAndWatchHonourSelectors(t *testing.T) {
	onEachFake(t, func(t *testing.T, c pods) {
		c.put(t, pod("a", "", "web"))
		c.put(t, pod("b", "", "db"))
		c.put(t, pod("c", "", "web"))
		opts := metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "metadata.name!=c"}
		names, version := c.names(t, opts)
		assert.Equal(t, []string{"a"}, names)

		fresh := c.open(t, opts)
		opts.ResourceVersion = version
		resumed := c.open(t, opts)
		c.put(t, pod("a", "", "db"))
		c.put(t, pod("b", "", "web"))
		c.put(t, pod("b", "", "web"))
		c.put(t, pod("c", "", "web"))
		changes := []string{"DELETED a web", "ADDED b web", "MODIFIED b web"}
		assert.Equal(t, changes, pending(resumed))
		assert.Equal(t, append([]string{"ADDED a web"}, changes...), pending(fresh))
	})
}

func TestWatchReportsWhatHappenedSinceTheList(t *testing.T) {
	onEachFake(t, func(t *testing.T, c pods) {
		for _, name := range []string{"deleted", "leaves", "untouched"} {
			c.put(t, pod(name, "", "web"))
		}
		opts := metav1.ListOptions{LabelSelector: "app=web"}
		_, opts.ResourceVersion = c.names(t, opts)
		require.NoError(t, c.Tracker().Delete(podResource(), "shop", "deleted"))
		c.put(t, pod("leaves", "", "db"))
		c.put(t, pod("new", "", "web"))
		assert.ElementsMatch(t, []string{"DELETED deleted web", "DELETED leaves web", "ADDED new web"}, pending(c.open(t, opts)))
	})
}

func TestWatchFromAVersionThatNoListGave(t *testing.T) {
	onEachFake(t, func(t *testing.T, c pods) {
		c.put(t, pod("a", "", "web"))
		w := c.open(t, metav1.ListOptions{LabelSelector: "app=web", ResourceVersion: "50"})
		c.put(t, pod("a", "", "db"))
		assert.Equal(t, []string{"DELETED a web"}, pending(w))
	})
}

func TestWatchKeepsAnyNumberOfUnreadEvents(t *testing.T) {
	onEachFake(t, func(t *testing.T, c pods) {
		var want []string
		var w watch.Interface
		for i := range 500 {
			if i == 150 {
				w = c.open(t, metav1.ListOptions{})
			}
			c.put(t, pod(fmt.Sprintf("p%03d", i), "", "web"))
			want = append(want, fmt.Sprintf("ADDED p%03d web", i))
		}
		assert.Equal(t, want, pending(w))
	})
}

func TestUnknownFieldIsRefusedEvenWithoutObjects(t *testing.T) {
	onEachFake(t, func(t *testing.T, c pods) {
		opts := metav1.ListOptions{FieldSelector: "spec.node=a"}
		_, err := c.watch(opts)
		assert.True(t, apierrors.IsBadRequest(err))
		assert.ErrorContains(t, err, "not supported for Pod")
		_, err = c.list(opts)
		assert.True(t, apierrors.IsBadRequest(err))
	})
}

func TestFieldsOfTheKind(t *testing.T) {
	opts := metav1.ListOptions{FieldSelector: "spec.nodeName=here"}
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []pods{typedPods(t), dynamicPods(t)} {
			w := c.open(t, opts)
			c.put(t, pod("a", "here", "web"))
			c.put(t, pod("b", "there", "web"))
			names, _ := c.names(t, opts)
			assert.Equal(t, []string{"a"}, names)
			assert.Equal(t, []string{"ADDED a web"}, pending(w))
		}
	})
	_, err := metadataPods(t).list(opts)
	assert.ErrorContains(t, err, "only metadata")
	_, err = metadataPods(t).watch(opts)
	assert.ErrorContains(t, err, "only metadata")
}

func TestInjectedErrorsStillWork(t *testing.T) {
	injected := errors.New("injected")
	for _, before := range []bool{true, false} {
		client := fake.NewClientset()
		if !before {
			selectortest.Enforce(client)
		}
		client.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, injected })
		client.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(nil, injected))
		if before {
			selectortest.Enforce(client)
		}
		_, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		assert.ErrorIs(t, err, injected)
		_, err = client.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{})
		assert.ErrorIs(t, err, injected)
		assert.Len(t, client.Actions(), 2)
	}
}

func TestEarlierReactorsAreFiltered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, source := fake.NewSimpleClientset(), watch.NewFake()
		canned := &corev1.PodList{Items: []corev1.Pod{*pod("a", "here", "web"), *pod("b", "there", "web")}}
		client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, canned, nil })
		client.PrependWatchReactor("pods", clienttesting.DefaultWatchReactor(source, nil))
		selectortest.Enforce(client)

		opts := metav1.ListOptions{FieldSelector: "spec.nodeName=here"}
		list, err := client.CoreV1().Pods("").List(t.Context(), opts)
		require.NoError(t, err)
		assert.Len(t, list.Items, 1)
		assert.Len(t, canned.Items, 2)

		w, err := client.CoreV1().Pods("").Watch(t.Context(), opts)
		require.NoError(t, err)
		source.Add(pod("c", "there", "web"))
		source.Add(pod("d", "here", "web"))
		assert.Equal(t, []string{"ADDED d web"}, pending(w))
		w.Stop()
		assert.True(t, source.IsStopped())
	})
}

func TestEnforceCustomAddsToEnforce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		widgets := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}
		widget := func(color string) *unstructured.Unstructured {
			return &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": "a"}, "color": color,
			}}
		}
		client := dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), widget("red"))
		selectortest.Enforce(client)
		red := metav1.ListOptions{FieldSelector: "color=red"}
		_, err := client.Resource(widgets).Watch(t.Context(), red)
		assert.True(t, apierrors.IsBadRequest(err))

		selectortest.EnforceCustom(client, map[schema.GroupResource]selector.CustomResource{
			widgets.GroupResource(): {SelectableFields: []string{".color"}},
		})
		w, err := client.Resource(widgets).Watch(t.Context(), red)
		require.NoError(t, err)
		defer w.Stop()
		_, err = client.Resource(widgets).Update(t.Context(), widget("blue"), metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.Equal(t, []string{"ADDED a ", "DELETED a "}, pending(w))
	})
}

func TestWrappedClients(t *testing.T) {
	for _, wrap := range []func(*fake.Clientset) clienttesting.FakeClient{
		func(c *fake.Clientset) clienttesting.FakeClient { return struct{ *fake.Clientset }{c} },
		func(c *fake.Clientset) clienttesting.FakeClient { return struct{ clienttesting.FakeClient }{c} },
	} {
		client := fake.NewSimpleClientset(pod("a", "there", "web"), pod("b", "here", "web"))
		selectortest.Enforce(wrap(client))
		opts := metav1.ListOptions{FieldSelector: "spec.nodeName=here"}
		list, err := client.CoreV1().Pods("").List(t.Context(), opts)
		require.NoError(t, err)
		assert.Len(t, list.Items, 1)
		w, err := client.CoreV1().Pods("").Watch(t.Context(), opts)
		require.NoError(t, err)
		assert.Equal(t, "b", (<-w.ResultChan()).Object.(*corev1.Pod).Name)
		w.Stop()
	}
	assert.NotPanics(t, func() {
		selectortest.Enforce(nil)
		selectortest.Enforce((*fake.Clientset)(nil))
	})
}
