package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/oarlock-go/oarlock/informer/internal/managedfields"
)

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
	// Labels is the part of the ObjectMeta that holds all labels; see [DecodeLabels].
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

// DecodeLabels adds the labels of [Metadata.Labels] to a map.
func DecodeLabels(encoded []byte, into map[string]string) error {
	for len(encoded) > 0 {
		f, rest, err := nextField(encoded)
		if err != nil {
			return err
		}
		if f.number == labelsField {
			var key, value []byte
			if err := readFields(f.value, &key, &value); err != nil {
				return err
			}
			into[string(key)] = string(value)
		}
		encoded = rest
	}
	return nil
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
