package wire

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
	"github.com/oarlock-go/oarlock/informer/internal/packed/packedtest"
	"github.com/oarlock-go/oarlock/internal/object"
)

func marshal(t testing.TB, obj any) []byte {
	message, err := obj.(interface{ Marshal() ([]byte, error) }).Marshal()
	require.NoError(t, err)
	return message
}

// enveloped is an object as the server sends it.
func enveloped(t testing.TB, obj runtime.Object, kind string) []byte {
	obj.GetObjectKind().SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
	data, err := runtime.Encode(protobuf.NewSerializer(nil, nil), obj)
	require.NoError(t, err)
	return data
}

// requireKnown fails on a field that the schema would skip, and so not check.
func requireKnown(t *testing.T, s *Schema, message []byte, path ...protowire.Number) {
	for s.opaque == nil && len(message) > 0 {
		f, rest, err := nextField(message)
		require.NoError(t, err)
		if int(f.number) >= len(s.fields) || !s.fields[f.number].known {
			t.Fatalf("the schema lacks field %v", append(path, f.number))
		}
		if nested := s.fields[f.number].nested; nested != nil {
			requireKnown(t, nested, f.value, append(path, f.number)...)
		}
		message = rest
	}
}

func TestSchemaKnowsEveryFieldOfEveryBuiltInKind(t *testing.T) {
	for _, kind := range packedtest.Kinds() {
		t.Run(kind.String(), func(t *testing.T) {
			obj := packedtest.Full(kind)
			s, message := SchemaOf(obj.(Message)), marshal(t, obj)
			require.NoError(t, s.Check(message))
			requireKnown(t, s, message)
		})
	}
}

// FuzzCheck holds Check to its promise, on which the cache relies never to fail a read.
func FuzzCheck(f *testing.F) {
	kinds := packedtest.Kinds()
	for i, kind := range kinds {
		f.Add(uint16(i), marshal(f, packedtest.Random(kind, int64(i))))
	}
	f.Fuzz(func(t *testing.T, kind uint16, message []byte) {
		checkAgainstUnmarshal(t, packedtest.New(kinds[int(kind)%len(kinds)]), message)
	})
}

func checkAgainstUnmarshal(t *testing.T, obj object.Object, message []byte) (accepted bool) {
	message, err := KeepManagers(slices.Clone(message), []string{""})
	if err != nil || SchemaOf(obj.(Message)).Check(message) != nil {
		return false
	}
	require.NoError(t, obj.(Message).Unmarshal(message))
	m, err := ReadMetadata(message)
	require.NoError(t, err)
	require.Equal(t, []string{obj.GetNamespace(), obj.GetName(), string(obj.GetUID()), obj.GetResourceVersion()},
		[]string{string(m.Namespace), string(m.Name), string(m.UID), string(m.ResourceVersion)})
	var decoded metav1.ObjectMeta
	require.NoError(t, decoded.Unmarshal(m.Labels))
	if len(decoded.Labels)+len(obj.GetLabels()) > 0 {
		require.Equal(t, obj.GetLabels(), decoded.Labels)
	}
	return true
}

func TestCheckAcceptsNoDamagedPodThatCannotBeDecoded(t *testing.T) {
	message := marshal(t, packedtest.Random(corev1.SchemeGroupVersion.WithKind("Pod"), 3))
	outcomes := map[bool]int{}
	for at := 0; at < len(message); at += 1 + len(message)/2000 {
		for _, bit := range []byte{0x01, 0x02, 0x08, 0x80} {
			message[at] ^= bit
			outcomes[checkAgainstUnmarshal(t, &corev1.Pod{}, message)]++
			message[at] ^= bit
		}
	}
	assert.Greater(t, outcomes[true], 100, "damage inside a string is no error")
	assert.Greater(t, outcomes[false], 100)
}

