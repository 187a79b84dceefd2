package wire

import (
	"bufio"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	typeMetaField = 1 // of runtime.Unknown, as is the next
	rawField      = 2

	itemsField = 2 // of every list
)

// ReadList reads a list of the given kind, such as PodList, and holds only one item in memory at a time.
// The function may change the item's message, and must not keep it.
func ReadList(body io.Reader, kind schema.GroupVersionKind, item func(message []byte) error) (meta metav1.ListMeta, err error) {
	r := &listReader{in: bufio.NewReader(body)}
	if prefix, err := r.read(len(magic)); err != nil {
		return meta, err
	} else if string(prefix) != magic {
		return meta, malformed("a list is not in protobuf")
	}

	typeMeta, err := r.field(typeMetaField)
	if err != nil {
		return meta, err
	}
	if got, err := parseKind(typeMeta); err != nil || got != kind {
		return meta, malformed("it is not a %s", kind.Kind)
	}

	size, err := r.header(rawField)
	if err != nil {
		return meta, err
	}
	end := r.offset + size
	listMeta, err := r.field(metadataField)
	if err != nil {
		return meta, err
	}
	if meta.Unmarshal(listMeta) != nil {
		return meta, malformed("a list has invalid metadata")
	}
	for r.offset < end {
		message, err := r.field(itemsField)
		if err != nil {
			return meta, err
		}
		if err := item(message); err != nil {
			return meta, err
		}
	}
	if r.offset > end {
		return meta, malformed("an item is longer than its list")
	}

	// Reading to the end verifies a gzip checksum, and frees the connection for reuse.
	trailer, err := io.ReadAll(io.LimitReader(r.in, MaxObjectSize))
	if err != nil {
		return meta, cutShort(err)
	}
	var kindAgain, listAgain []byte
	if readFields(trailer, &kindAgain, &listAgain) != nil || kindAgain != nil || listAgain != nil {
		return meta, malformed("a list does not end as it should")
	}
	return meta, nil
}

// A listReader reads length-delimited fields, in the order in which the server writes them.
type listReader struct {
	in     *bufio.Reader
	offset uint64
	buffer []byte
}

// header reads the tag and the length of the next field, which must have the given number.
func (r *listReader) header(want protowire.Number) (size uint64, err error) {
	const longest = 1 + 10
	ahead, readErr := r.in.Peek(longest)
	if len(ahead) > 0 && uint64(ahead[0]) != protowire.EncodeTag(want, protowire.BytesType) {
		return 0, malformed("a list has an unexpected field")
	}
	size, n := protowire.ConsumeVarint(ahead[min(1, len(ahead)):])
	switch {
	case n < 0 && readErr != nil:
		return 0, cutShort(readErr)
	case n < 0 || size > 1<<40:
		return 0, malformed("a list has an invalid length")
	}
	_, err = r.read(1 + n)
	return size, err
}

func (r *listReader) field(want protowire.Number) ([]byte, error) {
	size, err := r.header(want)
	if err != nil {
		return nil, err
	}
	return r.read(int(min(size, MaxObjectSize+1)))
}

// read returns bytes that are valid until the next call.
func (r *listReader) read(size int) (_ []byte, err error) {
	r.offset += uint64(size)
	r.buffer, err = ReadFull(r.in, size, r.buffer)
	return r.buffer, err
}
