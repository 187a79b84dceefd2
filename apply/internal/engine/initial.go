package engine

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

var neverApplied = regexp.MustCompile(`^(apiVersion|kind|metadata|metadata\.name|metadata\.namespace|status(\..*)?)$`)

// initialPath is an entry of Options.Initial.
type initialPath struct {
	fieldset.Path
	text string
}

func (d Desired) parseInitial(texts []string, obj Object) (paths []initialPath, _ error) {
	for _, text := range texts {
		path, err := d.parsePath(text, reflect.TypeOf(obj))
		if err != nil {
			return nil, fmt.Errorf("path %q in Options.Initial: %w", text, err)
		}
		paths = append(paths, initialPath{path, text})
	}
	return paths, nil
}

func (d Desired) parsePath(text string, goType reflect.Type) (fieldset.Path, error) {
	if neverApplied.MatchString(text) {
		return nil, errors.New("kind, name, namespace and status have no owner, so they cannot be initial fields")
	}
	if rest, ok := strings.CutPrefix(text, "stringData"); ok && d.is("Secret") {
		text = "data" + rest
	}
	path, err := fieldset.ParsePath(text)
	if err == nil && path.Get(d.body) == nil && !path.InType(goType) {
		err = errors.New(`the object has no such field (a key with dots is written like data["a.yaml"])`)
	}
	return path, err
}

// checkInitialKeys catches a misspelt map key or item name, which the Go type
// cannot. Such a path protects nothing, so the field that was meant would be
// overwritten on every call. live is nil if the object is absent.
//
// A path that neither object has may also name an optional part, such as a
// sidecar. So it is an error only if the desired object has a similar name in its
// place or, in a Secret's data, where a mistake costs a credential, any other key.
func (d Desired) checkInitialKeys(live map[string]any) error {
	var known []fieldset.Path
	for _, path := range d.initial {
		known = append(known, path.Path)
	}
	for _, path := range d.initial {
		if path.Get(live) != nil {
			continue
		}
		wanted, present := path.Missing(d.body, known)
		for _, name := range present {
			if similar(wanted, name) || d.is("Secret") && path.Root() == "data" && d.body["data"] != nil {
				return fmt.Errorf("path %q in Options.Initial: the object has no %q there, only %q", path.text, wanted, present)
			}
		}
	}
	return nil
}

// keepsInitialValues reports whether live has each initial value that old had.
func (d Desired) keepsInitialValues(old, live State) bool {
	for _, path := range d.initial {
		if value := path.Get(old.Content); value != nil && !reflect.DeepEqual(value, path.Get(live.Content)) {
			return false
		}
	}
	return true
}

// similar reports whether two names differ only in case, by one character, or by a swap of two neighbours.
func similar(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	if a == "" || b == "" {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
}
