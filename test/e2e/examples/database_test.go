package examples_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

const monitorCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// testDatabase follows the sample Database through its life, with only the permissions in the example's manifests.
func testDatabase(t *testing.T, program string) {
	const folder = examples + "controllerruntime/database/"
	crd, err := os.ReadFile(folder + "crd.yaml")
	require.NoError(t, err)
	s := &site{t: t, ns: cluster.Namespace(t), counted: "orders"}
	s.kubectl("apply", "-f", examples+"controllerruntime/rbac.yaml")
	s.kubectl("create", "rolebinding", "election", "--role=database-leader-election", "--serviceaccount="+s.ns+":default")
	s.kubectl("apply", "-f", folder+"rbac.yaml")
	s.kubectl("create", "clusterrolebinding", s.ns, "--clusterrole=database-operator", "--serviceaccount="+s.ns+":default")
	awaitPermission(t, s.ns, "default", "watch", "statefulsets")
	args := []string{"-kubeconfig", s.kubeconfig(), "-namespace", s.ns, "-leader-election-namespace", s.ns}
	operator := start(t, program, args...)

	t.Log("the operator says that its CRD is missing, and waits for it")
	operator.awaitOutput(t, `no matches for kind \"Database\"`)
	s.owners, err = cluster.InstallCRD(t.Context(), string(crd))
	require.NoError(t, err)
	operator.awaitOutput(t, "Starting workers")
	successor := start(t, program, args...)
	successor.awaitOutput(t, "ttempting to acquire leader lease")

	get := func(name, path string) string { return kubectl(t, "get", "-n", s.ns, name, "-o=jsonpath={"+path+"}") }
	awaitNames := func(kind, names string) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, names, get(kind, ".items[*].metadata.name")) })
	}
	edit := func(spec string) { s.kubectl("patch", "database/orders", "--type=merge", "-p", `{"spec":`+spec+`}`) }
	statefulSet := func(t require.TestingT) *appsv1.StatefulSet {
		set, err := cluster.Client.AppsV1().StatefulSets(s.ns).Get(s.t.Context(), "orders", metav1.GetOptions{})
		require.NoError(t, err)
		return set
	}
	binding := "clusterrolebinding/database:" + s.ns + ":orders"

	_, err = cluster.Client.StorageV1().StorageClasses().Create(t.Context(), &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner: controlplane.Provisioner, AllowVolumeExpansion: new(true),
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.kubectl("apply", "-f", folder+"sample.yaml")
	s.awaitReady("orders", metav1.ConditionTrue, "")
	assert.EqualValues(t, 2, statefulSet(t).Status.AvailableReplicas)
	password := get("secret/orders-password", ".data.password")
	require.NotEmpty(t, password)

	t.Log("drift is undone, and what others add stays")
	s.kubectl("annotate", "service/orders-read", "theirs=kept")
	s.kubectl("patch", "service/orders-read", "-p", `{"spec":{"selector":{"app.kubernetes.io/instance":"other"}}}`)
	eventually(t, func(c *assert.CollectT) { assert.NotContains(c, get("service/orders-read", ".spec.selector"), "other") })
	assert.Equal(t, "kept", get("service/orders-read", ".metadata.annotations.theirs"))

	t.Log("the primary is replaced last")
	podUID := func(name string) string { return get("pod/"+name, ".metadata.uid") }
	primary, replica := podUID("orders-1"), podUID("orders-0")
	s.kubectl("label", "pod/orders-1", "example.com/primary=true")
	s.kubectl("create", "poddisruptionbudget", "primary", "--selector=example.com/primary=true", "--min-available=1")
	edit(`{"image":"postgres:17.4"}`)
	s.awaitReady("orders", metav1.ConditionFalse, "pod orders-1 may not be evicted yet")
	assert.Equal(t, primary, podUID("orders-1"))
	assert.NotEqual(t, replica, podUID("orders-0"))
	s.kubectl("delete", "poddisruptionbudget/primary") // no child changes, so only RetryAfter brings the next pass
	s.awaitReady("orders", metav1.ConditionTrue, "")
	assert.Equal(t, "postgres:17.4", get("pod/orders-1", ".spec.containers[0].image"))

	t.Log("the volumes grow, and no pod restarts")
	primary, replica = podUID("orders-1"), podUID("orders-0")
	edit(`{"storage":"2Gi"}`)
	s.awaitReady("orders", metav1.ConditionTrue, "")
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "2Gi 2Gi", get("persistentvolumeclaims", ".items[*].status.capacity.storage"))
	})
	assert.Equal(t, "2Gi", statefulSet(t).Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String())
	assert.Equal(t, []string{primary, replica}, []string{podUID("orders-1"), podUID("orders-0")})

	t.Log("Services come and go")
	awaitNames("services", "orders orders-read")
	edit(`{"replicas":1,"external":true}`)
	awaitNames("services", "orders orders-external")
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, get("events", ".items[*].message"), "Service "+s.ns+"/orders-read: deleted")
	})

	t.Log("a Job gates each image")
	edit(`{"image":"postgres:fail"}`)
	s.awaitReady("orders", metav1.ConditionFalse, "backoff limit")
	assert.Equal(t, "postgres:17.4", statefulSet(t).Spec.Template.Spec.Containers[0].Image)
	edit(`{"image":"postgres:17.6"}`)
	s.awaitReady("orders", metav1.ConditionTrue, "")
	assert.Equal(t, "postgres:17.6", get("pod/orders-0", ".spec.containers[0].image"))
	assert.Equal(t, "postgres:17.6", get("jobs", ".items[*].spec.template.spec.containers[0].image"))

	t.Log("a label is passed on, and neither it nor a key that the pods never read restarts them")
	before, template := statefulSet(t).Status.UpdateRevision, statefulSet(t).Spec.Template
	s.kubectl("patch", "secret/orders-tls", "-p", `{"stringData":{"unread":"x"}}`)
	s.kubectl("label", "database/orders", "team=sales", "app.kubernetes.io/instance=shop")
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, "sales", statefulSet(c).Labels["team"]) })
	assert.NotContains(t, statefulSet(t).Labels, "app.kubernetes.io/instance")
	assert.Equal(t, template, statefulSet(t).Spec.Template)

	t.Log("a new certificate rolls the pods")
	s.kubectl("patch", "secret/orders-tls", "-p", `{"stringData":{"tls.crt":"renewed"}}`)
	eventually(t, func(c *assert.CollectT) {
		revision := get("pods", `.items[?(@.metadata.name=="orders-0")].metadata.labels.controller-revision-hash`)
		assert.NotContains(c, []string{before, ""}, revision)
	})

	t.Log("the optional CRD arrives, and its child and the cluster-scoped one are repaired")
	_, err = cluster.InstallCRD(t.Context(), monitorCRD)
	require.NoError(t, err)
	awaitNames("servicemonitors", "orders")
	s.kubectl("delete", "servicemonitor/orders", "--wait=false")
	awaitNames("servicemonitors", "orders")
	s.kubectl("delete", binding, "--wait=false")
	s.kubectl("wait", "--for=create", binding, "--timeout="+patience.String())

	t.Log("a new leader changes nothing")
	s.awaitReady("orders", metav1.ConditionTrue, "")
	s.create("Database", "before", map[string]any{"image": "postgres", "tlsSecret": "absent"}) // the old leader finishes its queue
	s.awaitReady("before", metav1.ConditionFalse, "not found")
	assert.NotContains(t, successor.output(), "Starting workers")
	holder, generation := get("lease/database-operator", ".spec.holderIdentity"), statefulSet(t).Generation
	s.requests.Store(0)
	operator.stop(t)
	successor.awaitOutput(t, "Starting workers")
	assert.NotEqual(t, holder, get("lease/database-operator", ".spec.holderIdentity"))
	for _, name := range []string{"after", "later"} { // the first may overtake the initial list
		s.create("Database", name, map[string]any{"image": "postgres", "tlsSecret": "absent"})
		s.awaitReady(name, metav1.ConditionFalse, `"absent" not found`)
	}
	assert.LessOrEqual(t, s.requests.Load(), int64(3), "only the StatefulSet, whose claim template has defaults, costs a read, a read of its owner and an apply")
	assert.Equal(t, generation, statefulSet(t).Generation)
	assert.Equal(t, password, get("secret/orders-password", ".data.password"))

	t.Log("the finalizer removes the cluster-scoped child, and the data stays")
	s.kubectl("delete", "database/orders", "--timeout="+patience.String())
	assert.Empty(t, kubectl(t, "get", binding, "--ignore-not-found"))
	awaitNames("statefulsets,services,jobs,servicemonitors", "")
	awaitNames("secrets", "orders-password orders-tls")
	awaitNames("persistentvolumeclaims", "data-orders-0 data-orders-1")
	assert.NotContains(t, get("events", ".items"), get("secret/orders-password", ".metadata.uid"))

	t.Log("a Database of the same name gets the same password, once its TLS Secret has arrived")
	s.create("Database", "orders", map[string]any{"image": "postgres", "tlsSecret": "late"})
	s.awaitReady("orders", metav1.ConditionFalse, `"late" not found`)
	s.kubectl("create", "secret", "generic", "late")
	s.awaitReady("orders", metav1.ConditionTrue, "")
	assert.Equal(t, password, get("secret/orders-password", ".data.password"))
	s.kubectl("delete", "secret/orders-password", "--wait=false")
	s.kubectl("wait", "--for=create", "secret/orders-password", "--timeout="+patience.String())

	t.Log("a name that is too long for a StatefulSet, and no name for a Service")
	long := "1." + strings.Repeat("a", 61)
	s.create("Database", long, map[string]any{"image": "postgres", "tlsSecret": "late", "replicas": int64(2)})
	s.awaitReady(long, metav1.ConditionTrue, "")

	t.Log("somebody else's object is left alone")
	s.kubectl("create", "service", "clusterip", "theirs", "--tcp=80")
	version := get("service/theirs", ".metadata.resourceVersion")
	s.create("Database", "theirs", map[string]any{"image": "postgres", "tlsSecret": "late"})
	s.awaitReady("theirs", metav1.ConditionFalse, "Service "+s.ns+"/theirs")
	assert.Equal(t, version, get("service/theirs", ".metadata.resourceVersion"))
	assert.NotContains(t, operator.output()+successor.output(), "forbidden")
}
