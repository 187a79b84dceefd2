package enqueue_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// parents has ConfigMaps refer to ConfigMaps, so that one informer plays both parts.
func parents() enqueue.Reference[*corev1.ConfigMap, *corev1.ConfigMap] {
	return enqueue.Reference[*corev1.ConfigMap, *corev1.ConfigMap]{
		Targets: func(c *corev1.ConfigMap) []enqueue.Target { return []enqueue.Target{{Name: c.Data["parent"]}} },
	}
}

func configMap(name, key, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: objectMeta("a/" + name), Data: map[string]string{key: value}}
}

func drain(queue workqueue.TypedInterface[types.NamespacedName]) (names []string) {
	synctest.Wait()
	for queue.Len() > 0 {
		name, _ := queue.Get()
		queue.Done(name)
		names = append(names, name.Name)
	}
	return names
}

func TestReferrersOnAFakeClientset(t *testing.T) {
	for name, startFirst := range map[string]bool{"running informer": true, "informer started later": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewClientset(configMap("child", "parent", "base"), configMap("loner", "k", "v"))
				configMaps := client.CoreV1().ConfigMaps("a")
				factory := informers.NewSharedInformerFactory(client, time.Minute)
				informer := factory.Core().V1().ConfigMaps().Informer()
				queue := workqueue.NewTyped[types.NamespacedName]()
				defer queue.ShutDown()
				if startFirst {
					factory.Start(t.Context().Done())
					synctest.Wait()
				}

				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				synced, err := enqueue.Referrers(ctx, informer, informer, parents(), queue.Add)
				require.NoError(t, err)
				synctest.Wait()
				assert.Equal(t, startFirst, cache.IsDone(synced))
				factory.Start(t.Context().Done())
				require.True(t, cache.WaitFor(ctx, "", synced))
				assert.Equal(t, "references from *v1.ConfigMap to *v1.ConfigMap", synced.Name())
				assert.Equal(t, []string{"child"}, drain(queue), "first seen")

				client.ClearActions()
				_, err = configMaps.Create(ctx, configMap("base", "k", "1"), metav1.CreateOptions{})
				require.NoError(t, err)
				assert.Equal(t, []string{"child"}, drain(queue), "create")

				time.Sleep(3 * time.Minute)
				assert.Empty(t, drain(queue), "resyncs")

				_, err = configMaps.Update(ctx, configMap("base", "k", "2"), metav1.UpdateOptions{})
				require.NoError(t, err)
				assert.Equal(t, []string{"child"}, drain(queue), "update")

				require.NoError(t, configMaps.Delete(ctx, "base", metav1.DeleteOptions{}))
				assert.Equal(t, []string{"child"}, drain(queue), "delete")
				assert.Len(t, client.Actions(), 3, "only the test calls the API")

				cancel()
				_, err = configMaps.Create(t.Context(), configMap("base", "k", "3"), metav1.CreateOptions{})
				require.NoError(t, err)
				assert.Empty(t, drain(queue), "after the context ended")
			})
		})
	}
}

func TestSyncedWaitsForBothInformers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		factory := informers.NewSharedInformerFactory(fake.NewClientset(), 0)
		running := factory.Core().V1().ConfigMaps().Informer()
		factory.Start(t.Context().Done())
		for _, pair := range [][2]enqueue.Source{{running, &source{}}, {&source{}, running}} {
			synced, err := enqueue.Referrers(t.Context(), pair[0], pair[1], parents(), func(types.NamespacedName) {})
			require.NoError(t, err)
			synctest.Wait()
			assert.False(t, cache.IsDone(synced))
		}
	})
}

func TestEndOfContextRemovesTheHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var r rig
		synced, err := enqueue.Referrers(ctx, &r.nodes, &r.groups, plain(), r.add)
		require.NoError(t, err)
		cancel()
		synctest.Wait()

		assert.True(t, r.nodes.removed)
		assert.True(t, r.groups.removed)
		assert.False(t, cache.IsDone(synced))
		r.nodes.OnAdd(newNode("a/n", enqueue.Target{Name: "g"}), false)
		assert.Empty(t, r.woken(), "an event that was already on its way")
	})
}

func TestRefusedHandlerLeavesNoneBehind(t *testing.T) {
	stopped := errors.New("stopped")
	r := rig{nodes: source{refuse: stopped}}
	_, err := enqueue.Referrers(t.Context(), &r.nodes, &r.groups, plain(), r.add)
	require.ErrorIs(t, err, stopped)
	assert.True(t, r.groups.removed)

	r = rig{groups: source{refuse: stopped}}
	_, err = enqueue.Referrers(t.Context(), &r.nodes, &r.groups, plain(), r.add)
	require.EqualError(t, err, "watch references from *enqueue_test.node to *enqueue_test.group: targets: stopped")
	assert.Nil(t, r.nodes.ResourceEventHandler)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	var r rig
	ctx := t.Context()
	ended, cancel := context.WithCancel(ctx)
	cancel()
	refused := func(_ cache.DoneChecker, err error) error { return err }
	for want, err := range map[string]error{
		"referrers' informer is nil": refused(enqueue.Referrers(ctx, nil, &r.groups, plain(), r.add)),
		"targets' informer is nil":   refused(enqueue.Referrers(ctx, &r.nodes, (*source)(nil), plain(), r.add)),
		"no Targets function":        refused(enqueue.Referrers(ctx, &r.nodes, &r.groups, reference{}, r.add)),
		"add function is nil":        refused(enqueue.Referrers(ctx, &r.nodes, &r.groups, plain(), nil)),
		"context canceled":           refused(enqueue.Referrers(ended, &r.nodes, &r.groups, plain(), r.add)),
	} {
		require.ErrorContains(t, err, want)
	}
	assert.Nil(t, r.groups.ResourceEventHandler)
}

func TestMistakesAreLoggedOnceAndDoNotPanic(t *testing.T) {
	var log strings.Builder
	ctx := klog.NewContext(t.Context(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&log))))
	var r rig
	_, err := enqueue.Referrers(ctx, &r.nodes, &r.groups, plain(), r.add)
	require.NoError(t, err)

	r.nodes.OnAdd(newNode("a/scoped", enqueue.Target{Name: "g", Scope: "red"}), false)
	r.nodes.OnAdd(newNode("a/mixed", enqueue.Target{Name: "g", Scope: "red"}, enqueue.Target{Name: "g"}), false)
	for _, odd := range []any{nil, "text", &corev1.Secret{}, (*node)(nil), (*group)(nil)} {
		for _, s := range []*source{&r.nodes, &r.groups} {
			s.OnAdd(odd, false)
			s.OnUpdate(odd, odd)
			s.OnDelete(odd)
			s.OnDelete(cache.DeletedFinalStateUnknown{Key: "not/a/key", Obj: odd})
		}
	}
	r.groups.OnAdd(newGroup("a/g", "", nil), false)

	assert.Equal(t, []string{"a/mixed", "a/mixed"}, r.woken())
	assert.Equal(t, 1, strings.Count(log.String(), "Reference.Scope is nil"))
	assert.Equal(t, 1, strings.Count(log.String(), "delivered a *v1.Secret, but the Reference declares *enqueue_test.group"))
}
