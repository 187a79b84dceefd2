package encode

import (
	"maps"
	"math"
	"math/rand"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

func fingerprintOf(t *testing.T, values ...any) string {
	data := AppendFingerprint(nil, values)
	require.NotNil(t, data)
	return string(data)
}

func TestValuesThatDifferHaveDifferentFingerprints(t *testing.T) {
	type pair struct {
		A, B *int `json:",omitempty"`
	}
	seen := map[string]any{}
	for _, value := range []any{
		nil, true, false, 0, 1, -1, uint(2), 0.5, "", "1", "true", []byte{}, []byte("1"), new(loud("1")), [1]int{3},
		[]string{}, []string{""}, []string{"a", "b"}, []string{"b", "a"}, []string{"ab"}, [][]string{{"a"}, {"b"}}, [][]string{{"a", "b"}, {}},
		map[string]string{}, map[string]string{"a": "b"}, map[string]string{"ab": ""}, map[string]any{"a": nil}, map[int]bool{1: true},
		map[string]any{"a": map[string]any{"b": 1}}, map[string]any{"a": map[string]any{}, "b": 1},
		map[string][]byte{"a": nil, "b": {1}}, map[string][]byte{"a": {1}, "b": nil},
		pair{}, pair{A: new(0)}, pair{B: new(0)}, intstr.FromInt32(80), intstr.FromString("80"),
		corev1.ResourceList{"cpu": resource.MustParse("1")}, corev1.ResourceList{"cpu": resource.MustParse("2")},
		runtime.RawExtension{Object: &corev1.Pod{}}, runtime.RawExtension{Object: &corev1.Secret{}},
	} {
		got := fingerprintOf(t, value)
		assert.NotContains(t, seen, got, "%#v", value)
		seen[got] = value
	}
}

// eachWithoutOneField removes each field in value in turn, calls visit, and puts the field back.
func eachWithoutOneField(value any, visit func()) {
	items, _ := value.([]any)
	for _, item := range items {
		eachWithoutOneField(item, visit)
	}
	fields, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		child := fields[name]
		delete(fields, name)
		visit()
		fields[name] = child
		eachWithoutOneField(child, visit)
	}
}

func TestFingerprintChangesExactlyWhenJSONDoes(t *testing.T) {
	random, differed := rand.New(rand.NewSource(1)), 0
	for gvk := range scheme.Scheme.AllKnownTypes() {
		obj, err := scheme.Scheme.New(gvk)
		require.NoError(t, err)
		if _, ok := obj.(metav1.Object); !ok || gvk.Version != "v1" {
			continue
		}
		fuzzer.FuzzerFor(metafuzzer.Funcs, rand.NewSource(1), scheme.Codecs).NilChance(0.2).Fill(obj)
		content := throughJSON(t, obj)
		both := func() (text, fingerprint string) {
			typed, err := Into(obj, content)
			require.NoError(t, err)
			data, err := json.Marshal(typed)
			require.NoError(t, err)
			return string(data), fingerprintOf(t, typed)
		}
		wholeText, whole := both()
		eachWithoutOneField(content, func() {
			if random.Intn(8) > 0 {
				return
			}
			text, got := both()
			require.Equal(t, text == wholeText, got == whole, "%v\n%s\n%s", gvk, wholeText, text)
			if got != whole {
				differed++
			}
		})
	}
	assert.Greater(t, differed, 100)
}

func TestFingerprintRefusesWhatJSONCannotHold(t *testing.T) {
	cycle := map[string]any{}
	cycle["a"], cycle["b"] = cycle, cycle
	for _, value := range []any{cycle, math.NaN(), func() {}} {
		assert.Nil(t, AppendFingerprint(nil, []any{&holder[any]{Spec: value}}))
	}
}
