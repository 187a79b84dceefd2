package packed

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
	"github.com/oarlock-go/oarlock/internal/object"
)

// A codec encodes objects as messages that start with an ObjectMeta in protobuf. What follows is its own.
type codec interface {
	// encode writes to an empty buffer, and keeps the managedFields of only the given managers. It does not
	// change obj. It fails unless decode is sure to succeed.
	encode(buffer []byte, obj object.Object, managers []string) ([]byte, error)
	// decode fills an empty object, which then shares no memory with the message.
	decode(message []byte, into runtime.Object) error
}

func codecFor(example runtime.Object) codec {
	switch example := example.(type) {
	case *unstructured.Unstructured:
		return unstructuredCodec{}
	case *metav1.PartialObjectMetadata:
		return protobufCodec{wire.SchemaOf(example)}
	case wire.Message:
		// A custom type has these methods too, but they are those of its embedded ObjectMeta.
		if object.IsBuiltInType(reflect.TypeOf(example)) {
			return protobufCodec{wire.SchemaOf(example)}
		}
	}
	return jsonCodec{}
}

// protobufCodec is for the built-in kinds. Its messages are the API server's.
type protobufCodec struct{ schema *wire.Schema }

func (c protobufCodec) encode(buffer []byte, obj object.Object, managers []string) ([]byte, error) {
	generated := obj.(wire.Message)
	size := generated.Size()
	buffer = slices.Grow(buffer, size)[:size]
	if _, err := generated.MarshalToSizedBuffer(buffer); err != nil {
		return nil, err
	}
	return c.admit(buffer, managers)
}

// admit prepares a message for the cache, in place.
func (c protobufCodec) admit(message []byte, managers []string) ([]byte, error) {
	message, err := wire.KeepManagers(message, managers)
	if err != nil {
		return nil, err
	}
	return message, c.schema.Check(message)
}

func (protobufCodec) decode(message []byte, into runtime.Object) error {
	return into.(wire.Message).Unmarshal(message)
}

// jsonCodec is for the Go types of custom resources.
type jsonCodec struct{}

func (c jsonCodec) encode(buffer []byte, obj object.Object, managers []string) ([]byte, error) {
	if len(obj.GetManagedFields()) > 0 {
		obj = obj.DeepCopyObject().(object.Object)
		managedfields.Keep(obj, managers)
	}
	body, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	message := append(appendHeader(buffer, obj), body...)

	// A type may have fields that JSON skips, or methods that encode and decode differently.
	decoded := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(runtime.Object)
	if err := c.decode(message, decoded); err != nil {
		return nil, err
	}
	if !reflect.DeepEqual(obj, decoded) && !semanticallyEqual(obj, decoded) {
		return nil, errors.New("the object changes when it is encoded")
	}
	return message, nil
}

func (jsonCodec) decode(message []byte, into runtime.Object) error {
	_, body, _ := wire.Split(message) // appendHeader wrote it
	return json.Unmarshal(body, into)
}

// semanticallyEqual takes "0.5" for "500m". It does not take an empty list or map for none, which may mean the opposite.
func semanticallyEqual(a, b runtime.Object) (equal bool) {
	defer func() { _ = recover() }() // it panics on an unexported field
	return equality.Semantic.DeepEqualWithNilDifferentFromEmpty(a, b)
}

// appendHeader starts a message with the metadata that [wire.ReadMetadata] reads. The body repeats it,
// which compresses to a few bytes.
func appendHeader(buffer []byte, obj metav1.Object) []byte {
	header := metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
		ResourceVersion: obj.GetResourceVersion(), Labels: obj.GetLabels(),
	}
	if owners := obj.GetOwnerReferences(); len(owners) > 0 {
		header.OwnerReferences = []metav1.OwnerReference{{UID: owners[0].UID}}
	}
	objectMeta, _ := header.Marshal() // strings cannot fail
	return wire.AppendObjectMeta(buffer, objectMeta)
}