func TestCheck(t *testing.T) {
	pod := marshal(t, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}})
	inSpec := func(numbers []protowire.Number, value []byte) []byte {
		for _, number := range slices.Backward(numbers) {
			value = appendField(nil, number, value)
		}
		return appendField(slices.Clone(pod), 2, value)
	}
	for name, test := range map[string]struct {
		message []byte
		wantErr string
	}{
		"a field of a newer server": {inSpec([]protowire.Number{999}, []byte{0xff}), ""},
		"packed numbers":            {inSpec([]protowire.Number{14, 4}, []byte{1, 2, 3}), ""},
		"cut packed numbers":        {inSpec([]protowire.Number{14, 4}, []byte{1, 0x80}), "wrong wire type"},
		"a string for a number":     {inSpec([]protowire.Number{4}, []byte("x")), "wrong wire type"},
		"a bad quantity":            {inSpec([]protowire.Number{32, 2, 1}, []byte("much")), "invalid Quantity"},
		"a second name":             {AppendObjectMeta(slices.Clone(pod), appendField(nil, nameField, []byte("other"))), "metadata twice"},
		"no metadata":               {appendField(nil, 2, nil), "does not start with its metadata"},
		"nothing":                   {nil, "invalid tag"},
	} {
		t.Run(name, func(t *testing.T) {
			err := SchemaOf(&corev1.Pod{}).Check(test.message)
			if test.wantErr == "" {
				assert.NoError(t, err)
				assert.NoError(t, (&corev1.Pod{}).Unmarshal(test.message))
			} else {
				assert.ErrorIs(t, err, ErrMalformed)
				assert.ErrorContains(t, err, test.wantErr)
			}
		})
	}
}

func TestCheckRefusesEndlessNesting(t *testing.T) {
	const notField = 28
	var props []byte
	for range maxNesting {
		props = appendField(nil, notField, props)
	}
	s := schemaBuilder{}.message(reflect.TypeFor[apiextensionsv1.JSONSchemaProps]())
	assert.ErrorContains(t, s.check(props, maxNesting), "nested more than")
}

func TestKeepManagersDoesWhatCompactDoes(t *testing.T) {
	names := []string{"a", "b", strings.Repeat("c", 200), managedfields.Marker}
	subset := func(bits int) (chosen []string) {
		for i, name := range names {
			if bits>>i&1 == 1 {
				chosen = append(chosen, name)
			}
		}
		return chosen
	}
	for present := range 1 << len(names) {
		for keep := range 1 << len(names) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{NodeName: "node"}}
			for _, manager := range subset(present) {
				pod.ManagedFields = append(pod.ManagedFields, metav1.ManagedFieldsEntry{Manager: manager})
			}
			message, err := KeepManagers(marshal(t, pod), subset(keep))
			require.NoError(t, err)
			got := &corev1.Pod{}
			require.NoError(t, got.Unmarshal(message))
			managedfields.Keep(pod, subset(keep))
			require.Equal(t, pod, got)
		}
	}
}

func podList(t testing.TB) (*corev1.PodList, []byte) {
	list := &corev1.PodList{
		ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"},
		Items:    []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}},
	}
	return list, enveloped(t, list, "PodList")
}

func readPods(data []byte) (list corev1.PodList, err error) {
	list.ListMeta, err = ReadList(bytes.NewReader(data), corev1.SchemeGroupVersion.WithKind("PodList"), func(message []byte) error {
		list.Items = append(list.Items, corev1.Pod{})
		return list.Items[len(list.Items)-1].Unmarshal(message)
	})
	return list, err
}

func TestReadListNeverTakesAPartForTheWhole(t *testing.T) {
	want, data := podList(t)
	const trailer = 4 // two empty strings of two bytes each, which are optional
	for size := range len(data) + 1 {
		got, err := readPods(data[:size])
		if missing := len(data) - size; missing > trailer || missing%2 == 1 {
			require.ErrorIs(t, err, ErrMalformed, "cut at %d", size)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, want.ListMeta, got.ListMeta)
		require.Equal(t, want.Items, got.Items)
	}

	_, err := readPods(enveloped(t, &corev1.NodeList{}, "NodeList"))
	assert.ErrorContains(t, err, "not a PodList")
}

// FuzzReadList compares with client-go's decoder, which accepts more.
func FuzzReadList(f *testing.F) {
	_, data := podList(f)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := readPods(data)
		var envelope runtime.Unknown
		if err != nil || envelope.Unmarshal(data[len(magic):]) != nil { // the latter is damage after the list
			return
		}
		var want corev1.PodList
		require.NoError(t, want.Unmarshal(envelope.Raw))
		require.Equal(t, want, got)
	})
}

func FuzzParseEvent(f *testing.F) {
	f.Add(marshal(f, &metav1.WatchEvent{Type: string(watch.Added), Object: runtime.RawExtension{Raw: enveloped(f, &corev1.Pod{}, "Pod")}}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		what, _, message, err := ParseEvent(frame)
		if err != nil {
			require.ErrorIs(t, err, ErrMalformed)
			return
		}
		var event metav1.WatchEvent
		if event.Unmarshal(frame) != nil {
			return // a damaged field that a later one overrides
		}
		require.Equal(t, event.Type, string(what))
		var envelope runtime.Unknown
		if envelope.Unmarshal(event.Object.Raw[len(magic):]) == nil { // it also checks fields that are not needed
			require.Equal(t, string(envelope.Raw), string(message))
		}
	})
}
