package informer_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/consistencydetector"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/internal/packed/packedtest"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

// onEveryWire runs a test in a synctest bubble, against each way in which a server can send pods.
func onEveryWire(t *testing.T, test func(t *testing.T, s *wireServer)) {
	for name, s := range map[string]*wireServer{
		"protobuf stream": {},
		"protobuf list":   {NoStreams: true},
		"protobuf pages":  {NoStreams: true, PageSize: 2},
		"JSON stream":     {JSON: true},
		"JSON list":       {JSON: true, NoStreams: true},
	} {
		t.Run(name, func(t *testing.T) {
			s.Kind = podKind
			synctest.Test(t, func(t *testing.T) { test(t, s) })
		})
	}
}

func podsOn(t *testing.T, s *wireServer, opts informer.WatchOptions) *informer.Informer[*corev1.Pod] {
	t.Helper()
	inf, err := informer.NewInformer(kubernetes.NewForConfigOrDie(s.Config()), &corev1.Pod{}, opts)
	require.NoError(t, err)
	return inf
}

func appPod(namespace, name, app string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: "node-" + app, Containers: []corev1.Container{{Name: "app", Image: app}}},
	}
}

func byKey[T metav1.Object](objects []T) []T {
	return slices.SortedFunc(slices.Values(objects), func(a, b T) int {
		return cmp.Compare(cache.MetaObjectToName(a).String(), cache.MetaObjectToName(b).String())
	})
}

func sortedNames[T metav1.Object](objects []T) (names []string) {
	for _, obj := range byKey(objects) {
		names = append(names, obj.GetName())
	}
	return names
}

// A journal is a handler that keeps its calls by the object's key, as their order is only defined for each.
type journal struct {
	mu    sync.Mutex
	calls map[string][][]any
}

func (j *journal) OnAdd(obj any, initial bool) { j.note(obj, "add", initial) }
func (j *journal) OnUpdate(old, obj any)       { j.note(obj, "update", old) }
func (j *journal) OnDelete(obj any)            { j.note(obj, "delete", nil) }

func (j *journal) note(obj any, verb string, detail any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(obj)
	j.calls[key] = append(j.calls[key], []any{verb, obj, detail})
}

func journalOf(t *testing.T, inf cache.SharedInformer) *journal {
	j := &journal{calls: map[string][][]any{}}
	_, err := inf.AddEventHandler(j)
	require.NoError(t, err)
	return j
}

func TestPackedHandlersGetWhatPlainOnesDo(t *testing.T) {
	onEveryWire(t, func(t *testing.T, s *wireServer) {
		for _, name := range []string{"stays", "changes", "goes", "vanishes", "replaced"} {
			s.Send(watch.Added, appPod("shop", name, "web"))
		}
		plain, packed := podsOn(t, s, informer.WatchOptions{ResyncPeriod: time.Minute}), podsOn(t, s, informer.WatchOptions{ResyncPeriod: time.Minute, Packed: true})
		want, got := journalOf(t, plain), journalOf(t, packed)
		var mu sync.Mutex
		var byName []string
		note := func(verb string) func(types.NamespacedName) {
			return func(name types.NamespacedName) {
				mu.Lock()
				defer mu.Unlock()
				byName = append(byName, verb+" "+name.String())
			}
		}
		synced(t, plain)
		synced(t, packed)
		_, err := packed.AddEventHandler(informer.NameHandler{AddFunc: note("add"), DeleteFunc: note("delete")})
		require.NoError(t, err)

		s.Send(watch.Modified, appPod("shop", "changes", "db"))
		s.Send(watch.Deleted, appPod("shop", "goes", "last-state"))
		pass(70 * time.Second) // with one resync
		s.Miss(func() {
			s.Send(watch.Deleted, appPod("shop", "vanishes", "web"))
			successor := appPod("shop", "replaced", "web")
			successor.UID = "another"
			s.Send(watch.Added, successor)
		})
		pass(30 * time.Second)

		require.NoError(t, packed.Err())
		assert.Equal(t, want.calls, got.calls)
		assert.Len(t, got.calls["shop/replaced"], 4, "add, resync, delete, add")
		assert.ElementsMatch(t, []string{"add shop/stays", "add shop/changes", "add shop/goes", "add shop/vanishes", "add shop/replaced",
			"delete shop/goes", "delete shop/vanishes", "delete shop/replaced", "add shop/replaced"}, byName)
		assert.Equal(t, byKey(plain.List()), byKey(packed.List()))
		assert.Equal(t, plain.LastSyncResourceVersion(), packed.LastSyncResourceVersion())
		assert.Equal(t, plain.GetStore().LastStoreSyncResourceVersion(), packed.GetStore().LastStoreSyncResourceVersion())
	})
}

