package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/yaml"
)

// Main is the body of a TestMain: it runs the tests with *cluster set, and exits.
func Main(m *testing.M, cluster **Cluster, opts Options) {
	c, err := Start(context.Background(), opts)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	*cluster = c
	code := m.Run()
	c.Stop()
	os.Exit(code)
}

// Namespace creates a namespace that is ready for pods. It goes with the cluster.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	ns, err := c.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	if !c.opts.APIServerOnly {
		require.NoError(t, c.awaitServiceAccount(t.Context(), ns.Name))
	}
	return ns.Name
}

// Kubectl runs kubectl as the administrator and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.programs.kubectl,
		append([]string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + c.path("kubectl")}, args...)...)
	cmd.Env = append(os.Environ(), "KUBERC=off")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %v: %w: %s", args, err, &stderr)
	}
	return string(out), err
}

// Mapper returns a REST mapper with an empty discovery cache.
func (c *Cluster) Mapper() meta.ResettableRESTMapper {
	return restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))
}

// InstallCRD creates the definition in manifest, unless it exists, and waits
// until its first version is discovered and served.
func (c *Cluster) InstallCRD(ctx context.Context, manifest string) (schema.GroupVersionResource, error) {
	var crd unstructured.Unstructured
	var parsed struct {
		Spec struct {
			Group    string
			Names    struct{ Plural string }
			Versions []struct{ Name string }
		}
	}
	if err := yaml.Unmarshal([]byte(manifest), &parsed); err != nil {
		return schema.GroupVersionResource{}, err
	}
	if err := yaml.Unmarshal([]byte(manifest), &crd); err != nil {
		return schema.GroupVersionResource{}, err
	}
	crds := c.Dynamic.Resource(crd.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions"))
	if _, err := crds.Create(ctx, &crd, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return schema.GroupVersionResource{}, err
	}
	gvr := schema.GroupVersionResource{Group: parsed.Spec.Group, Version: parsed.Spec.Versions[0].Name, Resource: parsed.Spec.Names.Plural}
	return gvr, c.await(ctx, func(ctx context.Context) error {
		if _, err := c.Mapper().KindFor(gvr); err != nil {
			return err
		}
		_, err := c.Dynamic.Resource(gvr).List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}

// SkipUnlessServed skips the test, naming the resource, on a server too old to have it.
func (c *Cluster) SkipUnlessServed(t testing.TB, gvr schema.GroupVersionResource) {
	t.Helper()
	list, err := c.Client.Discovery().ServerResourcesForGroupVersion(gvr.GroupVersion().String())
	if !apierrors.IsNotFound(err) {
		require.NoError(t, err)
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == gvr.Resource }) {
			return
		}
	}
	t.Skipf("this server does not serve %s in %s", gvr.Resource, gvr.GroupVersion())
}

// Bundle returns the path of a published manifest under $OARLOCK_BUNDLES, and
// skips the test if that variable is not set.
func Bundle(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("OARLOCK_BUNDLES")
	if dir == "" {
		t.Skipf("set OARLOCK_BUNDLES to a folder that holds %s", name)
	}
	path := filepath.Join(dir, name)
	_, err := os.Stat(path)
	require.NoError(t, err, "OARLOCK_BUNDLES must be an absolute path")
	return path
}

// BuildExample builds the program in examples/name and returns its path.
func BuildExample(t testing.TB, name string) string {
	t.Helper()
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/oarlock-go/oarlock").Output()
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), name)
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".")
	build.Dir = filepath.Join(string(bytes.TrimSpace(root)), "examples", name)
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}
