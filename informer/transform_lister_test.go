package informer_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/oarlock-go/oarlock/informer"
)

func TestAListerGetsATransformsFailureAndNeverNotFound(t *testing.T) {
	for _, mode := range []string{"plain", "packed", "Packed"} {
		t.Run(mode, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewSimpleClientset(pod("good"), poisoned("bad"))
				pods := client.CoreV1().Pods("shop")
				var inf cache.SharedIndexInformer
				inf, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{Packed: mode == "packed"})
				require.NoError(t, err)
				if mode == "Packed" {
					lw := &cache.ListWatch{WatchFuncWithContext: pods.Watch, ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
						return pods.List(ctx, opts)
					}}
					inf = informer.Packed(informer.PackedOptions{})(cache.ToListWatcherWithWatchListSemantics(lw, client), &corev1.Pod{}, 0, nil)
				}
				errPoison := errors.New("poison")
				require.NoError(t, inf.SetTransform(onPoison(func(any) (any, error) { return nil, errPoison })))
				go inf.RunWithContext(t.Context())
				lister := corelisters.NewPodLister(inf.GetIndexer()).Pods("shop")
				get := func(name string) error {
					synctest.Wait()
					_, err := lister.Get(name)
					return err
				}
				update := func(pod *corev1.Pod) {
					_, err := pods.Update(t.Context(), pod, metav1.UpdateOptions{})
					require.NoError(t, err)
				}
				require.NoError(t, get("good"))
				require.ErrorIs(t, get("bad"), errPoison)
				_, _, err = inf.GetStore().Get(pod("bad"))
				require.ErrorIs(t, err, errPoison)

				update(poisoned("good"))
				require.ErrorIs(t, get("good"), errPoison)
				listed, err := lister.List(labels.Everything())
				require.NoError(t, err)
				require.Equal(t, []string{"shop/good"}, keys(listed))
				assert.Empty(t, listed[0].Spec.Hostname, "a list has the last good version")

				update(pod("bad"))
				assert.NoError(t, get("bad"))
				require.NoError(t, pods.Delete(t.Context(), "good", metav1.DeleteOptions{}))
				assert.True(t, apierrors.IsNotFound(get("good")), "a delete arrives although its transform fails")
			})
		})
	}
}
