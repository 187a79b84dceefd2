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

func verdictOn(t *testing.T, body string) string {
	got, err := rollout.StatusOf(parse(t, "apiVersion: example.com/v1\nkind: Widget\nmetadata: {namespace: demo, name: a, generation: 2}\n"+body))
	require.NoError(t, err, body)
	return string(got.Phase) + " " + got.Reason
}

func TestAGuessHoldsBackButNeverOutranksReady(t *testing.T) {
	for fields, want := range map[string]string{
		`state: Frobnicating`:                                        "Progressing NotReady",
		`state: WaitingForEvents`:                                    "Progressing NotReady",
		`state: Stopped`:                                             "Progressing NotReady",
		`state: Unsynced`:                                            "Progressing NotReady",
		`state: NOTREADY`:                                            "Progressing NotReady",
		`state: INPROGRESS`:                                          "Progressing NotReady",
		`state: Abnormal`:                                            "Progressing Degraded",
		`workerNodes: 3, readyWorkerNodes: 2`:                        "Progressing NotReady",
		`totalNodes: 3, nodesHealthy: 2`:                             "Progressing NotReady",
		`replicas: 3, availableReplicas: 2`:                          "Progressing NotReady",
		`desiredNumberScheduled: 3, numberReady: 2`:                  "Progressing NotReady",
		`desiredNumberScheduled: 3, updatedNumberScheduled: 2`:       "Progressing NotReady",
		`state: Warning`:                                             "Progressing Degraded",
		`state: Cancelled`:                                           "Progressing Degraded",
		`currentState: Provisioning`:                                 "Progressing NotReady",
		`overallStatus: Failed`:                                      "Progressing Degraded",
		`zones: {a: {state: Rejected}}`:                              "Progressing Degraded",
		`members: [{phase: Ready}, {phase: Pending}]`:                "Progressing NotReady",
		`failureMessage: no capacity`:                                "Progressing Degraded",
		`errors: [{message: no capacity}]`:                           "Progressing Degraded",
		`readyToUse: false`:                                          "Progressing NotReady",
		`readyToUse: false, error: {message: no driver}`:             "Progressing Degraded",
		`run: {failed: true}`:                                        "Progressing Degraded",
		`racks: {a: {members: 3, readyMembers: 1}}`:                  "Progressing NotReady",
		`currentHealthy: 1, numberUnavailable: 1`:                    "Progressing NotReady",
		`desired: 2, ready: 1`:                                       "Progressing NotReady",
		`currentVersion: "1", targetVersion: "2"`:                    "Progressing NotReady",
		`gates: [{conditions: [{type: Admitted, status: "False"}]}]`: "Progressing NotReady",
	} {
		assert.Equal(t, want, verdictOn(t, "status: {"+fields+"}"), fields)
		assert.Equal(t, "Complete Ready", verdictOn(t, "status: {"+fields+`, conditions: [{type: Ready, status: "True"}]}`), fields)
	}
}

func TestWhatIsNotAGuessAtTrouble(t *testing.T) {
	for _, fields := range []string{
		`state: Watching`, `state: CompletedWithWarning`, `readyToUse: true`, `updateAvailable: false`, `error: ""`, `errorCount: 3`,
		`lag: -1`, `total: 9, succeeded: 8`, `backupAvailable: false`, `backupStatus: Suspended`, `replica: {state: Following}`,
		`state: Notified`, `ipsAvailable: 1, totalIps: 2`, `desiredNumberScheduled: 3, numberReady: 3`,
		`failureDomains: [a]`, `desiredState: Stopped`, `lastRun: {phase: Failed}`, `history: [{state: Failed}]`,
		`members: 3, readyMembers: 3`, `maxUnavailable: 1`, `bytesAvailable: 1, bytesTotal: 2`, `currentVersion: "2", targetVersion: "2"`,
		`state: Frobnicating, conditions: [{type: Synced, status: "True"}]`,
		`conditions: [{type: DiskPressure, status: "False"}, {type: ErrorOccurred, status: "False", reason: NoError}]`,
	} {
		assert.Contains(t, verdictOn(t, "status: {"+fields+"}"), "Complete", fields)
	}
}

