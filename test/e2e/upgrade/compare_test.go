package upgrade_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// contentOf returns what two installs can have in common: all but the object's identity, history and status.
func contentOf(obj object) object {
	data, _ := json.Marshal(obj)
	text := string(data)
	// A Job and a Namespace repeat these in their labels.
	for _, field := range []string{"name", "uid"} {
		if value, _ := asObject(obj["metadata"])[field].(string); value != "" {
			text = strings.ReplaceAll(text, `"`+value+`"`, `"the `+field+`"`)
		}
	}
	var content object
	_ = json.Unmarshal([]byte(text), &content)
	for _, field := range []string{
		"apiVersion", "kind", "status", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp", "metadata.managedFields",
	} {
		parsePath(field).remove(content)
	}
	metadata := asObject(content["metadata"])
	delete(asObject(metadata["labels"]), partOf)
	delete(asObject(metadata["annotations"]), "deprecated.daemonset.template.generation")
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return reflect.DeepEqual(value, object{}) })
	return content
}

// withoutAllocated hides which address and ports a Service was given, but not whether it has them.
func withoutAllocated(content object) object {
	content = runtime.DeepCopyJSON(content)
	hide := func(parent object, field string) {
		if value, ok := parent[field]; ok && !strings.Contains(fmt.Sprint(value), "None") {
			parent[field] = "allocated"
		}
	}
	spec := asObject(content["spec"])
	for _, field := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		hide(spec, field)
	}
	for _, port := range asList(spec["ports"]) {
		hide(asObject(port), "nodePort")
	}
	return content
}

// differences describes each place at which got is not want.
func differences(at string, got, want any) (found []string) {
	switch gotItems, wantItems := asList(got), asList(want); {
	case reflect.DeepEqual(got, want):
	case asObject(got) != nil && asObject(want) != nil:
		names := maps.Clone(asObject(got))
		maps.Copy(names, asObject(want))
		for _, name := range slices.Sorted(maps.Keys(names)) {
			found = append(found, differences(at+"."+name, orAbsent(asObject(got), name), orAbsent(asObject(want), name))...)
		}
	case len(gotItems) > 0 && len(gotItems) == len(wantItems):
		for i := range gotItems {
			found = append(found, differences(fmt.Sprintf("%s[%d]", at, i), gotItems[i], wantItems[i])...)
		}
	default:
		found = append(found, fmt.Sprintf("%s is %s, want %s", at, show(got), show(want)))
	}
	return found
}

func orAbsent(fields object, name string) any {
	if value, ok := fields[name]; ok {
		return value
	}
	return "(absent)"
}

func show(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}