func TestPackedServesIndexesAndListers(t *testing.T) {
	onEveryWire(t, func(t *testing.T, s *wireServer) {
		s.Send(watch.Added, appPod("shop", "a", "web"))
		s.Send(watch.Added, appPod("shop", "b", "web"))
		s.Send(watch.Added, appPod("blog", "c", "web"))
		inf := synced(t, podsOn(t, s, informer.WatchOptions{Packed: true, Indexers: cache.Indexers{
			cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
			"node":               func(obj any) ([]string, error) { return []string{obj.(*corev1.Pod).Spec.NodeName}, nil },
		}}))
		image := cache.TypedIndexers[*corev1.Pod]{"image": func(p *corev1.Pod) ([]string, error) { return []string{p.Spec.Containers[0].Image}, nil }}
		require.NoError(t, inf.AddTypedIndexers(image))
		require.NoError(t, inf.GetTypedIndexer().AddTypedIndexers(cache.TypedIndexers[*corev1.Pod]{"image again": image["image"]}))
		s.Send(watch.Modified, appPod("shop", "b", "db"))
		synctest.Wait()

		listed := func(pods []*corev1.Pod, err error) []string {
			require.NoError(t, err)
			return sortedNames(pods)
		}
		indexer, lister := inf.GetTypedIndexer(), corelisters.NewPodLister(inf.GetIndexer())
		assert.Equal(t, []string{"c", "a"}, listed(indexer.ByTypedIndex("node", "node-web")))
		assert.Equal(t, []string{"b"}, listed(indexer.ByTypedIndex("image", "db")))
		assert.Equal(t, []string{"b"}, listed(indexer.TypedIndex("image again", appPod("", "", "db"))))
		assert.Equal(t, []string{"a"}, listed(lister.Pods("shop").List(labels.SelectorFromSet(labels.Set{"app": "web"}))))
		assert.Equal(t, []string{"c", "a", "b"}, listed(lister.List(labels.Everything())))
		b, err := lister.Pods("shop").Get("b")
		require.NoError(t, err)
		again, _, err := inf.GetStore().Get(b)
		require.NoError(t, err)
		assert.Equal(t, b, again)
		_, err = inf.Get("blog", "b")
		assert.True(t, apierrors.IsNotFound(err))
	})
}

func TestPackedStoreCanBeFilledByATest(t *testing.T) {
	inf, err := informer.NewInformer(fake.NewClientset(), &corev1.Pod{}, informer.WatchOptions{Packed: true})
	require.NoError(t, err)
	store, a := inf.GetStore(), appPod("shop", "a", "web")
	require.NoError(t, store.Replace([]any{a, appPod("shop", "b", "web")}, "1"))
	require.NoError(t, store.Add(appPod("shop", "c", "web")))
	require.NoError(t, store.Update(appPod("shop", "c", "db")))
	require.NoError(t, store.Delete(appPod("shop", "b", "web")))
	a.Labels["app"] = "changed later"
	assert.Equal(t, []*corev1.Pod{appPod("shop", "a", "web"), appPod("shop", "c", "db")}, byKey(inf.List()))
}

