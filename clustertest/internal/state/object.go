// Package state compares the objects of one run with those of another. It makes no request.
package state

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/internal/object"
)

// stale replaces an observedGeneration that is behind its object.
const stale = "<stale>"

var (
	timestamp = regexp.MustCompile(`(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?`)
	observed  = regexp.MustCompile(`^status\.(conditions\[[^\]]*\]\.)?observedGeneration$`)
	// These count the states that an object has passed through, and a run with a fault may skip one.
	counter = regexp.MustCompile(`([gG]eneration|deployment\.kubernetes\.io/revision)$`)
)

// Fields has an object's values by their paths. It is nil for an absent object.
type Fields map[string]string

// Flatten returns the fields of obj as ignore leaves them, without the server's records of its writes.
// Conditions and finalizers have no order in it, and a Secret's values are decoded.
func Flatten(obj *unstructured.Unstructured, ignore func(*unstructured.Unstructured)) Fields {
	if obj = obj.DeepCopy(); obj != nil && ignore != nil {
		ignore(obj)
	}
	if obj == nil || len(obj.Object) == 0 {
		return nil
	}
	for _, field := range []string{"resourceVersion", "managedFields", "generation"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	fields := Fields{}
	fields.add("", obj.Object)
	for path, value := range fields {
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil && obj.GetKind() == "Secret" && strings.HasPrefix(path, "data.") {
			fields[path] = string(plain)
		}
	}
	return fields
}

func (f Fields) add(path string, value any) {
	if fields, _ := value.(map[string]any); len(fields) > 0 {
		for key, field := range fields {
			f.add(strings.TrimPrefix(path+"."+object.Escape(key), "."), field)
		}
	} else if items, _ := value.([]any); len(items) > 0 {
		taken := map[string]bool{}
		for i, item := range items {
			key := fmt.Sprint(i)
			if condition, _ := item.(map[string]any); strings.HasSuffix(path, ".conditions") && !taken[fmt.Sprint(condition["type"])] {
				key = fmt.Sprint(condition["type"])
			} else if path == "metadata.finalizers" {
				key = fmt.Sprint(item)
			}
			taken[key] = true
			f.add(path+"["+object.Escape(key)+"]", item)
		}
	} else if value != nil {
		f[path] = fmt.Sprint(value)
	}
}

// Changed returns the paths of the fields that differ, in order.
func Changed(before, after Fields) []string {
	return slices.DeleteFunc(paths(before, after), func(path string) bool {
		old, was := before[path]
		now, is := after[path]
		return was == is && old == now
	})
}

func paths(a, b Fields) []string { return sets.List(sets.KeySet(a).Union(sets.KeySet(b))) }

// Object is an object without what is peculiar to its run.
type Object struct {
	Kind, Name string
	Fields     Fields
}

func (o Object) String() string { return object.Describe(o.Kind, "", o.Name) }

// Name returns a name for an object that is the same in each run. home is the run's namespace.
func Name(home, namespace, name string) string {
	if namespace != "" && namespace != home {
		name = namespace + "/" + name
	}
	return strings.ReplaceAll(name, home, "<namespace>")
}

// Normalize makes the fields of obj comparable across runs.
func Normalize(obj *unstructured.Unstructured, fields Fields, home string) Object {
	o := Object{obj.GetKind(), Name(home, obj.GetNamespace(), obj.GetName()), Fields{}}
	for path, value := range fields {
		if observed.MatchString(path) {
			o.Fields[path] = map[bool]string{true: "<current>", false: stale}[value == fmt.Sprint(obj.GetGeneration())]
		} else if !counter.MatchString(path) {
			o.Fields[Name(home, "", path)] = withoutTimes(Name(home, "", value))
		}
	}
	return o
}

// withoutTimes also hides a time in seconds, on which two clean runs can agree by chance. Its nearness to now tells it from a size.
func withoutTimes(value string) string {
	return unixTime.ReplaceAllStringFunc(timestamp.ReplaceAllString(value, "<time>"), func(digits string) string {
		if seconds, _ := strconv.ParseInt(digits, 10, 64); time.Since(time.Unix(seconds, 0)).Abs() < 24*time.Hour {
			return "<time>"
		}
		return digits
	})
}
