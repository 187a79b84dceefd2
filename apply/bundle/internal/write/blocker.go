package write

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
)

// A blocker is a live member of the set that makes the server refuse another
// write: an admission rule, a quota, or the holder of a port or host.

// blockerKind says how to recognise the blockers of one kind.
type blockerKind struct {
	kind schema.GroupKind
	// hints are parts of a refusal that make it worth listing the kind.
	hints []string
	// blocks reports whether live is what the refusal complains of.
	blocks func(live *unstructured.Unstructured, refusal string, desired *unstructured.Unstructured) bool
	// servesTraffic means that deleting it early interrupts a service.
	servesTraffic bool
}

func blockerKinds() []blockerKind {
	admission := func(kind string) schema.GroupKind { return schema.GroupKind{Group: admissionGroup, Kind: kind} }
	webhook := []string{"failed calling webhook", "admission webhook"}
	return []blockerKind{
		{kind: admission("ValidatingWebhookConfiguration"), hints: webhook, blocks: hasRefusingWebhook},
		{kind: admission("MutatingWebhookConfiguration"), hints: webhook, blocks: hasRefusingWebhook},
		{kind: admission("ValidatingAdmissionPolicy"), hints: []string{"ValidatingAdmissionPolicy '"}, blocks: namedAs("ValidatingAdmissionPolicy '%s'")},
		{kind: admission("ValidatingAdmissionPolicyBinding"), hints: []string{"with binding '"}, blocks: namedAs("with binding '%s'")},
		{kind: schema.GroupKind{Kind: "ResourceQuota"}, hints: []string{"exceeded quota: ", "failed quota: "}, blocks: isRefusingQuota},
		{kind: schema.GroupKind{Kind: "Service"}, hints: []string{"is already allocated"}, blocks: holdsAllocation, servesTraffic: true},
		{kind: schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}, hints: []string{"denied the request"}, blocks: isClashingIngress, servesTraffic: true},
	}
}

const admissionGroup = "admissionregistration.k8s.io"

func namedAs(format string) func(*unstructured.Unstructured, string, *unstructured.Unstructured) bool {
	return func(live *unstructured.Unstructured, refusal string, _ *unstructured.Unstructured) bool {
		return strings.Contains(refusal, fmt.Sprintf(format, live.GetName()))
	}
}

func hasRefusingWebhook(live *unstructured.Unstructured, refusal string, _ *unstructured.Unstructured) bool {
	return refusingWebhook(live, refusal) != nil
}

// refusingWebhook returns the webhook of a configuration that the refusal names, or nil.
func refusingWebhook(configuration *unstructured.Unstructured, refusal string) map[string]any {
	for _, webhook := range cluster.MapsAt(configuration.Object, "webhooks") {
		if strings.Contains(refusal, fmt.Sprintf("webhook %q", webhook["name"])) {
			return webhook
		}
	}
	return nil
}

// mayStopRefusing reports whether writing desired over live changes which requests
// it refuses. A webhook that only gets a new address or certificate does not
// count, since those depend on objects that the run has yet to write.
func mayStopRefusing(live, desired *unstructured.Unstructured, refusal string) bool {
	old, next := refusingWebhook(live, refusal), refusingWebhook(desired, refusal)
	return old == nil || next == nil || !reflect.DeepEqual(webhookScope(old), webhookScope(next))
}

// webhookScope returns the fields that decide which requests a webhook can refuse, without their defaults.
func webhookScope(webhook map[string]any) []any {
	scope := []any{webhook["failurePolicy"] == "Ignore", webhook["matchPolicy"] == "Exact", cluster.MapsAt(webhook, "matchConditions")}
	for _, selector := range []string{"namespaceSelector", "objectSelector"} {
		matchLabels, _, _ := unstructured.NestedStringMap(webhook, selector, "matchLabels")
		scope = append(scope, labels.FormatLabels(matchLabels), cluster.MapsAt(webhook, selector, "matchExpressions"))
	}
	for _, rule := range cluster.MapsAt(webhook, "rules") {
		scope = append(scope, rule["apiGroups"], rule["apiVersions"], rule["operations"], rule["resources"], cmp.Or(cluster.StringAt(rule, "scope"), "*"))
	}
	return scope
}

func isRefusingQuota(live *unstructured.Unstructured, refusal string, desired *unstructured.Unstructured) bool {
	named := "quota: " + live.GetName()
	return live.GetNamespace() == desired.GetNamespace() && (strings.Contains(refusal, named+",") || strings.Contains(refusal, named+":"))
}

func holdsAllocation(live *unstructured.Unstructured, _ string, desired *unstructured.Unstructured) bool {
	return desired.GetKind() == "Service" && allocations(live).Intersection(allocations(desired)).Len() > 0
}

// allocations returns the node ports and cluster IPs that a Service holds or asks for.
func allocations(service *unstructured.Unstructured) sets.Set[string] {
	ips, _, _ := unstructured.NestedStringSlice(service.Object, "spec", "clusterIPs")
	held := sets.New(ips...)
	eachAllocation(service, func(holder map[string]any, field string) {
		if value := holder[field]; value != nil && field != "clusterIPs" {
			held.Insert(fmt.Sprint(value))
		}
	})
	return held.Delete("", "None", "0")
}

func eachAllocation(service *unstructured.Unstructured, visit func(holder map[string]any, field string)) {
	spec, _ := service.Object["spec"].(map[string]any)
	for _, field := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
		visit(spec, field)
	}
	for _, port := range cluster.MapsAt(spec, "ports") {
		visit(port, "nodePort")
	}
}

// isClashingIngress relies on a controller's webhook naming the Ingress that already has the host and path.
func isClashingIngress(live *unstructured.Unstructured, refusal string, desired *unstructured.Unstructured) bool {
	words := strings.FieldsFunc(refusal, func(r rune) bool { return strings.ContainsRune(" \n\"',:()", r) })
	return desired.GetKind() == "Ingress" && slices.Contains(words, live.GetNamespace()+"/"+live.GetName())
}