// unstructuredCodec has a binary form for JSON values. It decodes several times faster than JSON, and does
// not turn the float 1.0 into an integer. A value is one of the tags below, followed by its content.
type unstructuredCodec struct{}

const (
	tagNull byte = iota
	tagFalse
	tagTrue
	tagInt    // a varint
	tagFloat  // eight bytes
	tagString // a length, and the bytes
	tagList   // a count, and the values
	tagMap    // a count, and each key as an untagged string before its value, in order of keys
	tagNilList
	tagNilMap
)

func (unstructuredCodec) encode(buffer []byte, obj object.Object, managers []string) ([]byte, error) {
	content := obj.(*unstructured.Unstructured).Object
	if metadata, _ := content["metadata"].(map[string]any); metadata["managedFields"] != nil {
		content = maps.Clone(content)
		content["metadata"] = maps.Clone(metadata)
		managedfields.Keep(&unstructured.Unstructured{Object: content}, managers)
	}
	return appendValue(appendHeader(buffer, obj), content), nil
}

func appendValue(b []byte, value any) []byte {
	switch v := value.(type) {
	case nil:
		return append(b, tagNull)
	case bool:
		if v {
			return append(b, tagTrue)
		}
		return append(b, tagFalse)
	case int64:
		return binary.AppendVarint(append(b, tagInt), v)
	case float64:
		return binary.LittleEndian.AppendUint64(append(b, tagFloat), math.Float64bits(v))
	case string:
		return appendString(append(b, tagString), v)
	case []any:
		if v == nil {
			return append(b, tagNilList)
		}
		b = binary.AppendUvarint(append(b, tagList), uint64(len(v)))
		for _, item := range v {
			b = appendValue(b, item)
		}
		return b
	case map[string]any:
		if v == nil {
			return append(b, tagNilMap)
		}
		b = binary.AppendUvarint(append(b, tagMap), uint64(len(v)))
		keys := slices.AppendSeq(make([]string, 0, len(v)), maps.Keys(v))
		slices.Sort(keys)
		for _, key := range keys {
			b = appendValue(appendString(b, key), v[key])
		}
		return b
	}
	return appendValue(b, asJSON(value))
}

// asJSON converts what a transform may have stored, such as an int or a []string, to what the server would
// return for it. It cannot be cached as it is, because DeepCopy panics on it. What JSON cannot hold is null.
func asJSON(value any) (converted any) {
	if encoded, err := json.Marshal(value); err != nil || json.Unmarshal(encoded, &converted) != nil {
		return nil
	}
	return converted
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func (unstructuredCodec) decode(message []byte, into runtime.Object) error {
	_, body, _ := wire.Split(message) // appendHeader wrote it
	into.(*unstructured.Unstructured).Object = (&valueReader{body}).value().(map[string]any)
	return nil
}

// A valueReader reads what appendValue wrote, and so checks nothing.
type valueReader struct{ rest []byte }

func (r *valueReader) value() any {
	switch r.take(1)[0] {
	case tagFalse:
		return false
	case tagTrue:
		return true
	case tagInt:
		v, n := binary.Varint(r.rest)
		r.take(n)
		return v
	case tagFloat:
		return math.Float64frombits(binary.LittleEndian.Uint64(r.take(8)))
	case tagString:
		return string(r.take(r.count()))
	case tagList:
		list := make([]any, r.count())
		for i := range list {
			list[i] = r.value()
		}
		return list
	case tagMap:
		n := r.count()
		fields := make(map[string]any, n)
		for range n {
			key := string(r.take(r.count()))
			fields[key] = r.value()
		}
		return fields
	case tagNilList:
		return []any(nil)
	case tagNilMap:
		return map[string]any(nil)
	}
	return nil
}

func (r *valueReader) count() int {
	v, n := binary.Uvarint(r.rest)
	r.take(n)
	return int(v)
}

func (r *valueReader) take(n int) (b []byte) {
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}
