// Package encode turns an object into the fields that its author meant to set.
package encode

import (
	"errors"
	"fmt"
	"maps"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Object returns a pruned copy of obj, with its kind filled in, that is safe to
// send as a server-side apply. typer may be nil. A custom resource keeps the nulls
// that may be data, which [DropNulls] must judge first.
func Object(obj runtime.Object, typer runtime.ObjectTyper) (*unstructured.Unstructured, error) {
	return encodeObject(obj, typer, converter{})
}

// WithEmptyStructs is like [Object], but keeps the structs that encode as {}. A
// Create sends them, and a custom resource's definition may fill them with defaults.
func WithEmptyStructs(obj runtime.Object, typer runtime.ObjectTyper) (*unstructured.Unstructured, error) {
	return encodeObject(obj, typer, converter{emptyStructs: true})
}

func encodeObject(obj runtime.Object, typer runtime.ObjectTyper, c converter) (*unstructured.Unstructured, error) {
	gvk, err := kind.Of(obj, typer)
	if err != nil {
		return nil, err
	}
	custom, dataFields := !object.IsBuiltInGroup(gvk.Group), fieldsWithNulls(gvk.GroupKind())
	c.nulls = custom || dataFields != nil
	content, err := c.object(obj)
	if err != nil {
		return nil, err
	}
	if custom {
		maps.DeleteFunc(content, func(_ string, value any) bool { return value == nil })
		DropNulls(content["metadata"], nil)
		// Go's encoding of an ObjectMeta leaves this null in generated manifests, at any depth.
		eachNull(content, nil, nil, func(holder map[string]any, name string) {
			if name == "creationTimestamp" {
				delete(holder, name)
			}
		})
	} else if c.nulls {
		DropNulls(content, nil, dataFields...)
	}
	u := &unstructured.Unstructured{Object: content}
	if metadata, ok := obj.(metav1.Object); ok && metadata.GetUID() != "" {
		dropControllerAnnotations(u)
	}
	u.SetGroupVersionKind(gvk)

	switch gvk.GroupKind() {
	case schema.GroupKind{Kind: "ConfigMap"}:
		emptyNullValues(u.Object, dataFields)
	case schema.GroupKind{Kind: "Secret"}:
		emptyNullValues(u.Object, dataFields)
		err = foldStringData(u.Object)
	case schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}:
		// A controller fills in an aggregated role, whatever its author wrote.
		if u.Object["aggregationRule"] != nil {
			delete(u.Object, "rules")
		}
	default:
		for _, holder := range caBundleHolders(gvk.GroupKind(), u.Object) {
			dropPlaceholderCABundle(holder)
		}
	}
	return u, err
}

// Live returns the content of an object from the server, pruned like Object's,
// so that the two compare. It has no kind, and may share memory with obj.
func Live(obj runtime.Object) (map[string]any, error) {
	if u, ok := obj.(runtime.Unstructured); ok {
		return withoutServerFields(u.UnstructuredContent()), nil
	}
	return converter{nulls: true}.object(obj)
}

// ShallowCopy returns a copy of obj whose name, namespace and UID may be set. Unlike
// DeepCopyObject, it does not panic on the ints that people put into unstructured objects.
func ShallowCopy[T runtime.Object](obj T) T {
	value := reflect.New(reflect.TypeOf(obj).Elem())
	value.Elem().Set(reflect.ValueOf(obj).Elem())
	if u, ok := value.Interface().(runtime.Unstructured); ok {
		u.SetUnstructuredContent(cloneWithMetadata(u.UnstructuredContent()))
	}
	return value.Interface().(T)
}

func cloneWithMetadata(content map[string]any) map[string]any {
	content = maps.Clone(content)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		content["metadata"] = maps.Clone(metadata)
	}
	return content
}

// The fields of an object, and of its metadata, that are not its content.
var (
	serverFields   = []string{"apiVersion", "kind", "status"}
	serverMetadata = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink"}
)

func withoutServerFields(content map[string]any) map[string]any {
	return dropServerFields(cloneWithMetadata(content))
}

func dropServerFields(content map[string]any) map[string]any {
	for _, field := range serverFields {
		delete(content, field)
	}
	metadata, _ := content["metadata"].(map[string]any)
	for _, field := range serverMetadata {
		delete(metadata, field)
	}
	return content
}

// dropControllerAnnotations keeps an object that came from a Get from resetting
// the counters that its controller moves on.
func dropControllerAnnotations(u *unstructured.Unstructured) {
	annotations := u.GetAnnotations()
	if annotations == nil {
		return
	}
	delete(annotations, "deployment.kubernetes.io/revision")
	delete(annotations, "deprecated.daemonset.template.generation")
	delete(annotations, "kubectl.kubernetes.io/last-applied-configuration")
	if len(annotations) == 0 {
		annotations = nil
	}
	u.SetAnnotations(annotations)
}

// StatusValue returns obj's status as it is held in memory, or nil if it has none.
func StatusValue(obj runtime.Object) any {
	if u, ok := obj.(runtime.Unstructured); ok {
		return u.UnstructuredContent()["status"]
	}
	v := reflect.Indirect(reflect.ValueOf(obj))
	if l := layoutOf(v.Type()); l.kind == reflect.Struct && !l.opaque {
		for _, f := range l.fields() {
			if status, err := v.FieldByIndexErr(f.index); f.name == "status" && err == nil && status.CanAddr() {
				return status.Addr().Interface()
			}
		}
		return nil
	}
	content, _ := new(converter).viaJSON(reflect.ValueOf(obj)).(map[string]any)
	return content["status"]
}

// Status returns a copy of the status fields that obj sets, pruned like Object's. It is never nil.
func Status(obj runtime.Object) (map[string]any, error) {
	var c converter
	var converted any
	switch value := StatusValue(obj).(type) {
	case nil, map[string]any:
		converted = c.decoded(value)
	default:
		converted = c.value(reflect.ValueOf(value), layoutOf(reflect.TypeOf(value)))
	}
	status, ok := converted.(map[string]any)
	switch {
	case c.err != nil:
		return nil, c.err
	case converted == nil:
		return map[string]any{}, nil
	case !ok:
		return nil, errors.New("the status does not encode as a JSON object")
	}
	return status, nil
}

// Into returns a new object of like's type, with that content. An unstructured one keeps content itself.
func Into[T runtime.Object](like T, content map[string]any) (T, error) {
	obj := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	if u, ok := runtime.Object(obj).(runtime.Unstructured); ok {
		u.SetUnstructuredContent(content)
		return obj, nil
	}
	// Unlike the unstructured converter, JSON knows every tag that a custom type may use.
	data, err := json.Marshal(content)
	if err != nil {
		return obj, err
	}
	return obj, json.Unmarshal(data, obj)
}

// Convert returns obj as an object of like's Go type: obj itself, if it has that type already.
func Convert[T object.Object](obj object.Object, like T, typer runtime.ObjectTyper) (none T, _ error) {
	if reflect.TypeOf(obj) == reflect.TypeOf(like) {
		return obj.(T), nil
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial {
		return none, fmt.Errorf("the cache holds only the metadata of %T", like)
	}
	gvk, err := kind.Of(like, typer)
	if err != nil {
		return none, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return none, err
	}
	converted, err := Into(like, content)
	if _, ok := any(converted).(runtime.Unstructured); ok && err == nil && converted.GetObjectKind().GroupVersionKind() != gvk {
		converted.GetObjectKind().SetGroupVersionKind(gvk) // only a typed obj lacks it, so content is a copy
	}
	return converted, err
}
