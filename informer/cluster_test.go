package informer_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// A cluster serves Secrets, ConfigMaps and Namespaces. Unlike a fake, it selects by namespace and name, keeps a
// history from which a watch can resume, streams lists, and can fail for one namespace.
type cluster struct {
	client kubernetes.Interface

	mu       sync.Mutex
	history  []change // the change at index n has version n+2
	failures map[string]error
	watches  map[*watch.ProxyWatcher]clusterWatch
	requests []time.Time
}

type change struct {
	resource string
	what     watch.EventType
	object   object
}

type clusterWatch struct {
	selection
	events chan watch.Event
}

type selection struct{ resource, namespace, name string }

func (s selection) has(c change) bool {
	return s.resource == c.resource && cmp.Or(s.namespace, c.object.GetNamespace()) == c.object.GetNamespace() &&
		cmp.Or(s.name, c.object.GetName()) == c.object.GetName()
}

var clusterTypes = map[string]struct{ item, list runtime.Object }{
	"secrets":    {&corev1.Secret{}, &corev1.SecretList{}},
	"configmaps": {&corev1.ConfigMap{}, &corev1.ConfigMapList{}},
	"namespaces": {&corev1.Namespace{}, &corev1.NamespaceList{}},
}

// inClusters runs a test in a synctest bubble, which also fails it if a goroutine is left, against a cluster
// that streams lists and one that does not.
func inClusters(t *testing.T, test func(t *testing.T, c *cluster)) {
	for name, streams := range map[string]bool{"streaming": true, "listing": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewSimpleClientset()
				c := &cluster{client: client, failures: map[string]error{}, watches: map[*watch.ProxyWatcher]clusterWatch{}}
				if streams {
					c.client = struct{ kubernetes.Interface }{client} // hides the method by which a fake is known
				}
				client.PrependReactor("list", "*", c.list)
				client.PrependWatchReactor("*", c.watch)
				test(t, c)
			})
		})
	}
}

func (c *cluster) admit(a clienttesting.Action, opts metav1.ListOptions) (selection, error) {
	c.requests = append(c.requests, time.Now())
	s := selection{resource: a.GetResource().Resource, namespace: a.GetNamespace()}
	s.name, _ = fields.ParseSelectorOrDie(opts.FieldSelector).RequiresExactMatch("metadata.name")
	return s, cmp.Or(c.failures[s.resource], c.failures[s.resource+"/"+s.namespace], c.failures[a.GetVerb()+" "+s.resource])
}

func (c *cluster) current(s selection) (objects []runtime.Object) {
	latest := map[cache.ObjectName]change{}
	for _, change := range c.history {
		if s.has(change) {
			latest[cache.MetaObjectToName(change.object)] = change
		}
	}
	for _, change := range latest {
		if change.what != watch.Deleted {
			objects = append(objects, change.object.DeepCopyObject())
		}
	}
	return objects
}

func (c *cluster) version() string { return strconv.Itoa(len(c.history) + 1) }

func (c *cluster) list(a clienttesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, err := c.admit(a, a.(clienttesting.ListActionImpl).ListOptions)
	if err != nil {
		return true, nil, err
	}
	list := clusterTypes[s.resource].list.DeepCopyObject()
	list.(metav1.ListInterface).SetResourceVersion(c.version())
	return true, list, meta.SetList(list, c.current(s))
}

func (c *cluster) watch(a clienttesting.Action) (bool, watch.Interface, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	opts := a.(clienttesting.WatchActionImpl).ListOptions
	s, err := c.admit(a, opts)
	if err != nil {
		return true, nil, err
	}
	events := make(chan watch.Event, 500)
	if opts.SendInitialEvents != nil {
		for _, obj := range c.current(s) {
			events <- watch.Event{Type: watch.Added, Object: obj}
		}
		end := clusterTypes[s.resource].item.DeepCopyObject().(object)
		end.SetResourceVersion(c.version())
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		events <- watch.Event{Type: watch.Bookmark, Object: end}
	} else {
		from, err := strconv.Atoi(opts.ResourceVersion)
		if err != nil || from < 1 {
			return true, nil, fmt.Errorf("a watch from %q would miss deletes", opts.ResourceVersion)
		}
		for _, change := range c.history[from-1:] {
			if s.has(change) {
				events <- watch.Event{Type: change.what, Object: change.object.DeepCopyObject()}
			}
		}
	}
	w := watch.NewProxyWatcher(events)
	c.watches[w] = clusterWatch{s, events}
	if opts.TimeoutSeconds != nil {
		time.AfterFunc(time.Duration(*opts.TimeoutSeconds)*time.Second, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.end(w)
		})
	}
	return true, w, nil
}

func (c *cluster) end(w *watch.ProxyWatcher) {
	if open, ok := c.watches[w]; ok {
		close(open.events)
		delete(c.watches, w)
	}
}

// put creates or updates objects.
func (c *cluster) put(objects ...object) {
	for _, obj := range objects {
		c.record(watch.Modified, obj)
	}
}

