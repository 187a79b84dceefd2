package encode

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// fieldsWithNulls returns the names of the fields of a built-in kind inside which
// a null is data: those that hold free-form JSON, or the user's own keys.
func fieldsWithNulls(kind schema.GroupKind) []string {
	switch {
	case kind.Group == "" && (kind.Kind == "ConfigMap" || kind.Kind == "Secret"):
		return []string{"data", "binaryData", "stringData"}
	case kind.Group == "apiextensions.k8s.io":
		return []string{"default", "enum", "example"}
	case kind.Group == "apps" && kind.Kind == "ControllerRevision":
		return []string{"data"}
	case kind.Group == "resource.k8s.io":
		return []string{"parameters"}
	}
	return nil
}

// emptyNullValues makes each null value in the named maps an empty string, as a create would store it.
func emptyNullValues(content map[string]any, names []string) {
	for _, name := range names {
		values, _ := content[name].(map[string]any)
		for key, value := range values {
			if value == nil {
				values[key] = ""
			}
		}
	}
}

// eachNull visits the null fields of value, other than those that are null in stored too, or lie inside a field named in except.
func eachNull(value, stored any, except []string, visit func(holder map[string]any, name string)) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			storedChild, ok := fieldset.AsMap(stored)[name]
			if child == nil && (!ok || storedChild != nil) {
				visit(value, name)
			} else if !slices.Contains(except, name) {
				eachNull(child, storedChild, except, visit)
			}
		}
	case []any:
		for i, item := range value {
			var storedItem any
			if storedItems := fieldset.AsList(stored); i < len(storedItems) {
				storedItem = storedItems[i]
			}
			eachNull(item, storedItem, except, visit)
		}
	}
}

// HasNull reports whether value has a null field that is not null in stored too.
func HasNull(value, stored any) (found bool) {
	eachNull(value, stored, nil, func(map[string]any, string) { found = true })
	return found
}

// DropNulls removes the fields that [HasNull] finds, except inside the named ones. Applying a null
// that the server does not store as data would be refused, or would clear another writer's value.
func DropNulls(value, stored any, except ...string) {
	eachNull(value, stored, except, func(holder map[string]any, name string) { delete(holder, name) })
}

// foldStringData moves stringData into data. The server stores only data, so a
// key applied through stringData could never be removed. A value of the wrong
// type is refused here, because the server's refusal would quote it.
func foldStringData(secret map[string]any) error {
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, ok := secret[field].(map[string]any)
		if !ok && secret[field] != nil {
			return fmt.Errorf("%s must be a map", field)
		}
		for key, value := range values {
			text, ok := value.(string)
			if !ok {
				return fmt.Errorf("%s[%q] must be a string: quote it", field, key)
			}
			if field == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return fmt.Errorf("data[%q] must be base64: plain text belongs in stringData", key)
			}
			data[key] = text
		}
		delete(secret, field)
	}
	if len(data) > 0 {
		secret["data"] = data
	}
	return nil
}

// caBundleHolders returns the parts of content that have a field caBundle.
func caBundleHolders(kind schema.GroupKind, content map[string]any) (holders []any) {
	switch kind.String() {
	case "APIService.apiregistration.k8s.io":
		holders = append(holders, content["spec"])
	case "CustomResourceDefinition.apiextensions.k8s.io":
		config, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "conversion", "webhook", "clientConfig")
		holders = append(holders, config)
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range fieldset.AsList(content["webhooks"]) {
			holders = append(holders, fieldset.AsMap(webhook)["clientConfig"])
		}
	}
	return holders
}

// dropPlaceholderCABundle removes a blank caBundle, such as the "Cg==" that kubebuilder
// used to generate. It stands for the one that an injector will write, which applying it would overwrite.
func dropPlaceholderCABundle(holder any) {
	fields, _ := holder.(map[string]any)
	if text, ok := fields["caBundle"].(string); ok {
		if pem, err := base64.StdEncoding.DecodeString(text); err == nil && len(bytes.TrimSpace(pem)) == 0 {
			delete(fields, "caBundle")
		}
	}
}
