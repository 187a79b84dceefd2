package packed

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"reflect"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restfake "k8s.io/client-go/rest/fake"

	"github.com/oarlock-go/oarlock/informer/internal/packed/packedtest"
	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

func mustPack(p *Packer, obj runtime.Object) *entry { return p.Pack(obj).(*entry) }

func TestSecretsShareNothing(t *testing.T) {
	meta := metav1.ObjectMeta{Name: "a", Annotations: map[string]string{"last-applied": strings.Repeat("password ", 50)}}
	ofKind := func(kind string) *unstructured.Unstructured {
		u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind}}
		u.SetAnnotations(meta.Annotations)
		return u
	}
	for name, test := range map[string]struct {
		obj              runtime.Object
		declared, shares bool
	}{
		"typed":                  {obj: &corev1.Secret{ObjectMeta: meta}},
		"unstructured":           {obj: ofKind("Secret")},
		"metadata":               {obj: &metav1.PartialObjectMetadata{ObjectMeta: meta}, declared: true},
		"metadata with its kind": {obj: &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: meta}},
		"typed ConfigMap":        {obj: &corev1.ConfigMap{ObjectMeta: meta}, shares: true},
		"unstructured ConfigMap": {obj: ofKind("ConfigMap"), shares: true},
	} {
		t.Run(name, func(t *testing.T) {
			p := New(test.obj, test.declared)
			first, second := mustPack(p, test.obj), mustPack(p, test.obj)
			message, window := second.message.Expand(nil)
			assert.Equal(t, test.shares, len(window) > len(message), "whether it has a base")
			assert.Equal(t, test.obj, p.decode(second))
			goruntime.KeepAlive(first)
		})
	}
}

// encoded returns a Pod, a PodList or a Status as the server sends it.
func encoded(t testing.TB, obj runtime.Object, asJSON bool) []byte {
	obj = obj.DeepCopyObject()
	obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(reflect.TypeOf(obj).Elem().Name()))
	data, err := runtime.Encode(protobuf.NewSerializer(nil, nil), obj)
	if asJSON {
		data, err = json.Marshal(obj)
	}
	require.NoError(t, err)
	return data
}

func frame(t testing.TB, what watch.EventType, obj runtime.Object, asJSON bool) []byte {
	if asJSON {
		return fmt.Appendf(nil, `{"type":%q,"object":%s}`, what, encoded(t, obj, asJSON))
	}
	data, err := (&metav1.WatchEvent{Type: string(what), Object: runtime.RawExtension{Raw: encoded(t, obj, asJSON)}}).Marshal()
	require.NoError(t, err)
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)
}

func TestBuiltInKindsAreNotDecodedOnTheWayIn(t *testing.T) {
	pod := packedtest.Full(podKind).(*corev1.Pod)
	server := restfake.CreateHTTPClient(func(r *http.Request) (*http.Response, error) {
		body := encoded(t, &corev1.PodList{Items: []corev1.Pod{*pod}}, false)
		if r.URL.Query().Has("watch") {
			body = frame(t, watch.Added, pod, false)
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
	})
	source := Source{Packer: New(pod, false), Client: &restfake.RESTClient{Client: server, NegotiatedSerializer: scheme.Codecs}, Kind: podKind, Resource: "pods"}

	list, err := source.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.IsType(t, &entry{}, reflect.ValueOf(list).Elem().FieldByName("Items").Index(0).Interface())

	w, err := source.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer w.Stop()
	assert.IsType(t, &entry{}, (<-w.ResultChan()).Object)

	message, err := pod.Marshal()
	require.NoError(t, err)
	accepting := testing.AllocsPerRun(10, func() { _, _ = source.accept(watch.Added, bytes.Clone(message)) })
	decoding := testing.AllocsPerRun(10, func() { _ = (&corev1.Pod{}).Unmarshal(message) })
	assert.Less(t, accepting, decoding/4)
}

func liveHeap() int {
	goruntime.GC()
	goruntime.GC() // the second empties every sync.Pool
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryIsFlatUnderChurnAndThenReleased(t *testing.T) {
	const owners, replicas, rounds = 50, 10, 8
	p, entries := New(&corev1.Pod{}, false), make([]*entry, owners*replicas)
	mustPack(p, packedtest.Random(podKind, 0))
	empty := liveHeap()
	var after [rounds]int
	for round := range rounds {
		for owner := range owners {
			pod := packedtest.Random(podKind, int64(round*owners+owner))
			pod.SetOwnerReferences([]metav1.OwnerReference{{UID: types.UID(fmt.Sprint(round, "-", owner))}})
			for replica := range replicas {
				pod.SetName(fmt.Sprint("pod-", replica))
				entries[owner*replicas+replica] = mustPack(p, pod)
			}
		}
		after[round] = liveHeap() - empty
	}
	assert.Less(t, after[rounds-1], after[1]*3/2, "%v", after)

	goruntime.KeepAlive(entries)
	assert.Less(t, liveHeap()-empty, 200_000, "of %d", after[rounds-1])
	goruntime.KeepAlive(p)
}

// FuzzResponse reads its input as a watch and as a list. Whatever gets in must come out again.
func FuzzResponse(f *testing.F) {
	for _, asJSON := range []bool{false, true} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"a": "b"}, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "us"}, {}}}}
		f.Add(encoded(f, &corev1.PodList{Items: []corev1.Pod{*pod}}, asJSON))
		f.Add(append(frame(f, watch.Added, pod, asJSON), frame(f, watch.Bookmark, pod, asJSON)...))
		f.Add(frame(f, watch.Error, &metav1.Status{Code: 410}, asJSON))
	}
	f.Fuzz(func(t *testing.T, response []byte) {
		p := New(&corev1.Pod{}, false, "us")
		source := Source{Packer: p, Kind: podKind}
		if _, err := source.readList(bufio.NewReader(bytes.NewReader(response))); err != nil {
			require.ErrorIs(t, err, wire.ErrMalformed)
		}
		for events := (&eventDecoder{source: source, in: bufio.NewReaderSize(bytes.NewReader(response), 16)}); ; {
			_, obj, err := events.Decode()
			if err != nil {
				return
			}
			if e, ok := obj.(*entry); ok {
				require.Equal(t, e.GetObjectMeta().GetName(), p.decode(e).(*corev1.Pod).Name)
			}
		}
	})
}

func FuzzUnstructured(f *testing.F) {
	f.Add([]byte(`{"kind":"A","metadata":{"name":"a","labels":{"a":1},"ownerReferences":[{"uid":"u"},3]},"spec":[1.0,-1,null,true,"",{},[]]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		obj := &unstructured.Unstructured{}
		if json.Unmarshal(data, &obj.Object) != nil || bytes.Contains(data, []byte("managedFields")) {
			return
		}
		p := New(obj, false)
		require.Equal(t, obj, p.decode(mustPack(p, obj)))
	})
}

func TestIndexFunctionsShareTheirDecodings(t *testing.T) {
	p := New(&corev1.Pod{}, false)
	old, updated := mustPack(p, packedtest.Random(podKind, 1)), mustPack(p, packedtest.Random(podKind, 2))
	const indexes = 100
	decoded := map[any]bool{}
	for range indexes {
		for _, e := range []*entry{old, updated} {
			obj := p.unpackForIndex(e)
			require.Equal(t, e.GetObjectMeta().GetName(), obj.(*corev1.Pod).Name)
			decoded[obj] = true
		}
	}
	// It is 2, but under the race detector a sync.Pool drops one item in four.
	assert.Less(t, len(decoded), 2*indexes*3/4)
}