// remove deletes an object, if it exists.
func (c *cluster) remove(obj object) { c.record(watch.Deleted, obj) }

func (c *cluster) record(what watch.EventType, obj object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := change{resource: "namespaces", what: what, object: obj.DeepCopyObject().(object)}
	switch obj.(type) {
	case *corev1.Secret:
		next.resource = "secrets"
	case *corev1.ConfigMap:
		next.resource = "configmaps"
	}
	switch live := c.current(selection{next.resource, obj.GetNamespace(), obj.GetName()}); {
	case len(live) > 0 && what == watch.Deleted:
		next.object = live[0].(object)
	case len(live) > 0:
		next.object.SetUID(live[0].(object).GetUID())
	case what == watch.Deleted:
		return
	default:
		next.what = watch.Added
		next.object.SetUID(types.UID("uid-" + c.version()))
	}
	c.history = append(c.history, next)
	next.object.SetResourceVersion(c.version())
	for w, open := range c.watches {
		if open.has(next) && !w.Stopping() {
			open.events <- watch.Event{Type: next.what, Object: next.object.DeepCopyObject()}
		}
	}
}

// fail makes new requests for "resource", "resource/namespace" or "verb resource" return err, or succeed if it is nil.
func (c *cluster) fail(where string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures[where] = err
}

// cut ends the watches of one namespace, or of all. If expired is set, they cannot be resumed.
func (c *cluster) cut(namespace string, expired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w, open := range c.watches {
		if namespace == "" || namespace == open.namespace {
			if expired {
				open.events <- watch.Event{Type: watch.Error, Object: &errExpired.ErrStatus}
			}
			c.end(w)
		}
	}
}

// watched returns the open watches of a resource, each as "namespace/name", in order.
func (c *cluster) watched(resource string) (open []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for w, s := range c.watches {
		if s.resource == resource && !w.Stopping() {
			open = append(open, s.namespace+"/"+s.name)
		}
	}
	slices.Sort(open)
	return open
}

// takeRequests returns the times of the requests since it was last called.
func (c *cluster) takeRequests() []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	requests := c.requests
	c.requests = nil
	return requests
}

func multiNamespace[T informer.Object](t *testing.T, c *cluster, opts informer.WatchOptions, namespaces ...string) *informer.MultiNamespace[T] {
	t.Helper()
	var example T
	m, err := informer.NewMultiNamespace(func(opts informer.WatchOptions) (*informer.Informer[T], error) {
		return informer.NewInformer(c.client, example, opts)
	}, opts)
	require.NoError(t, err)
	require.NoError(t, m.SetNamespaces(namespaces...))
	return m
}

// start runs each of them, without a log, until the test ends.
func start(t *testing.T, runners ...interface{ RunWithContext(context.Context) }) {
	var wg sync.WaitGroup
	for _, r := range runners {
		wg.Go(func() { r.RunWithContext(klog.NewContext(t.Context(), klog.Logger{})) })
	}
	t.Cleanup(wg.Wait)
}

func secret(namespace, name, password string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{"password": []byte(password)}}
}

func namespace(name, team string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}}}
}

// referrer returns a ConfigMap that refers to Secrets, each "name" or "namespace/name".
func referrer(namespace, name string, secrets ...string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Finalizers: secrets}}
}

var toSecrets = enqueue.Reference[*corev1.ConfigMap, *corev1.Secret]{Targets: func(from *corev1.ConfigMap) (targets []enqueue.Target) {
	for _, key := range from.Finalizers {
		namespace, name, _ := cache.SplitMetaNamespaceKey(key)
		targets = append(targets, enqueue.Target{Namespace: namespace, Name: name})
	}
	return targets
}}

func keys[T metav1.Object](objects []T) (keys []string) {
	for _, obj := range objects {
		keys = append(keys, cache.MetaObjectToName(obj).String())
	}
	slices.Sort(keys)
	return keys
}

// A recorder collects events or wake-ups as text.
type recorder struct {
	mu    sync.Mutex
	lines []string
}

func (r *recorder) note(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, line)
}

func (r *recorder) wake(name types.NamespacedName) { r.note(name.String()) }

func (r *recorder) OnAdd(obj any, _ bool) { r.note("add " + keyOf(obj)) }
func (r *recorder) OnUpdate(_, obj any)   { r.note("update " + keyOf(obj)) }
func (r *recorder) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		r.note("tombstone " + keyOf(tombstone.Obj))
	} else {
		r.note("delete " + keyOf(obj))
	}
}

// take lets everything settle, and returns the lines since it was last called.
func (r *recorder) take() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	lines := r.lines
	r.lines = nil
	return lines
}

// takeSet is take in sorted order and without repeats, as a work queue would have them.
func (r *recorder) takeSet() []string { return slices.Compact(slices.Sorted(slices.Values(r.take()))) }

func keyOf(obj any) string { return cache.MetaObjectToName(obj.(metav1.Object)).String() }
