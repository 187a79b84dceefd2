package plan_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
)

const (
	configMap  = "apiVersion: v1, kind: ConfigMap, "
	deployment = "apiVersion: apps/v1, kind: Deployment, "
	service    = "apiVersion: v1, kind: Service, "
)

func parse(t *testing.T, fields string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{metadata: {name: app}, "+fields+"}"), &u.Object))
	return u
}

func desired(t *testing.T, fields string, initial ...string) plan.Desired {
	u := parse(t, fields)
	d, err := plan.NewDesired(u, u, nil, initial, nil)
	require.NoError(t, err)
	return d
}

// live returns an object from a real server. ours is the manager's entry of managedFields, if it is not empty.
func live(t *testing.T, fields, ours string) *plan.Live {
	u := parse(t, fields)
	u.SetUID("u")
	u.SetResourceVersion("7")
	if ours != "" {
		u.SetManagedFields([]metav1.ManagedFieldsEntry{{
			Manager: "ours", Operation: metav1.ManagedFieldsOperationApply, APIVersion: u.GetAPIVersion(), FieldsV1: metav1.NewFieldsV1(ours),
		}})
	}
	l, err := plan.NewLive(u, ownership.Manager{Name: "ours"})
	require.NoError(t, err)
	return l
}

func TestWhetherAWriteIsNeeded(t *testing.T) {
	const a, ab = `{"f:data":{"f:a":{}}}`, `{"f:data":{"f:a":{},"f:b":{}}}`
	for name, tc := range map[string]struct {
		live, ours string
		initial    []string
		satisfied  bool
	}{
		"as desired":                     {live: "data: {a: x}", ours: a, satisfied: true},
		"another writer has added a key": {live: "data: {a: x, b: z}", ours: a, satisfied: true},
		"drift":                          {live: "data: {a: z}", ours: a},
		"a key that we have dropped":     {live: "data: {a: x, b: z}", ours: ab},
		"equal, but not yet ours":        {live: "data: {a: x}"},
		"an initial value differs":       {live: "data: {a: z}", ours: a, initial: []string{"data.a"}, satisfied: true},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, tc.satisfied, desired(t, configMap+"data: {a: x}", tc.initial...).SatisfiedBy(live(t, configMap+tc.live, tc.ours)))
		})
	}
}

func TestDefaultsInsideAnAtomicValue(t *testing.T) {
	const ours = `{"f:spec":{"f:ingress":{}}}`
	policy := func(apiVersion, ports string) string {
		return "apiVersion: " + apiVersion + ", kind: NetworkPolicy, spec: {ingress: [{ports: [" + ports + "]}]}"
	}
	const builtIn, bare, defaulted = "networking.k8s.io/v1", "{port: 80}", "{port: 80, protocol: TCP}"
	for name, tc := range map[string]struct {
		desired, live, ours string
		satisfied           bool
	}{
		"the default":               {bare, defaulted, ours, true},
		"another value was dropped": {bare, "{port: 80, protocol: UDP}", ours, false},
		"another field was dropped": {bare, "{port: 80, protocol: TCP, endPort: 90}", ours, false},
		"an unknown field":          {bare, "{port: 80, protocol: TCP, later: x}", ours, false},
		"an item was dropped":       {bare, defaulted + ", {port: 81, protocol: TCP}", ours, false},
		"a field is added":          {"{port: 80, endPort: 90}", defaulted, ours, false},
		"an empty value":            {`{port: 80, protocol: ""}`, defaulted, ours, false},
		"drift":                     {bare, "{port: 81, protocol: TCP}", ours, false},
		"it is no longer ours":      {bare, defaulted, `{"f:spec":{"f:egress":{}}}`, false},
	} {
		assert.Equal(t, tc.satisfied, desired(t, policy(builtIn, tc.desired)).SatisfiedBy(live(t, policy(builtIn, tc.live), tc.ours)), name)
	}

	onFake := live(t, policy(builtIn, defaulted), ours)
	onFake.Object.SetUID("")
	assert.False(t, desired(t, policy(builtIn, bare)).SatisfiedBy(onFake), "a fake would not put the default back")

	// Programs add their types to client-go's scheme, and those may embed built-in ones.
	scheme.Scheme.AddKnownTypes(schema.GroupVersion{Group: "x.io", Version: "v1"}, &networkingv1.NetworkPolicy{})
	assert.False(t, desired(t, policy("x.io/v1", bare)).SatisfiedBy(live(t, policy("x.io/v1", defaulted), ours)), "a custom resource has its own defaults")
}

