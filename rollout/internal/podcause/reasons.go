package podcause

// The reasons of causes. Package rollout exports and documents them.
const (
	ReasonImagePull              = "ImagePull"
	ReasonCrashLoop              = "CrashLoop"
	ReasonOOMKilled              = "OOMKilled"
	ReasonUnschedulable          = "Unschedulable"
	ReasonMissingConfig          = "MissingConfig"
	ReasonAttachFailed           = "AttachFailed"
	ReasonMountFailed            = "MountFailed"
	ReasonSandboxFailed          = "SandboxFailed"
	ReasonDynamicResourcesFailed = "DynamicResourcesFailed"
	ReasonCannotStart            = "CannotStart"
	ReasonProbeFailing           = "ProbeFailing"
	ReasonReadinessGate          = "ReadinessGate"
	ReasonNodeNotReady           = "NodeNotReady"
	ReasonPodFailed              = "PodFailed"
	ReasonPodNotReady            = "PodNotReady"
	ReasonStarting               = "Starting"
)
