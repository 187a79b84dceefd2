package rollout_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/oarlock-go/oarlock/rollout"
)

// The objects are other projects' custom resources, labelled by Argo CD's contributors.
func TestScoreOnPublishedCustomResources(t *testing.T) {
	dir := os.Getenv("OARLOCK_HEALTH")
	if dir == "" {
		t.Skip("set OARLOCK_HEALTH to a folder that holds cases.jsonl")
	}
	labelled := map[string]int{}
	var falselyComplete, healthyNotDone, falselyFailed []string
	for line := range strings.Lines(readFile(t, filepath.Join(dir, "cases.jsonl"))) {
		var c struct {
			Path, Want string
			Object     unstructured.Unstructured
		}
		require.NoError(t, json.Unmarshal([]byte(line), &c))
		s, err := rollout.StatusOf(&c.Object)
		require.NoError(t, err, c.Path)
		labelled[c.Want]++
		switch {
		case c.Want == "Healthy" && !s.Done():
			healthyNotDone = append(healthyNotDone, c.Path)
		case c.Want == "Progressing" && s.Phase == rollout.Failed:
			falselyFailed = append(falselyFailed, c.Path)
		case (c.Want == "Progressing" || c.Want == "Degraded") && s.Done() && s.Reason != rollout.ReasonNoStatus:
			falselyComplete = append(falselyComplete, c.Path)
		}
	}
	require.Equal(t, []int{352, 135}, []int{labelled["Progressing"] + labelled["Degraded"], labelled["Healthy"]}, "the limits are for this set")
	assert.LessOrEqual(t, len(falselyComplete), 70, falselyComplete)
	assert.LessOrEqual(t, len(healthyNotDone), 7, healthyNotDone)
	assert.LessOrEqual(t, len(falselyFailed), 2, falselyFailed)
}
