package verdict

// The reasons that more than one file has to agree on.
const (
	ReasonNotObserved              = "NotObserved"
	ReasonUpdating                 = "Updating"
	ReasonOldPodsRemain            = "OldPodsRemain"
	ReasonScalingDown              = "ScalingDown"
	ReasonUnavailable              = "Unavailable"
	ReasonReplicaFailure           = "ReplicaFailure"
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
	ReasonDeadlineInDoubt          = "DeadlineInDoubt"
	ReasonOrdinalsInDoubt          = "OrdinalsInDoubt"
	ReasonSuspended                = "Suspended"
	ReasonReady                    = "Ready"
	ReasonNotReady                 = "NotReady"
	ReasonPending                  = "Pending"
	ReasonNoStatus                 = "NoStatus"
	ReasonVanished                 = "Vanished"
)
