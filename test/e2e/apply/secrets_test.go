package apply_test

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply"
)

func TestStringDataKeysCanBeRemoved(t *testing.T) {
	t.Parallel()
	secrets := cluster.Client.CoreV1().Secrets(cluster.Namespace(t))
	desired := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "app"}, StringData: map[string]string{"a": "1", "b": "2"}}
	mustApply(t, secrets, desired, ours, apply.Created)
	delete(desired.StringData, "b")
	result := mustApply(t, secrets, desired, ours, apply.Updated)
	assert.Equal(t, []string{"data.b"}, result.Changed)
	assert.Equal(t, map[string][]byte{"a": []byte("1")}, result.Object.Data)
}

func TestErrorsHoldNoSecretValue(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	for _, body := range []string{
		`stringData: {password: 8675309123}`,
		`data: {password: [8675309123]}`,
		`data: "8675309123"`,
		`data: {password: "8675309123"}`,
		`stringdata: {password: "8675309123"}`,
		`type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "8675309123"}`,
	} {
		secret := fromYAML(t, `{apiVersion: v1, kind: Secret, metadata: {name: app}, `+body+`}`)
		_, err := apply.CreateOrUpdate(t.Context(), dynamicFor(t, ns, secret), secret, ours)
		require.Error(t, err, body)
		assert.NotContains(t, err.Error(), "8675309123")
	}
}

func TestAdmissionEchoIsRedacted(t *testing.T) {
	t.Parallel()
	ns := cluster.Namespace(t)
	secrets := cluster.Client.CoreV1().Secrets(ns)
	secret := func(password string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "app"}, StringData: map[string]string{"password": password}}
	}
	mustApply(t, secrets, secret("old horse battery"), ours, apply.Created)
	for _, manifest := range []string{
		`{kind: ValidatingAdmissionPolicy, spec: {
			matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE]}]},
			validations: [{expression: "false", messageExpression: "'too weak: ' + object.data.password + ' after ' + oldObject.data.password"}]}`,
		`{kind: ValidatingAdmissionPolicyBinding, spec: {policyName: echo, validationActions: [Deny],
			matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + ns + `}}}}`,
	} {
		policy := fromYAML(t, manifest+`, apiVersion: admissionregistration.k8s.io/v1, metadata: {name: echo}}`)
		mustApply(t, dynamicFor(t, "", policy), policy, ours, apply.Created)
	}

	var err error
	eventually(t, func(c *assert.CollectT) {
		_, err = apply.CreateOrUpdate(t.Context(), secrets, secret("new staple correct"), with(func(o *apply.Options) { o.DryRun = true }))
		assert.Error(c, err)
	})
	assert.ErrorContains(t, err, "too weak: [redacted] after [redacted]")
	var status *apierrors.StatusError
	require.ErrorAs(t, err, &status)
	assert.True(t, apierrors.IsInvalid(err))
	assert.NotContains(t, fmt.Sprint(status.ErrStatus.Details, status), base64.StdEncoding.EncodeToString([]byte("new staple correct")))
}
