// Package manifest turns YAML and JSON text into Kubernetes objects, and says
// on which line it cannot.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The limits hold for all that one Reader reads.
const (
	maxBytes       = 64 << 20
	maxDepth       = 200
	maxAliasValues = 1_000_000
	maxAliasBytes  = 64 << 20
	// maxValues bounds the memory of the objects. A map takes as much as mapWeight scalars.
	maxValues = 10_000_000
	mapWeight = 5
)

// maxSeparators bounds the memory of parsing one document or List item. See separators.
const maxSeparators = 2_000_000

// Reader collects the objects of several inputs. The zero value is ready to use.
type Reader struct {
	Objects []*unstructured.Unstructured

	size   int
	values converter
	seen   map[identity]occurrence

	// The current document.
	file        string
	linesBefore int
}

// Read adds the objects of one input. The file name is for errors, and may be empty.
func (r *Reader) Read(file string, in io.Reader) error {
	r.file = file
	err := r.read(in)
	if err == nil {
		return nil
	}
	if at, ok := errors.AsType[*lineError](err); ok {
		return fmt.Errorf("read %s: %s", r.position(at.line), at.cause)
	}
	if file == "" {
		file = "manifests"
	}
	return fmt.Errorf("read %s: %w", file, err)
}

func (r *Reader) read(in io.Reader) error {
	raw, err := io.ReadAll(io.LimitReader(in, int64(maxBytes-r.size)+1))
	if err != nil {
		return err
	}
	if r.size += len(raw); r.size > maxBytes {
		return fmt.Errorf("the input is over the limit of %d MiB", maxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return err
	}
	// Like kubectl, end the last line too, which shows in a block scalar.
	text = []byte(lineEnds.Replace(string(text)))
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	for doc := range documents(text) {
		if err := r.addDocument(doc); err != nil {
			return err
		}
	}
	return nil
}

// lineEnds also drops the byte order marks that joining files leaves at the start of a line.
var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n\ufeff", "\n", "\r\n", "\n", "\r", "\n", "\n\ufeff", "\n")

func (r *Reader) addDocument(doc document) error {
	if r.linesBefore = doc.linesBefore; len(doc.text) >= largeDocument {
		if err := r.addInParts(doc); !errors.Is(err, errNotSplit) {
			return err
		}
	}
	return r.eachValue(doc, r.add)
}

// eachValue parses doc, and calls visit for each top-level value that is not null.
func (r *Reader) eachValue(doc document, visit func(*yaml.Node, any) error) error {
	r.linesBefore = doc.linesBefore
	roots, err := doc.parse()
	if err != nil {
		return err
	}
	for _, root := range roots {
		value, err := r.values.value(root, 0)
		if err == nil && value != nil {
			err = visit(root, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// position returns the place of a line of the current document.
func (r *Reader) position(line int) position { return position{r.file, r.linesBefore + line} }

type position struct {
	file string
	line int
}

func (p position) String() string {
	if p.file == "" {
		return fmt.Sprintf("line %d", p.line)
	}
	return fmt.Sprintf("%s, line %d", p.file, p.line)
}

// lineError is a fault in the text. Its cause never quotes a value, which may be a Secret's.
type lineError struct {
	line  int
	cause string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.cause) }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Sprintf(format, args...)}
}
