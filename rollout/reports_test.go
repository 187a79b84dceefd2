package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oarlock-go/oarlock/rollout"
)

// Each object is written after the description in a public report of a wait that ended too soon, or never.
func TestStatesThatOtherToolsMisjudged(t *testing.T) {
	const custom = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a, generation: 2}\n"
	for report, c := range map[string]struct{ manifest, want string }{
		"the generation is a string": {
			custom + `status: {observedGeneration: "2", phase: Healthy, conditions: [{type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`, "Complete AllComplete"},
		"no controller has written a status yet": {custom, "Progressing NoStatus"},
		"the condition Ready is about the spec before": {
			custom + `status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}`, "Progressing NotObserved"},
		"the state has a name of its own": {custom + `status: {clusterStatus: Creating}`, "Progressing NotReady"},
		"no condition is named Ready yet": {
			custom + `status: {observedGeneration: 2, conditions: [{type: NotReady, status: "True", reason: Creating}]}`, "Progressing NotReady"},
		"the state is in capitals": {custom + `status: {status: HEALTHY}`, "Complete AllComplete"},
		"Recreate has removed the old pod, and counts none as unavailable": {
			"apiVersion: apps/v1\nkind: Deployment\nmetadata: {generation: 2}\nspec: {strategy: {type: Recreate}}\nstatus: {observedGeneration: 2}", "Progressing Updating"},
	} {
		got, err := rollout.StatusOfAll([]rollout.Object{parse(t, c.manifest)}, rollout.StatusOptions{RequireStatus: true})
		require.NoError(t, err, report)
		assert.Equal(t, c.want, string(got.Phase)+" "+got.Reason, report)
	}
}
