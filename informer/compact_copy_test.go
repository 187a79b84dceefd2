package informer_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/oarlock-go/oarlock/informer"
)

// setAll sets every exported string, number and boolean under v from n, writing through the pointers, slices
// and maps that are there. It makes those that are missing, but does not nest a type in itself.
func setAll(v reflect.Value, n int, outer ...reflect.Type) {
	t := v.Type()
	switch {
	case !v.CanSet():
	case t.Kind() == reflect.Struct:
		if !slices.Contains(outer, t) {
			for i := range t.NumField() {
				setAll(v.Field(i), n, append(outer, t)...)
			}
		}
	case t.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(t.Elem()))
		}
		setAll(v.Elem(), n, outer...)
	case t.Kind() == reflect.Slice:
		if v.IsNil() {
			v.Set(reflect.MakeSlice(t, 1, 1))
		}
		setAll(v.Index(0), n, outer...)
	case t.Kind() == reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(t))
		}
		key, elem := reflect.Zero(t.Key()), reflect.New(t.Elem()).Elem()
		if old := v.MapIndex(key); old.IsValid() {
			elem.Set(old)
		}
		setAll(elem, n, outer...)
		v.SetMapIndex(key, elem)
	case t.Kind() == reflect.String:
		v.SetString(strings.Repeat("x", n))
	case t.Kind() == reflect.Bool:
		v.SetBool(n%2 == 1)
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.CanFloat():
		v.SetFloat(float64(n))
	}
}

func assertChangingACopyLeavesOthersAlone(t *testing.T, typ reflect.Type) {
	t.Helper()
	build := func() object {
		v := reflect.New(typ)
		setAll(v.Elem(), 1)
		obj := v.Interface().(object)
		obj.SetManagedFields(nil)
		return obj
	}
	compact := informer.Compact(informer.CompactOptions{})
	one, other := apply(t, compact, build()), apply(t, compact, build())
	setAll(reflect.ValueOf(one.DeepCopyObject()).Elem(), 2)
	assert.Equal(t, build(), other, typ)
	assert.Equal(t, build(), apply(t, compact, build()), "%v that arrives later", typ)
}

func TestChangingACopyLeavesOtherObjectsAloneForEveryBuiltInType(t *testing.T) {
	all := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme, apiextensionsv1beta1.AddToScheme, apiregistrationv1.AddToScheme)
	require.NoError(t, builder.AddToScheme(all))
	types, tested := all.AllKnownTypes(), 0
	for _, kind := range slices.SortedFunc(maps.Keys(types), func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) }) {
		if reflect.PointerTo(types[kind]).Implements(reflect.TypeFor[object]()) {
			assertChangingACopyLeavesOthersAlone(t, types[kind])
			tested++
		}
	}
	assert.Greater(t, tested, 100)
}

// outdated has the DeepCopy methods that were generated before Hosts and Backup were added.
type outdated struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	Hosts  []string
	Backup struct{ Schedule *string }
}

func (o *outdated) DeepCopyInto(out *outdated) {
	*out = *o
	o.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
}

func (o *outdated) DeepCopyObject() runtime.Object {
	out := &outdated{}
	o.DeepCopyInto(out)
	return out
}

func TestChangingACopyLeavesOtherObjectsAloneWhenDeepCopyIsOutdated(t *testing.T) {
	assertChangingACopyLeavesOthersAlone(t, reflect.TypeFor[outdated]())
}

func TestUpdatingACachedObjectKeepsOtherManagers(t *testing.T) {
	client := fake.NewClientset()
	pods := client.CoreV1().Pods("shop")
	live, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"a": "1"}}},
		metav1.CreateOptions{FieldManager: "theirs"})
	require.NoError(t, err)
	live.Labels["b"] = "2"
	_, err = pods.Update(t.Context(), live, metav1.UpdateOptions{FieldManager: "ours"})
	require.NoError(t, err)
	inf, err := informer.NewInformer(client, &corev1.Pod{}, informer.WatchOptions{
		Transform: informer.Compact(informer.CompactOptions{KeepManagers: []string{"ours"}})})
	require.NoError(t, err)

	changed := synced(t, inf).List()[0].DeepCopy()
	changed.Finalizers = []string{"example.com/cleanup"}
	updated, err := pods.Update(t.Context(), changed, metav1.UpdateOptions{FieldManager: "ours"})
	require.NoError(t, err)

	var managers []string
	for _, entry := range updated.ManagedFields {
		managers = append(managers, entry.Manager)
	}
	assert.ElementsMatch(t, []string{"ours", "theirs"}, managers)
}
