package apply

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

var neverApplied = regexp.MustCompile(`^(apiVersion|kind|metadata|metadata\.name|metadata\.namespace|status(\..*)?)$`)

func (r *request[T]) initialPath(text string) (fieldset.Path, error) {
	if neverApplied.MatchString(text) {
		return nil, errors.New("kind, name, namespace and status have no owner, so they cannot be initial fields")
	}
	if rest, ok := strings.CutPrefix(text, "stringData"); ok && r.isSecret() {
		text = "data" + rest
	}
	path, err := fieldset.ParsePath(text)
	if err == nil && !path.Remove(runtime.DeepCopyJSON(r.body)) && !path.InType(reflect.TypeOf(r.desired)) {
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
func (r *request[T]) checkInitialKeys(live map[string]any) error {
	for i, path := range r.initial {
		if path.Get(live) != nil {
			continue
		}
		wanted, present := path.Missing(r.body, r.initial)
		for _, name := range present {
			if similar(wanted, name) || r.isSecret() && path.Root() == "data" && r.body["data"] != nil {
				return fmt.Errorf("path %q in Options.Initial: the object has no %q there, only %q", r.opts.Initial[i], wanted, present)
			}
		}
	}
	return nil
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
