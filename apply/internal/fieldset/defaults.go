package fieldset

import (
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// atomicDefaults has the defaults that the server puts inside the atomic values of built-in kinds. There managedFields
// cannot tell a default from a field that the caller has dropped. With one of these values the difference does not matter,
// since the server would put it back. A stable API never changes a default, and one that is missing here costs only an apply.
var atomicDefaults = map[reflect.Type]map[string]any{
	reflect.TypeFor[corev1.ObjectFieldSelector]():           {"apiVersion": "v1"},
	reflect.TypeFor[corev1.ResourceFieldSelector]():         {"divisor": "0"},
	reflect.TypeFor[corev1.ServiceAccountTokenProjection](): {"expirationSeconds": int64(3600)},
	reflect.TypeFor[corev1.PersistentVolumeClaim]():         {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": map[string]any{"phase": "Pending"}},
	reflect.TypeFor[corev1.PersistentVolumeClaimSpec]():     {"volumeMode": "Filesystem"},
	reflect.TypeFor[corev1.PersistentVolumeClaimStatus]():   {"phase": "Pending"},
	reflect.TypeFor[networkingv1.NetworkPolicyPort]():       {"protocol": "TCP"},
	reflect.TypeFor[rbacv1.RoleRef]():                       {"apiGroup": rbacv1.GroupName},
	reflect.TypeFor[rbacv1.Subject]():                       {"apiGroup": rbacv1.GroupName}, // the only kinds that can have it get it
	reflect.TypeFor[admissionv1.RuleWithOperations]():       {"scope": "*"},
}

// defaultsTo reports whether the server is known to store desired as live. t is their Go type, or nil.
func defaultsTo(desired, live any, t reflect.Type) bool {
	wanted, stored := AsMap(desired), AsMap(live)
	switch {
	case t != nil && t.Kind() == reflect.Pointer:
		return defaultsTo(desired, live, t.Elem())
	case t != nil && t.Kind() == reflect.Slice && len(AsList(desired)) > 0:
		return slices.EqualFunc(AsList(desired), AsList(live), func(a, b any) bool { return defaultsTo(a, b, t.Elem()) })
	case t == nil || t.Kind() != reflect.Struct || wanted == nil || stored == nil:
		return reflect.DeepEqual(desired, live)
	}
	defaults := atomicDefaults[t]
	for name, value := range wanted {
		lostInProtobuf := (name == "apiVersion" || name == "kind") && value == defaults[name]
		if _, ok := stored[name]; !ok && !lostInProtobuf {
			return false
		}
	}
	for name, value := range stored {
		want, field := wanted[name], fieldType(t, name)
		if field == nil { // t holds free-form JSON, or is older than the server
			return reflect.DeepEqual(desired, live)
		}
		if defaults[name] != nil && (want == nil || want == "" && field.Kind() == reflect.String) {
			want = defaults[name]
		}
		if !defaultsTo(want, value, field) {
			return false
		}
	}
	return true
}
