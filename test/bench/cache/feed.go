package main

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// A feed plays the API server for one watch of pods, in its wire format.
type feed struct {
	child   *child
	frames  io.Writer
	version int64
	err     error
}

// withFeed calls use once a packed cache has synced with the n initial pods.
func withFeed(ctx context.Context, n int, initial iter.Seq[*corev1.Pod], use func(f *feed, synced sample) error) error {
	body, pipe := io.Pipe()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
		_, err := io.Copy(flushing{w}, body)
		body.CloseWithError(err)
	}))
	defer server.Close()
	defer pipe.Close()

	dir, err := os.MkdirTemp("", "oarlock-feed-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := controlplane.WriteKubeconfig(&rest.Config{Host: server.URL}, kubeconfig); err != nil {
		return err
	}

	f, listed := &feed{frames: protobuf.LengthDelimitedFramer.NewFrameWriter(pipe)}, make(chan struct{})
	go func() {
		defer close(listed)
		for pod := range initial {
			f.send(watch.Added, pod)
		}
		f.send(watch.Bookmark, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}})
	}()
	c, synced, err := startChild(ctx, packed, kubeconfig, n)
	if err != nil {
		return err
	}
	defer c.stop()
	<-listed
	f.child = c
	return use(f, synced)
}

// send keeps its first error for sample to return.
func (f *feed) send(what watch.EventType, pod *corev1.Pod) {
	if f.err != nil {
		return
	}
	f.version++
	pod.ResourceVersion = fmt.Sprint(f.version)
	var frame []byte
	if frame, f.err = (&metav1.WatchEvent{Type: string(what), Object: runtime.RawExtension{Raw: encode(pod)}}).Marshal(); f.err == nil {
		_, f.err = f.frames.Write(frame)
	}
}

// sample waits until the cache has all that was sent.
func (f *feed) sample(objects int) (sample, error) {
	if f.err != nil {
		return sample{}, f.err
	}
	return f.child.sampleAt(goal{Objects: objects, Version: f.version})
}

type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}
