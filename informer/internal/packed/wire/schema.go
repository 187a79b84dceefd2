package wire

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxNesting is the limit of the API server's JSON decoder. Only a CRD's schema nests without a fixed end.
const maxNesting = 10_000

// A Message is a Go type with generated protobuf methods.
type Message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
	Unmarshal([]byte) error
}

// A Schema checks that a message can be decoded, in a fraction of the time that decoding takes.
type Schema struct {
	fields []fieldSchema // by number
	// opaque is set for the few types with an encoding of their own, such as Time and Quantity. They are decoded.
	opaque reflect.Type
}

type fieldSchema struct {
	known    bool
	repeated bool
	wireType protowire.Type
	nested   *Schema // nil unless the field is a message or a map
}

var schemas sync.Map // a *Schema never changes, so all caches of a type share it

// SchemaOf returns the schema of a Go type, which it reads from the struct tags.
func SchemaOf(example Message) *Schema {
	t := reflect.TypeOf(example).Elem()
	s, ok := schemas.Load(t)
	if !ok {
		s, _ = schemas.LoadOrStore(t, schemaBuilder{}.message(t))
	}
	return s.(*Schema)
}

// Check returns nil only if the type's Unmarshal accepts the message, and [ReadMetadata] sees the same
// metadata as it does. As in Unmarshal, fields that the type does not have are skipped.
func (s *Schema) Check(message []byte) error {
	_, body, err := Split(message)
	if err != nil {
		return err
	}
	var again []byte
	if err := readFields(body, &again); err != nil {
		return err
	}
	if again != nil {
		return malformed("an object has its metadata twice")
	}
	return s.check(message, maxNesting)
}

func (s *Schema) check(message []byte, nesting int) error {
	if nesting == 0 {
		return malformed("an object is nested more than %d deep", maxNesting)
	}
	if s.opaque != nil {
		if reflect.New(s.opaque).Interface().(Message).Unmarshal(message) != nil {
			return malformed("an object has an invalid %s", s.opaque.Name())
		}
		return nil
	}
	for len(message) > 0 {
		f, rest, err := nextField(message)
		if err != nil {
			return err
		}
		if message = rest; int(f.number) >= len(s.fields) {
			continue
		}
		switch want := &s.fields[f.number]; {
		case !want.known:
		case want.wireType != f.wireType:
			if !want.repeated || want.wireType != protowire.VarintType || f.wireType != protowire.BytesType || !isVarints(f.value) {
				return wrongType(f)
			}
		case want.nested != nil:
			if err := want.nested.check(f.value, nesting-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// isVarints reports whether b is a list of numbers in protobuf's packed encoding.
func isVarints(b []byte) bool {
	for len(b) > 0 {
		_, n := protowire.ConsumeVarint(b)
		if n < 0 {
			return false
		}
		b = b[n:]
	}
	return true
}

// A schemaBuilder holds the schemas that it has begun, since types may refer to themselves.
type schemaBuilder map[reflect.Type]*Schema

func (b schemaBuilder) message(t reflect.Type) *Schema {
	if s := b[t]; s != nil {
		return s
	}
	s := &Schema{}
	b[t] = s
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			_, tag, _ := strings.Cut(f.Tag.Get("protobuf"), ",")
			tag, _, _ = strings.Cut(tag, ",")
			if number, err := strconv.Atoi(tag); err == nil {
				s.fields = append(s.fields, make([]fieldSchema, max(0, number+1-len(s.fields)))...)
				s.fields[number] = b.field(f.Type)
			}
		}
	}
	if s.fields == nil {
		s.opaque = t
	}
	return s
}

// field goes by the Go type, as the generator does. The wire types in the tags are not always right.
func (b schemaBuilder) field(t reflect.Type) fieldSchema {
	f := fieldSchema{known: true, wireType: protowire.BytesType}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return b.field(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[Message]()):
		f.nested = b.message(t)
	case kind == reflect.String, kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
	case kind == reflect.Slice:
		f = b.field(t.Elem())
		f.repeated = true
	case kind == reflect.Map:
		f.nested = &Schema{fields: []fieldSchema{1: b.field(t.Key()), 2: b.field(t.Elem())}}
	case kind == reflect.Float64:
		f.wireType = protowire.Fixed64Type
	default:
		f.wireType = protowire.VarintType
	}
	return f
}
