package encode

import (
	"bytes"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// caBundleHolders returns the parts of content that have a field caBundle.
func caBundleHolders(kind schema.GroupKind, content map[string]any) (holders []any) {
	switch kind.String() {
	case "APIService.apiregistration.k8s.io":
		holders = append(holders, content["spec"])
	case "CustomResourceDefinition.apiextensions.k8s.io":
		config, _, _ := unstructured.NestedFieldNoCopy(content, "spec", "conversion", "webhook", "clientConfig")
		holders = append(holders, config)
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		webhooks, _ := content["webhooks"].([]any)
		for _, webhook := range webhooks {
			fields, _ := webhook.(map[string]any)
			holders = append(holders, fields["clientConfig"])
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
