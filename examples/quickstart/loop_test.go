package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoopRunsOnTheFake(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	defer func() { os.Stdout = stdout }()
	t.Setenv("KUBECONFIG", "never-read")

	require.NoError(t, run("", "app:1", time.Minute))
	printed, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	assert.Regexp(t, `(?s)fake clientset.*Created.*Unchanged.*Updated \[spec.replicas\].*Complete.*`+
		`node-0 runs 2 of the 3 pods.*Skipped.*Deleted.*Namespace.*Deleted`, string(printed))
}
