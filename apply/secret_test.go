package apply_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/oarlock-go/oarlock/apply"
)

func secret(password string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: meta(), StringData: map[string]string{"password": password}}
}

func TestSecretValuesStayOutOfErrors(t *testing.T) {
	const password = "correct\n\"horse\" <battery>"
	for _, echo := range []string{
		password, password[9:20], base64.StdEncoding.EncodeToString([]byte(password)), "the old password",
		fmt.Sprintf("%q", password), fmt.Sprintf("%d", []byte(password)), fmt.Sprintf("%#v", []byte(password)),
	} {
		client := fake.NewClientset()
		mustApply(t, client.CoreV1().Secrets("ns"), secret("the old password"), ours, apply.Created)
		failing(client, "patch", invalid("data", "", "too weak: "+echo), fmt.Errorf("too weak: %s: %w", echo, context.Canceled))

		_, err := apply.CreateOrUpdateSecret(t.Context(), client, secret(password), ours)
		assert.Regexp(t, `too weak: \W*(byte)?\[redacted\]\W*$`, err.Error())
		var status *apierrors.StatusError
		require.ErrorAs(t, err, &status)
		assert.True(t, apierrors.IsInvalid(err))
		assert.NotContains(t, status.ErrStatus.Message+status.ErrStatus.Details.Causes[0].Message, echo)

		_, err = apply.CreateOrUpdateSecret(t.Context(), client, secret(password), ours)
		assert.NotContains(t, err.Error(), echo)
		assert.ErrorIs(t, err, context.Canceled)
	}
}

func TestShortSecretValuesAreRedactedAsWords(t *testing.T) {
	client := fake.NewClientset()
	failing(client, "patch", apierrors.NewBadRequest(`a bad value: "a"`))
	_, err := apply.CreateOrUpdateSecret(t.Context(), client, secret("a"), ours)
	assert.EqualError(t, err, `apply Secret ns/app: [redacted] bad value: "[redacted]"`)
}

func TestErrorsThatEchoNothingStayWhole(t *testing.T) {
	client := fake.NewClientset()
	failing(client, "patch", apierrors.NewNotFound(corev1.Resource("namespaces"), "ns"), &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED})
	_, err := apply.CreateOrUpdateSecret(t.Context(), client, secret("namespaces: all"), ours)
	assert.EqualError(t, err, `apply Secret ns/app: namespaces "ns" not found`)
	_, err = apply.CreateOrUpdateSecret(t.Context(), client, secret("namespaces: all"), ours)
	assert.ErrorAs(t, err, new(*net.OpError))
}

func TestSecretValuesStayOutOfLogsAndPaths(t *testing.T) {
	logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(10)))
	ctx, client := klog.NewContext(t.Context(), logger), fake.NewClientset()
	var result apply.Result[*corev1.Secret]
	for _, password := range []string{"hunter1", "hunter2"} {
		var err error
		result, err = apply.CreateOrUpdateSecret(ctx, client, secret(password), ours)
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"data.password"}, result.Changed)
	logged := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
	assert.Contains(t, logged, "data.password")
	assert.NotRegexp(t, "hunter|aHVudGVy", logged)
}

func TestAKeyWithNilBytesIsSet(t *testing.T) {
	secrets := fake.NewClientset().CoreV1().Secrets("ns")
	desired := &corev1.Secret{ObjectMeta: meta(), Data: map[string][]byte{"tls.crt": nil}}
	assert.Contains(t, mustApply(t, secrets, desired, ours, apply.Created).Object.Data, "tls.crt")
	mustApply(t, secrets, desired, ours, apply.Unchanged)
}

// A word that is hidden in a text which the reader knows is a word given away.
func TestRedactionLeavesNothingToInfer(t *testing.T) {
	secrets := corev1.Resource("secrets")
	refused := &url.Error{Op: "Patch", URL: "https://127.0.0.1/api/v1/namespaces/ns/secrets/postgres-creds", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
	for _, cause := range []error{
		refused,
		apierrors.NewServiceUnavailable("the server is currently unable to handle the request"),
		apierrors.NewForbidden(secrets, "postgres-creds", errors.New("exceeded quota: postgres, requested: secrets=1")),
		apierrors.NewBadRequest(`admission webhook "labels.example.com" denied the request: postgres-creds has no owner`),
		apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "postgres-creds", field.ErrorList{field.Required(field.NewPath("data").Key("username"), "")}),
		apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "postgres-creds", field.ErrorList{field.Forbidden(field.NewPath("data"), "field is immutable when `immutable` is set")}),
	} {
		var texts []string
		for _, values := range [][]string{{"postgres", "request", "immutable", "data", "user"}, {"q1", "q2", "q3", "q4", "q5"}} {
			desired := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "postgres-creds"}}
			client := fake.NewClientset(desired)
			desired.StringData = map[string]string{"username": values[0], "a": values[1], "b": values[2], "c": values[3], "d": values[4]}
			failing(client, "patch", cause)
			_, err := apply.CreateOrUpdateSecret(t.Context(), client, desired, ours)
			assert.ErrorIs(t, err, cause)
			assert.Equal(t, errors.Is(cause, refused), errors.As(err, new(*net.OpError)))
			texts = append(texts, err.Error())
		}
		assert.Equal(t, texts[1], texts[0], "the text must not depend on the values")
	}
}

func TestAValueThatIsAlsoTheNameIsHiddenWhereItIsEchoed(t *testing.T) {
	client := fake.NewClientset()
	failing(client, "patch", apierrors.NewForbidden(corev1.Resource("secrets"), "app", errors.New("policy denied request: app is too weak")))
	_, err := apply.CreateOrUpdateSecret(t.Context(), client, secret("app"), ours)
	assert.EqualError(t, err, `apply Secret ns/app: secrets "app" is forbidden: policy denied request: [redacted] is too weak`)
}