func TestPackedSendsTheRequestsOfAPlainInformer(t *testing.T) {
	onEveryWire(t, func(t *testing.T, s *wireServer) {
		var urls [2][]string
		for i, isPacked := range []bool{false, true} {
			config, before := s.Config(), len(s.Requests())
			config.Host += "/behind/a/proxy"
			config.ContentType = "application/json"
			inf, err := informer.NewInformer(kubernetes.NewForConfigOrDie(config), &corev1.Pod{}, informer.WatchOptions{
				Packed: isPacked, Namespace: "shop", Node: "node-1", Name: "a,b", Labels: labels.SelectorFromSet(labels.Set{"app": "web"}),
			})
			require.NoError(t, err)
			synced(t, inf)
			for _, r := range s.Requests()[before:] {
				query := r.URL.Query()
				assert.Equal(t, query.Has("watch"), query.Has("timeoutSeconds") && query.Has("timeout"))
				query.Del("timeoutSeconds") // it is random
				query.Del("timeout")
				urls[i] = append(urls[i], r.URL.Path+"?"+query.Encode())
				assert.Equal(t, isPacked, r.Header.Get("Accept") == "application/vnd.kubernetes.protobuf, application/json")
			}
		}
		assert.Equal(t, urls[0], urls[1])
	})
}

func TestPackedReadsAreTheCallersOwn(t *testing.T) {
	onEveryWire(t, func(t *testing.T, s *wireServer) {
		sent := appPod("shop", "a", "web")
		s.Send(watch.Added, sent)
		inf := synced(t, podsOn(t, s, informer.WatchOptions{Packed: true}))
		spoil := func(p *corev1.Pod) { p.Labels["app"], p.Spec.Containers[0].Image = "spoilt", "spoilt" }
		_, err := inf.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{AddFunc: spoil})
		require.NoError(t, err)
		synctest.Wait()

		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				spoil(inf.List()[0])
				spoil(inf.ListMatching("shop", nil)[0])
				got, err := inf.Get("shop", "a")
				assert.NoError(t, err)
				assert.Equal(t, sent, got)
				spoil(got)
			})
		}
		readers.Wait()
	})
}

func TestPackedTreatsManagedFieldsAsCompactDoes(t *testing.T) {
	keepUs := informer.CompactOptions{KeepManagers: []string{"us"}}
	countManagers := func(in any) (any, error) {
		p := in.(*corev1.Pod)
		p.Spec.Hostname = fmt.Sprint(len(p.ManagedFields), " managers")
		return p, nil
	}
	for name, test := range map[string]struct {
		opts     informer.WatchOptions
		as       informer.CompactOptions
		hostname string
	}{
		"by default":               {},
		"KeepManagers":             {opts: informer.WatchOptions{KeepManagers: keepUs.KeepManagers}, as: keepUs},
		"Compact as the transform": {opts: informer.WatchOptions{Transform: informer.Compact(keepUs), KeepManagers: keepUs.KeepManagers}, as: keepUs},
		"after a transform":        {opts: informer.WatchOptions{Transform: countManagers}, hostname: "2 managers"},
		"a transform and KeepManagers": {
			opts: informer.WatchOptions{Transform: countManagers, KeepManagers: keepUs.KeepManagers}, as: keepUs, hostname: "2 managers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryWire(t, func(t *testing.T, s *wireServer) {
				want := appPod("shop", "a", "web")
				want.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "us", Operation: "Apply"}, {Manager: "them", Operation: "Update"}}
				s.Send(watch.Added, want)
				_, _ = informer.Compact(test.as)(want)
				want.Spec.Hostname = test.hostname

				test.opts.Packed = true
				assert.Equal(t, []*corev1.Pod{want}, synced(t, podsOn(t, s, test.opts)).List())

				later := test.opts.Transform
				opts := test.opts
				opts.Transform = nil
				inf := podsOn(t, s, opts)
				require.NoError(t, inf.SetTransform(later))
				assert.Equal(t, []*corev1.Pod{want}, synced(t, inf).List())
				assert.Error(t, inf.SetTransform(nil), "it has started")
			})
		})
	}

	_, err := informer.NewInformer(fake.NewClientset(), &corev1.Pod{}, informer.WatchOptions{KeepManagers: keepUs.KeepManagers})
	assert.ErrorContains(t, err, "KeepManagers needs Packed")
}

