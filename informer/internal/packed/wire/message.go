// Package wire reads the API server's protobuf encoding without decoding objects.
//
// A "message" here is the encoding of one object, as its generated Marshal method returns it. Functions
// return slices of their input, and treat that input as untrusted.
package wire

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
)

// ErrMalformed is in the chain of every error about the content of a response. No error quotes an object.
var ErrMalformed = errors.New("malformed response")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{ErrMalformed}, args...)...)
}

type field struct {
	number   protowire.Number
	wireType protowire.Type
	value    []byte // the content, if the field is length-delimited
}

// nextField cuts the first field off a message.
func nextField(message []byte) (f field, rest []byte, err error) {
	// Most fields have a one-byte tag, followed by a one-byte length or number.
	if len(message) >= 2 && message[0]|message[1] < 0x80 && message[0]>>3 != 0 {
		f.number, f.wireType = protowire.Number(message[0]>>3), protowire.Type(message[0]&7)
		switch end := 2 + int(message[1]); {
		case f.wireType == protowire.VarintType:
			return f, message[2:], nil
		case f.wireType == protowire.BytesType && end <= len(message):
			f.value = message[2:end]
			return f, message[end:], nil
		}
	}

	var n int
	if f.number, f.wireType, n = protowire.ConsumeTag(message); n < 0 {
		return f, nil, malformed("a field has an invalid tag")
	}
	switch message = message[n:]; f.wireType {
	case protowire.BytesType:
		f.value, n = protowire.ConsumeBytes(message)
	case protowire.VarintType, protowire.Fixed32Type, protowire.Fixed64Type:
		n = protowire.ConsumeFieldValue(f.number, f.wireType, message)
	default:
		return f, nil, malformed("field %d has wire type %d", f.number, f.wireType)
	}
	if n < 0 {
		return f, nil, malformed("field %d is cut short", f.number)
	}
	return f, message[n:], nil
}

// readFields sets values[n-1] to the content of the last length-delimited field with number n, where that
// pointer is not nil.
func readFields(message []byte, values ...*[]byte) error {
	for len(message) > 0 {
		f, rest, err := nextField(message)
		if err != nil {
			return err
		}
		if i := int(f.number) - 1; i < len(values) && values[i] != nil {
			if f.wireType != protowire.BytesType {
				return wrongType(f)
			}
			*values[i] = f.value
		}
		message = rest
	}
	return nil
}

func wrongType(f field) error {
	return malformed("field %d has the wrong wire type, %d", f.number, f.wireType)
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// Field numbers, from apimachinery's generated.proto.
const (
	metadataField = 1 // of every object and list

	nameField            = 1 // of ObjectMeta, as are the next six
	namespaceField       = 3
	uidField             = 5
	resourceVersionField = 6
	labelsField          = 11
	ownerReferencesField = 13
	managedFieldsField   = 17

	managerField = 1 // of ManagedFieldsEntry
)

// Metadata is the part of an ObjectMeta that a cache needs.
type Metadata struct {
	Namespace, Name, UID, ResourceVersion []byte
	// OwnerUID is that of the first owner reference.
	OwnerUID []byte
	// Labels is the part of the ObjectMeta that holds all labels. ObjectMeta's Unmarshal decodes it.
	Labels []byte
}

// Split returns the ObjectMeta with which a message starts, and the fields that follow it.
func Split(message []byte) (objectMeta, rest []byte, err error) {
	f, rest, err := nextField(message)
	if err == nil && (f.number != metadataField || f.wireType != protowire.BytesType) {
		err = malformed("an object does not start with its metadata")
	}
	return f.value, rest, err
}

// AppendObjectMeta starts a message. It is the inverse of [Split].
func AppendObjectMeta(message, objectMeta []byte) []byte {
	return appendField(message, metadataField, objectMeta)
}

// ReadMetadata reads the metadata with which a message starts.
func ReadMetadata(message []byte) (m Metadata, err error) {
	objectMeta, _, err := Split(message)
	if err != nil {
		return m, err
	}
	var fromFirstLabel []byte
	for len(objectMeta) > 0 {
		f, rest, err := nextField(objectMeta)
		if err != nil {
			return m, err
		}
		switch f.number {
		case nameField:
			m.Name = f.value
		case namespaceField:
			m.Namespace = f.value
		case uidField:
			m.UID = f.value
		case resourceVersionField:
			m.ResourceVersion = f.value
		case labelsField:
			if fromFirstLabel == nil {
				fromFirstLabel = objectMeta
			}
			m.Labels = fromFirstLabel[:len(fromFirstLabel)-len(rest)]
		case ownerReferencesField:
			if m.OwnerUID == nil {
				if err := readFields(f.value, nil, nil, nil, &m.OwnerUID); err != nil {
					return m, err
				}
			}
		}
		objectMeta = rest
	}
	return m, nil
}

// KeepManagers does to a message what [managedfields.Keep] does to an object. It works in place where it
// can, so the message must not be used afterwards.
func KeepManagers(message []byte, managers []string) ([]byte, error) {
	objectMeta, body, err := Split(message)
	if err != nil {
		return nil, err
	}
	kept := objectMeta[:0:len(objectMeta)]
	var keptAny, droppedAny bool
	for len(objectMeta) > 0 {
		f, rest, err := nextField(objectMeta)
		if err != nil {
			return nil, err
		}
		keep := true
		if f.number == managedFieldsField {
			var manager []byte
			if err := readFields(f.value, &manager); err != nil {
				return nil, err
			}
			keep = string(manager) != managedfields.Marker && slices.Contains(managers, string(manager))
			keptAny, droppedAny = keptAny || keep, droppedAny || !keep
		}
		if keep {
			kept = append(kept, objectMeta[:len(objectMeta)-len(rest)]...)
		}
		objectMeta = rest
	}
	if !droppedAny {
		return message, nil
	}
	if keptAny {
		kept = appendField(kept, managedFieldsField, appendField(nil, managerField, []byte(managedfields.Marker)))
	}

	out := message[:0]
	if 1+protowire.SizeBytes(len(kept))+len(body) > len(message) {
		out = nil // the marker is longer than what it replaces, and would overwrite the body
	}
	return append(AppendObjectMeta(out, kept), body...), nil
}
