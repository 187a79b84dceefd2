// Package wire reads the API server's protobuf encoding without decoding objects.
//
// A "message" here is the encoding of one object, as its generated Marshal method returns it. Functions
// return slices of their input, and treat that input as untrusted.
package wire

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed is in the chain of every error about the content of a response. No error quotes an object.
var ErrMalformed = errors.New("malformed response")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{ErrMalformed}, args...)...)
}

// A field is one field of a message.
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
