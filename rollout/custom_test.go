package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oarlock-go/oarlock/rollout"
)

func TestCustomResourceConventions(t *testing.T) {
	for body, want := range map[string]string{
		``:                         "Complete NoStatus",
		`status: {}`:               "Complete NoStatus",
		`status: {conditions: []}`: "Complete NoStatus",
		`status: {url: somewhere}`: "Complete NothingPending",
		`items: [a]`:               "Complete NoStatus",

		`status: {observedGeneration: 1, phase: Failed}`: "Progressing NotObserved",
		`status: {observedGeneration: -1}`:               "Progressing NotObserved",
		`status: {observedGeneration: "1"}`:              "Progressing NotObserved",
		`status: {observedGeneration: "2"}`:              "Complete NothingPending",
		`status: {observedGeneration: 5d8f7c}`:           "Complete NothingPending",

		`status: {conditions: [{type: Ready, status: "False", reason: Failed}]}`:                                       "Progressing NotReady",
		`status: {conditions: [{type: Ready, status: Unknown}]}`:                                                       "Progressing NotReady",
		`status: {conditions: [{type: Ready, status: true}]}`:                                                          "Complete Ready",
		`status: {conditions: [{type: Ready, status: "True"}, {type: Synced, status: "False"}]}`:                       "Progressing NotReady",
		`status: {conditions: [{type: Ready, status: "True"}, {type: Reconciling, status: "True"}]}`:                   "Progressing Reconciling",
		`status: {conditions: [{type: Ready, status: "True"}, {type: Stalled, status: "True"}]}`:                       "Failed Stalled",
		`status: {conditions: [{type: Ready, status: "True"}, {type: Failed, status: "False"}]}`:                       "Complete Ready",
		`status: {conditions: [{type: Ready, status: "True"}, {type: Failed, status: "True"}]}`:                        "Progressing Degraded",
		`status: {conditions: [{type: Accepted, status: "True"}, {type: Failed, status: "True"}]}`:                     "Failed Failed",
		`status: {conditions: [{type: Available, status: "True"}, {type: Degraded, status: "True"}]}`:                  "Progressing Degraded",
		`status: {conditions: [{type: Available, status: "False"}]}`:                                                   "Progressing NotReady",
		`status: {conditions: [{type: Failed, status: "True"}]}`:                                                       "Failed Failed",
		`status: {conditions: [{type: Error, status: "True"}]}`:                                                        "Failed Failed",
		`status: {conditions: [{type: Error, status: "True"}, {type: Reconciling, status: "True"}]}`:                   "Progressing Degraded",
		`status: {conditions: [{type: ReconcileError, status: "True"}]}`:                                               "Progressing Degraded",
		`status: {conditions: [{type: NotReady, status: "True"}]}`:                                                     "Progressing NotReady",
		`status: {conditions: [{type: Pending, status: "True"}]}`:                                                      "Progressing NotReady",
		`status: {conditions: [{type: Pending, status: "True"}, {type: Ready, status: "True"}]}`:                       "Complete Ready",
		`status: {conditions: [{type: DatabaseReady, status: "False"}]}`:                                               "Progressing NotReady",
		`status: {conditions: [{type: BackupReady, status: "False"}, {type: Ready, status: "True"}]}`:                  "Complete Ready",
		`status: {conditions: [{type: NoErrors, status: "True"}]}`:                                                     "Complete NothingPending",
		`status: {conditions: [{type: Failed, status: "True", observedGeneration: 1}]}`:                                "Progressing NotObserved",
		`status: {conditions: [{type: Succeeded, status: "False", reason: TaskRunFailed}]}`:                            "Failed Failed",
		`status: {conditions: [{type: Succeeded, status: Unknown, reason: Running}]}`:                                  "Progressing NotReady",
		`status: {conditions: [{type: Progressing, status: "True", reason: Rolling}]}`:                                 "Progressing Reconciling",
		`status: {conditions: [{type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`:                  "Complete NothingPending",
		`status: {conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]}`:               "Failed Failed",
		`status: {conditions: [{type: Paused, status: "True"}, {type: Ready, status: "True"}]}`:                        "Complete Ready",
		`status: {conditions: [{type: Paused, status: "True"}, {type: Ready, status: "False"}]}`:                       "Paused Suspended",
		`status: {conditions: [null, 3, {type: [x], status: {}}, {type: Ready, status: "True"}]}`:                      "Complete Ready",
		`status: {conditions: {ready: true}}`:                                                                          "Complete NothingPending",
		`status: {parents: [{conditions: [{type: Accepted, status: "False"}]}]}`:                                       "Progressing NotReady",
		`status: {parents: [{conditions: [{type: Accepted, status: "True"}]}]}`:                                        "Complete Ready",
		`status: {parents: [{conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}]}`:                 "Progressing NotObserved",
		`status: {listeners: [{conditions: [{type: Programmed, status: "False"}]}]}`:                                   "Progressing NotReady",
		`status: {ancestors: [{conditions: [{type: Failed, status: "True"}]}]}`:                                        "Progressing Degraded",
		`status: {conditions: [{type: Failed, status: "True", observedGeneration: 1}, {type: Ready, status: "True"}]}`: "Complete Ready",

		`status: {phase: Failed}`:                   "Failed Failed",
		`status: {state: CREATE_FAILED}`:            "Failed Failed",
		`status: Error`:                             "Failed Failed",
		`status: {state: FailedRetrying}`:           "Progressing Reconciling",
		`status: {state: PartiallyFailed}`:          "Failed Failed",
		`status: {state: FailOver}`:                 "Complete NothingPending",
		`status: {phase: Provisioning}`:             "Progressing NotReady",
		`status: {phase: InProgress}`:               "Progressing NotReady",
		`status: {state: notReady}`:                 "Progressing NotReady",
		`status: {phase: Running}`:                  "Complete NothingPending",
		`status: {phase: Paused}`:                   "Paused Suspended",
		`status: {phase: Cluster in healthy state}`: "Complete Ready",
		`status: {phase: Ready, health: red}`:       "Progressing Degraded",
		`status: {health: {status: Degraded}}`:      "Progressing Degraded",
		`status: {phase: 3, health: [x]}`:           "Complete NothingPending",
		`status: {ready: false}`:                    "Progressing NotReady",

		"spec: {replicas: 3}\nstatus: {readyReplicas: 2}": "Progressing NotReady",
		"spec: {replicas: 3}\nstatus: {readyReplicas: 3}": "Complete NothingPending",
		"spec: {suspend: true}\nstatus: {ready: false}":   "Paused Suspended",
		"spec: {suspend: true}\nstatus: {ready: true}":    "Complete Ready",
	} {
		// Neither a built-in kind's name nor the k8s.io suffix makes it built in.
		got, err := rollout.StatusOf(parse(t, "apiVersion: example.k8s.io/v1\nkind: Deployment\nmetadata: {name: a, generation: 2}\n"+body))
		require.NoError(t, err, body)
		assert.Equal(t, want, string(got.Phase)+" "+got.Reason, body)
		assert.NotEmpty(t, got.Message, body)
	}
}

func TestZeroValuesOfAGoTypeAreNoStatus(t *testing.T) {
	got, err := rollout.StatusOf(&widget{})
	require.NoError(t, err)
	assert.Equal(t, rollout.ReasonNoStatus, got.Reason)
}

func TestCustomResourceMessageCarriesTheControllersWords(t *testing.T) {
	got, err := rollout.StatusOf(parse(t, readFile(t, "testdata/cases/custom-stalled.yaml")))
	require.NoError(t, err)
	assert.Equal(t, "Stalled is True: The size must be odd.", got.Message)
}
