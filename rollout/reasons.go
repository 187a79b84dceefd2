package rollout

import (
	"github.com/oarlock-go/oarlock/rollout/internal/explain"
	"github.com/oarlock-go/oarlock/rollout/internal/podcause"
	"github.com/oarlock-go/oarlock/rollout/internal/verdict"
)

// The reasons for which an object counts as Complete without proof. The value of every
// Reason constant is its name without that prefix, and does not change.
const (
	// ReasonNoStatus marks a custom resource that has no status. Either its
	// kind never has one, or its controller has not yet seen it.
	ReasonNoStatus = verdict.ReasonNoStatus
	// ReasonVanished marks a Job that was gone before a wait saw how it ended,
	// and that is old enough for its ttlSecondsAfterFinished to have removed it.
	ReasonVanished = verdict.ReasonVanished
)

// The reasons of a Deployment, StatefulSet, DaemonSet or ReplicaSet.
// The phase is Progressing where no other is named.
const (
	ReasonRolledOut                = verdict.ReasonRolledOut                // Complete: the pods equal the spec
	ReasonPartitionReached         = verdict.ReasonPartitionReached         // Complete: every pod at or above the partition is updated
	ReasonNoNodes                  = verdict.ReasonNoNodes                  // Complete: a DaemonSet matches no node
	ReasonUpdating                 = verdict.ReasonUpdating                 // too few pods are updated
	ReasonOldPodsRemain            = verdict.ReasonOldPodsRemain            // old pods have yet to go
	ReasonScalingDown              = verdict.ReasonScalingDown              // there are too many pods
	ReasonUnavailable              = verdict.ReasonUnavailable              // too few pods are available, or an APIService is not
	ReasonReplicaFailure           = verdict.ReasonReplicaFailure           // pods are refused, as by a quota
	ReasonDeadlineInDoubt          = verdict.ReasonDeadlineInDoubt          // a missed deadline may be that of an earlier rollout
	ReasonProgressDeadlineExceeded = verdict.ReasonProgressDeadlineExceeded // Failed
	ReasonPaused                   = verdict.ReasonPaused                   // Paused: by spec.paused
	ReasonOnDelete                 = verdict.ReasonOnDelete                 // Paused: old pods must be deleted by hand
)

// The reasons of other kinds. A failed Job has the reason of its condition, such as
// batchv1.JobReasonBackoffLimitExceeded, if it gives one.
// The phase is Progressing where no other is named.
const (
	ReasonExists           = verdict.ReasonExists           // Complete: the kind has nothing to roll out
	ReasonReady            = verdict.ReasonReady            // Complete: a Pod, a load balancer or a custom resource
	ReasonSucceeded        = verdict.ReasonSucceeded        // Complete: a Job or a Pod
	ReasonBound            = verdict.ReasonBound            // Complete: a claim
	ReasonEstablished      = verdict.ReasonEstablished      // Complete: a CustomResourceDefinition
	ReasonAvailable        = verdict.ReasonAvailable        // Complete: an APIService
	ReasonNothingPending   = verdict.ReasonNothingPending   // Complete: the status of a custom resource shows nothing either way
	ReasonAllComplete      = verdict.ReasonAllComplete      // Complete: every object given to StatusOfAll
	ReasonNotObserved      = verdict.ReasonNotObserved      // the status is about an earlier spec
	ReasonPending          = verdict.ReasonPending          // it is not scheduled, bound, served or given an address yet
	ReasonNotReady         = verdict.ReasonNotReady         // something is outstanding
	ReasonRunning          = verdict.ReasonRunning          // a Job or a Pod has not finished
	ReasonFinishing        = verdict.ReasonFinishing        // a Job has met its goal, and its pods are stopping
	ReasonResizing         = verdict.ReasonResizing         // a claim or a Pod does not have its new size
	ReasonReconciling      = verdict.ReasonReconciling      // the controller of a custom resource is at work
	ReasonDegraded         = verdict.ReasonDegraded         // a custom resource has a problem that may pass
	ReasonSuspended        = verdict.ReasonSuspended        // Paused: a Job or a custom resource
	ReasonJobFailed        = verdict.ReasonJobFailed        // Failed: a Job that gives no reason
	ReasonClaimLost        = verdict.ReasonClaimLost        // Failed: a claim has lost its volume
	ReasonNamesNotAccepted = verdict.ReasonNamesNotAccepted // Failed: a CustomResourceDefinition
	ReasonStalled          = verdict.ReasonStalled          // Failed: the controller of a custom resource has given up
	ReasonFailed           = verdict.ReasonFailed           // Failed: a custom resource or a certificate request says so
	ReasonDeleting         = verdict.ReasonDeleting         // Terminating
)

