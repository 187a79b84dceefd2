package packed

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
	"github.com/oarlock-go/oarlock/informer/internal/packed/wire"
)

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

func (unstructuredCodec) encode(buffer []byte, obj apiObject, managers []string) ([]byte, error) {
	content := obj.(*unstructured.Unstructured).Object
	if metadata, _ := content["metadata"].(map[string]any); metadata["managedFields"] != nil {
		content = maps.Clone(content)
		content["metadata"] = maps.Clone(metadata)
		managedfields.Keep(&unstructured.Unstructured{Object: content}, managers)
	}
	message, err := appendHeader(buffer, obj)
	if err != nil {
		return nil, err
	}
	return appendValue(message, content), nil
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
	_, body, err := wire.Split(message)
	if err != nil {
		return err
	}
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
