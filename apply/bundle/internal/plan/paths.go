package plan

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply"
)

// Annotations that name paths of their object. Package bundle documents them.
const (
	initialAnnotation  = "oarlock-go.github.io/initial"
	ifAbsentAnnotation = "oarlock-go.github.io/if-absent"
)

// listedPath matches one path of a list. Commas and spaces separate paths,
// except in brackets, as in ports[port=53,protocol=UDP] or data["a b"].
var listedPath = regexp.MustCompile(`(?:\[(?:"(?:[^"\\]|\\.)*"|[^\]])*\]|[^,\s])+`)

// pathsOf returns the paths that an annotation of desired lists, and those that fromGo gives for the caller's object.
func pathsOf(desired *unstructured.Unstructured, annotation string, given apply.Object, fromGo func(apply.Object) []string) []string {
	paths := listedPath.FindAllString(desired.GetAnnotations()[annotation], -1)
	if fromGo != nil {
		paths = append(paths, fromGo(given)...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
