package verdict

import (
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/oarlock-go/oarlock/rollout/internal/text"
)

// Phase is rollout.Phase.
type Phase string

// The phases, which package rollout documents.
const (
	Progressing Phase = "Progressing"
	Paused      Phase = "Paused"
	Complete    Phase = "Complete"
	Failed      Phase = "Failed"
	Terminating Phase = "Terminating"
)

// Status is rollout.Status, which documents its fields.
type Status struct {
	Phase                       Phase
	Reason, Message             string
	Desired, Updated, Available int32
}

// New makes a Status without counts.
func New(phase Phase, reason, message string) Status {
	return Status{Phase: phase, Reason: reason, Message: message}
}

// Done reports whether the phase is Complete.
func (s Status) Done() bool { return s.Phase == Complete }

// IsFinal reports whether the phase is Complete or Failed.
func (s Status) IsFinal() bool { return s.Phase == Complete || s.Phase == Failed }

func (s Status) String() string { return text.Detail(string(s.Phase), s.Message) }

// With returns s with its counts and another verdict.
func (s Status) With(phase Phase, reason, message string) Status {
	s.Phase, s.Reason, s.Message = phase, reason, message
	return s
}

// AsNotObserved returns s for an object whose status is about an earlier spec.
func (s Status) AsNotObserved() Status {
	return s.With(Progressing, ReasonNotObserved, "the controller has not yet seen the latest spec")
}

// RequireStatus turns Complete into Progressing for a custom resource that has no status.
func (s Status) RequireStatus() Status {
	if s.Done() && s.Reason == ReasonNoStatus {
		return s.With(Progressing, ReasonNoStatus, "it has no status yet")
	}
	return s
}

// AsTerminating returns s for an object that is being deleted.
func (s Status) AsTerminating() Status {
	return s.With(Terminating, ReasonDeleting, "it is being deleted")
}

// ValidReasonOr returns reason if a condition may carry it, and otherwise fallback.
func ValidReasonOr(reason, fallback string) string {
	const maxLength = 1024
	if len(reason) > maxLength || len(metavalidation.IsValidConditionReason(reason)) > 0 {
		return fallback
	}
	return reason
}