func TestWhichRequestAnUpdateTakes(t *testing.T) {
	const rolling = deployment + "spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}"
	for name, tc := range map[string]struct {
		desired, live, ours string
		unseen              bool
		want                plan.Method
	}{
		"a changed value":              {configMap + "data: {a: x}", configMap + "data: {a: z}", `{"f:data":{"f:a":{}}}`, false, plan.Apply},
		"a dry run after an adoption":  {configMap + "data: {a: x}", configMap + "data: {a: z}", `{"f:data":{"f:a":{}}}`, true, plan.Predict},
		"a default that must go":       {deployment + "spec: {strategy: {type: Recreate}}", rolling, `{"f:spec":{}}`, false, plan.Patch},
		"a map that is to stay, empty": {"apiVersion: x.io/v1, kind: X, spec: {}", "apiVersion: x.io/v1, kind: X, spec: {a: x}", `{"f:spec":{"f:a":{}}}`, false, plan.Patch},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := desired(t, tc.desired).Plan(live(t, tc.live, tc.ours))
			require.NoError(t, err)
			p.Unseen = tc.unseen
			assert.Equal(t, tc.want, p.Method())
		})
	}
}

func TestAChangeThatTheServerWouldIgnoreIsRefused(t *testing.T) {
	_, err := desired(t, service+"spec: {type: ClusterIP}").Plan(live(t, service+"spec: {clusterIP: None}", `{"f:spec":{"f:clusterIP":{}}}`))
	assert.ErrorIs(t, err, refusal.ErrImmutable)
}

func TestWhatFollowsARefusal(t *testing.T) {
	invalid := func(path string) error {
		return apierrors.NewInvalid(schema.GroupKind{}, "app", field.ErrorList{field.Invalid(field.NewPath(path), "x", "no")})
	}
	repeatedKey := errors.New("failed to create typed patch object: .env: duplicate entries for key [name=A]")
	const tracked = `{"f:data":{"f:a":{}}}`
	for name, tc := range map[string]struct {
		ours    string
		earlier func(*plan.Plan)
		err     error
		want    plan.Remedy
	}{
		"an outage":                     {tracked, nil, apierrors.NewServiceUnavailable("down"), plan.GiveUp},
		"a replaced object":             {tracked, nil, invalid("metadata.uid"), plan.GiveUp},
		"an invalid merge":              {tracked, nil, invalid("data"), plan.Repair},
		"an invalid repair":             {tracked, func(p *plan.Plan) { p.Repair(nil) }, invalid("data"), plan.GiveUp},
		"a repeated key":                {tracked, nil, repeatedKey, plan.UsePatch},
		"a repeated key in a patch":     {tracked, (*plan.Plan).UsePatch, repeatedKey, plan.GiveUp},
		"no managedFields":              {"", nil, invalid("data"), plan.TrackFields},
		"a server that tracks no field": {"", func(p *plan.Plan) { p.Tracked = true }, invalid("data"), plan.Repair},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := desired(t, configMap+"data: {a: x}").Plan(live(t, configMap+"data: {a: z}", tc.ours))
			require.NoError(t, err)
			if tc.earlier != nil {
				tc.earlier(p)
			}
			assert.Equal(t, tc.want, p.Remedy(tc.err))
		})
	}
}

func TestWhichCountOfReplicasStays(t *testing.T) {
	for _, tc := range []struct {
		desired, live string
		want          int64
	}{
		{deployment + "spec: {}", "spec: {replicas: 3}", 3},
		{deployment + "spec: {}", "spec: {replicas: 0}", 0},
		{deployment + "spec: {replicas: 2}", "spec: {replicas: 3}", 0},
		{"apiVersion: x.io/v1, kind: Deployment, spec: {}", "spec: {replicas: 3}", 0},
	} {
		assert.Equal(t, tc.want, desired(t, tc.desired).ReplicasToKeep(live(t, deployment+tc.live, "")), "%s over %s", tc.desired, tc.live)
	}
}

func TestACustomResourceKeepsAnEmptyListThoughItsTypeIsInClientGosScheme(t *testing.T) {
	scheme.Scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Firewall"}, &networkingv1.NetworkPolicy{})
	body := desired(t, "apiVersion: example.com/v1, kind: Firewall, spec: {ingress: []}").BodyForCreate()
	assert.Equal(t, map[string]any{"ingress": []any{}}, body["spec"])
}
