package verdict_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The linter sees only direct imports.
func TestNoClientIsAmongTheDependencies(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	assert.Contains(t, string(deps), "k8s.io/api/apps/v1")
	assert.NotContains(t, string(deps), "k8s.io/client-go")
}
