package bundle_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	partOf   = "applyset.kubernetes.io/part-of"
	patience = 3 * time.Minute
	tick     = 100 * time.Millisecond
)

var cluster *controlplane.Cluster

func TestMain(m *testing.M) { controlplane.Main(m, &cluster, controlplane.Options{}) }

// newBundle starts as a new process would, with empty caches.
func newBundle(t *testing.T, config *rest.Config, namespace, name string) *bundle.Bundle {
	t.Helper()
	config = rest.CopyConfig(config)
	config.WarningHandler = rest.NoWarnings{}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(config)))
	b, err := bundle.New(dynamic.NewForConfigOrDie(config), mapper, bundle.Options{Name: name, Namespace: namespace, RetryFor: patience})
	require.NoError(t, err)
	return b
}

func read(t *testing.T, documents ...string) []apply.Object {
	t.Helper()
	objects, err := bundle.Read(strings.NewReader(strings.Join(documents, "\n---\n")))
	require.NoError(t, err)
	return objects
}

func mustApply(t *testing.T, b *bundle.Bundle, objects []apply.Object) bundle.Report {
	t.Helper()
	report, err := b.Apply(t.Context(), objects, bundle.ApplyOptions{})
	require.NoError(t, err)
	return report
}

func lines(report bundle.Report) []string {
	var all []string
	for _, entry := range report.Entries {
		all = append(all, entry.String())
	}
	return all
}

// live returns nil for an object that is absent or terminating.
func live(t *testing.T, on *controlplane.Cluster, e bundle.Entry) *unstructured.Unstructured {
	t.Helper()
	obj, err := on.Dynamic.Resource(e.Resource).Namespace(e.Namespace).Get(t.Context(), e.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && obj.GetDeletionTimestamp() != nil {
		return nil
	}
	require.NoError(t, err)
	return obj
}

func awaitGone(t *testing.T, e bundle.Entry) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := cluster.Dynamic.Resource(e.Resource).Namespace(e.Namespace).Get(t.Context(), e.Name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%s is still there", e.Name)
	}, patience, tick)
}

func core(kind, name string, rest ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n%s", kind, name, strings.Join(rest, "\n"))
}

func deployment(name, label, image string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: %s}]}}}}`, name, label, image)
}

func crd(group string, fields ...string) string {
	var properties []string
	for _, field := range fields {
		properties = append(properties, field+": {type: string}")
	}
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%s}, spec: {
  group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}]}}`, group, strings.Join(properties, ", "))
}

func widget(group, name, spec string) string {
	return fmt.Sprintf("{apiVersion: %s/v1, kind: Widget, metadata: {name: %s}, spec: {%s}}", group, name, spec)
}
