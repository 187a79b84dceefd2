package write

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/plan"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// predict fills in the entry of a member that failed only because a dry run did
// not create what it needs. It reports false for any other failure.
func (w *writer) predict(m *plan.Member, err error, earlier []plan.Entry) bool {
	cause, ok := missingPrerequisite(err, earlier)
	if !ok && mayBeOldSchema(m, err) {
		cause, ok = m.CRD.Entry, true
	}
	if blocked, is := errors.AsType[wouldUnblock](err); is {
		cause, ok = blocked.blocker, true
	}
	if !ok {
		return false
	}
	m.Action, m.Reason = apply.Created, notValidated(cause)
	if live, _ := w.listed(m); live != nil {
		m.Action = apply.Updated
	}
	return true
}

// missingPrerequisite returns the object that err calls missing, if the run would have created it.
func missingPrerequisite(err error, earlier []plan.Entry) (plan.Entry, bool) {
	if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return plan.Entry{}, false
	}
	message := err.Error()
	// The details survive where a Secret's error has been redacted.
	if status, _ := retry.Status(err); apierrors.IsNotFound(err) && status.Details != nil {
		details := status.Details
		message = fmt.Sprintf("%s %q not found", schema.GroupResource{Group: details.Group, Resource: details.Kind}, details.Name)
	}
	for _, e := range earlier {
		if e.Action != apply.Created {
			continue
		}
		for _, phrase := range []string{
			fmt.Sprintf("%s %q not found", e.Resource.GroupResource(), e.Name),
			fmt.Sprintf("%s %q not found", strings.ToLower(e.GroupVersionKind.Kind), e.Name),
			fmt.Sprintf("%s %q not found", e.GroupVersionKind.Kind, e.Name),
			fmt.Sprintf("no %s with name %s was found", e.GroupVersionKind.Kind, e.Name),
		} {
			if strings.Contains(message, phrase) {
				return e, true
			}
		}
	}
	return plan.Entry{}, false
}

func notValidated(prerequisite plan.Entry) string {
	return fmt.Sprintf("not validated before %s is %s", prerequisite.Describe(), strings.ToLower(string(prerequisite.Action)))
}