func TestOtherConditionsAndFlags(t *testing.T) {
	for body, want := range map[string]string{
		`status: {state: Processing, conditions: [{type: Synced, status: "True"}]}`: "Progressing NotReady",
		`status: {healthy: false}`:                                                                                         "Progressing NotReady",
		`status: {conditions: [{type: ConfigValid, status: "False"}]}`:                                                     "Progressing NotReady",
		`status: {conditions: [{type: Published, status: "False", reason: PublishError}]}`:                                 "Progressing Degraded",
		`status: {conditions: [{type: Available, status: "True"}, {type: Progressing, status: "False", reason: Aborted}]}`: "Progressing Degraded",
		"spec: {instances: 3}\nstatus: {instances: 2, readyInstances: 2}":                                                  "Progressing NotReady",
	} {
		assert.Equal(t, want, verdictOn(t, body), body)
	}
}

func TestSupersededEntriesDoNotVote(t *testing.T) {
	const parents = `
status:
  parents:
  - {parentRef: {name: new}, conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}
  - {parentRef: {name: old, namespace: demo}, conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}`
	assert.Equal(t, "Complete Ready", verdictOn(t, "spec: {parentRefs: [{name: new}]}"+parents))
	assert.Equal(t, "Complete Ready", verdictOn(t, "spec: {parentRefs: [{name: new}, {name: old, namespace: other}]}"+parents))
	assert.Equal(t, "Progressing NotObserved", verdictOn(t, "spec: {parentRefs: [{name: new}, {name: old}]}"+parents))
	assert.Equal(t, "Complete Ready", verdictOn(t,
		`status: {conditions: [{type: Ready, status: "False", observedGeneration: 1}, {type: Ready, status: "True", observedGeneration: 2}]}`))
}

func TestANegatedConditionMeansTheOpposite(t *testing.T) {
	for kind, whenFalse := range map[string]string{
		"NoErrors":           "Progressing Degraded",
		"NoReconcileErrors":  "Progressing Degraded",
		"CatalogHasNoErrors": "Progressing Degraded",
		"NotDegraded":        "Progressing Degraded",
		"NoPendingChanges":   "Progressing NotReady",
		"NoWarnings":         "Complete NothingPending",
		"NoConflicts":        "Complete NothingPending",
		"RestartNotRequired": "Complete NothingPending",
	} {
		assert.Equal(t, "Complete NothingPending", verdictOn(t, `status: {conditions: [{type: `+kind+`, status: "True"}]}`), kind)
		assert.Equal(t, "Complete Ready", verdictOn(t, `status: {ready: true, conditions: [{type: `+kind+`, status: "True"}]}`), kind)
		assert.Equal(t, whenFalse, verdictOn(t, `status: {conditions: [{type: `+kind+`, status: "False"}]}`), kind)
	}
	for _, kind := range []string{"PodsNotReady", "NoReplicasAvailable", "SecretNotFound", "FailedNotRecoverable", "OutOfSync"} {
		assert.Contains(t, verdictOn(t, `status: {conditions: [{type: `+kind+`, status: "True"}]}`), "Progressing", kind)
	}
}

