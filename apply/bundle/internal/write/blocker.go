package write

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
)

// A blocker is a live member of the set that makes the server refuse another
// write: an admission rule, a quota, or the holder of a port or host.

// blockerKind says how to recognise the blockers of one kind.
type blockerKind struct {
	group, kind string
	// refusal matches the refusals that such a blocker causes, and captures the name that they give.
	refusal *regexp.Regexp
	// servesTraffic means that it blocks only its own kind, and that deleting it early interrupts a service.
	servesTraffic bool
}

const admissionGroup, quotaKind = "admissionregistration.k8s.io", "ResourceQuota"

var (
	webhookRefusal = regexp.MustCompile(`(?:failed calling|admission) webhook "([^"]+)"`)
	blockerKinds   = []blockerKind{
		{admissionGroup, "ValidatingWebhookConfiguration", webhookRefusal, false},
		{admissionGroup, "MutatingWebhookConfiguration", webhookRefusal, false},
		{admissionGroup, "ValidatingAdmissionPolicy", regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`), false},
		{admissionGroup, "ValidatingAdmissionPolicyBinding", regexp.MustCompile(`with binding '([^']+)'`), false},
		{"", quotaKind, regexp.MustCompile(`(?:exceeded|failed) quota: ([^,:]+)[,:]`), false},
		{"", "Service", regexp.MustCompile(`is already allocated`), true},
		{"networking.k8s.io", "Ingress", regexp.MustCompile(`denied the request`), true},
	}
)

// suspects returns the identifiers of the blockers of this kind that may have caused the refusal of desired.
func (k blockerKind) suspects(refusal string, desired *unstructured.Unstructured) []string {
	match := k.refusal.FindStringSubmatch(refusal)
	switch {
	case match == nil, k.servesTraffic && desired.GetKind() != k.kind:
		return nil
	case k.kind == "Service":
		return identifiers(desired)
	case k.kind == "Ingress": // A controller's webhook names the Ingress that already has the host and path.
		return strings.FieldsFunc(refusal, func(r rune) bool { return strings.ContainsRune(" \n\"',:()", r) })
	}
	return []string{match[1], desired.GetNamespace() + "/" + match[1]}
}

// identifiers returns what a refusal can know a blocker by.
func identifiers(blocker *unstructured.Unstructured) (ids []string) {
	switch blocker.GetKind() {
	case "Service":
		return sets.List(allocations(blocker))
	case "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration":
		for _, webhook := range cluster.MapsAt(blocker.Object, "webhooks") {
			ids = append(ids, cluster.StringAt(webhook, "name"))
		}
		return ids
	}
	return []string{path.Join(blocker.GetNamespace(), blocker.GetName())}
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

// maySucceed reports whether next may guard a resource in the place of old, which has refused a write to it. If old is a
// webhook that is down, one with another address does not count, since its server may depend on that very write.
func maySucceed(next, old *unstructured.Unstructured, resource, refusal string) bool {
	address := func(webhook map[string]any) string {
		return cluster.StringAt(webhook, "clientConfig", "service", "name") + cluster.StringAt(webhook, "clientConfig", "url")
	}
	return isLikeGuard(next, old) && (old.GetKind() == quotaKind || guards(next, resource, func(webhook map[string]any) bool {
		return strings.Contains(refusal, "failed calling webhook") && address(webhook) != address(refusingWebhook(old, refusal))
	}))
}

// isLikeGuard reports whether both objects configure admission, or are quotas of one namespace.
func isLikeGuard(next, old *unstructured.Unstructured) bool {
	return old.GroupVersionKind().Group == admissionGroup && next.GroupVersionKind().Group == admissionGroup ||
		old.GetKind() == quotaKind && next.GetKind() == quotaKind && next.GetNamespace() == old.GetNamespace()
}

// guards reports whether obj configures admission, and may refuse writes to a resource. It passes over the webhooks that except accepts.
func guards(obj *unstructured.Unstructured, resource string, except func(webhook map[string]any) bool) bool {
	if obj.GroupVersionKind().Group != admissionGroup {
		return false
	}
	rules := cluster.MapsAt(obj.Object, "spec", "matchConstraints", "resourceRules")
	for _, webhook := range cluster.MapsAt(obj.Object, "webhooks") {
		if except == nil || !except(webhook) {
			rules = append(rules, cluster.MapsAt(webhook, "rules")...)
		}
	}
	return strings.HasSuffix(obj.GetKind(), "Binding") || slices.ContainsFunc(rules, func(rule map[string]any) bool {
		resources, _, _ := unstructured.NestedStringSlice(rule, "resources")
		return sets.New(resources...).HasAny(resource, resource+"/*", "*", "*/*")
	})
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
