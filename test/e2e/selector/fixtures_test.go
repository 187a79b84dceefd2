package selector_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

const fixtureNamespace = "fixtures"

// served is a resource that the server stores.
type served struct {
	schema.GroupVersionResource
	namespaced bool
}

func storedResources(t *testing.T, c *controlplane.Cluster) []served {
	t.Helper()
	lists, err := c.Client.Discovery().ServerPreferredResources()
	require.NoError(t, err)
	var resources []served
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		require.NoError(t, err)
		for _, r := range list.APIResources {
			resources = append(resources, served{gv.WithResource(r.Name), r.Namespaced})
		}
	}
	return resources
}

// createFixtures creates the objects in testdata, other than those that exist or are not served.
func createFixtures(t *testing.T, c *controlplane.Cluster) {
	t.Helper()
	for _, file := range []string{"widgets", "gadgets"} {
		_, err := c.InstallCRD(t.Context(), readFixture(t, file))
		require.NoError(t, err)
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fixtureNamespace}}
	if _, err := c.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		return
	}
	var selectable, others []map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(os.Expand(readFixture(t, "selectable"), certificateValues(t))), &selectable))
	require.NoError(t, yaml.Unmarshal([]byte(readFixture(t, "others")), &others))
	mapper := c.Mapper()
	for i, content := range slices.Concat(selectable, others) {
		obj := &unstructured.Unstructured{Object: content}
		mapping, err := mapper.RESTMapping(obj.GroupVersionKind().GroupKind(), obj.GroupVersionKind().Version)
		if meta.IsNoMatchError(err) {
			continue
		}
		require.NoError(t, err)
		if obj.GetName() == "" {
			obj.SetName(fmt.Sprint("object-", i))
		}
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			obj.SetNamespace(fixtureNamespace)
		}
		obj.SetLabels([]map[string]string{nil, {"app": "web", "rank": "1"}, {"app": "db", "rank": "5"}, {"app": ""}}[i%4])
		client := c.Dynamic.Resource(mapping.Resource).Namespace(obj.GetNamespace())
		created, err := client.Create(t.Context(), obj, metav1.CreateOptions{})
		require.NoError(t, err, obj.GetKind())
		if status, ok := content["status"]; ok {
			created.Object["status"] = status
			_, err := client.UpdateStatus(t.Context(), created, metav1.UpdateOptions{})
			require.NoError(t, err, obj.GetKind())
		}
	}
}

func readFixture(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".yaml")
	require.NoError(t, err)
	return string(data)
}

// certificateValues fills in the certificate kinds, whose contents the server verifies.
func certificateValues(t *testing.T) func(string) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, private)
	require.NoError(t, err)
	authority, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "test"}, private)
	require.NoError(t, err)
	publicKey, err := x509.MarshalPKIXPublicKey(public)
	require.NoError(t, err)
	encode := base64.StdEncoding.EncodeToString
	values := map[string]string{
		"REQUEST":     encode(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request})),
		"CERTIFICATE": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw})),
		"PUBLIC_KEY":  encode(publicKey),
		"PROOF":       encode(ed25519.Sign(private, []byte("pod-uid"))),
	}
	return func(name string) string { return strconv.Quote(values[name]) }
}
