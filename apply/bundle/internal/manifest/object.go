package manifest

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type identity struct {
	kind            schema.GroupKind
	namespace, name string
	// skippedAs tells apart the hooks that are not installed. A chart may give one the name of another object.
	skippedAs string
}

type occurrence struct {
	at     position
	fields map[string]any
}

// add takes an object or a list of them. The node only supplies line numbers.
func (r *Reader) add(n *yaml.Node, value any) error {
	fields, ok := value.(map[string]any)
	if !ok {
		if _, ok := value.([]any); ok {
			return errorAt(n.Line, `found an array, not an object: separate objects with "---", or make them the items of a List`)
		}
		return errorAt(n.Line, "found a single value, not an object with apiVersion, kind and metadata")
	}
	obj := &unstructured.Unstructured{Object: fields}
	if isList(obj) {
		return r.addItems(n, obj)
	}
	if isKustomization(obj, r.file) {
		return errorAt(n.Line, "a kustomization is not an object: read the output of kustomize instead")
	}
	if err := checkObject(n, obj); err != nil {
		return err
	}
	id := identity{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName(), ReasonNotToInstall(obj)}
	switch first, seen := r.seen[id]; {
	case seen && reflect.DeepEqual(first.fields, fields):
		return nil
	case seen && id.skippedAs == "":
		return errorAt(n.Line, "%s %q is given twice, first at %s", id.kind.Kind, strings.TrimPrefix(id.namespace+"/"+id.name, "/"), first.at)
	case r.seen == nil:
		r.seen = map[identity]occurrence{}
	}
	r.seen[id] = occurrence{r.position(n.Line), fields}
	r.Objects = append(r.Objects, obj)
	return nil
}

// isList tells a list from a custom resource, such as an AllowList, that has items of its own.
func isList(obj *unstructured.Unstructured) bool {
	value, ok := obj.Object["items"]
	if !ok || !strings.HasSuffix(obj.GetKind(), "List") {
		return false
	}
	if obj.GetKind() == "List" || obj.GetName() == "" {
		return true
	}
	items, _ := value.([]any)
	return slices.ContainsFunc(items, func(item any) bool {
		fields, _ := item.(map[string]any)
		return fields["metadata"] != nil
	})
}

func (r *Reader) addItems(n *yaml.Node, list *unstructured.Unstructured) error {
	n = find(n, "items")
	items, ok := list.Object["items"].([]any)
	if !ok && list.Object["items"] != nil {
		return errorAt(n.Line, "items must be an array")
	}
	for i, item := range items {
		at := n
		if n.Kind == yaml.SequenceNode && i < len(n.Content) {
			at = n.Content[i]
		}
		if err := r.addItem(at, list, item); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) addItem(n *yaml.Node, list *unstructured.Unstructured, item any) error {
	// The server leaves the type out of the items of a typed list.
	if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
		fields["kind"], fields["apiVersion"] = strings.TrimSuffix(list.GetKind(), "List"), list.GetAPIVersion()
	}
	return r.add(n, item)
}

// isKustomization also knows one without a kind, which kustomize accepts, by its file name or its fields.
func isKustomization(obj *unstructured.Unstructured, file string) bool {
	if obj.GetKind() != "" || obj.GetName() != "" {
		return strings.HasPrefix(obj.GetAPIVersion(), "kustomize.config.k8s.io/") || obj.GetKind() == "Kustomization" && obj.GetAPIVersion() == ""
	}
	return strings.EqualFold(strings.TrimSuffix(path.Base(file), path.Ext(file)), "kustomization") ||
		slices.ContainsFunc([]string{"resources", "bases", "components", "patches", "configMapGenerator", "secretGenerator", "helmCharts"},
			func(field string) bool { return obj.Object[field] != nil })
}

func checkObject(n *yaml.Node, obj *unstructured.Unstructured) error {
	for _, path := range [][]string{{"kind"}, {"apiVersion"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
		text, isText := value.(string)
		field, line := strings.Join(path, "."), find(n, path...).Line
		switch {
		case value != nil && !isText:
			return errorAt(line, "%s must be a string: quote it", field)
		case strings.Contains(text, "{{"), strings.Contains(text, "${"):
			return errorAt(line, "%s holds an unrendered template: render it first", field)
		case text == "" && field == "metadata.name" && obj.GetGenerateName() != "":
			return errorAt(n.Line, "missing metadata.name: an object with only a generateName cannot be applied")
		case text == "" && field == "metadata.name" && obj.IsList():
			return errorAt(find(n, "kind").Line, `the kind %q has items and no metadata.name: the kind of a list ends in "List"`, obj.GetKind())
		case text == "" && field != "metadata.namespace":
			return errorAt(n.Line, "missing %s", field)
		}
	}
	if gv, err := schema.ParseGroupVersion(obj.GetAPIVersion()); err != nil || gv.Version == "" {
		return errorAt(find(n, "apiVersion").Line, "apiVersion %q is not a version or group/version", obj.GetAPIVersion())
	}
	for _, field := range []string{"labels", "annotations"} {
		value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", field)
		entries, ok := value.(map[string]any)
		if !ok && value != nil {
			return errorAt(find(n, "metadata", field).Line, "metadata.%s must be a map", field)
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if _, ok := entries[key].(string); !ok && entries[key] != nil {
				return errorAt(find(n, "metadata", field, key).Line, "the value of %q in metadata.%s must be a string: quote it", key, field)
			}
		}
	}
	return nil
}

// find follows path from n as far as it leads.
func find(n *yaml.Node, path ...string) *yaml.Node {
	if len(path) == 0 || n.Kind != yaml.MappingNode {
		return n
	}
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].Value == path[0] {
			return find(pair[1], path[1:]...)
		}
	}
	return n
}
