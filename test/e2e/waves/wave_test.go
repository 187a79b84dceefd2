package waves_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/apply/bundle"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

func TestRenamedConfigMapStaysUntilAReleaseRollsOut(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	release := func(config, image string) []string {
		return []string{core("ConfigMap", config, "", ""), deployment("db", "", image, config), core("ConfigMap", "after-"+config, wave(1), "")}
	}
	s.apply(waiting, release("a", "db:1")...)
	s.fails("ImagePullBackOff", waiting, release("b", "missing")...)
	assert.True(t, s.has("configmaps", "a"))
	assert.False(t, s.has("configmaps", "after-b"))
	assert.Equal(t, "c:Created db:Updated after-c:Created after-a:Deleted b:Deleted a:Deleted", s.apply(waiting, release("c", "db:2")...))
}

func TestKindThatAControllerOfTheSetDefinesIsInstalledInOneRun(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	documents := []string{core("ConfigMap", "template", "", ""), fmt.Sprintf("{apiVersion: %s.example.com/v1, kind: Widget, metadata: {name: w, annotations: {%s}}}", s.ns, wave(1))}
	var controller sync.WaitGroup
	defer controller.Wait()
	assert.Equal(t, "template:Created w:Created", s.apply(bundle.ApplyOptions{Await: func(ctx context.Context, wave []*unstructured.Unstructured) error {
		if wave[0].GetName() == "template" {
			controller.Go(func() {
				_, err := cluster.InstallCRD(t.Context(), fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%s.example.com}, spec: {
  group: %[1]s.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, s.ns))
				assert.NoError(t, err)
			})
		}
		return ctx.Err()
	}}, documents...))
	assert.Equal(t, "template:Unchanged w:Deleted", s.apply(waiting, documents[0]))
}

func TestJobWithATTLThatFailedIsNotDone(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	for range 2 {
		s.fails("Job "+s.ns+"/migrate", waiting, job("migrate", "", "fail", ttl), core("ConfigMap", "after", wave(1), ""))
		s.awaitNoJobs()
	}
	assert.False(t, s.has("configmaps", "after"))
}

func TestJobWithATTLThatSucceededInAStuckWaveIsDone(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	s.fails("stuck", bundle.ApplyOptions{Await: func(context.Context, []*unstructured.Unstructured) error {
		s.awaitNoJobs()
		return errors.New("something else is stuck")
	}}, job("migrate", "", "ok", ttl))
	assert.Equal(t, "migrate:Skipped", s.apply(waiting, job("migrate", "", "ok", ttl)))
}

func TestFailedJobIsMendedByTheNextRelease(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	s.fails("Job "+s.ns+"/migrate", waiting, job("migrate", "", "fail", ""))
	assert.Equal(t, "migrate:Recreated", s.apply(waiting, job("migrate", "", "ok", "")))
}

func TestStuckJobIsMendedByTheNextRelease(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	impatient := bundle.ApplyOptions{Await: func(context.Context, []*unstructured.Unstructured) error { return nil }}
	s.fails("ImagePullBackOff", waiting, job("migrate", "", "missing", ""))
	assert.Equal(t, "migrate:Unchanged", s.apply(impatient, job("migrate", "", "missing", "")))
	s.fails("immutable", plain, job("migrate", "", "ok", ""))
	assert.Equal(t, "migrate:Recreated", s.apply(waiting, job("migrate", "", "ok", "")))
	s.fails("immutable", waiting, job("migrate", "", "other", "")) // It has succeeded, so only Recreate runs it again.
}

func TestStuckPodIsMendedByTheNextRelease(t *testing.T) {
	t.Parallel()
	pod := func(policy, image, command string) string {
		return core("Pod", "p", "", fmt.Sprintf("spec: {restartPolicy: %s, containers: [{name: app, image: %s, command: [%s]}]}", policy, image, command))
	}
	s := newSet(t)
	s.fails("Pod "+s.ns+"/p", waiting, pod("Never", "fail", "a"))
	assert.Equal(t, "p:Recreated", s.apply(waiting, pod("Never", "ok", "a")))

	s = newSet(t)
	s.fails("CrashLoopBackOff", waiting, pod("Always", "crash", "typo"))
	s.fails("immutable", plain, pod("Always", "ok", "serve"))
	assert.Equal(t, "p:Recreated", s.apply(waiting, pod("Always", "ok", "serve")))
	s.fails("immutable", waiting, pod("Always", "ok", "other")) // It is ready, so only Recreate replaces it.
}

func statefulSet(image, fields string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {%s, serviceName: db, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: %s}]}}}}`, fields, image)
}

func TestInstallCommandMendsAStuckStatefulSet(t *testing.T) {
	t.Parallel()
	program := controlplane.BuildExample(t, "install")
	for _, policy := range []string{"OrderedReady", "Parallel"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			ns, file := cluster.Namespace(t), filepath.Join(t.TempDir(), "db.yaml")
			install := func(image string) (string, error) {
				require.NoError(t, os.WriteFile(file, []byte(statefulSet(image, "replicas: 2, podManagementPolicy: "+policy)), 0o600))
				out, err := exec.CommandContext(t.Context(), program, "-kubeconfig", cluster.Kubeconfig, "-name", "set", "-namespace", ns, "-wait", patience.String(), "-fail-fast", file).CombinedOutput()
				return string(out), err
			}
			out, err := install("missing")
			require.Error(t, err)
			require.Contains(t, out, "ImagePullBackOff")
			out, err = install("db:1")
			require.NoError(t, err, out)
			assert.Contains(t, out, "1 of 1 rolled out")
		})
	}
}

func TestClaimOfAHookMayWaitForAPodOfALaterWave(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	class := fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s, annotations: {%s}}, provisioner: none.example.com, volumeBindingMode: WaitForFirstConsumer}", s.ns, hook("pre-install"))
	s.apply(waiting, class, version(1), core("PersistentVolumeClaim", "data", hook("pre-install"), "spec: {storageClassName: "+s.ns+", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	claim, err := cluster.Client.CoreV1().PersistentVolumeClaims(s.ns).Get(t.Context(), "data", metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, "Pending", claim.Status.Phase)
}

func TestClaimsOfAStatefulSetGrow(t *testing.T) {
	t.Parallel()
	s := newSet(t)
	release := func(size string) []string {
		return []string{
			fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: %s, allowVolumeExpansion: true}", s.ns, controlplane.Provisioner),
			statefulSet("db:1", fmt.Sprintf("volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}]", s.ns, size)),
		}
	}
	awaitSize := func(want string) {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			claim, err := cluster.Client.CoreV1().PersistentVolumeClaims(s.ns).Get(t.Context(), "data-db-0", metav1.GetOptions{})
			require.NoError(c, err)
			assert.Equal(c, want, claim.Status.Capacity.Storage().String())
		}, patience, tick)
	}
	s.apply(waiting, release("1Gi")...)
	awaitSize("1Gi")
	s.fails("GrowClaims", plain, release("2Gi")...)
	s.fails("immutable", bundle.ApplyOptions{GrowClaims: true}, release("1Gi")[0], strings.Replace(release("1Gi")[1], "serviceName: db", "serviceName: other", 1))
	assert.Equal(t, s.ns+":Unchanged db:Recreated", s.apply(bundle.ApplyOptions{GrowClaims: true}, release("2Gi")...))
	awaitSize("2Gi")
}
