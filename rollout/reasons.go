package rollout

// The reasons for which nothing is known either way. The value of every
// Reason constant is its name without that prefix, and does not change.
const (
	// ReasonNoStatus marks a custom resource that has no status. Either its
	// kind never has one, or its controller has not yet seen it.
	ReasonNoStatus = "NoStatus"
	// ReasonVanished marks a Job with ttlSecondsAfterFinished that is gone, and whose
	// end the server no longer remembers. The phase is Terminating.
	ReasonVanished = "Vanished"
)

// The reasons of a Deployment, StatefulSet, DaemonSet or ReplicaSet.
// The phase is Progressing where no other is named.
const (
	ReasonRolledOut                = "RolledOut"                // Complete: the pods equal the spec
	ReasonPartitionReached         = "PartitionReached"         // Complete: every pod at or above the partition is updated
	ReasonNoNodes                  = "NoNodes"                  // Complete: a DaemonSet matches no node
	ReasonUpdating                 = "Updating"                 // too few pods are updated
	ReasonOldPodsRemain            = "OldPodsRemain"            // old pods have yet to go
	ReasonScalingDown              = "ScalingDown"              // there are too many pods
	ReasonUnavailable              = "Unavailable"              // too few pods are available, or an APIService is not
	ReasonReplicaFailure           = "ReplicaFailure"           // pods are refused, as by a quota
	ReasonDeadlineInDoubt          = "DeadlineInDoubt"          // a missed deadline may be that of an earlier rollout
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded" // Failed
	ReasonPaused                   = "Paused"                   // Paused: by spec.paused
	ReasonOnDelete                 = "OnDelete"                 // Paused: old pods must be deleted by hand
)

// The reasons of other kinds. A failed Job has the reason of its condition, such as
// batchv1.JobReasonBackoffLimitExceeded, if it gives one.
// The phase is Progressing where no other is named.
const (
	ReasonExists           = "Exists"           // Complete: the kind has nothing to roll out
	ReasonReady            = "Ready"            // Complete: a Pod, a load balancer or a custom resource
	ReasonSucceeded        = "Succeeded"        // Complete: a Job or a Pod
	ReasonBound            = "Bound"            // Complete: a claim
	ReasonEstablished      = "Established"      // Complete: a CustomResourceDefinition
	ReasonAvailable        = "Available"        // Complete: an APIService
	ReasonNothingPending   = "NothingPending"   // Complete: the status of a custom resource shows nothing either way
	ReasonAllComplete      = "AllComplete"      // Complete: every object given to StatusOfAll
	ReasonNotObserved      = "NotObserved"      // the status is about an earlier spec
	ReasonPending          = "Pending"          // it is not scheduled, bound, served or given an address yet
	ReasonNotReady         = "NotReady"         // something is outstanding
	ReasonRunning          = "Running"          // a Job or a Pod has not finished
	ReasonFinishing        = "Finishing"        // a Job has met its goal, and its pods are stopping
	ReasonResizing         = "Resizing"         // a claim or a Pod does not have its new size
	ReasonReconciling      = "Reconciling"      // the controller of a custom resource is at work
	ReasonDegraded         = "Degraded"         // a custom resource has a problem that may pass
	ReasonSuspended        = "Suspended"        // Paused: a Job or a custom resource
	ReasonJobFailed        = "JobFailed"        // Failed: a Job that gives no reason
	ReasonClaimLost        = "ClaimLost"        // Failed: a claim has lost its volume
	ReasonNamesNotAccepted = "NamesNotAccepted" // Failed: a CustomResourceDefinition
	ReasonStalled          = "Stalled"          // Failed: the controller of a custom resource has given up
	ReasonFailed           = "Failed"           // Failed: a custom resource or a certificate request says so
	ReasonDeleting         = "Deleting"         // Terminating
)

// The reasons that only [ReplaceNext] gives. The phase is Progressing.
const (
	ReasonNotAllowed       = "NotAllowed"       // ReplaceOptions.Allow holds the next pod back
	ReasonDisruptionBudget = "DisruptionBudget" // a disruption budget does
)

// The reasons that only a wait gives.
// The phase is Progressing where no other is named.
const (
	ReasonNotRead          = "NotRead"          // the object has not been read yet
	ReasonChecking         = "Checking"         // its pods, revisions or CRD are being read, or the object once more
	ReasonFailureInDoubt   = "FailureInDoubt"   // a failure may be left over from an earlier spec
	ReasonSuccessInDoubt   = "SuccessInDoubt"   // an APIService's status may be left over, or more pods may come to match
	ReasonOrdinalsInDoubt  = "OrdinalsInDoubt"  // a StatefulSet's pods may be at the ordinals of an earlier spec
	ReasonRevisionMismatch = "RevisionMismatch" // Failed: another revision is being rolled out
	ReasonNotFound         = "NotFound"         // Terminating: it was absent; Progressing if it may yet be created
	ReasonDeleted          = "Deleted"          // Terminating: it was deleted; Complete for WaitDeleted
	ReasonReplaced         = "Replaced"         // Terminating: another object has its name; Complete for WaitDeleted
)

// The reasons of a [Cause]. A wait that fails fast gives them in its Status too.
const (
	ReasonImagePull              = "ImagePull"              // an image cannot be pulled
	ReasonCrashLoop              = "CrashLoop"              // a container keeps stopping
	ReasonOOMKilled              = "OOMKilled"              // a container runs out of memory
	ReasonUnschedulable          = "Unschedulable"          // the scheduler finds no node
	ReasonMissingConfig          = "MissingConfig"          // a ConfigMap, Secret or key is absent
	ReasonAttachFailed           = "AttachFailed"           // a volume cannot be attached to the node
	ReasonMountFailed            = "MountFailed"            // a volume cannot be mounted or mapped
	ReasonSandboxFailed          = "SandboxFailed"          // the pod's sandbox or network cannot be set up
	ReasonDynamicResourcesFailed = "DynamicResourcesFailed" // a claimed device cannot be prepared
	ReasonCannotStart            = "CannotStart"            // another container error
	ReasonProbeFailing           = "ProbeFailing"           // a readiness or startup probe fails
	ReasonReadinessGate          = "ReadinessGate"          // a readiness gate is not true
	ReasonNodeNotReady           = "NodeNotReady"           // the pod's node has stopped reporting
	ReasonPodFailed              = "PodFailed"              // a pod has failed; also the reason of its Status
	ReasonPodNotReady            = "PodNotReady"            // a pod is not ready for some other reason
	ReasonStarting               = "Starting"               // a pod is on its way, and nothing is known to be wrong
	ReasonPodTerminating         = "PodTerminating"         // a pod must be gone before it is replaced
	ReasonStuckOnOldRevision     = "StuckOnOldRevision"     // an old StatefulSet pod must be deleted by hand
	ReasonClaimTemplateAdded     = "ClaimTemplateAdded"     // a StatefulSet's pod lacks a claim of the set, and must be deleted by hand
	ReasonQuotaExceeded          = "QuotaExceeded"          // a quota refuses the pods
	ReasonCreateRefused          = "CreateRefused"          // admission refuses the pods
	ReasonWaitingForPod          = "WaitingForPod"          // a claim is bound only once a pod uses it
	ReasonProvisioning           = "Provisioning"           // a claim's volume is being created
	ReasonProvisioningFailed     = "ProvisioningFailed"     // a claim gets no volume
)