// The reasons that only a wait gives.
// The phase is Progressing where no other is named.
const (
	ReasonNotRead          = verdict.ReasonNotRead          // the object has not been read yet
	ReasonChecking         = verdict.ReasonChecking         // its pods or revisions are being read
	ReasonFailureInDoubt   = verdict.ReasonFailureInDoubt   // a failure may be left over from an earlier spec
	ReasonOrdinalsInDoubt  = verdict.ReasonOrdinalsInDoubt  // a StatefulSet's pods may be at the ordinals of an earlier spec
	ReasonRevisionMismatch = verdict.ReasonRevisionMismatch // Failed: another revision is being rolled out
	ReasonNotFound         = verdict.ReasonNotFound         // Terminating: it was absent
	ReasonDeleted          = verdict.ReasonDeleted          // Terminating: it was deleted; Complete for WaitDeleted
	ReasonReplaced         = verdict.ReasonReplaced         // Terminating: another object has its name; Complete for WaitDeleted
)

// The reasons of a [Cause]. A wait that fails fast gives them in its Status too.
const (
	ReasonImagePull              = podcause.ReasonImagePull              // an image cannot be pulled
	ReasonCrashLoop              = podcause.ReasonCrashLoop              // a container keeps stopping
	ReasonOOMKilled              = podcause.ReasonOOMKilled              // a container runs out of memory
	ReasonUnschedulable          = podcause.ReasonUnschedulable          // the scheduler finds no node
	ReasonMissingConfig          = podcause.ReasonMissingConfig          // a ConfigMap, Secret or key is absent
	ReasonAttachFailed           = podcause.ReasonAttachFailed           // a volume cannot be attached to the node
	ReasonMountFailed            = podcause.ReasonMountFailed            // a volume cannot be mounted or mapped
	ReasonSandboxFailed          = podcause.ReasonSandboxFailed          // the pod's sandbox or network cannot be set up
	ReasonDynamicResourcesFailed = podcause.ReasonDynamicResourcesFailed // a claimed device cannot be prepared
	ReasonCannotStart            = podcause.ReasonCannotStart            // another container error
	ReasonProbeFailing           = podcause.ReasonProbeFailing           // a readiness or startup probe fails
	ReasonReadinessGate          = podcause.ReasonReadinessGate          // a readiness gate is not true
	ReasonNodeNotReady           = podcause.ReasonNodeNotReady           // the pod's node has stopped reporting
	ReasonPodFailed              = podcause.ReasonPodFailed              // a pod has failed; also the reason of its Status
	ReasonPodNotReady            = podcause.ReasonPodNotReady            // a pod is not ready for some other reason
	ReasonStarting               = podcause.ReasonStarting               // a pod is on its way, and nothing is known to be wrong
	ReasonPodTerminating         = explain.ReasonPodTerminating          // a pod must be gone before it is replaced
	ReasonStuckOnOldRevision     = explain.ReasonStuckOnOldRevision      // an old StatefulSet pod must be deleted by hand
	ReasonQuotaExceeded          = explain.ReasonQuotaExceeded           // a quota refuses the pods
	ReasonCreateRefused          = explain.ReasonCreateRefused           // admission refuses the pods
	ReasonWaitingForPod          = explain.ReasonWaitingForPod           // a claim is bound only once a pod uses it
	ReasonProvisioning           = explain.ReasonProvisioning            // a claim's volume is being created
	ReasonProvisioningFailed     = explain.ReasonProvisioningFailed      // a claim gets no volume
)
