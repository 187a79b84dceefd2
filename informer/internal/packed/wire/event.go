package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

// MaxObjectSize is client-go's limit on a watch event. etcd stores objects of up to 1.5 MiB by default.
const MaxObjectSize = 16 << 20

// magic precedes the runtime.Unknown in which the server wraps each object and list.
const magic = "k8s\x00"

// An Event is one event of a watch.
type Event struct {
	Type    watch.EventType
	Kind    schema.GroupVersionKind
	Message []byte
}

// ReadFrameSize reads the length that precedes each event of a watch. Between events, it returns the
// reader's error as it is.
func ReadFrameSize(r io.Reader) (int, error) {
	var prefix [4]byte
	if n, err := io.ReadFull(r, prefix[:]); n == 0 {
		return 0, err
	} else if err != nil {
		return 0, cutShort(err)
	}
	return int(min(binary.BigEndian.Uint32(prefix[:]), MaxObjectSize+1)), nil
}

// ReadFull reads size bytes into buffer, or into a larger one.
func ReadFull(r io.Reader, size int, buffer []byte) ([]byte, error) {
	if size > MaxObjectSize {
		return buffer[:0], malformed("an object is larger than %d MiB", MaxObjectSize>>20)
	}
	buffer = slices.Grow(buffer[:0], size)[:size]
	_, err := io.ReadFull(r, buffer)
	return buffer, cutShort(err)
}

// cutShort keeps an end in the middle of something from being taken for the end of the response.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return malformed("it was cut short")
	}
	return err
}

// ParseEvent parses a frame, which holds a metav1.WatchEvent.
func ParseEvent(frame []byte) (e Event, err error) {
	var eventType, extension, envelope, typeMeta []byte
	if err := readFields(frame, &eventType, &extension); err != nil {
		return e, err
	}
	if e.Type = watch.EventType(eventType); !IsEventType(e.Type) {
		return e, malformed("an event has an unknown type")
	}
	if err := readFields(extension, &envelope); err != nil {
		return e, err
	}
	unknown, ok := bytes.CutPrefix(envelope, []byte(magic))
	if !ok {
		return e, malformed("an event's object is not in protobuf")
	}
	if err := readFields(unknown, &typeMeta, &e.Message); err != nil {
		return e, err
	}
	e.Kind, err = parseKind(typeMeta)
	return e, err
}

// IsEventType reports whether a server may send events of that type.
func IsEventType(t watch.EventType) bool {
	return t == watch.Added || t == watch.Modified || t == watch.Deleted || t == watch.Bookmark || t == watch.Error
}

func parseKind(typeMeta []byte) (schema.GroupVersionKind, error) {
	var apiVersion, kind []byte
	err := readFields(typeMeta, &apiVersion, &kind)
	return schema.FromAPIVersionAndKind(string(apiVersion), string(kind)), err
}
