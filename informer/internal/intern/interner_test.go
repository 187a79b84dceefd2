package intern_test

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/informer/internal/intern"
)

func unique(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))[:32]
}

// decoded returns an object whose strings are its own, as a client would give it.
// podOf returns a pod that has no value in common with those of other templates.
func podOf(name string, template int) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}, Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1)}}
	for i := range 6 {
		pod.Labels[unique(template, "key", i)] = unique(template, "value", i)
		pod.Spec.Containers[0].Args = append(pod.Spec.Containers[0].Args, unique(template, "arg", i))
	}
	return pod
}

// large adds 12 kB of the template's own, so that a cache of some hundreds is worth the largest table.
func large(pod *corev1.Pod, template int) *corev1.Pod {
	pod.Annotations = map[string]string{}
	for i := range 12 {
		pod.Annotations[unique(template, "note", i)] = strings.Repeat(unique(template, i), 32)
	}
	return pod
}

func TestATableThatIsPaidForOutlastsCollections(t *testing.T) {
	var in intern.Interner
	pods := make([]*corev1.Pod, 2000)
	for n := range pods {
		if pods[n] = podOf(fmt.Sprint(n), n%10); n >= len(pods)-10 {
			runtime.GC()
		}
		in.Struct(pods[n])
	}
	assert.Same(t, &pods[len(pods)-11].Spec.Containers[0], &pods[len(pods)-1].Spec.Containers[0])
	runtime.KeepAlive(pods)
}

func TestALargeCacheKeepsItsTableWhenItsFirstObjectsGo(t *testing.T) {
	var in intern.Interner
	add := func(n int) *corev1.Pod {
		pod := large(podOf(fmt.Sprint(n), n/100), n/100)
		in.Struct(pod)
		return pod
	}
	pods := make([]*corev1.Pod, 4000) // they save far more than the ledger follows
	for n := range pods {
		pods[n] = add(n)
	}
	clear(pods[:2000])
	for range 10 {
		runtime.GC()
		runtime.Gosched() // for the cleanups
	}
	assert.Same(t, &pods[3999].Spec.Containers[0], &add(3999).Spec.Containers[0])
	runtime.KeepAlive(pods)
}

func TestASmallCacheHoldsOnlyItsObjects(t *testing.T) {
	in := new(intern.Interner)
	pods := make([]*corev1.Pod, 600)
	for n := range pods {
		pods[n] = podOf(fmt.Sprint(n), n%10)
		in.Struct(pods[n])
	}
	// A table that is kept would always give both pods one container. One that is
	// not kept can outlast a single collection, if a cleanup looks at it meanwhile.
	assert.Eventually(t, func() bool {
		var later [2]*corev1.Pod
		for n := range later {
			runtime.GC()
			later[n] = podOf(fmt.Sprint("later", n), 0)
			in.Struct(later[n])
		}
		return &later[0].Spec.Containers[0] != &later[1].Spec.Containers[0]
	}, 30*time.Second, 10*time.Millisecond)
	assert.Eventually(t, func() bool { runtime.GC(); return in.LedgerSize() == 0 }, 30*time.Second, 10*time.Millisecond)
	runtime.KeepAlive(pods)
}
