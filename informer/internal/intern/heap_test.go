// The race detector makes this test take minutes, and it has no concurrency to check.

//go:build !race

package intern_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/informer/internal/intern"
)

func decoded[T any](t *testing.T, from any) *T {
	data, err := json.Marshal(from)
	require.NoError(t, err)
	obj := new(T)
	require.NoError(t, json.Unmarshal(data, obj))
	return obj
}

func TestACacheIsNoLargerWithAnInternerThanWithout(t *testing.T) {
	const noise = 16 << 10
	type store func(key int, pod *corev1.Pod)
	unlike := func(objects int) func(store) {
		return func(put store) {
			for n := range objects {
				put(n, podOf(fmt.Sprint(n), n))
			}
		}
	}
	histories := map[string]func(store){
		"one object": unlike(1), "300 unlike objects": unlike(300), "2,000 unlike objects": unlike(2000),
		"pairs": func(put store) {
			for n := range 1000 {
				put(n, podOf(fmt.Sprint(n), n/2))
			}
		},
		"each updated at once": func(put store) {
			for n := range 2000 {
				put(n/2, podOf(fmt.Sprint(n/2), n/2))
			}
		},
		"each replaced under a new name, over and over": func(put store) {
			for n := range 1000 {
				put(n%100, podOf(fmt.Sprint(n), n%100))
			}
		},
		"pairs, and then one of each": func(put store) {
			for n := range 1500 {
				put(n, large(podOf(fmt.Sprint(n), n/2), n/2))
			}
			for n := range 750 {
				put(2*n, nil)
			}
		},
		"large, and each replaced twice under a new name": func(put store) {
			for n := range 1800 {
				put(n/3, large(podOf(fmt.Sprint(n), n/3), n/3))
			}
		},
		"unlike objects with short strings": func(put store) {
			for n := range 500 {
				pod := podOf(fmt.Sprint(n), n)
				for i := range 40 {
					pod.Labels[unique(n, i)[:5+i%6]] = unique(i, n)[:5+i%4]
					pod.Finalizers = append(pod.Finalizers, unique(n, n, i)[:5+i%8])
				}
				put(n, pod)
			}
		},
		"many replicas, and then few objects": func(put store) {
			for n := range 1500 {
				put(n, podOf(fmt.Sprint(n), n/100))
			}
			for n := range 1490 {
				put(n, nil)
			}
		},
	}
	forms := map[string]func(*testing.T, *intern.Interner, *corev1.Pod) any{
		"typed": func(t *testing.T, in *intern.Interner, pod *corev1.Pod) any {
			obj := decoded[corev1.Pod](t, pod)
			if in != nil {
				in.Struct(obj)
				in.Struct(obj) // as client-go does with a streamed list
			}
			return obj
		},
		"metadata": func(t *testing.T, in *intern.Interner, pod *corev1.Pod) any {
			obj := decoded[metav1.PartialObjectMetadata](t, pod)
			if in != nil {
				in.Struct(obj)
			}
			return obj
		},
		"unstructured": func(t *testing.T, in *intern.Interner, pod *corev1.Pod) any {
			obj := *decoded[map[string]any](t, pod)
			if in != nil {
				return in.Content(obj)
			}
			return obj
		},
	}
	for form, convert := range forms {
		for name, history := range histories {
			t.Run(form+"/"+name, func(t *testing.T) {
				fill := func(in *intern.Interner) map[int]any {
					cache := map[int]any{}
					history(func(key int, pod *corev1.Pod) {
						if cache[key] = nil; pod != nil {
							cache[key] = convert(t, in, pod)
						}
					})
					return cache
				}
				heapOf := func() int64 { runtime.GC(); return liveHeap() } // the second collection empties every sync.Pool
				convert(t, new(intern.Interner), podOf("warms the caches of json and reflect", 0))
				before := heapOf()
				for last := before + 1; before < last; last, before = before, heapOf() { // an earlier Interner goes only after its cleanups
					time.Sleep(10 * time.Millisecond)
				}
				plain := fill(nil)
				without := heapOf() - before
				runtime.KeepAlive(plain)

				in := new(intern.Interner)
				before = heapOf()
				interned := fill(in)
				assert.EventuallyWithT(t, func(t *assert.CollectT) { // cleanups run some time after a collection
					assert.Less(t, heapOf()-before, without+noise)
				}, 30*time.Second, 10*time.Millisecond)
				runtime.KeepAlive(in)
				runtime.KeepAlive(interned)
			})
		}
	}
}
