package examples_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	examples = "../../../examples/"
	patience = 3 * time.Minute
	tick     = 100 * time.Millisecond
)

// command runs an example with an empty environment, so that it can find no
// cluster but the one that the test gives it.
func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = []string{}
	return cmd
}

// exits runs an example to its end, and checks its exit code and what it said.
func exits(t *testing.T, code int, says, path string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := command(ctx, path, args...)
	out, _ := cmd.CombinedOutput()
	assert.Equal(t, code, cmd.ProcessState.ExitCode(), "%v: %s", args, out)
	assert.Contains(t, string(out), says, args)
}

func testCommandLine(t *testing.T, path string, required ...string) {
	t.Helper()
	exits(t, 0, "-kubeconfig file", path, "-help")
	exits(t, 2, "Usage: ", path, "stray")
	exits(t, 1, "no -kubeconfig", path, required...)
	exits(t, 1, "no such file", path, append(required, "-kubeconfig", filepath.Join(t.TempDir(), "absent"))...)
}

// program is an example that is running.
type program struct {
	cmd *exec.Cmd
	log string
}

func start(t *testing.T, path string, args ...string) *program {
	t.Helper()
	p := &program{cmd: command(t.Context(), path, args...), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		_ = p.cmd.Wait() // the test's context has killed it
		if t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(path), p.output())
		}
	})
	return p
}

func (p *program) output() string {
	out, _ := os.ReadFile(p.log)
	return string(out)
}

func (p *program) awaitOutput(t *testing.T, text string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, p.output(), text) })
}

// stop ends the program as a kubelet would, and expects a clean exit.
func (p *program) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(t, p.cmd.Wait())
}

func eventually(t *testing.T, condition func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, condition, patience, tick)
}

func kubeconfigOf(t *testing.T, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, controlplane.WriteKubeconfig(config, path))
	return path
}

func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := cluster.Kubectl(t.Context(), args...)
	require.NoError(t, err)
	return out
}

// awaitPermission waits until the authorizer has seen a new binding.
func awaitPermission(t *testing.T, namespace, account, verb, resource string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		_, err := cluster.Kubectl(t.Context(), "auth", "can-i", verb, resource, "-n", namespace, "--as", "system:serviceaccount:"+namespace+":"+account)
		assert.NoError(c, err)
	})
}