func TestMatching(t *testing.T) {
	for _, opts := range []informer.WatchOptions{{}, {Packed: true}} {
		for _, opts.Indexers = range []cache.Indexers{nil, {cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}} {
			unlabelled := appPod("shop", "d", "")
			unlabelled.Labels = nil
			inf, err := informer.NewInformer(fake.NewClientset(
				appPod("shop", "a", "web"), appPod("shop", "b", "web"), appPod("shop", "c", "db"), unlabelled, appPod("blog", "e", "web"),
			), &corev1.Pod{}, opts)
			require.NoError(t, err)
			synced(t, inf)

			for _, test := range []struct {
				namespace, selector string
				want                []string
			}{
				{"", "", []string{"e", "a", "b", "c", "d"}},
				{"", "app=web", []string{"e", "a", "b"}},
				{"shop", "app=web", []string{"a", "b"}},
				{"shop", "app!=web", []string{"c", "d"}},
				{"shop", "!app", []string{"d"}},
				{"sho", "", nil},
			} {
				selector, err := labels.Parse(test.selector)
				require.NoError(t, err)
				assert.Equal(t, test.want, sortedNames(inf.ListMatching(test.namespace, selector)), "%+v with %+v", test, opts)
			}
			assert.Len(t, inf.ListMatching("", nil), 5)
			assert.Empty(t, inf.ListMatching("", labels.Nothing()))
			for p := range inf.Matching("blog", nil) {
				require.NoError(t, inf.GetStore().Delete(p), "the loop holds no lock")
				break
			}
		}
	}
}

func TestPackedPassesClientGosConsistencyCheck(t *testing.T) {
	defer consistencydetector.SetDataConsistencyDetectionForWatchListEnabledForTest(true)()
	synctest.Test(t, func(t *testing.T) {
		s := &wireServer{Kind: podKind}
		for i := range 20 {
			s.Send(watch.Added, appPod("shop", fmt.Sprint("web-", i), "web"))
		}
		assert.Len(t, synced(t, podsOn(t, s, informer.WatchOptions{Packed: true})).List(), 20)
		assert.Len(t, s.Requests(), 2, "the check, which panics on a difference, made its list")
	})
}

func TestPackedEqualsPlainOnRandomObjectsOfEveryKind(t *testing.T) {
	direct := 0
	for i, kind := range packedtest.Kinds() {
		if !packedtest.Scheme().Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")) { // such as Scale, which cannot be cached
			continue
		}
		t.Run(kind.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &wireServer{Kind: kind, NoStreams: i%2 == 0}
				if compareOnRandomObjects(t, s, int64(i)) {
					direct++
				}
			})
		})
	}
	assert.GreaterOrEqual(t, direct, 30, "the kinds that NewInformer knows")
}

// compareOnRandomObjects checks the informer for controller-runtime, and NewInformer's if it knows the kind.
func compareOnRandomObjects(t *testing.T, s *wireServer, seed int64) (direct bool) {
	var objects []informer.AnyObject
	for i := range int64(6) {
		obj := packedtest.Random(s.Kind, 100*seed+i/2) // in pairs, so that one is stored against the other
		obj.SetNamespace("shop")
		obj.SetName(fmt.Sprint("object-", i))
		objects = append(objects, obj)
	}
	for _, obj := range objects[:3] {
		s.Send(watch.Added, obj)
	}

	example, lw := packedtest.New(s.Kind), s.ListWatch()
	plain := cache.NewSharedIndexInformer(lw, example, 0, nil)
	require.NoError(t, plain.SetTransform(informer.Compact(informer.CompactOptions{})))
	informers := []cache.SharedIndexInformer{plain, informer.Packed(informer.PackedOptions{})(lw, example, 0, nil)}
	if inf, err := informer.NewInformer(kubernetes.NewForConfigOrDie(s.Config()), example, informer.WatchOptions{Packed: true}); err == nil {
		informers, direct = append(informers, inf), true
	}
	var journals []*journal
	for _, inf := range informers {
		journals = append(journals, journalOf(t, inf))
		go inf.RunWithContext(t.Context())
	}
	synctest.Wait()
	for _, obj := range objects[3:] {
		s.Send(watch.Added, obj)
	}
	objects[5].SetName(objects[0].GetName())
	objects[5].SetUID(objects[0].GetUID())
	s.Send(watch.Modified, objects[5])
	s.Send(watch.Deleted, objects[1])
	synctest.Wait()

	for i, inf := range informers {
		require.ElementsMatch(t, plain.GetStore().List(), inf.GetStore().List())
		require.Len(t, inf.GetStore().ListKeys(), 5)
		require.True(t, reflect.DeepEqual(journals[0].calls, journals[i].calls), "the handlers got different objects")
	}
	return direct
}