func TestANameIsReadAsEnglish(t *testing.T) {
	for phase, names := range map[string][]string{
		"Complete": {
			"ProvisioningSucceeded", "RollingUpgradeComplete", "NetworkingReady", "RoutingConfigured", "ScalingActive",
			"FailureDomainsReady", "ContinuousArchiving", "NoChanges", "NoUpdateAvailable", "NotApplicable",
		},
		"Progressing": {"WaitingForReady", "ScalingToReady", "BecomingReady", "PartiallyReady", "NoPodsReady", "NotYetReady", "ScalingUp", "Rebalancing"},
	} {
		for _, name := range names {
			assert.Contains(t, verdictOn(t, "status: {state: "+name+"}"), phase, name)
			assert.Contains(t, verdictOn(t, `status: {conditions: [{type: `+name+`, status: "True"}]}`), phase, name)
		}
	}
	assert.Equal(t, "Progressing NotReady", verdictOn(t, `status: {state: "Provisioning: 0/3 ready"}`))
	assert.Equal(t, "Progressing NotReady", verdictOn(t, `status: {conditions: [{type: NetworkingReady, status: "False"}]}`))
	assert.Equal(t, "Complete NothingPending", verdictOn(t, `status: {conditions: [{type: UpgradeAvailable, status: "False"}]}`))
}

func TestAnEntryDoesNotHoldUpAnObjectWhoseConditionsAreGood(t *testing.T) {
	for _, entries := range []string{
		`resources: [{name: a, unavailableReplicas: 1}]`,
		`resources: [{name: a, health: {status: Unknown}}]`,
		`resources: [{conditions: [{type: Ready, status: "False"}]}]`,
		`clusters: {a: {state: Pending}}`,
	} {
		assert.Contains(t, verdictOn(t, "status: {"+entries+"}"), "Progressing", entries)
		for _, kind := range []string{"Synced", "ResourcesUpToDate", "Propagated"} {
			assert.Contains(t, verdictOn(t, "status: {"+entries+", conditions: [{type: "+kind+`, status: "True"}]}`), "Complete", entries)
		}
	}
	assert.Equal(t, "Progressing Degraded", verdictOn(t, `status: {sync: {state: Failed}, conditions: [{type: Accepted, status: "True"}]}`), "this is no entry")
}

func TestTheLastConditionOfATypeDecides(t *testing.T) {
	const earlier, later = `lastTransitionTime: "2026-01-01T00:00:00Z"`, `lastTransitionTime: "2026-01-01T00:00:01Z"`
	for conditions, want := range map[string]string{
		`{type: Ready, status: Unknown}, {type: Ready, status: "True"}`:                                               "Complete Ready",
		`{type: Ready, status: "True"}, {type: Ready, status: "False"}`:                                               "Progressing NotReady",
		`{type: Failed, status: "True"}, {type: Failed, status: "False"}`:                                             "Complete NothingPending",
		`{type: Ready, status: Unknown, ` + later + `}, {type: Ready, status: "True"}`:                                "Complete Ready",
		`{type: Ready, status: Unknown, ` + later + `}, {type: Ready, status: "True", ` + later + `}`:                 "Complete Ready",
		`{type: Ready, status: "False", ` + later + `}, {type: Ready, status: "True", ` + earlier + `}`:               "Progressing NotReady",
		`{type: Ready, status: "False", observedGeneration: 2}, {type: Ready, status: "True", observedGeneration: 1}`: "Progressing NotReady",
	} {
		assert.Equal(t, want, verdictOn(t, "status: {conditions: ["+conditions+"]}"), conditions)
		assert.Equal(t, want, verdictOn(t, "status: {parents: [{conditions: ["+conditions+"]}]}"), conditions)
	}
}

func TestGoodHealthDoesNotOutrankThePhase(t *testing.T) {
	for _, health := range []string{"health: green", "health: {status: Healthy}", "healthy: true"} {
		for phase, want := range map[string]string{
			"ApplyingChanges": "Progressing NotReady",
			"Frobnicating":    "Progressing NotReady",
			"Stalled":         "Progressing Degraded",
			"Stuck":           "Progressing Degraded",
			"Failed":          "Progressing Degraded",
			"Running":         "Complete Ready",
			"Ready":           "Complete Ready",
		} {
			assert.Equal(t, want, verdictOn(t, "status: {phase: "+phase+", "+health+"}"), "%s, %s", phase, health)
		}
	}
}
